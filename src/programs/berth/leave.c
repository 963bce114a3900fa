/* Makes a process that runs in a job independent of it, so that it can take or enter another grant. */
#include <fcntl.h>
#include <linux/mempolicy.h>
#include <sched.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "host/cgroup/user_scope.h"
#include "host/environment.h"
#include "host/track/mark.h"
#include "ledger/ledger.h"
#include "programs/berth/supervise/supervise.h"

static bool may_be_in_job(void)
{
    return getenv(TOKEN_VARIABLE) || mark_read(0);
}

/* A step has its job's lease as well as its own, and those lie side by side. */
static void close_inherited_leases(void)
{
    char link[32];
    char path[PATH_MAX];

    for (int descriptor = LEASE_DESCRIPTOR; fcntl(descriptor, F_GETFD) >= 0; descriptor++) {
        snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
        if (fcntl(descriptor, F_GETFD) == 0 && realpath(link, path) && strcmp(basename(path), "leases") == 0)
            close(descriptor);
    }
}

static void forget_variables(void)
{
    CLEANUP(arena_free) struct arena arena = {0};
    char *defaults = arena_string(&arena, getenv(DEFAULTS_VARIABLE));
    char *token = getenv(TOKEN_VARIABLE);

    /* In place, since /proc shows the environment that the process started with. */
    if (token)
        memset(token, 0, strlen(token));
    unsetenv(TOKEN_VARIABLE);
    unsetenv("ZE_AFFINITY_MASK");
    for (char *rest = defaults, *value; (value = strsep(&rest, " "));) {
        const char *name = strsep(&value, "=");
        const char *present = getenv(name);

        if (value && present && strcmp(present, value) == 0)
            unsetenv(name);
    }
}

berth_status leave_job(struct invocation *invocation, bool *left)
{
    struct idset cpus;

    *left = false;
    if (may_be_in_job())
        TRY(invocation->ledger->ops->leave(invocation->ledger, left, &cpus, &invocation->error));
    if (!*left)
        return BERTH_OK;
    /* These two tell the job's keeper to let go, and so come before the affinity changes. */
    prctl(PR_SET_NAME, KEEPER_NAME);
    mark_clear();
    sched_setaffinity(0, sizeof cpus, (const cpu_set_t *)&cpus);
    syscall(SYS_set_mempolicy, MPOL_DEFAULT, NULL, 0UL);
    user_scope_leave();
    close_inherited_leases();
    forget_variables();
    return BERTH_OK;
}

berth_status leave_job_first(struct invocation *invocation)
{
    bool left;

    if (invocation->machine_path || !may_be_in_job())
        return BERTH_OK;
    TRY(load_machine(invocation));
    TRY(open_ledger(invocation, 0));
    TRY(leave_job(invocation, &left));
    /* The machine was narrowed to the job's CPUs. */
    close_ledger(invocation);
    berth_machine_free(TAKE(invocation->machine));
    return BERTH_OK;
}
