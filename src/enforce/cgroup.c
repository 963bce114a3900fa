/* A cgroup for the job, and in it one for each task. All that is written is read back. */
#include "enforce/cgroup.h"

#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/file.h"

/* Room for the longest list of ids. */
enum { LONGEST_VALUE = 5 * MAX_IDS / 2 };

struct path {
    char text[PATH_MAX];
};

static struct path task_cgroup(const berth_enforcer *enforcer, size_t task)
{
    struct path path;

    snprintf(path.text, sizeof path.text, "%s/task-%zu", enforcer->job, task);
    return path;
}

/* `shown_in` is the file that tells what is really in force. */
static berth_status set(const char *cgroup, const char *file, const char *shown_in, const char *value,
                        berth_error *error)
{
    char shown[LONGEST_VALUE] = "";

    TRY(cgroup_write(cgroup, file, value, error));
    if (!file_read_line(shown, sizeof shown, "%s/%s", cgroup, shown_in) || strcmp(shown, value) != 0)
        return fail(error, BERTH_FAILED, "%s of %s did not take: it is \"%.200s\", not %.200s", file, cgroup,
                    shown, value);
    return BERTH_OK;
}

static berth_status set_ids(const char *cgroup, const char *file, const struct idset *ids, berth_error *error)
{
    struct text list = {0};
    char effective[64];

    snprintf(effective, sizeof effective, "%s.effective", file);
    text_add_idset(&list, ids);
    berth_status status =
        list.failed ? fail_memory(error) : set(cgroup, file, effective, text_string(&list), error);
    text_free(&list);
    return status;
}

static berth_status set_bytes(const char *cgroup, const char *file, int64_t bytes, berth_error *error)
{
    char number[32];

    snprintf(number, sizeof number, "%" PRId64, bytes);
    return set(cgroup, file, file, number, error);
}

static berth_status limit_memory(const char *cgroup, const struct part *part, berth_error *error)
{
    int64_t page = sysconf(_SC_PAGESIZE);
    char swap[32];

    if (!part_bytes(part, NONE, 0))
        return BERTH_OK;
    TRY(set_bytes(cgroup, "memory.max", divide_up(part_bytes(part, NONE, 0), page) * page, error));
    TRY(set(cgroup, "memory.oom.group", "memory.oom.group", "1", error));
    /* Otherwise a job over its limit would crawl on in swap. */
    if (file_read_line(swap, sizeof swap, "%s/memory.swap.max", cgroup))
        return set_bytes(cgroup, "memory.swap.max", 0, error);
    return BERTH_OK;
}

/* Sizes that were not granted get 0. The limit on reservations makes mmap fail, where the other sends SIGBUS.
 */
static berth_status limit_huge_pages(const char *cgroup, const struct part *part, berth_error *error)
{
    char pattern[PATH_MAX];
    berth_status status = BERTH_OK;
    glob_t files = {0};

    /* systemd's names have backslashes. */
    snprintf(pattern, sizeof pattern, "%s/hugetlb.*.max", cgroup);
    if (glob(pattern, GLOB_NOESCAPE, NULL, &files) == GLOB_NOSPACE)
        status = fail_memory(error);
    for (size_t i = 0; i < files.gl_pathc && status == BERTH_OK; i++) {
        const char *file = strrchr(files.gl_pathv[i], '/') + 1;
        const char *size = file + strlen("hugetlb.");
        int64_t page_size;

        if (size_scan(&size, &page_size))
            status = set_bytes(cgroup, file, part_bytes(part, NONE, page_size), error);
    }
    globfree(&files);
    return status;
}

static berth_status make_task(const char *cgroup, const struct part *part, berth_error *error)
{
    TRY(cgroup_make(cgroup, error));
    TRY(set_ids(cgroup, "cpuset.cpus", &part->cpus, error));
    if (!idset_is_empty(&part->bound) && part->mem_mode != MEM_PREFERRED)
        TRY(set_ids(cgroup, "cpuset.mems", &part->bound, error));
    TRY(limit_memory(cgroup, part, error));
    return limit_huge_pages(cgroup, part, error);
}

static int remove_if_cgroup(const char *path, const struct stat *status, int type, struct FTW *position)
{
    (void)status, (void)position;
    if (type == FTW_DP)
        rmdir(path);
    return 0;
}

/* A job may have made cgroups of its own. The kernel refuses to remove one that has a process. */
static void remove_job(const char *job)
{
    enum { OPEN_FOLDERS = 16 };

    nftw(job, remove_if_cgroup, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

/* A descriptor that holds the lock, or -1. */
static int lock(const char *cgroup, int wait)
{
    int descriptor = open(cgroup, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (descriptor < 0 || flock(descriptor, LOCK_EX | wait) == 0)
        return descriptor;
    close(descriptor);
    return -1;
}

/* Without systemd, nobody else removes the cgroups of a job whose keeper was killed. */
static void sweep(const char *subtree)
{
    char pattern[PATH_MAX];
    glob_t jobs = {0};

    snprintf(pattern, sizeof pattern, "%s/job-*", subtree);
    glob(pattern, GLOB_NOESCAPE, NULL, &jobs);
    for (size_t i = 0; i < jobs.gl_pathc; i++) {
        int unclaimed = lock(jobs.gl_pathv[i], LOCK_NB);

        if (unclaimed >= 0) {
            remove_job(jobs.gl_pathv[i]);
            close(unclaimed);
        }
    }
    globfree(&jobs);
}

/* Under the subtree's lock, so that no sweep finds the new cgroup before it is claimed. */
static berth_status make_job(berth_enforcer *enforcer, const char *token, berth_error *error)
{
    int turn = lock(enforcer->subtree, 0);

    if (turn < 0)
        return fail_errno(error, BERTH_FAILED, "cannot lock %s", enforcer->subtree);
    sweep(enforcer->subtree);
    enforcer->job = arena_printf(&enforcer->arena, "%s/job-%s", enforcer->subtree, token);
    berth_status status = cgroup_make(enforcer->job, error);
    if (status == BERTH_OK && (enforcer->job_lock = lock(enforcer->job, LOCK_NB)) < 0)
        status = fail_errno(error, BERTH_FAILED, "cannot lock %s", enforcer->job);
    close(turn);
    return status;
}

static berth_status prepare(berth_enforcer *enforcer, const berth_answer *grant, berth_error *error)
{
    TRY(make_job(enforcer, grant->token, error));
    TRY(cgroup_pass_controllers(enforcer->job, error));
    for (size_t task = 0; task < berth_answer_tasks(grant); task++)
        TRY(make_task(task_cgroup(enforcer, task).text, &grant->parts[task], error));
    if (grant->machine->pool_count > 1 && !cgroup_has_controller(enforcer->job, "hugetlb"))
        strings_add(&enforcer->arena, &enforcer->caveats,
                    "the number of huge pages is not limited: the hugetlb controller is not delegated");
    return enforcer->arena.failed ? fail_memory(error) : BERTH_OK;
}

static berth_status enter(const berth_enforcer *enforcer, size_t task, berth_error *error)
{
    if (!enforcer->job)
        return fail(error, BERTH_INVALID, "the job's cgroups have not been prepared");
    return cgroup_write(task_cgroup(enforcer, task).text, "cgroup.procs", "0", error);
}

/* Linux has had this file since 5.19. */
static bool peak_memory(const berth_enforcer *enforcer, int64_t *bytes)
{
    char line[32];

    return enforcer->job && file_read_line(line, sizeof line, "%s/memory.peak", enforcer->job) &&
           scan_whole(line, number_scan, bytes);
}

static void finish(berth_enforcer *enforcer)
{
    if (enforcer->job)
        remove_job(enforcer->job);
    if (enforcer->job_lock >= 0)
        close(enforcer->job_lock);
}

const struct driver cgroup_driver = {"cgroup", cgroup_find_subtree, prepare, enter, peak_memory, finish};
