#include "ledger/caller.h"

#include "util/process.h"

berth_status caller_check_owner(const struct caller *caller, uid_t owner, const char *name,
                                berth_error *error)
{
    if (caller->served && !caller_commands(caller, owner))
        return fail(error, BERTH_FAILED, "\"%s\" belongs to another user", name);
    return BERTH_OK;
}

bool caller_may_touch(const struct caller *caller, int64_t pid)
{
    return caller_reach(caller) == 0 || process_belongs_to(pid, caller->uid);
}

berth_status caller_enforce_opts(const struct caller *caller, const berth_config *config, unsigned flags,
                                 struct enforce_opts *opts, berth_error *error)
{
    const struct enforce_opts locked = {.flags = BERTH_ENFORCE_CGROUP, .caller = caller->pid};

    *opts = (struct enforce_opts){
        .flags = flags,
        .usual = caller->served && !config->enforcement_stated ? ENFORCE_CGROUP : config->enforcement,
        .isolate_if_possible = config->isolate,
        .cgroup_if_at_hand = !caller->served && !config->enforcement_stated,
        .caller = caller->pid,
    };
    if (flags & BERTH_ENFORCE_AFFINITY && caller->served && caller->uid != 0 &&
        opts->usual == ENFORCE_CGROUP && enforcement_check(&locked, NULL) == BERTH_OK)
        return fail(error, BERTH_FAILED,
                    "this host locks jobs in cgroups; only root may ask for affinity alone");
    return enforcement_check(opts, error);
}
