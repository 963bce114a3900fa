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

#include "host/track/mark.h"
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

static struct flock byte_of(const char *token, enum lease_kind kind, short type)
{
    uint64_t byte = strtoull(token, NULL, 16) >> 2 | (uint64_t)kind << 62;

    return (struct flock){.l_type = type, .l_whence = SEEK_SET, .l_start = (off_t)byte, .l_len = 1};
}

berth_status lease_take(int leases, const char *token, enum lease_kind kind, berth_error *error)
{
    struct flock lock = byte_of(token, kind, F_RDLCK);

    return fcntl(leases, F_OFD_SETLK, &lock) == 0 ? BERTH_OK
                                                  : fail_errno(error, BERTH_FAILED, "cannot take a lease");
}

bool lease_is_held(int leases, const char *token, enum lease_kind kind)
{
    struct flock lock = byte_of(token, kind, F_WRLCK);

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
    return list && pidref_list_is_readable(list) ? list + strcspn(list, " ") : "";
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

bool pidref_list_has(const char *list, int64_t pid)
{
    struct process process;

    for (const char *cursor = pidref_list_open(list); pidref_list_next(&cursor, &process);)
        if (process.pid == pid)
            return start_time(pid) == process.start;
    return false;
}

void pidref_list_signal(const char *list, int signal)
{
    struct process process;

    for (const char *cursor = pidref_list_open(list); pidref_list_next(&cursor, &process);)
        if (process.pid > 0 && start_time(process.pid) == process.start)
            kill((pid_t)process.pid, signal);
}

bool pidref_list_is_readable(const char *list)
{
    int64_t space;

    return list && number_scan(&list, &space) && space == process_pid_namespace(0);
}

const char *pidref_list_extend(struct arena *arena, const char *list, pid_t pid)
{
    pid_t *pids = arena_array(arena, pid_t, list ? strlen(list) + 1 : 1);
    struct process process;
    size_t count = 0;

    if (!pids)
        return NULL;
    for (const char *cursor = pidref_list_open(list); pidref_list_next(&cursor, &process);)
        if (process.pid != pid && start_time(process.pid) == process.start)
            pids[count++] = (pid_t)process.pid;
    if (pid)
        pids[count++] = pid;
    return pidref_list_make(arena, pids, count);
}

bool process_is_independent(int64_t pid)
{
    struct process process;
    struct process_usage usage;

    return process_read_usage(pid, &process, &usage) && strcmp(usage.name, KEEPER_NAME) == 0 &&
           !mark_read(pid);
}

bool process_may_be_of(int64_t pid, uid_t owner)
{
    return owner == 0 || process_belongs_to(pid, owner) || process_belongs_to(pid, 0);
}

/* The variable is for processes whose limits have been reset, and for those that a runtime has started. */
static bool carries_token(int64_t pid, const struct grant *grant)
{
    char variable[64];
    bool found = mark_read(pid) == mark_of_token(grant->token);

    snprintf(variable, sizeof variable, TOKEN_VARIABLE "=%.16s", grant->token);
    if (!found)
        process_search_environment(pid, variable, &found);
    return found && process_may_be_of(pid, grant->uid);
}

static bool is_in_cgroup(int64_t pid, const char *cgroup)
{
    char path[PATH_MAX] = CGROUP_ROOT;

    return process_cgroup(pid, path + strlen(CGROUP_ROOT), sizeof path - strlen(CGROUP_ROOT)) &&
           strncmp(path, cgroup, strlen(cgroup)) == 0 && path[strlen(cgroup)] == '/';
}

bool process_is_marked(const struct process *process, const struct grant *grant)
{
    if (pidref_list_has(grant->processes, process->pid))
        return true;
    if (pidref_list_has(grant->keeper, process->parent) || pidref_list_has(grant->joined, process->parent))
        return !process_is_independent(process->pid);
    /* Anyone can copy a mark, so a cgroup has the last word where there is one. */
    return grant->token &&
           (grant->cgroup ? is_in_cgroup(process->pid, grant->cgroup) : carries_token(process->pid, grant));
}

static bool any_process_belongs(const struct grant *grant)
{
    CLEANUP(dir_close) struct dir processes = dir_open("/proc");
    struct process process;

    for (int64_t pid; dir_next_id(&processes, &pid);)
        if (process_read(pid, &process) && process_is_marked(&process, grant))
            return true;
    /* A job that cannot be looked for must not be taken for dead. */
    return processes.fault && processes.fault != ENOENT;
}

bool grant_has_commands(int leases, const struct grant *grant)
{
    return grant->joined && (lease_is_held(leases, grant->token, LEASE_OF_COMMAND) ||
                             enforcement_is_occupied(grant) || any_process_belongs(grant));
}

bool grant_is_overdue(const struct grant *grant)
{
    return grant->expires && milliseconds_now() - OVERTIME_MS >= grant->expires * 1000;
}

bool grant_is_in_use(int leases, const struct grant *grant)
{
    if (!grant_is_job(grant))
        return enforcement_is_occupied(grant) || grant_has_commands(leases, grant);
    /* A keeper that has been stopped must not prolong its job's time. */
    return lease_is_held(leases, grant->token, LEASE_OF_JOB) ||
           (!grant_is_overdue(grant) && pidref_list_first_alive(grant->holder)) ||
           enforcement_is_occupied(grant) || pidref_list_first_alive(grant->processes) ||
           (grant->joined ? grant_has_commands(leases, grant) : !grant->cgroup && any_process_belongs(grant));
}
