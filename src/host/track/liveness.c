#include "host/track/liveness.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "model/machine/discover/isolated.h"
#include "util/duration.h"

berth_status token_new(struct token *token, berth_error *error)
{
    uint64_t random;

    if (getrandom(&random, sizeof random, 0) != sizeof random)
        return fail_errno(error, BERTH_FAILED, "cannot get random bytes");
    snprintf(token->text, sizeof token->text, "%016" PRIx64, random);
    return BERTH_OK;
}

static struct flock byte_of(const char *token, short type)
{
    return (struct flock){
        .l_type = type, .l_whence = SEEK_SET, .l_start = (off_t)(strtoull(token, NULL, 16) >> 2), .l_len = 1};
}

berth_status lease_take(int leases, const char *token, berth_error *error)
{
    struct flock lock = byte_of(token, F_RDLCK);

    return fcntl(leases, F_OFD_SETLK, &lock) == 0 ? BERTH_OK
                                                  : fail_errno(error, BERTH_FAILED, "cannot take a lease");
}

bool lease_is_held(int leases, const char *token)
{
    struct flock lock = byte_of(token, F_WRLCK);

    return leases >= 0 && (fcntl(leases, F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK);
}

static int64_t start_time(int64_t pid)
{
    struct process process;

    return process_read(pid, &process) ? process.start : NONE;
}

/* "NAMESPACE PID:START PID:START ..." */
const char *pidref_list_make(struct arena *arena, const pid_t *pids, size_t count)
{
    CLEANUP(strbuf_free) struct strbuf text = {0};

    strbuf_printf(&text, "%" PRId64, process_pid_namespace(0));
    for (size_t i = 0; i < count; i++) {
        int64_t start = start_time(pids[i]);

        if (start != NONE)
            strbuf_printf(&text, " %d:%" PRId64, (int)pids[i], start);
    }
    arena->failed |= text.failed;
    const char *list = text.failed ? NULL : arena_string(arena, text.data);
    return list;
}

/* A cursor for pidref_list_next(). Numbers from another PID namespace mean nothing here. */
static const char *pidref_list_open(const char *list)
{
    int64_t space;

    return list && number_scan(&list, &space) && space == process_pid_namespace(0) ? list : "";
}

static bool pidref_list_next(const char **cursor, struct process *process)
{
    return *(*cursor)++ == ' ' && number_scan(cursor, &process->pid) && *(*cursor)++ == ':' &&
           number_scan(cursor, &process->start);
}

pid_t pidref_list_first_alive(const char *list)
{
    struct process process;

    for (const char *cursor = pidref_list_open(list); pidref_list_next(&cursor, &process);)
        if (start_time(process.pid) == process.start)
            return (pid_t)process.pid;
    return 0;
}

static bool pidref_list_has(const char *list, int64_t pid)
{
    struct process process;

    for (const char *cursor = pidref_list_open(list); pidref_list_next(&cursor, &process);)
        if (process.pid == pid)
            return start_time(pid) == process.start;
    return false;
}

/* Another user's environment cannot be read. A later process of theirs on the job's very CPUs has to do. */
static bool looks_like_job(int64_t pid, const struct grant *grant)
{
    const char *cursor = pidref_list_open(grant->processes);
    struct process first;
    struct idset granted = {0};
    struct idset cpus;

    for (int i = 0; i < grant->placement.task_count; i++)
        idset_unite(&granted, &grant->placement.tasks[i].cpus);
    return grant->uid != geteuid() && pidref_list_next(&cursor, &first) && start_time(pid) >= first.start &&
           process_belongs_to(pid, grant->uid) && thread_affinity(pid, &cpus) &&
           idset_within(&cpus, &granted);
}

enum evidence { ABSENT, PRESENT, UNREADABLE };

/* Another user may have copied the token. Root's job may run as anyone, and anyone's as root. */
static bool may_be_owners(int64_t pid, uid_t owner)
{
    return owner == 0 || process_belongs_to(pid, owner) || process_belongs_to(pid, 0);
}

static enum evidence find_token(int64_t pid, const struct grant *grant)
{
    char mark[64];
    bool found;

    snprintf(mark, sizeof mark, TOKEN_VARIABLE "=%.16s", grant->token);
    if (!process_search_environment(pid, mark, &found))
        return errno == EACCES ? UNREADABLE : ABSENT;
    return found && may_be_owners(pid, grant->uid) ? PRESENT : ABSENT;
}

static bool is_in_cgroup(int64_t pid, const char *cgroup)
{
    char path[PATH_MAX] = CGROUP_ROOT;

    return process_cgroup(pid, path + strlen(CGROUP_ROOT), sizeof path - strlen(CGROUP_ROOT)) &&
           strncmp(path, cgroup, strlen(cgroup)) == 0 && path[strlen(cgroup)] == '/';
}

bool process_is_marked(const struct process *process, const struct grant *grant)
{
    if (pidref_list_has(grant->processes, process->pid) || pidref_list_has(grant->keeper, process->parent))
        return true;
    /* Anyone can copy a token into their environment, so a cgroup has the last word where there is one. */
    return grant->token && (grant->cgroup ? is_in_cgroup(process->pid, grant->cgroup)
                                          : find_token(process->pid, grant) == PRESENT);
}

static bool any_process_belongs(const struct grant *grant)
{
    struct dir processes = dir_open("/proc");
    bool found = false;
    int64_t pid;

    while (dir_next_id(&processes, &pid)) {
        enum evidence evidence = found ? PRESENT : find_token(pid, grant);

        found = evidence == UNREADABLE ? looks_like_job(pid, grant) : evidence != ABSENT;
    }
    /* A job that cannot be looked for must not be taken for dead. */
    return found || (processes.fault && processes.fault != ENOENT);
}

bool job_is_alive(int leases, const struct grant *grant)
{
    /* A keeper that has been stopped must not prolong its job's time. */
    bool overdue = grant->expires && milliseconds_now() >= grant->expires * 1000 + OVERTIME_MS;

    return lease_is_held(leases, grant->token) || (!overdue && pidref_list_first_alive(grant->holder)) ||
           enforcement_is_occupied(grant) || pidref_list_first_alive(grant->processes) ||
           (!grant->cgroup && any_process_belongs(grant));
}
