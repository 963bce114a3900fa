/*
 * For each width, decides node by node whether it is in the home. Two rules cut the homes that
 * need looking at. Both rest on twins: nodes that are equally far from all the others.
 *
 *  - A node is not used while a twin that is at least as good in every way is left out.
 *  - Of equally good nodes, at most one set of twins is used in part. Were two, then moving a
 *    node from one to the other, in one direction or the other, would draw the home closer.
 */
#include <stdlib.h>
#include <string.h>

#include "solver/search/branch.h"

struct walk {
    struct branch branch;
    int *order; /* of the decisions */
    int *cuts;  /* a left-out node for each set of twins that is used in part */
    int cut_count;
    int *home;
};

static bool is_twin(const struct branch *branch, int node, int other)
{
    return branch->machine->nodes[node].distance_class == branch->machine->nodes[other].distance_class;
}

/* Whether `node` can give all the CPUs and memory that `other` can. */
static bool gives_as_much(const struct branch *branch, int node, int other)
{
    const struct view *view = branch->view;

    if (view->texture[node] != view->texture[other] || branch->capacity[node] < branch->capacity[other])
        return false;
    for (int i = 0; i < view->goal->need_count; i++) {
        const struct need *need = &view->goal->needs[i];
        bool matters = view_counts_off_home(view, need) ||
                       (view->goal->measure == BY_WEIGHT && need_is_aligned(need, view->aligned));

        if (matters && view->beside[i][node] < MIN(view->beside[i][other], need->pages))
            return false;
    }
    return true;
}

static bool is_as_near_devices(const struct view *view, int node, int other)
{
    for (int i = 0; i < view->demand_count; i++) {
        for (int j = 0; j < view->demands[i].offer_count && view->demands[i].step != NONE; j++) {
            const struct locality *locality = view->demands[i].offers[j].locality;

            if (locality->distance[node] > locality->distance[other] ||
                locality->local[node] < locality->local[other])
                return false;
        }
    }
    return true;
}

static bool are_equally_good(const struct branch *branch, int node, int other)
{
    return gives_as_much(branch, node, other) && gives_as_much(branch, other, node);
}

/* A chosen twin that `node` could replace. Those chosen before the devices settled have to stay. */
static int replaceable_twin(const struct branch *branch, int node)
{
    for (int i = branch->chosen_count - 1; branch->settled_at != NONE && i >= branch->settled_at; i--)
        if (is_twin(branch, node, branch->chosen[i]) && are_equally_good(branch, node, branch->chosen[i]))
            return branch->chosen[i];
    return NONE;
}

/* False if leaving `node` out makes a second set of twins that is used in part. */
static bool note_cut(struct walk *walk, int node)
{
    const struct branch *branch = &walk->branch;
    const berth_machine *machine = branch->machine;
    int twin = replaceable_twin(branch, node);

    if (twin == NONE)
        return true;
    for (int i = 0; i < walk->cut_count; i++) {
        int other = walk->cuts[i];

        if (is_twin(branch, node, other) || !are_equally_good(branch, node, other))
            continue;
        int within = machine_round_trip(machine, node, twin) +
                     machine_round_trip(machine, other, replaceable_twin(branch, other));
        if (within < 2 * machine_round_trip(machine, node, other))
            return false;
    }
    walk->cuts[walk->cut_count++] = node;
    return true;
}

/* False if no best home leaves out this node, given the decisions before it. */
static bool leave_out(struct walk *walk, int position)
{
    struct branch *branch = &walk->branch;
    int node = walk->order[position];

    if (branch->hunt->mode != HUNT_BEST)
        return true;
    for (int i = position + 1; i < branch->candidates; i++) {
        int other = walk->order[i];

        if (branch->open[other] && is_twin(branch, node, other) && gives_as_much(branch, node, other) &&
            (branch->settled_at != NONE || is_as_near_devices(branch->view, node, other)))
            branch_close(branch, other);
    }
    return note_cut(walk, node);
}

static void count_chosen(struct branch *branch, int node, int sign)
{
    const berth_machine *machine = branch->machine;

    branch->units += sign * branch->capacity[node];
    branch->spread += sign * (machine_distance(machine, node, node) + branch->link[node]);
    for (int i = 0; i < branch->candidates; i++) {
        int other = branch->by_capacity[i];

        if (other != node)
            branch->link[other] += (int64_t)sign * machine_round_trip(machine, node, other);
    }
}

static void offer_home(const struct view *view, struct hunt *hunt, const int *home, int width)
{
    struct score score;

    if (!view_score(view, home, width, &score))
        return;
    int order = hunt->has_bar ? score_compare(&score, &hunt->bar, STEPS) : -1;
    bool ties = hunt->mode == HUNT_TIES || (hunt->mode == HUNT_BEST && width == 1);
    if (order < 0 || (order == 0 && ties))
        hunt->stopped = !hunt->visit(hunt, view, home, width, &score);
}

static bool is_over(const struct view *view, const struct hunt *hunt)
{
    return hunt->stopped || view->stock->effort->cut_short;
}

static void reach_leaf(struct walk *walk)
{
    struct branch *branch = &walk->branch;

    if (!branch_is_promising(branch, 0))
        return;
    memcpy(walk->home, branch->chosen, (size_t)branch->width * sizeof(int));
    sort_ascending(walk->home, branch->width);
    offer_home(branch->view, branch->hunt, walk->home, branch->width);
}

static void descend(struct walk *walk, int position)
{
    struct branch *branch = &walk->branch;
    int left = branch->width - branch->chosen_count;
    int closed_before = branch->closed_count;
    int cuts_before = walk->cut_count;
    int settled_before = branch->settled_at;

    if (!left)
        reach_leaf(walk);
    for (; left && position < branch->candidates && !is_over(branch->view, branch->hunt); position++) {
        int node = walk->order[position];

        if (branch->open[node] && !branch_is_promising(branch, left))
            break;
        if (!branch->open[node])
            continue;
        branch_close(branch, node);
        count_chosen(branch, node, 1);
        branch->chosen[branch->chosen_count++] = node;
        descend(walk, position + 1);
        branch->chosen_count--;
        count_chosen(branch, node, -1);
        if (!leave_out(walk, position))
            break;
    }
    while (branch->closed_count > closed_before)
        branch->open[branch->closed[--branch->closed_count]] = true;
    walk->cut_count = cuts_before;
    branch->settled_at = settled_before;
}

/* The candidates nearest to some device are decided first, so that the devices settle early. */
static void mark_nearest_devices(const struct branch *branch, bool *nearest)
{
    const struct view *view = branch->view;

    for (int i = 0; i < view->demand_count; i++) {
        for (int j = 0; j < view->demands[i].offer_count && view->demands[i].step != NONE; j++) {
            const struct locality *locality = view->demands[i].offers[j].locality;
            int least = locality_reach(locality, branch->by_capacity, branch->candidates, false);

            for (int k = 0; k < branch->candidates; k++)
                nearest[branch->by_capacity[k]] |= locality->distance[branch->by_capacity[k]] == least;
        }
    }
}

static int by_size(const void *one, const void *other, void *context)
{
    const struct branch *branch = context;
    int left = *(const int *)one;
    int right = *(const int *)other;

    if (branch->capacity[left] != branch->capacity[right])
        return compare(branch->capacity[right], branch->capacity[left]);
    if (!is_twin(branch, left, right))
        return compare(branch->machine->nodes[left].distance_class,
                       branch->machine->nodes[right].distance_class);
    const int64_t *pages = branch->view->beside[0];
    return pages && pages[left] != pages[right] ? compare(pages[right], pages[left]) : compare(left, right);
}

static void line_up(struct walk *walk, bool *nearest)
{
    struct branch *branch = &walk->branch;
    const struct view *view = branch->view;
    int placed = 0;

    branch->nested = view->goal->per_socket > 0;
    for (int node = 0; node < branch->machine->node_count; node++) {
        if (!view->limit[node])
            continue;
        branch->capacity[node] = MIN(view->limit[node], view->goal->units - (branch->width - 1));
        branch->by_capacity[branch->candidates++] = node;
        branch->open[node] = true;
        branch->nested &= view->socket[node] != NONE;
    }
    qsort_r(branch->by_capacity, (size_t)branch->candidates, sizeof(int), by_size, branch);
    mark_nearest_devices(branch, nearest);
    for (int pass = 1; pass >= 0; pass--)
        for (int i = 0; i < branch->candidates; i++)
            if (nearest[branch->by_capacity[i]] == pass)
                walk->order[placed++] = branch->by_capacity[i];
}

static void search_width(const struct view *view, struct hunt *hunt, int width)
{
    const berth_machine *machine = view->stock->machine;
    struct arena *arena = view->stock->arena;
    struct arena_mark mark = arena_mark(arena);
    int nodes = machine->node_count;
    bool *nearest = arena_array(arena, bool, nodes);
    struct walk walk = {
        .branch =
            {
                .view = view,
                .machine = machine,
                .hunt = hunt,
                .width = width,
                .capacity = arena_array(arena, int, nodes),
                .by_capacity = arena_array(arena, int, nodes),
                .open = arena_array(arena, bool, nodes),
                .closed = arena_array(arena, int, nodes),
                .chosen = arena_array(arena, int, width),
                .link = arena_array(arena, int64_t, nodes),
                .settled_at = NONE,
                .values = arena_array(arena, int64_t, nodes),
                .by_twin = arena_array(arena, int64_t, nodes),
                .open_nodes = arena_array(arena, int, nodes),
                .reaches = arena_array(arena, struct reach, view->most_offers + 1),
                .sockets = arena_array(arena, struct socket_tally,
                                       view->goal->per_socket ? machine->socket_count : 0),
            },
        .order = arena_array(arena, int, nodes),
        .cuts = arena_array(arena, int, nodes),
        .home = arena_array(arena, int, width),
    };

    if (stock_spend(view->stock, 16 + 4 * (int64_t)nodes)) {
        line_up(&walk, nearest);
        descend(&walk, 0);
    }
    arena_rewind(arena, mark);
}

/* The score of steps 1 to 4 if every local-first device were as near as any candidate brings it. */
static bool could_pass(const struct view *view, const struct hunt *hunt, int width)
{
    struct score bound = view_base_score(view, width);

    for (int i = 0; i < view->demand_count; i++) {
        const struct demand *demand = &view->demands[i];
        int nearest = UNREACHABLE;

        if (demand->step != STEP_FIRST_DEVICES)
            continue;
        for (int node = 0; node < view->stock->machine->node_count; node++)
            for (int j = 0; j < demand->offer_count && view->limit[node]; j++)
                nearest = MIN(nearest, demand->offers[j].locality->distance[node]);
        bound.step[STEP_FIRST_DEVICES] += (int64_t)nearest * demand->count;
    }
    return score_compare(&bound, &hunt->bar, STEP_WIDTH + 1) <= 0;
}

static void homes_search(const struct view *view, struct hunt *hunt)
{
    bool widest_first = view->goal->task->cpu_policy == POLICY_SPREAD;

    for (int i = 0; i <= view->max_width - view->min_width && !is_over(view, hunt); i++) {
        int width = widest_first ? view->max_width - i : view->min_width + i;

        if (hunt->has_bar && !could_pass(view, hunt, width))
            return;
        if (width > 1 && view->goal->task->cpu_policy == POLICY_RESTRICTED &&
            width > restricted_width(view->stock, view->goal))
            return;
        if (width > 1)
            search_width(view, hunt, width);
        for (int node = 0; width == 1 && node < view->stock->machine->node_count && !is_over(view, hunt);
             node++)
            if (view->limit[node])
                offer_home(view, hunt, &node, 1);
    }
}

void homes_search_scopes(struct stock *stock, struct goal *goal, bool aligned, int first_node,
                         struct hunt *hunt)
{
    struct scope scope;

    for (bool more = scope_first(stock, goal, &scope); more && !hunt->stopped;
         more = scope_next(stock, goal, &scope)) {
        struct arena_mark mark = arena_mark(stock->arena);
        struct view view = {
            .stock = stock, .goal = goal, .scope = scope, .aligned = aligned, .first_node = first_node};

        if (view_build(&view))
            homes_search(&view, hunt);
        arena_rewind(stock->arena, mark);
    }
}
