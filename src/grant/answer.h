/* A grant or a refusal. It speaks in kernel ids and names, so that it keeps its meaning if hardware changes.
 */
#pragma once

#include "grant/score.h"
#include "machine/machine.h"
#include "request/job.h"

/* Carries a job's token to its processes. */
#define TOKEN_VARIABLE "BERTH_TOKEN"

/* Of a grant that the Kubernetes agent holds. */
#define POD_ENFORCEMENT "nri"

/* Of a grant that the Slurm plugin holds. */
#define SLURM_ENFORCEMENT "slurm"

/* What one node gives of one pool. */
struct share {
    int node_id;
    int64_t page_size; /* 0 for ordinary memory */
    int64_t amount;    /* bytes of ordinary memory, or huge pages */
};

struct granted_device {
    const char *name, *kind;
    const char *pci; /* may be NULL */
    const char *selector;
    const struct idset *nodes;
    int distance;
    bool local;
    bool locality_known;
};

/* What one task was given. */
struct part {
    struct idset cpus, held, home;
    struct idset bound;  /* the nodes that memory is bound to; none if it is not bound */
    struct idset sealed; /* nodes that give no memory to other jobs */
    enum mem_mode mem_mode;
    struct share *shares; /* ordinary memory first, then by page size; each by node */
    int share_count;
    struct granted_device *devices;
    int device_count;
};

/* A container's share of its pod's grant. Each list is empty where it gets nothing of its own. */
struct seat {
    const char *container;
    int task; /* may be NONE */
    const char *cpus, *nodes;
};

struct berth_answer {
    struct arena arena;
    const berth_machine *machine;
    const char *name; /* NULL for a plan */
    berth_status status;
    int piece_count;

    struct part *parts;
    int part_count;
    bool has_tasks;
    bool optimal;
    bool whole_host;
    struct strings notes;
    struct score score; /* only in the answer that placed it */

    /* Of a grant over several hosts, whose machine is the cluster. Its parts are copies of those of its
     * pieces. */
    berth_answer **pieces; /* one for each host */
    const berth_machine **part_hosts;

    /* A pod's. */
    struct seat *seats;
    int seat_count;
    const char *pod;     /* its UID, or NULL */
    struct part *margin; /* huge pages that are held because its tasks could reach them; may be NULL */

    const char *reason;
    const char *resource; /* the one that is short; may be NULL */
    struct strings would_fit;
    bool explained; /* whether would_fit was computed */

    /* Of a grant in a ledger; otherwise NULL. It marks the processes that berth starts there. */
    const char *token;
    bool is_job;
    bool joined;        /* whether the caller runs a command in a grant that it did not start */
    int64_t expires;    /* seconds since 1970; 0 for never */
    int64_t time_limit; /* milliseconds; only in the answer that granted it */

    const char *enforcement; /* NULL outside a ledger */
    const char *cgroup;      /* the folder above its tasks' cgroups, or NULL */
    bool isolated;
    bool filters_devices;
    struct strings caveats; /* what is not enforced, though the caller might expect it */
};

/* NULL on failure. */
berth_answer *answer_new(const berth_machine *machine, const char *name);

/* A refusal that no search gave. Copies `reason`, which is NULL if memory ran out. */
berth_status answer_refuse(const berth_machine *machine, const char *name, berth_status status,
                           const char *reason, berth_answer **answer, berth_error *error);

/* Adds to the share of that node and pool. A failure shows in the arena. */
void part_add_share(struct arena *arena, struct part *part, struct share share);

/* Pages: those that a share of ordinary memory only starts count as whole. */
int64_t share_pages(const struct share *share);

/* Bytes of one pool from one node, or from all if `node_id` is NONE. */
int64_t part_bytes(const struct part *part, int node_id, int64_t page_size);

static inline const berth_machine *answer_host(const berth_answer *answer, int part)
{
    return answer->part_hosts ? answer->part_hosts[part] : answer->machine;
}

/* The sum of all parts: the only one, or else one made in `arena`. NULL on failure. */
const struct part *answer_total(const berth_answer *answer, struct arena *arena);

/* Whether the Kubernetes agent holds it, rather than a user who gave a manifest as a request. */
bool answer_is_pods(const berth_answer *answer);
bool answer_is_slurms(const berth_answer *answer);

struct idset answer_held_cpus(const berth_answer *answer);

/* The device's index in the machine, or NONE if it has gone. */
int granted_device_find(const berth_machine *machine, const struct granted_device *device);

/* Whether a device is one that `want` asks for. */
bool want_matches(const struct want *want, const struct device *device);

const char *status_name(berth_status status);

/* The contract's form, at the start of a line and without a newline. */
void text_add_answer(struct text *line, const berth_answer *answer);

/* The same as a tree. NULL on failure. */
json_t *answer_to_json(const berth_answer *answer);

/* An answer back from that form. */
berth_status answer_from_json(const berth_machine *machine, json_t *json, berth_answer **answer,
                              berth_error *error);

/* The same for what a ledger stores, which has to be a grant with a name. `text` may be NULL. */
berth_status grant_from_text(const berth_machine *machine, const char *text, berth_answer **grant,
                             berth_error *error);
