/*
 * berth writes only in cgroups that are its to manage. In order, that is:
 *  - the caller's own, if it is delegated and holds no other process;
 *  - for root under systemd, a delegated scope that systemd makes, and removes when it is empty;
 *  - for root elsewhere, a subtree named berth.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "enforce/cgroup.h"

#define CGROUP_ROOT "/sys/fs/cgroup"

berth_status cgroup_write(const char *cgroup, const char *file, const char *value, berth_error *error)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/%s", cgroup, file);
    int descriptor = open(path, O_WRONLY | O_CLOEXEC);
    bool written = descriptor >= 0 && write(descriptor, value, strlen(value)) == (ssize_t)strlen(value);
    berth_status status =
        written ? BERTH_OK : fail_errno(error, BERTH_FAILED, "cannot write %.100s to %s", value, path);
    if (descriptor >= 0)
        close(descriptor);
    return status;
}

berth_status cgroup_make(const char *cgroup, berth_error *error)
{
    if (!cgroup)
        return fail_memory(error);
    if (mkdir(cgroup, 0755) != 0 && errno != EEXIST)
        return fail_errno(error, BERTH_FAILED, "cannot make the cgroup %s", cgroup);
    return BERTH_OK;
}

bool cgroup_has_controller(const char *cgroup, const char *controller)
{
    char line[256];

    if (!file_read_line(line, sizeof line, "%s/cgroup.controllers", cgroup))
        return false;
    for (char *rest = line; rest;)
        if (strcmp(strsep(&rest, " "), controller) == 0)
            return true;
    return false;
}

static berth_status check_controllers(const char *cgroup, berth_error *error)
{
    static const char *const needed[] = {"cpuset", "memory"};

    for (size_t i = 0; i < LENGTH(needed); i++)
        if (!cgroup_has_controller(cgroup, needed[i]))
            return fail(error, BERTH_FAILED, "the %s controller is not available in %s", needed[i], cgroup);
    return BERTH_OK;
}

berth_status cgroup_pass_controllers(const char *cgroup, berth_error *error)
{
    TRY(check_controllers(cgroup, error));
    return cgroup_write(
        cgroup, "cgroup.subtree_control",
        cgroup_has_controller(cgroup, "hugetlb") ? "+cpuset +memory +hugetlb" : "+cpuset +memory", error);
}

/* NULL if it cannot be told. */
static const char *own_cgroup(struct arena *arena)
{
    char lines[PATH_MAX];

    if (!file_read_line(lines, sizeof lines, "/proc/self/cgroup"))
        return NULL;
    for (char *rest = lines; rest;) {
        const char *line = strsep(&rest, "\n");

        if (strncmp(line, "0::", 3) == 0)
            return arena_printf(arena, CGROUP_ROOT "%s", line + 3);
    }
    return NULL;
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

static bool is_alone_in(const char *cgroup)
{
    char processes[64];
    int64_t pid;

    return file_read_line(processes, sizeof processes, "%s/cgroup.procs", cgroup) &&
           scan_whole(processes, number_scan, &pid) && pid == getpid();
}

/* A cgroup that passes controllers on can hold no process, so the caller steps into a leaf. */
static berth_status take_over(berth_enforcer *enforcer, const char *cgroup, berth_error *error)
{
    const char *leaf = arena_printf(&enforcer->arena, "%s/supervisor", cgroup);

    enforcer->subtree = cgroup;
    TRY(check_controllers(cgroup, error));
    TRY(cgroup_make(leaf, error));
    TRY(cgroup_write(leaf, "cgroup.procs", "0", error));
    return cgroup_pass_controllers(cgroup, error);
}

/* Through busctl, which comes with systemd: linking its library would slow every start of berth. */
static bool ask_for_scope(const char *unit, struct arena *arena)
{
    char *command =
        arena_printf(arena,
                     "busctl call org.freedesktop.systemd1 /org/freedesktop/systemd1 "
                     "org.freedesktop.systemd1.Manager StartTransientUnit ssa(sv)a(sa(sv)) %s fail 3 "
                     "PIDs au 1 %d Delegate b true CollectMode s inactive-or-failed 0",
                     unit, (int)getpid());
    char *words[32] = {NULL};
    posix_spawn_file_actions_t actions;
    pid_t pid;
    int status = 0;

    for (size_t i = 0; command && i + 1 < LENGTH(words); i++)
        words[i] = strsep(&command, " ");
    if (!words[0] || posix_spawn_file_actions_init(&actions) != 0)
        return false;
    for (int descriptor = 0; descriptor <= STDERR_FILENO; descriptor++)
        posix_spawn_file_actions_addopen(&actions, descriptor, "/dev/null", O_RDWR, 0);
    bool started = posix_spawn(&pid, "/usr/bin/busctl", &actions, NULL, words, environ) == 0;
    posix_spawn_file_actions_destroy(&actions);
    while (started && waitpid(pid, &status, 0) < 0 && errno == EINTR)
        continue;
    return started && status == 0;
}

static berth_status move_to_new_scope(berth_enforcer *enforcer, berth_error *error)
{
    enum { PAUSE_NS = 2 * 1000 * 1000, PAUSES = 15 * 1000 };
    struct arena *arena = &enforcer->arena;
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    const char *unit = arena_printf(arena, "berth-%d-%lx.scope", (int)getpid(), (unsigned long)now.tv_nsec);
    if (!unit || !ask_for_scope(unit, arena))
        return fail(error, BERTH_FAILED, "systemd did not make a scope; is its bus running?");
    /* The call returns once the scope is queued, and the move comes a moment later. */
    for (int pauses = 0; pauses < PAUSES; pauses++) {
        struct arena_mark mark = arena_mark(arena);
        const char *cgroup = own_cgroup(arena);

        if (cgroup && strstr(cgroup, unit))
            return take_over(enforcer, cgroup, error);
        arena_rewind(arena, mark);
        nanosleep(&(struct timespec){.tv_nsec = PAUSE_NS}, NULL);
    }
    return fail(error, BERTH_FAILED, "systemd did not move this process to %s", unit);
}

berth_status cgroup_find_subtree(berth_enforcer *enforcer, berth_error *error)
{
    struct statfs mount;

    if (statfs(CGROUP_ROOT, &mount) != 0 || mount.f_type != CGROUP2_SUPER_MAGIC)
        return fail(error, BERTH_FAILED,
                    "cgroup v2 is not mounted at " CGROUP_ROOT ", and berth does not use cgroup v1");
    const char *own = own_cgroup(&enforcer->arena);
    if (own && is_delegated(own) && is_alone_in(own))
        return take_over(enforcer, own, error);
    if (geteuid() != 0)
        return fail(error, BERTH_FAILED,
                    "no cgroup is delegated to berth; run it as root, or as the only process of a unit with "
                    "Delegate=yes");
    if (access("/run/systemd/system", F_OK) == 0)
        return move_to_new_scope(enforcer, error);
    enforcer->subtree = CGROUP_ROOT "/berth";
    TRY(cgroup_pass_controllers(CGROUP_ROOT, error));
    TRY(cgroup_make(enforcer->subtree, error));
    return cgroup_pass_controllers(enforcer->subtree, error);
}
