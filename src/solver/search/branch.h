/*
 * One branch of the search for homes: a partly chosen home of a fixed width. Only homes.c and the searches
 * that it calls use it.
 *
 * A candidate is a node with a limit above 0. Each candidate is chosen, ruled out, or still open. A
 * completion of the branch is a home made of all the chosen nodes and some of the open ones.
 */
#pragma once

#include "solver/search/homes.h"

/* What the candidates of one socket can give towards a socket shape. */
struct socket_tally {
    int chosen, open; /* nodes */
    int needed;       /* the fewest open nodes that complete the socket's part */
    int units;        /* the capacity of the chosen and the needed nodes */
};

/* Working space for the bounds. No value in it outlasts one call of branch_is_promising(). */
struct bound_scratch {
    int *open_nodes;

    /* By position in `open_nodes`: what choosing that node would add. */
    int64_t *device_gains, *page_gains, *distance_costs;

    int64_t *class_trips;                    /* by distance class */
    struct distance_count *device_distances; /* by supply, and one more */

    /* Only under a socket shape. */
    struct socket_tally *sockets;
    int64_t *min_nodes, *max_nodes; /* for each unused socket that could give its part */
};

struct branch {
    const struct node_limits *limits;
    const berth_machine *machine;
    struct home_search *search;
    int width;

    int *capacity;    /* by node: its limit, but leaving one unit for each other home node */
    int *by_capacity; /* the candidates, largest first */
    int candidates;
    bool check_sockets; /* whether there is a socket shape, and each candidate lies in one socket */

    bool *open;  /* by node: neither chosen nor ruled out */
    int *closed; /* a stack of the nodes that are no longer open, for backtracking */
    int closed_count;
    int *chosen;
    int chosen_count;
    int chosen_units;         /* the capacity of the chosen */
    int64_t distance_sum;     /* step 7 among the chosen */
    int64_t *trips_to_chosen; /* by node: the sum of its round trips to the chosen */

    /*
     * The devices are settled once no open node can bring any of them nearer. `settled_at` is the number of
     * nodes that were chosen by then, or NONE. From there on `device_bound` is exact, and is not recomputed.
     */
    int settled_at;
    struct score device_bound; /* steps 3 and 6 */

    struct bound_scratch scratch;
};

/* Allocates the arrays of a branch with no candidates yet. A failure shows in the inventory's arena. */
void branch_init(struct branch *branch, const struct node_limits *limits, struct home_search *search,
                 int width);

static inline void branch_close(struct branch *branch, int node)
{
    branch->open[node] = false;
    branch->closed[branch->closed_count++] = node;
}

/*
 * Whether some completion with `left` more nodes might obey the hard rules and be visited by the search.
 * Closes open nodes that are in no valid completion.
 */
bool branch_is_promising(struct branch *branch, int left);
