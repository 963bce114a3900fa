#include "solver/search/split.h"

#include <stdlib.h>

#include "solver/assign/memory.h"

/*
 * One core class of the home. The cells' amounts are decided one by one, each within the range that still
 * lets the later cells complete the task.
 */
struct cell {
    int core_class, slot; /* `slot` is the node's place in the home */
    int available;
    int min_units; /* its node's minimum if it is the node's only cell; otherwise 0 */
    int size;
    int kept; /* the units that it has to give */
};

/* The units of one node or socket. `available` and `min_units` are sums over the cells not yet decided. */
struct tally {
    int used, available, min_units;
};

struct split_state {
    const struct node_limits *limits;
    const int *home;
    int width;
    const int *targets;
    split_visitor *visit;
    void *context;

    struct cell *cells;
    struct split_entry *split;
    int cell_count;
    struct tally *nodes, *sockets;
    int *later_max, *later_min; /* by slot: the sums of the limits and minimums of the later slots */
    int *weights;
    int sockets_left;
    bool has_partial_core;
    bool stopped;
};

/* Whether each home node has its share of the aligned memory free. */
static bool shares_fit(const struct split_state *state, const struct choice *choice)
{
    const struct node_limits *limits = state->limits;
    struct score unused = {0};

    for (int i = 0; i < limits->sized->mem_req_count; i++)
        for (int slot = 0;
             slot < state->width && mem_req_is_aligned(&limits->sized->mem_reqs[i], limits->aligned); slot++)
            if (choice_share_up(choice, &limits->sized->mem_reqs[i], slot) >
                limits->local_pages[i][state->home[slot]])
                return false;
    return !limits->shared_sources || memory_route(limits->inventory, choice, 1, NULL, &unused);
}

static void finish(struct split_state *state)
{
    const struct node_limits *limits = state->limits;
    struct choice choice = choice_for_home(limits, state->home, state->width);

    for (int slot = 0; slot < state->width; slot++)
        state->weights[slot] = 0;
    for (int i = 0; i < state->cell_count; i++) {
        int weight = state->split[i].units * (limits->sized->measure == BY_WEIGHT ? state->cells[i].size : 1);

        state->weights[state->cells[i].slot] += weight;
        choice.total_weight += weight;
    }
    choice.split = state->split;
    choice.split_length = state->cell_count;
    choice.weights = state->weights;
    if (inventory_spend(limits->inventory, state->cell_count) && shares_fit(state, &choice))
        state->stopped = !state->visit(state->context, &choice);
}

static void decide_cell(struct split_state *state, int index, int left);

static void try_amount(struct split_state *state, int index, int left, int amount, struct tally *socket)
{
    const struct sized_task *sized = state->limits->sized;
    const struct cell *cell = &state->cells[index];
    bool is_partial = sized->measure == BY_FILL && amount % cell->size;
    bool opens_socket = sized->per_socket && amount && !socket->used;

    if ((is_partial && state->has_partial_core) || (opens_socket && !state->sockets_left))
        return;
    if (sized->per_socket && socket->used + amount &&
        socket->used + amount + socket->available < sized->per_socket)
        return;
    state->split[index] = (struct split_entry){cell->core_class, amount};
    state->has_partial_core |= is_partial;
    state->sockets_left -= opens_socket;
    state->nodes[cell->slot].used += amount;
    socket->used += amount;
    decide_cell(state, index + 1, left - amount);
    socket->used -= amount;
    state->nodes[cell->slot].used -= amount;
    state->sockets_left += opens_socket;
    state->has_partial_core &= !is_partial;
}

static struct tally *socket_tally(const struct split_state *state, const struct cell *cell)
{
    const struct node_limits *limits = state->limits;

    return &state
                ->sockets[limits->sized->per_socket ? limits->inventory->core_classes[cell->core_class].socket
                                                    : 0];
}

/* Adds a cell to the tallies of undecided cells if `sign` is 1, and takes it out if `sign` is -1. */
static void count_undecided(const struct split_state *state, const struct cell *cell, int sign)
{
    state->nodes[cell->slot].available += sign * cell->available;
    socket_tally(state, cell)->available += sign * cell->available;
    socket_tally(state, cell)->min_units += sign * cell->min_units;
}

/* Tries each amount for one cell. `left` units are still to be given by this cell and the later ones. */
static void decide_cell(struct split_state *state, int index, int left)
{
    const struct node_limits *limits = state->limits;

    if (index == state->cell_count) {
        finish(state);
        return;
    }
    const struct cell *cell = &state->cells[index];
    const struct tally *node = &state->nodes[cell->slot];
    struct tally *socket = socket_tally(state, cell);
    int home_node = state->home[cell->slot];

    count_undecided(state, cell, -1);
    int low = MAX(MAX(limits->min_units[home_node] - node->used, left - state->later_max[cell->slot]) -
                      node->available,
                  cell->kept);
    int high = MIN(MIN(cell->available, limits->max_units[home_node] - node->used),
                   left - state->later_min[cell->slot]);
    if (limits->sized->per_socket)
        high = MIN(high, limits->sized->per_socket - socket->used - socket->min_units);
    int aim = state->targets ? MAX(MIN(state->targets[cell->slot] - node->used, high), low) : high;
    /* The amounts alternate around the aim: aim, aim + 1, aim - 1, aim + 2 and so on. */
    for (int attempt = 0; low <= high && attempt <= 2 * (high - low) && !state->stopped; attempt++) {
        int amount = attempt % 2 ? aim + (attempt + 1) / 2 : aim - attempt / 2;

        state->stopped = !inventory_spend(limits->inventory, 1);
        if (amount >= low && amount <= high && !state->stopped)
            try_amount(state, index, left, amount, socket);
    }
    count_undecided(state, cell, 1);
}

/* Within a node, kept cores go first, then larger ones, and then the tighter fit. */
static int by_preference(const void *one, const void *other)
{
    const struct cell *left = one;
    const struct cell *right = other;

    if (!left->kept != !right->kept)
        return compare(right->kept, left->kept);
    if (left->size != right->size)
        return compare(right->size, left->size);
    return left->available != right->available ? compare(left->available, right->available)
                                               : compare(left->core_class, right->core_class);
}

static void add_cells(struct split_state *state, int slot)
{
    const struct node_limits *limits = state->limits;
    const struct inventory *inventory = limits->inventory;
    int node = state->home[slot];
    struct cell *cells = &state->cells[state->cell_count];
    int count = 0;

    for (int core_class = inventory->first_class[node]; core_class < inventory->first_class[node + 1];
         core_class++)
        if (limits->available[core_class])
            cells[count++] =
                (struct cell){.core_class = core_class,
                              .slot = slot,
                              .available = MIN(limits->available[core_class], limits->max_units[node]),
                              .size = inventory->core_classes[core_class].size,
                              .kept = units_kept(limits, core_class)};
    qsort(cells, (size_t)count, sizeof *cells, by_preference);
    if (count == 1)
        cells->min_units = limits->min_units[node];
    for (int i = 0; i < count; i++)
        count_undecided(state, &cells[i], 1);
    state->cell_count += count;
}

void split_search(const struct node_limits *limits, const int *home, int width, const int *targets,
                  split_visitor *visit, void *context)
{
    const struct inventory *inventory = limits->inventory;
    const struct sized_task *sized = limits->sized;
    struct arena *arena = inventory->arena;
    SCRATCH_SCOPE(arena);
    int core_classes = 0;

    for (int slot = 0; slot < width; slot++)
        core_classes += inventory->first_class[home[slot] + 1] - inventory->first_class[home[slot]];
    struct split_state state = {
        .limits = limits,
        .home = home,
        .width = width,
        .targets = targets,
        .visit = visit,
        .context = context,
        .cells = arena_array(arena, struct cell, core_classes),
        .split = arena_array(arena, struct split_entry, core_classes),
        .nodes = arena_array(arena, struct tally, width),
        .sockets = arena_array(arena, struct tally, sized->per_socket ? inventory->machine->socket_count : 1),
        .later_max = arena_array(arena, int, width),
        .later_min = arena_array(arena, int, width),
        .weights = arena_array(arena, int, width),
        .sockets_left = sized->per_socket ? sized->units / sized->per_socket : 0,
    };
    if (inventory_spend(inventory, 4 + core_classes)) {
        for (int slot = 0; slot < width; slot++)
            add_cells(&state, slot);
        for (int slot = width - 2; slot >= 0; slot--) {
            state.later_max[slot] = state.later_max[slot + 1] + limits->max_units[home[slot + 1]];
            state.later_min[slot] = state.later_min[slot + 1] + limits->min_units[home[slot + 1]];
        }
        decide_cell(&state, 0, sized->units);
    }
}

static bool note_found(void *found, const struct choice *choice)
{
    (void)choice;
    *(bool *)found = true;
    return false;
}

bool split_exists(const struct node_limits *limits, const int *home, int width)
{
    bool found = false;

    split_search(limits, home, width, NULL, note_found, &found);
    return found;
}
