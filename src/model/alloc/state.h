/* What is in use on each host of a machine: the in-memory allocator, and what a ledger is loaded into. */
#pragma once

#include "model/alloc/host_index.h"

/* A machine that is not a cluster is one host. */
struct berth_state {
    struct arena arena;
    const berth_machine *machine;
    int count;
    struct host_usage *hosts;
    struct drains *drains;   /* by host */
    struct host_index order; /* only of a cluster */
};

DEFINE_CLEANUP(berth_state *, berth_state_free)

/* As berth_state_new(), as if no host of the cluster were down. It tells what can ever fit. */
berth_state *state_in_service(const berth_machine *machine);

bool state_has_partition(const berth_state *state, const char *name);

void state_book(berth_state *state, const struct placement *placement);
void state_unbook(berth_state *state, const struct placement *placement);

/* In a cluster `target` is HOSTS or HOSTS/TARGET, where HOSTS is a name or a list. A bad one changes nothing.
 */
berth_status state_change_drains(berth_state *state, enum drain_action action, const char *target,
                                 berth_error *error);
