#include "host/cgroup/user_scope.h"

#include <stdio.h>

#include "host/cgroup/cgroup.h"
#include "host/cgroup/systemd.h"
#include "host/track/liveness.h"
#include "util/duration.h"
#include "util/file.h"

#define SCOPE_PREFIX "berth-limit-"

/* Outside the user's slice, the caller is under the limits of a service, a container or Slurm, and has to
 * stay so. */
static bool is_available(void)
{
    struct cgroup_path manager;
    uid_t uid = geteuid();

    if (!getenv("XDG_RUNTIME_DIR"))
        return false;
    int length = snprintf(manager.text, sizeof manager.text, CGROUP_ROOT "/user.slice/user-%u.slice/", uid);
    if (strncmp(cgroup_of(getpid()).text, manager.text, (size_t)length) != 0)
        return false;
    snprintf(manager.text + length, sizeof manager.text - (size_t)length, "user@%u.service", uid);
    return cgroup_lists(manager.text, "cgroup.controllers", "memory");
}

/* The call returns once the scope is queued, and the move comes a moment later. */
static bool enter(const char *prefix, const pid_t *pids, size_t count, int64_t memory)
{
    int64_t end = milliseconds_steady() + USER_MANAGER_PATIENCE_MS;
    struct token token;
    char unit[64];

    if (token_new(&token, NULL) != BERTH_OK)
        return false;
    snprintf(unit, sizeof unit, "%s%s.scope", prefix, token.text);
    if (systemd_start_user_scope(unit, pids, count, memory, NULL) != BERTH_OK)
        return false;
    for (size_t i = 0; i < count; i++) {
        while (!strstr(cgroup_of(pids[i]).text, unit)) {
            if (milliseconds_steady() >= end)
                return false;
            milliseconds_sleep(1);
        }
    }
    return true;
}

bool user_scope_limit(const pid_t *pids, size_t count, int64_t memory)
{
    int64_t page = sysconf(_SC_PAGESIZE);

    if (!is_available() || !enter(SCOPE_PREFIX, pids, count, divide_up(memory, page) * page))
        return false;
    /* Older systemd has no such setting for a scope. Without it, a script would go on after losing one
     * process. */
    cgroup_write(cgroup_of(pids[0]).text, "memory.oom.group", "1", NULL);
    return true;
}

berth_status user_scope_set_limit(pid_t pid, int64_t memory, berth_error *error)
{
    const struct cgroup_path scope = cgroup_of(pid);
    const char *unit = strrchr(scope.text, '/') + 1;
    int64_t page = sysconf(_SC_PAGESIZE);
    int64_t bytes = divide_up(memory, page) * page;
    const struct number_text number = number_text(bytes);
    const char *limit = bytes ? number.text : "max";
    char now[32];

    if (strncmp(unit, SCOPE_PREFIX, strlen(SCOPE_PREFIX)) != 0 ||
        !file_read_line(now, sizeof now, "%s/memory.max", scope.text) || strcmp(now, limit) == 0)
        return BERTH_OK;
    /* systemd writes the file anew at each reload. It may be out of the caller's reach, as it is of root's.
     */
    systemd_limit_user_scope(unit, bytes, NULL);
    return cgroup_write(scope.text, "memory.max", limit, error);
}

void user_scope_leave(void)
{
    pid_t self = getpid();

    if (strstr(cgroup_of(self).text, "/" SCOPE_PREFIX))
        enter("berth-keeper-", &self, 1, 0);
}
