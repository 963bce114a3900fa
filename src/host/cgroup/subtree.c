/*
 * berth writes only in cgroups that are its to manage. In order, that is:
 *  - the caller's own, if it is delegated and holds no other program;
 *  - for root under systemd, a delegated scope for each job, which systemd removes when it is empty;
 *  - for root elsewhere, a subtree named berth, or one of its own for an isolated job.
 * What berth makes lies right under the root, where the kernel lets a cpuset take CPUs from all others.
 */
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <time.h>
#include <unistd.h>

#include "host/cgroup/cgroup.h"
#include "host/cgroup/systemd.h"
#include "util/file.h"
#include "util/process.h"

#define SHARED_SUBTREE CGROUP_ROOT "/berth"

/* A cgroup that passes controllers on can hold no process, so those that wait for the job step in here. */
#define LEAF "/supervisor"
#define HOLDER_LEAF "/sentinel"

static bool ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

/* systemd marks what it delegates. Older versions only change the owner, which tells nothing about root. */
static bool is_delegated(const char *cgroup)
{
    char mark;
    struct stat folder;

    if (getxattr(cgroup, "user.delegate", &mark, 1) == 1 ||
        getxattr(cgroup, "trusted.delegate", &mark, 1) == 1)
        return mark == '1' && eaccess(cgroup, W_OK) == 0;
    /* A user's manager owns all its units' cgroups in the user's name, delegated or not. */
    return geteuid() != 0 && !strstr(cgroup, "/user@") && stat(cgroup, &folder) == 0 &&
           folder.st_uid == geteuid();
}

static bool runs_this_program(int64_t pid)
{
    struct stat own;
    struct stat other;
    char path[64];

    snprintf(path, sizeof path, "/proc/%d/exe", (int)pid);
    return stat("/proc/self/exe", &own) == 0 && stat(path, &other) == 0 && own.st_dev == other.st_dev &&
           own.st_ino == other.st_ino;
}

/* Whether all its processes run this program. With a `leaf`, moves them there. */
static bool visit_processes(const char *cgroup, const char *leaf)
{
    struct cgroup_path procs;
    bool ours = true;
    char line[32];
    int64_t pid;

    snprintf(procs.text, sizeof procs.text, "%s/cgroup.procs", cgroup);
    FILE *file = fopen(procs.text, "re");
    while (file && ours && fgets(line, sizeof line, file)) {
        ours = scan_whole(word_trim(line), number_scan, &pid) && runs_this_program(pid);
        if (ours && leaf)
            cgroup_admit(leaf, (pid_t)pid, NULL);
    }
    return file && fclose(file) == 0 && ours;
}

static bool choose_own(struct subtree *subtree)
{
    subtree->path = cgroup_of(getpid());
    if (ends_with(subtree->path.text, LEAF))
        subtree->path = cgroup_parent(subtree->path.text);
    subtree->limits_huge_pages = cgroup_lists(subtree->path.text, "cgroup.controllers", "hugetlb");
    return is_delegated(subtree->path.text) && visit_processes(subtree->path.text, NULL);
}

static bool is_mounted(void)
{
    struct statfs mount;

    return statfs(CGROUP_ROOT, &mount) == 0 && mount.f_type == CGROUP2_SUPER_MAGIC;
}

bool subtree_is_at_hand(void)
{
    static const char sessions[] = CGROUP_ROOT "/user.slice/";
    struct subtree own;

    if (!is_mounted())
        return false;
    if (choose_own(&own))
        return true;
    /* The root of a container's cgroups has a type, and the host's has none. */
    bool is_at_top =
        strcmp(own.path.text, CGROUP_ROOT "/") == 0 && access(CGROUP_ROOT "/cgroup.type", F_OK) != 0;
    return geteuid() == 0 && (is_at_top || strncmp(own.path.text, sessions, strlen(sessions)) == 0);
}

berth_status subtree_choose(bool isolate, const char *token, pid_t caller, struct subtree *subtree,
                            berth_error *error)
{
    if (!is_mounted())
        return fail(error, BERTH_FAILED,
                    "cgroup v2 is not mounted at " CGROUP_ROOT ", and berth does not use cgroup v1");
    /* berthd's own unit is no place for jobs, which have to outlive it. */
    if (!isolate && caller == getpid() && choose_own(subtree))
        return cgroup_check_controllers(subtree->path.text, error);
    if (geteuid() != 0 && isolate)
        return fail(error, BERTH_FAILED, "only root and berthd can isolate a job");
    if (geteuid() != 0)
        return fail(
            error, BERTH_FAILED,
            "no cgroup is delegated to berth; use berthd, or run it as root or as the only program of a "
            "unit with Delegate=yes");
    bool systemd = access("/run/systemd/system", F_OK) == 0;
    if (systemd || isolate)
        snprintf(subtree->path.text, sizeof subtree->path.text, JOB_SUBTREE "%s-%d%s", token, (int)caller,
                 systemd ? ".scope" : "");
    else
        subtree->path = (struct cgroup_path){SHARED_SUBTREE};
    subtree->limits_huge_pages =
        cgroup_lists(CGROUP_ROOT, systemd ? "cgroup.subtree_control" : "cgroup.controllers", "hugetlb");
    if (eaccess(CGROUP_ROOT, W_OK) != 0)
        return fail_errno(error, BERTH_FAILED, "cannot write in " CGROUP_ROOT);
    return cgroup_check_controllers(CGROUP_ROOT, error);
}

static bool is_for_one_job(const char *subtree)
{
    return strncmp(subtree, JOB_SUBTREE, strlen(JOB_SUBTREE)) == 0 &&
           !strchr(subtree + strlen(JOB_SUBTREE), '/');
}

const char *subtree_scope(const char *subtree)
{
    return is_for_one_job(subtree) && ends_with(subtree, ".scope") ? strrchr(subtree, '/') + 1 : NULL;
}

/* The call returns once the scope is queued, and the move comes a moment later. */
static berth_status enter_scope(const char *subtree, pid_t scope_holder, berth_error *error)
{
    enum { PAUSE_NS = 500 * 1000, PAUSES = 60 * 1000 };
    struct process process;

    TRY(systemd_start_scope(subtree_scope(subtree), scope_holder, error));
    for (int pauses = 0; pauses < PAUSES && process_read(scope_holder, &process); pauses++) {
        if (strcmp(cgroup_of(scope_holder).text, subtree) == 0)
            return BERTH_OK;
        nanosleep(&(struct timespec){.tv_nsec = PAUSE_NS}, NULL);
    }
    return fail(error, BERTH_FAILED, "systemd did not move process %d to %s", (int)scope_holder, subtree);
}

static berth_status hold_scope(const char *subtree, const char *leaf_name, pid_t holder, berth_error *error)
{
    struct cgroup_path leaf;

    snprintf(leaf.text, sizeof leaf.text, "%s%s", subtree, leaf_name);
    TRY(enter_scope(subtree, holder, error));
    TRY(cgroup_make(leaf.text, error));
    return cgroup_admit(leaf.text, holder, error);
}

static berth_status make_scope(const char *subtree, const char *job, const struct attach_args *attach,
                               berth_error *error)
{
    if (!attach->start_scope_holder)
        return hold_scope(subtree, LEAF, attach->scope_holder, error);
    pid_t holder = attach->start_scope_holder(job);
    if (!holder)
        return fail_errno(error, BERTH_FAILED, "cannot start a process");
    berth_status status = hold_scope(subtree, HOLDER_LEAF, holder, error);
    if (status != BERTH_OK)
        kill(holder, SIGKILL);
    return status;
}

berth_status subtree_make(const char *job, const struct attach_args *attach, berth_error *error)
{
    const struct cgroup_path parent = cgroup_parent(job);
    const char *subtree = parent.text;
    struct cgroup_path leaf;

    snprintf(leaf.text, sizeof leaf.text, "%s" LEAF, subtree);
    if (subtree_scope(subtree)) {
        TRY(make_scope(subtree, job, attach, error));
    } else if (is_for_one_job(subtree) || strcmp(subtree, SHARED_SUBTREE) == 0) {
        TRY(cgroup_pass_controllers(CGROUP_ROOT, error));
        TRY(cgroup_make(subtree, error));
    } else {
        TRY(cgroup_make(leaf.text, error));
        visit_processes(subtree, leaf.text);
    }
    return cgroup_pass_controllers(subtree, error);
}

void subtree_remove(const char *subtree)
{
    char line[32];
    int64_t holder;

    if (!subtree_scope(subtree) && is_for_one_job(subtree))
        rmdir(subtree);
    if (subtree_scope(subtree) &&
        file_read_line(line, sizeof line, "%s" HOLDER_LEAF "/cgroup.procs", subtree) &&
        scan_whole(line, number_scan, &holder) && holder > 1)
        kill((pid_t)holder, SIGKILL);
}
