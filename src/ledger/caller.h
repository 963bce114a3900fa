/* Whom the ledger acts for, and what they may do. A caller that opens it directly is held by the kernel. */
#pragma once

#include "host/enforcement.h"

struct caller {
    uid_t uid;
    pid_t pid;
    bool served; /* by berthd, with berthd's privileges */
    bool admin;
    bool is_subreaper;                        /* only a served caller has to say */
    scope_holder_starter *start_scope_holder; /* NULL if the caller is its own scope holder */
    const struct caps *caps;                  /* NULL for none */
    /* berthd's log, for changes that concern all users; else NULL. */
    void (*log)(const char *format, ...) __attribute__((format(printf, 1, 2)));
};

/* Whether the caller may act on what belongs to `owner`. */
static inline bool caller_commands(const struct caller *caller, uid_t owner)
{
    return caller->uid == owner || caller->uid == 0;
}

berth_status caller_check_owner(const struct caller *caller, uid_t owner, const char *name,
                                berth_error *error);

/* The user whose processes alone the ledger may move or signal in the caller's name; root for any. */
static inline uid_t caller_reach(const struct caller *caller)
{
    return caller->served ? caller->uid : 0;
}

/* Whether the ledger may move or signal this process in the caller's name. */
bool caller_may_touch(const struct caller *caller, int64_t pid);

/* What `flags` ask for, with the site's settings. Fails if that cannot be had. */
berth_status caller_enforce_opts(const struct caller *caller, const berth_config *config, unsigned flags,
                                 struct enforce_opts *opts, berth_error *error);
