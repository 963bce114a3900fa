#include "solver/search/split.h"

#include <stdlib.h>

#include "solver/assign/memory.h"

/* A bin of the home. Cells are decided one by one, each within what still lets the rest be met. */
struct cell {
    int bin, slot; /* `slot` is the node's place in the home */
    int room;
    int floor; /* what it has to give, being its node's only cell */
    int size;
};

/* `room` and `floor` are sums over the cells not yet decided. */
struct tally {
    int used, room, floor;
};

struct splitter {
    const struct view *view;
    const int *home;
    int width;
    const int *targets;
    split_visitor *visit;
    void *context;

    struct cell *cells;
    struct draw *draws;
    int cell_count;
    struct tally *nodes, *sockets;
    int *later_most, *later_least; /* by slot: sums over the slots after it */
    int *weights;
    int sockets_left;
    bool core_parted;
    bool stopped;
};

static bool shares_fit(const struct splitter *splitter, const struct choice *choice)
{
    const struct view *view = splitter->view;
    struct score unused = {0};

    for (int i = 0; i < view->goal->need_count; i++)
        for (int slot = 0; slot < splitter->width && need_is_aligned(&view->goal->needs[i], view->aligned);
             slot++)
            if (choice_share_up(choice, &view->goal->needs[i], slot) > view->beside[i][splitter->home[slot]])
                return false;
    return !view->shared_sources || memory_route(view->stock, choice, 1, NULL, &unused);
}

static void finish(struct splitter *splitter)
{
    const struct view *view = splitter->view;
    struct choice choice = view_choice(view, splitter->home, splitter->width);

    for (int slot = 0; slot < splitter->width; slot++)
        splitter->weights[slot] = 0;
    for (int i = 0; i < splitter->cell_count; i++) {
        int weight =
            splitter->draws[i].units * (view->goal->measure == BY_WEIGHT ? splitter->cells[i].size : 1);

        splitter->weights[splitter->cells[i].slot] += weight;
        choice.total_weight += weight;
    }
    choice.draws = splitter->draws;
    choice.draw_count = splitter->cell_count;
    choice.weights = splitter->weights;
    if (stock_spend(view->stock, splitter->cell_count) && shares_fit(splitter, &choice))
        splitter->stopped = !splitter->visit(splitter->context, &choice);
}

static void decide(struct splitter *splitter, int index, int left);

static void try_amount(struct splitter *splitter, int index, int left, int amount, struct tally *socket)
{
    const struct goal *goal = splitter->view->goal;
    const struct cell *cell = &splitter->cells[index];
    bool parts_core = goal->measure == BY_FILL && amount % cell->size;
    bool opens_socket = goal->per_socket && amount && !socket->used;

    if ((parts_core && splitter->core_parted) || (opens_socket && !splitter->sockets_left))
        return;
    if (goal->per_socket && socket->used + amount && socket->used + amount + socket->room < goal->per_socket)
        return;
    splitter->draws[index] = (struct draw){cell->bin, amount};
    splitter->core_parted |= parts_core;
    splitter->sockets_left -= opens_socket;
    splitter->nodes[cell->slot].used += amount;
    socket->used += amount;
    decide(splitter, index + 1, left - amount);
    socket->used -= amount;
    splitter->nodes[cell->slot].used -= amount;
    splitter->sockets_left += opens_socket;
    splitter->core_parted &= !parts_core;
}

static struct tally *socket_tally(const struct splitter *splitter, const struct cell *cell)
{
    const struct view *view = splitter->view;

    return &splitter->sockets[view->goal->per_socket ? view->stock->bins[cell->bin].socket : 0];
}

static void count_undecided(const struct splitter *splitter, const struct cell *cell, int sign)
{
    splitter->nodes[cell->slot].room += sign * cell->room;
    socket_tally(splitter, cell)->room += sign * cell->room;
    socket_tally(splitter, cell)->floor += sign * cell->floor;
}

static void decide(struct splitter *splitter, int index, int left)
{
    const struct view *view = splitter->view;

    if (index == splitter->cell_count) {
        finish(splitter);
        return;
    }
    const struct cell *cell = &splitter->cells[index];
    const struct tally *node = &splitter->nodes[cell->slot];
    struct tally *socket = socket_tally(splitter, cell);
    int own = splitter->home[cell->slot];

    count_undecided(splitter, cell, -1);
    int low =
        MAX(MAX(view->least[own] - node->used, left - splitter->later_most[cell->slot]) - node->room, 0);
    int high = MIN(MIN(cell->room, view->limit[own] - node->used), left - splitter->later_least[cell->slot]);
    if (view->goal->per_socket)
        high = MIN(high, view->goal->per_socket - socket->used - socket->floor);
    int aim = splitter->targets ? MAX(MIN(splitter->targets[cell->slot] - node->used, high), low) : high;
    for (int turn = 0; low <= high && turn <= 2 * (high - low) && !splitter->stopped; turn++) {
        int amount = turn % 2 ? aim + (turn + 1) / 2 : aim - turn / 2;

        splitter->stopped = !stock_spend(view->stock, 1);
        if (amount >= low && amount <= high && !splitter->stopped)
            try_amount(splitter, index, left, amount, socket);
    }
    count_undecided(splitter, cell, 1);
}

/* Within a node, larger cores go first, and then the tighter fit. */
static int by_preference(const void *one, const void *other)
{
    const struct cell *left = one;
    const struct cell *right = other;

    if (left->size != right->size)
        return compare(right->size, left->size);
    return left->room != right->room ? compare(left->room, right->room) : compare(left->bin, right->bin);
}

static void add_cells(struct splitter *splitter, int slot)
{
    const struct view *view = splitter->view;
    const struct stock *stock = view->stock;
    int node = splitter->home[slot];
    struct cell *cells = &splitter->cells[splitter->cell_count];
    int count = 0;

    for (int bin = stock->first_bin[node]; bin < stock->first_bin[node + 1]; bin++)
        if (view->room[bin])
            cells[count++] = (struct cell){.bin = bin,
                                           .slot = slot,
                                           .room = MIN(view->room[bin], view->limit[node]),
                                           .size = stock->bins[bin].size};
    qsort(cells, (size_t)count, sizeof *cells, by_preference);
    if (count == 1)
        cells->floor = view->least[node];
    for (int i = 0; i < count; i++)
        count_undecided(splitter, &cells[i], 1);
    splitter->cell_count += count;
}

void split_search(const struct view *view, const int *home, int width, const int *targets,
                  split_visitor *visit, void *context)
{
    const struct stock *stock = view->stock;
    const struct goal *goal = view->goal;
    struct arena *arena = stock->arena;
    struct arena_mark mark = arena_mark(arena);
    int bins = 0;

    for (int slot = 0; slot < width; slot++)
        bins += stock->first_bin[home[slot] + 1] - stock->first_bin[home[slot]];
    struct splitter splitter = {
        .view = view,
        .home = home,
        .width = width,
        .targets = targets,
        .visit = visit,
        .context = context,
        .cells = arena_array(arena, struct cell, bins),
        .draws = arena_array(arena, struct draw, bins),
        .nodes = arena_array(arena, struct tally, width),
        .sockets = arena_array(arena, struct tally, goal->per_socket ? stock->machine->socket_count : 1),
        .later_most = arena_array(arena, int, width),
        .later_least = arena_array(arena, int, width),
        .weights = arena_array(arena, int, width),
        .sockets_left = goal->per_socket ? goal->units / goal->per_socket : 0,
    };
    if (stock_spend(stock, 4 + bins)) {
        for (int slot = 0; slot < width; slot++)
            add_cells(&splitter, slot);
        for (int slot = width - 2; slot >= 0; slot--) {
            splitter.later_most[slot] = splitter.later_most[slot + 1] + view->limit[home[slot + 1]];
            splitter.later_least[slot] = splitter.later_least[slot + 1] + view->least[home[slot + 1]];
        }
        decide(&splitter, 0, goal->units);
    }
    arena_rewind(arena, mark);
}

static bool note_found(void *found, const struct choice *choice)
{
    (void)choice;
    *(bool *)found = true;
    return false;
}

bool split_exists(const struct view *view, const int *home, int width)
{
    bool found = false;

    split_search(view, home, width, NULL, note_found, &found);
    return found;
}
