/*
 * Preemption: an urgent pod displaces the fewest lesser pods that make it fit, within disruption budgets.
 *
 * kube-scheduler looks for victims only on hosts that fail its own counts. For those hosts it calls the
 * preempt verb, which may change its choice. On a host that fails only berth's rules it finds no victim and
 * calls nothing, so there the extender evicts by itself. It waits a moment before it does, in case the verb
 * brings a cheaper choice.
 */
#pragma once

#include "programs/kube/extender/scheduler.h"

/* ---- Disruption budgets (budgets.c) ---- */

/* Without the lock: the cluster's PodDisruptionBudgets, as an array. NULL on failure. */
json_t *budgets_fetch(struct scheduler *scheduler);

/* The index of the budget that covers a pod, or NO_BUDGET. The API server evicts no pod that has several. */
enum { NO_BUDGET = -1, SEVERAL_BUDGETS = -2 };
int budget_of(const json_t *budgets, const struct bound_pod *pod);
int budget_allows(const json_t *budgets, int index);

/* ---- The search (victims.c); it needs the lock ---- */

struct preemption {
    struct host_info *host; /* NULL while none has been found */
    json_t *victims;        /* an array of UIDs */
    json_t *leaving;        /* likewise, of pods that are ending anyway */
    int64_t top_priority;   /* among the victims */
    berth_answer *answer;   /* where the pod goes once all of those have gone */
};

struct victim_search {
    struct cluster *cluster;
    struct cycle_state *cycle;
    const json_t *budgets; /* without them, it adds no victim to those that it is given */
    int steps;             /* placements tried so far */
    struct preemption best;
};

void victim_search_free(struct victim_search *search);

/* Replaces `best` if this host needs fewer victims. `given` are kube-scheduler's own, as UIDs, or NULL. */
void victim_search_host(struct victim_search *search, const char *name, const json_t *given);

/* The same, with other victims in place of the given ones. */
void victim_search_instead(struct victim_search *search, const char *name, const json_t *given);

/* Nominates the pod on the best host. */
void victim_search_nominate(const struct victim_search *search);

/* ---- The pods that only berth's rules block (preemptors.c) ---- */

/* These three need the lock. `hosts` is an object with a key for each host where the pod is busy. */
void preemptor_add(struct scheduler *scheduler, const struct cycle_state *cycle, json_t *hosts);
void preemptor_forget(struct scheduler *scheduler, const char *uid);
void preemptor_search(struct scheduler *scheduler, struct victim_search *search);

/* Without the lock: evicts for the most urgent pod that is due. */
void preemptors_serve(struct scheduler *scheduler);
void preemptors_free(struct scheduler *scheduler);
