/* A cgroup for the job, and in it one for each task, or one for all ranks of a launched job. All that is
 * written is read back. */
#include "host/cgroup/cgroup.h"

#include <errno.h>
#include <ftw.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "host/cgroup/isolation.h"
#include "host/devices/filter.h"
#include "util/dir.h"
#include "util/file.h"
#include "util/process.h"

static struct cgroup_path task_cgroup(const struct grant *grant, size_t task)
{
    struct cgroup_path path;

    snprintf(path.text, sizeof path.text, "%s/task-%zu", grant->cgroup, grant->launched ? 0 : task);
    return path;
}

/* The grant is another user's word where a ledger is shared, so its cgroup has to be one that berth names. */
static bool has_cgroup(const struct grant *grant)
{
    char name[64];

    snprintf(name, sizeof name, "/job-%s", grant->token ? grant->token : "");
    return grant->cgroup && strncmp(grant->cgroup, CGROUP_ROOT "/", strlen(CGROUP_ROOT "/")) == 0 &&
           !strstr(grant->cgroup, "/..") && strcmp(strrchr(grant->cgroup, '/'), name) == 0;
}

/* `shown_in` is the file that tells what is really in force. */
static berth_status set(const char *cgroup, const char *file, const char *shown_in, const char *value,
                        berth_error *error)
{
    char shown[MAX_ID_LIST] = "";

    TRY(cgroup_write(cgroup, file, value, error));
    if (!file_read_line(shown, sizeof shown, "%s/%s", cgroup, shown_in) || strcmp(shown, value) != 0)
        return fail(error, BERTH_FAILED, "%s of %s did not take: it is \"%.200s\", not %.200s", file, cgroup,
                    shown, value);
    return BERTH_OK;
}

static berth_status set_ids(const char *cgroup, const char *file, const struct idset *ids, berth_error *error)
{
    CLEANUP(strbuf_free) struct strbuf list = {0};
    char effective[64];

    snprintf(effective, sizeof effective, "%s.effective", file);
    strbuf_add_idset(&list, ids);
    return list.failed ? fail_memory(error) : set(cgroup, file, effective, strbuf_string(&list), error);
}

static berth_status set_bytes(const char *cgroup, const char *file, int64_t bytes, berth_error *error)
{
    char number[32];

    snprintf(number, sizeof number, "%" PRId64, bytes);
    return set(cgroup, file, file, number, error);
}

static berth_status limit_memory(const char *cgroup, const struct task_alloc *alloc, berth_error *error)
{
    int64_t page = sysconf(_SC_PAGESIZE);
    char swap[32];

    if (!task_alloc_bytes(alloc, NONE, 0))
        return BERTH_OK;
    TRY(set_bytes(cgroup, "memory.max", divide_up(task_alloc_bytes(alloc, NONE, 0), page) * page, error));
    TRY(set(cgroup, "memory.oom.group", "memory.oom.group", "1", error));
    /* Otherwise a job over its limit would crawl on in swap. */
    if (file_read_line(swap, sizeof swap, "%s/memory.swap.max", cgroup))
        return set_bytes(cgroup, "memory.swap.max", 0, error);
    return BERTH_OK;
}

/* Sizes not granted get 0. The limit on reservations makes mmap fail, where the other sends SIGBUS. */
static berth_status limit_huge_pages(const char *cgroup, const struct task_alloc *alloc, berth_error *error)
{
    CLEANUP(dir_close) struct dir dir = dir_open(cgroup);

    for (const char *file; (file = dir_next(&dir, "hugetlb.*.max"));) {
        const char *size = file + strlen("hugetlb.");
        int64_t page_size;

        if (size_scan(&size, &page_size))
            TRY(set_bytes(cgroup, file, task_alloc_bytes(alloc, NONE, page_size), error));
    }
    errno = dir.fault;
    return dir.fault ? fail_errno(error, BERTH_FAILED, "cannot list %s", cgroup) : BERTH_OK;
}

static bool binds_memory(const struct task_alloc *alloc)
{
    return !idset_is_empty(&alloc->bound) && alloc->mem_mode != MEM_PREFERRED;
}

static berth_status limit_task(const char *cgroup, const struct task_alloc *alloc, berth_error *error)
{
    TRY(set_ids(cgroup, "cpuset.cpus", &alloc->cpus, error));
    if (binds_memory(alloc))
        TRY(set_ids(cgroup, "cpuset.mems", &alloc->bound, error));
    TRY(limit_memory(cgroup, alloc, error));
    return limit_huge_pages(cgroup, alloc, error);
}

static berth_status make_task(const char *cgroup, const struct task_alloc *alloc, bool filters_devices,
                              berth_error *error)
{
    /* A start that failed may have left one, with its filter. */
    rmdir(cgroup);
    TRY(cgroup_make(cgroup, error));
    if (filters_devices)
        TRY(device_filter_attach(cgroup, alloc, error));
    return limit_task(cgroup, alloc, error);
}

static bool has_device_files(const berth_machine *machine)
{
    return machine->gpu_count || access("/dev/vfio/vfio", F_OK) == 0;
}

static berth_status check(bool isolate, pid_t caller, berth_error *error)
{
    struct subtree subtree;

    return subtree_choose(isolate, "", caller, &subtree, error);
}

static berth_status choose(struct grant *grant, bool isolate, pid_t caller, berth_error *error)
{
    struct arena *arena = &grant->placement.arena;
    struct subtree subtree;

    TRY(subtree_choose(isolate, grant->token, caller, &subtree, error));
    if (isolate)
        TRY(isolation_check(grant, NULL, error));
    grant->cgroup = arena_printf(arena, "%s/job-%s", subtree.path.text, grant->token);
    if (grant->placement.machine->pool_count > 1 && !subtree.limits_huge_pages)
        strings_add(arena, &grant->caveats,
                    "the number of huge pages is not limited: the hugetlb controller is not delegated");
    grant->filters_devices = geteuid() == 0 && has_device_files(grant->placement.machine);
    if (geteuid() != 0 && has_device_files(grant->placement.machine))
        strings_add(arena, &grant->caveats, "other jobs' devices can be opened: only root can filter them");
    return BERTH_OK;
}

/* What each of the tasks' cgroups holds. NULL on failure. */
static const struct task_alloc *parts_of(const struct grant *grant, struct arena *arena, int *count)
{
    *count = grant->launched ? 1 : grant->placement.task_count;
    return grant->launched ? placement_total(&grant->placement, arena) : grant->placement.tasks;
}

static berth_status make_job(const struct grant *grant, const struct attach_args *attach, berth_error *error)
{
    TRY(subtree_make(grant->cgroup, attach, error));
    TRY(cgroup_make(grant->cgroup, error));
    if (grant->isolated)
        TRY(isolation_start(grant, error));
    TRY(cgroup_pass_controllers(grant->cgroup, error));
    CLEANUP(arena_free) struct arena arena = {0};
    int count;
    const struct task_alloc *parts = parts_of(grant, &arena, &count);
    for (int task = 0; parts && task < count; task++)
        TRY(make_task(task_cgroup(grant, (size_t)task).text, &parts[task], grant->filters_devices, error));
    return parts ? BERTH_OK : fail_memory(error);
}

static bool is_occupied(const struct grant *grant)
{
    return has_cgroup(grant) && cgroup_is_populated(grant->cgroup);
}

static bool is_unchanged(const struct task_pid *task_pid)
{
    struct process now;

    return process_read(task_pid->pid, &now) && now.start == task_pid->start;
}

/* The kernel takes only a number, which may have passed to someone else's process. That one is let out. */
static berth_status admit(const struct grant *grant, const struct task_pid *task_pid, berth_error *error)
{
    struct cgroup_path task = task_cgroup(grant, task_pid->task);

    if (!is_unchanged(task_pid))
        return BERTH_OK;
    TRY(cgroup_admit(task.text, task_pid->pid, error));
    if (!is_unchanged(task_pid) && strcmp(cgroup_of(task_pid->pid).text, task.text) == 0)
        cgroup_admit(CGROUP_ROOT, task_pid->pid, NULL);
    return BERTH_OK;
}

static berth_status apply(const struct grant *grant, const struct attach_args *attach, berth_error *error)
{
    if (!has_cgroup(grant))
        return fail(error, BERTH_FAILED, "the record of the cgroup of %s is damaged", grant->name);
    if (!is_occupied(grant))
        TRY(make_job(grant, attach, error));
    for (size_t i = 0; i < attach->count; i++)
        TRY(admit(grant, &attach->task_pids[i], error));
    return BERTH_OK;
}

/* Linux has had this file since 5.19. */
static int64_t peak_memory(const struct grant *grant)
{
    char line[32];
    int64_t bytes;

    return has_cgroup(grant) && file_read_line(line, sizeof line, "%s/memory.peak", grant->cgroup) &&
                   scan_whole(line, number_scan, &bytes)
               ? bytes
               : NONE;
}

static int64_t oom_kills(const struct grant *grant)
{
    return has_cgroup(grant) ? cgroup_statistic(grant->cgroup, "memory.events", "oom_kill") : 0;
}

static int64_t cpu_time(const struct grant *grant)
{
    return has_cgroup(grant) ? cgroup_statistic(grant->cgroup, "cpu.stat", "usage_usec") : 0;
}

/* The kernel migrates the pages of a cgroup whose nodes change. */
static berth_status update(const struct grant *grant, berth_error *error)
{
    CLEANUP(arena_free) struct arena arena = {0};
    int count;
    const struct task_alloc *parts = parts_of(grant, &arena, &count);

    if (!parts)
        return fail_memory(error);
    if (!is_occupied(grant))
        return BERTH_OK;
    if (grant->isolated)
        TRY(isolation_start(grant, error));
    for (int task = 0; task < count; task++) {
        const struct cgroup_path cgroup = task_cgroup(grant, (size_t)task);

        if (!task_alloc_bytes(&parts[task], NONE, 0))
            TRY(cgroup_write(cgroup.text, "memory.max", "max", error));
        /* A cpuset that has processes cannot go back to naming no nodes. */
        if (!binds_memory(&parts[task]))
            TRY(cgroup_inherit_nodes(cgroup.text, error));
        TRY(limit_task(cgroup.text, &parts[task], error));
    }
    return BERTH_OK;
}

static int task_of(const struct grant *grant, int64_t pid)
{
    const struct cgroup_path path = cgroup_of((pid_t)pid);
    const char *cursor = has_cgroup(grant) ? strstr(path.text, strrchr(grant->cgroup, '/')) : NULL;
    int64_t task;

    if (grant->launched || !cursor || !(cursor = strstr(cursor, "/task-")))
        return NONE;
    cursor += strlen("/task-");
    return number_scan(&cursor, &task) && task < grant->placement.task_count ? (int)task : NONE;
}

static int64_t memory_in_use(const struct grant *grant, int task, int64_t page_size)
{
    return has_cgroup(grant) ? cgroup_memory_in_use(task_cgroup(grant, (size_t)task).text, page_size) : NONE;
}

/* Linux has had this one since 5.14. No fork outruns it. */
static void kill_all(const struct grant *grant)
{
    if (has_cgroup(grant))
        cgroup_write(grant->cgroup, "cgroup.kill", "1", NULL);
}

static int remove_if_cgroup(const char *path, const struct stat *status, int type, struct FTW *position)
{
    (void)status, (void)position;
    if (type == FTW_DP)
        rmdir(path);
    return 0;
}

static void undo(const struct grant *grant)
{
    enum { OPEN_FOLDERS = 16 };

    if (!has_cgroup(grant))
        return;
    /* A job may have made cgroups of its own. The kernel refuses to remove one that has a process. */
    nftw(grant->cgroup, remove_if_cgroup, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    if (grant->isolated)
        isolation_end(grant);
    if (!is_occupied(grant))
        subtree_remove(cgroup_parent(grant->cgroup).text);
}

const struct driver cgroup_driver = {
    .name = "cgroup",
    .check = check,
    .choose = choose,
    .apply = apply,
    .is_occupied = is_occupied,
    .peak_memory = peak_memory,
    .oom_kills = oom_kills,
    .kill = kill_all,
    .undo = undo,
    .update = update,
    .task_of = task_of,
    .memory_in_use = memory_in_use,
    .cpu_time = cpu_time,
};
