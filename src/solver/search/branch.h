/* A partly chosen home of a fixed width, and what can still become of it. Private to the search for homes. */
#pragma once

#include "solver/search/homes.h"

struct branch {
    const struct node_limits *limits;
    const berth_machine *machine;
    struct home_search *search;
    int width;

    int *capacity;    /* by node: its limit, less what the other home nodes must give */
    int *by_capacity; /* the candidates, largest first */
    int candidates;
    bool check_sockets; /* whether there is a socket shape, and each candidate lies in one socket */

    bool *open;  /* by node: neither chosen nor ruled out */
    int *closed; /* a stack, for reopening */
    int closed_count;
    int *chosen;
    int chosen_count;
    int chosen_units;         /* the capacity of the chosen */
    int64_t distance_sum;     /* step 7 among the chosen */
    int64_t *trips_to_chosen; /* by node: the sum of its round trips to the chosen */

    /* How many nodes were chosen when no further one could bring a device nearer; NONE until then. */
    int settled_at;
    struct score device_bound;

    /* Scratch. */
    int64_t *values, *by_twin;
    int *open_nodes;
    struct distance_count *distances;
    struct socket_tally *sockets;
};

struct socket_tally {
    int units, chosen, needed, open;
};

static inline void branch_close(struct branch *branch, int node)
{
    branch->open[node] = false;
    branch->closed[branch->closed_count++] = node;
}

/* Whether `left` more open nodes could make a home that passes the bar. Closes nodes that cannot be among
 * them. */
bool branch_is_promising(struct branch *branch, int left);
