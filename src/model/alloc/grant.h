/* A placement that a ledger has booked, with its owner, its lifetime and how it is enforced. */
#pragma once

#include <jansson.h>

#include "model/alloc/placement.h"

/* Carries a job's token to its processes. */
#define TOKEN_VARIABLE "BERTH_TOKEN"

/* The values of `enforcement` that no driver of berth's stands behind. */
#define NO_ENFORCEMENT "none" /* a named grant in which berth runs nothing */
#define POD_ENFORCEMENT "nri"
#define SLURM_ENFORCEMENT "slurm"

/* How a job ended. Those from OUTCOME_TIMEOUT on say why it was ended. */
enum outcome {
    OUTCOME_UNKNOWN,
    OUTCOME_LOST,
    OUTCOME_COMPLETED,
    OUTCOME_FAILED,
    OUTCOME_TIMEOUT,
    OUTCOME_OUT_OF_MEMORY,
    OUTCOME_CANCELLED,
};

const char *outcome_name(enum outcome outcome);

/* OUTCOME_UNKNOWN for NULL, and for any other word. */
enum outcome outcome_named(const char *name);

/* Its strings live in the placement's arena. */
struct grant {
    struct placement placement;
    const char *name;      /* NULL for a plan */
    berth_grant_kind kind; /* BERTH_GRANT_NONE for a plan, which has none of what follows */
    const char *token;     /* random; tells it from a later grant of the same name, and marks its processes */
    uid_t uid;
    int64_t created, expires; /* seconds since 1970; `expires` is 0 for never */
    const char *boot;         /* the id of the boot with which it ends; NULL if it outlasts that */
    const char *request;      /* the canonical request, as JSON */
    const char *command;      /* NULL unless it is a job */

    /* Of a step, which has a part of another grant and books nothing itself: that grant's token and name. */
    const char *parent, *step_of;

    const char *enforcement;  /* NULL on a described machine */
    const char *cgroup;       /* the folder above its tasks' cgroups, or NULL */
    bool isolated;            /* interrupts stay off its cores, and for a job so do all other processes */
    bool unbalanced;          /* the kernel moves no thread from one of its CPUs to another */
    const char *housekeeping; /* the CPUs of an isolated pod that still take interrupts; may be NULL */
    struct power power;
    bool launched; /* its tasks are the ranks of one program, and share a cgroup */
    bool filters_devices;
    bool movable; /* berth rebalance may move it */
    struct strings
        visible_devices;    /* of a step or of ranks: all that the filter lets through, by device_key() */
    struct strings caveats; /* what is not enforced, though the caller might expect it */

    /* Processes whose life shows that a job lives. Each is a pidref list, or NULL. */
    const char *processes; /* the first of each task */
    const char *keeper;    /* the supervisor that started them, which users know as "(keeper)" */
    const char *holder;    /* the caller that berthd gave the grant to */
    const char
        *joined; /* the keepers of commands that were started in it later; NULL without such commands */

    bool adopted;         /* so berth will not learn its exit status */
    bool released;        /* a named grant that stays only for what still runs in it */
    enum outcome outcome; /* once berth has begun to end it */

    /* From the commit of a resize or a move until the kernel matches it. */
    const char *previous; /* the grant as it was, as JSON, which berthd leaves empty; else NULL */
    const char *mover;    /* a pidref list of the process that sees to that */

    /* Its CPU seconds so far, less its present CPUs times its age. It is 0 until their number changes. */
    int64_t cpu_offset;

    /* These are derived, not stored. */
    bool foreign;            /* another ledger's, known from what that has published */
    bool leftovers;          /* it is over, but for processes that still run in it */
    struct strings problems; /* what no longer holds, such as a CPU that has gone */
    int64_t mark;            /* of its processes (host/track/mark.h); 0 if unknown */
};

void grant_free(struct grant *grant);

/* False if memory ran out; the caller frees `copy` either way. */
bool grant_copy(struct grant *copy, const struct grant *grant);

/* Gives it a copy of another placement on its host. Pointers to its strings stay valid. False on failure. */
bool grant_set_placement(struct grant *grant, const struct placement *placement);

static inline bool grant_is_job(const struct grant *grant)
{
    return grant->kind == BERTH_GRANT_JOB;
}

/* The CPUs that its tasks may run on. */
static inline struct idset grant_cpus(const struct grant *grant)
{
    return placement_cpus(&grant->placement);
}

/* Sets `visible_devices` to those of `part`, if the grant filters devices. A failure shows in its arena. */
void grant_set_visible_devices(struct grant *grant, const struct task_alloc *part);

/* The CPUs that it keeps interrupts off. */
struct idset grant_quiet_cpus(const struct grant *grant);

/* "named", "job", "pod" or "slurm". */
const char *grant_kind_name(berth_grant_kind kind);

/* The grant as the JSON of an answer, without a newline. Ledgers store this form. */
void strbuf_add_grant(struct strbuf *line, const struct grant *grant);

/* The same as a tree. NULL on failure. */
json_t *grant_to_json(const struct grant *grant);

/*
 * Reads that form. It tells a pod and a job of Slurm's by their enforcement, but not a job from a named
 * grant, and has no token, owner or command. The caller frees `grant` either way.
 */
berth_status grant_from_json(const berth_machine *machine, const json_t *json, struct grant *grant,
                             berth_error *error);
