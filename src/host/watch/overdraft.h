/*
 * Keeps a job from using memory that other jobs have booked on a node.
 *
 * No cgroup limits a job node by node. So a job that spans nodes, is not bound, or stated no amount can fill
 * a node, and the kernel then kills whichever job there is largest. The keeper of each such job looks after
 * its own:
 *
 *   - What the job has on a node beyond its own booking is its surplus.
 *   - What nobody has booked there is divided among the jobs that can overdraw the node. That is their
 * allowance.
 *   - If the other jobs' bookings may no longer fit, the surplus beyond the allowance moves to nodes with
 * room.
 *   - For as long as it has not moved, the job is the kernel's first choice to kill.
 */
#pragma once

#include "host/watch/tree.h"
#include "model/alloc/usage.h"

/* One pool of one node, in bytes. */
struct pool_share {
    int64_t own, others; /* booked */
    int64_t allowance;
    int64_t available; /* at the last check */
    int64_t used;      /* by the job, at the last measurement */
};

struct overdraft {
    struct arena arena;
    const berth_machine *machine;
    const struct task_alloc *total;
    struct pool_share (*shares)[MAX_POOLS]; /* by node; NULL if the job cannot overdraw */
    bool knows_bookings;
    bool must_measure;
    int64_t activity;    /* the job's faults and resident pages, at the last measurement */
    int64_t measured_at; /* these two in milliseconds, on the steady clock */
    int64_t measuring_took;
    bool is_first_victim; /* whether its oom_score_adj is raised */
    int usual_score;
    bool starves_others; /* it holds huge pages that others have booked, and they cannot move */
};

/* Does nothing for a job that cannot overdraw, or if memory runs out. */
void overdraft_init(struct overdraft *overdraft, const struct grant *grant);

static inline void overdraft_free(struct overdraft *overdraft)
{
    arena_free(&overdraft->arena);
}

/* Whether the grant's processes can take more of that pool on the node with this id than they have booked. */
bool grant_can_overdraw(const struct grant *grant, int node_id, int pool);

/* Whether the job is large enough for the bookings to be worth asking for. */
bool overdraft_matters(const struct overdraft *overdraft, const struct process_tree *tree);

/* `usage` has all the host's `grants` booked, this one among them. */
void overdraft_set_bookings(struct overdraft *overdraft, const struct host_usage *usage,
                            const struct grant *grants, int count);

/*
 * A cheap look at the nodes. Returns the milliseconds within which none is likely to fill up, and sets
 * `pressing` if one is filling up now.
 */
int64_t overdraft_glance(const struct overdraft *overdraft, bool *pressing);

void overdraft_check(struct overdraft *overdraft, const struct process_tree *tree, bool pressing);
