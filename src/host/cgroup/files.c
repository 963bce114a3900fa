/* Reading and writing one cgroup. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host/cgroup/cgroup.h"
#include "util/file.h"
#include "util/process.h"

struct cgroup_path cgroup_parent(const char *cgroup)
{
    struct cgroup_path parent;

    snprintf(parent.text, sizeof parent.text, "%.*s", (int)(strrchr(cgroup, '/') - cgroup), cgroup);
    return parent;
}

berth_status cgroup_write(const char *cgroup, const char *file, const char *value, berth_error *error)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/%s", cgroup, file);
    CLEANUP(closep) int descriptor = open(path, O_WRONLY | O_CLOEXEC);
    bool written = descriptor >= 0 && write(descriptor, value, strlen(value)) == (ssize_t)strlen(value);
    int cause = errno;
    berth_status status =
        written ? BERTH_OK : fail_errno(error, BERTH_FAILED, "cannot write %.100s to %s", value, path);
    errno = cause;
    return status;
}

berth_status cgroup_make(const char *cgroup, berth_error *error)
{
    if (mkdir(cgroup, 0755) != 0 && errno != EEXIST)
        return fail_errno(error, BERTH_FAILED, "cannot make the cgroup %s", cgroup);
    return BERTH_OK;
}

bool cgroup_lists(const char *cgroup, const char *file, const char *controller)
{
    char line[256];

    if (!file_read_line(line, sizeof line, "%s/%s", cgroup, file))
        return false;
    for (char *rest = line; rest;)
        if (strcmp(strsep(&rest, " "), controller) == 0)
            return true;
    return false;
}

berth_status cgroup_check_controllers(const char *cgroup, berth_error *error)
{
    static const char *const needed[] = {"cpuset", "memory"};

    for (size_t i = 0; i < LENGTH(needed); i++)
        if (!cgroup_lists(cgroup, "cgroup.controllers", needed[i]))
            return fail(error, BERTH_FAILED, "the %s controller is not available in %s", needed[i], cgroup);
    return BERTH_OK;
}

berth_status cgroup_pass_controllers(const char *cgroup, berth_error *error)
{
    TRY(cgroup_check_controllers(cgroup, error));
    return cgroup_write(cgroup, "cgroup.subtree_control",
                        cgroup_lists(cgroup, "cgroup.controllers", "hugetlb") ? "+cpuset +memory +hugetlb"
                                                                              : "+cpuset +memory",
                        error);
}

berth_status cgroup_admit(const char *cgroup, pid_t pid, berth_error *error)
{
    char number[16];

    snprintf(number, sizeof number, "%d", (int)pid);
    berth_status status = cgroup_write(cgroup, "cgroup.procs", number, error);
    return status != BERTH_OK && errno == ESRCH ? BERTH_OK : status;
}

struct cgroup_path cgroup_of(pid_t pid)
{
    struct cgroup_path path = {CGROUP_ROOT};

    process_cgroup(pid, path.text + strlen(CGROUP_ROOT), sizeof path.text - strlen(CGROUP_ROOT));
    return path;
}

bool cgroup_is_populated(const char *cgroup)
{
    char events[128];

    return file_read_line(events, sizeof events, "%s/cgroup.events", cgroup) && strstr(events, "populated 1");
}

int64_t cgroup_statistic(const char *cgroup, const char *file, const char *key)
{
    char content[4096] = "\n";
    char start[64];
    int64_t value = 0;

    snprintf(start, sizeof start, "\n%s ", key);
    const char *found = file_read_line(content + 1, sizeof content - 1, "%s/%s", cgroup, file)
                            ? strstr(content, start)
                            : NULL;
    if (found) {
        found += strlen(start);
        number_scan(&found, &value);
    }
    return value;
}

int64_t cgroup_memory_in_use(const char *cgroup, int64_t page_size)
{
    static const char *const undroppable[] = {"anon", "shmem", "kernel_stack", "pagetables",
                                              "slab_unreclaimable"};
    CLEANUP(dir_close) struct dir dir = dir_open(cgroup);
    int64_t bytes = 0;
    int64_t huge = NONE;

    for (size_t i = 0; !page_size && i < LENGTH(undroppable); i++)
        bytes += cgroup_statistic(cgroup, "memory.stat", undroppable[i]);
    for (const char *file; page_size && (file = dir_next(&dir, "hugetlb.*.current"));) {
        const char *size = file + strlen("hugetlb.");
        char line[32];
        int64_t found;

        if (size_scan(&size, &found) && found == page_size &&
            file_read_line(line, sizeof line, "%s/%s", cgroup, file) && scan_whole(line, number_scan, &found))
            huge = MAX(huge, found);
    }
    return page_size ? huge : bytes;
}

berth_status cgroup_inherit_nodes(const char *cgroup, berth_error *error)
{
    char nodes[MAX_ID_LIST];

    if (!file_read_line(nodes, sizeof nodes, "%s/cpuset.mems.effective", cgroup_parent(cgroup).text))
        return fail_errno(error, BERTH_FAILED, "cannot read the nodes above %s", cgroup);
    return cgroup_write(cgroup, "cpuset.mems", nodes, error);
}
