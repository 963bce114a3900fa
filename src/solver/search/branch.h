/* A partly chosen home of a fixed width, and what can still become of it. Private to the search for homes. */
#pragma once

#include "solver/search/homes.h"

struct branch {
    const struct view *view;
    const berth_machine *machine;
    struct hunt *hunt;
    int width;

    int *capacity;    /* by node: its limit, less what the other home nodes must give */
    int *by_capacity; /* the candidates, largest first */
    int candidates;
    bool nested; /* whether there is a socket shape, and each candidate lies in one socket */

    bool *open;  /* by node: neither chosen nor ruled out */
    int *closed; /* a stack, for reopening */
    int closed_count;
    int *chosen;
    int chosen_count;
    int units;      /* the capacity of the chosen */
    int64_t spread; /* step 7 among the chosen */
    int64_t *link;  /* by node: the sum of its round trips to the chosen */

    /* How many nodes were chosen when no further one could bring a device nearer; NONE until then. */
    int settled_at;
    struct score settled;

    /* Scratch. */
    int64_t *values, *by_twin;
    int *open_nodes;
    struct reach *reaches;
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
