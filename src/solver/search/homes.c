/*
 * Branch and bound over the homes of one width at a time. The search decides node by node whether the node is
 * in the home, and branch.c cuts the branches that cannot beat the incumbent.
 *
 * Bounds do not help where many homes tie, so VISIT_BEST also uses symmetry. A distance class is a set of
 * nodes that have the same distance to every other node.
 *
 *   1. A node is not used while a node of its distance class that is at least as good is left out. Swapping
 *      the two keeps the width and step 7, and makes no other step worse. See leave_out().
 *   2. Among equally good nodes, at most one distance class is used in part. If two were, moving a node from
 *      one to the other, in one of the two directions, would lower step 7. See note_partial_class().
 *
 * If a width takes long even so, VISIT_BEST asks tree_search.c once, which settles the width where the
 * distances are hierarchical. It gives the same home, so the answer does not depend on which search ends
 * first.
 *
 * The invariant: for each valid home that the search skips, it visits one that is at least as good, or the
 * incumbent already is.
 */
#include <stdlib.h>
#include <string.h>

#include "solver/search/tree_search.h"

struct traversal {
    struct branch branch;
    int *order;           /* the candidates, in the order in which they are decided */
    int *partial_classes; /* one left-out node for each distance class that is used in part */
    int partial_count;
    int *home;        /* the chosen nodes in ascending order, at a leaf */
    int64_t tree_due; /* the budget's spent steps at which to ask the tree search; INT64_MAX for never */
    bool finished;    /* whether the tree search has settled this width */
};

static bool are_equidistant(const struct branch *branch, int node, int other)
{
    return branch->machine->nodes[node].distance_class == branch->machine->nodes[other].distance_class;
}

/* Whether `node` can give all the CPUs and memory that `other` can. */
static bool gives_as_much(const struct branch *branch, int node, int other)
{
    const struct node_limits *limits = branch->limits;

    if (limits->node_class[node] != limits->node_class[other] ||
        branch->capacity[node] < branch->capacity[other])
        return false;
    for (int i = 0; i < limits->sized->mem_req_count; i++) {
        const struct mem_req *mem_req = &limits->sized->mem_reqs[i];
        bool matters = counts_off_home(limits, mem_req) ||
                       (limits->sized->measure == BY_WEIGHT && mem_req_is_aligned(mem_req, limits->aligned));

        if (matters && limits->local_pages[i][node] < MIN(limits->local_pages[i][other], mem_req->pages))
            return false;
    }
    return true;
}

/* Whether `node` is at least as near as `other` to every device whose distance counts. */
static bool is_as_near_devices(const struct node_limits *limits, int node, int other)
{
    for (int i = 0; i < limits->demand_count; i++) {
        for (int j = 0; j < limits->demands[i].supply_count && limits->demands[i].step != NONE; j++) {
            const struct locality *locality = limits->demands[i].supplies[j].locality;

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

/*
 * A chosen node of the same distance class that is exactly as good as `node`, or NONE. Nodes that were chosen
 * before the devices settled do not count, because the devices' distances may depend on them.
 */
static int replaceable_node(const struct branch *branch, int node)
{
    for (int i = branch->chosen_count - 1; branch->settled_at != NONE && i >= branch->settled_at; i--)
        if (are_equidistant(branch, node, branch->chosen[i]) &&
            are_equally_good(branch, node, branch->chosen[i]))
            return branch->chosen[i];
    return NONE;
}

/*
 * Applies rule 2 to leaving `node` out. False if that makes a second distance class that is used in part.
 *
 * Take the two moves of one node between the classes, one in each direction, and add up their changes to step
 * 7. The distances to all other home nodes cancel. What remains is a round trip within each class, less two
 * round trips between the classes. If that is negative, one of the moves improves the home. The test makes
 * the rule safe for any distance matrix.
 */
static bool note_partial_class(struct traversal *traversal, int node)
{
    const struct branch *branch = &traversal->branch;
    const berth_machine *machine = branch->machine;
    int replaceable = replaceable_node(branch, node);

    if (replaceable == NONE)
        return true;
    for (int i = 0; i < traversal->partial_count; i++) {
        int other = traversal->partial_classes[i];

        if (are_equidistant(branch, node, other) || !are_equally_good(branch, node, other))
            continue;
        int within = machine_round_trip(machine, node, replaceable) +
                     machine_round_trip(machine, other, replaceable_node(branch, other));
        if (within < 2 * machine_round_trip(machine, node, other))
            return false;
    }
    traversal->partial_classes[traversal->partial_count++] = node;
    return true;
}

/*
 * Leaves out the node at `position`, and by rule 1 closes the later nodes that are no better. False if no
 * best home leaves this node out, given the decisions before it.
 */
static bool leave_out(struct traversal *traversal, int position)
{
    struct branch *branch = &traversal->branch;
    int node = traversal->order[position];

    if (branch->search->mode != VISIT_BEST)
        return true;
    for (int i = position + 1; i < branch->candidates; i++) {
        int other = traversal->order[i];

        if (branch->open[other] && are_equidistant(branch, node, other) &&
            gives_as_much(branch, node, other) &&
            (branch->settled_at != NONE || is_as_near_devices(branch->limits, node, other)))
            branch_close(branch, other);
    }
    return note_partial_class(traversal, node);
}

/* Adds a node to the branch's running sums if `sign` is 1, and takes it out again if `sign` is -1. */
static void count_chosen(struct branch *branch, int node, int sign)
{
    const berth_machine *machine = branch->machine;

    branch->chosen_units += sign * branch->capacity[node];
    branch->distance_sum += sign * (machine_distance(machine, node, node) + branch->trips_to_chosen[node]);
    for (int i = 0; i < branch->candidates; i++) {
        int other = branch->by_capacity[i];

        if (other != node)
            branch->trips_to_chosen[other] += (int64_t)sign * machine_round_trip(machine, node, other);
    }
}

static void visit_home(const struct node_limits *limits, struct home_search *search, const int *home,
                       int width)
{
    struct score score;

    if (!home_score(limits, home, width, &score))
        return;
    int order = search->has_incumbent ? score_compare(&score, &search->incumbent, STEPS) : -1;
    bool ties = search->mode == VISIT_TIES || (search->mode == VISIT_BEST && width == 1);
    if (order < 0 || (order == 0 && ties))
        search->stopped = !search->visit(search, limits, home, width, &score);
}

static bool should_stop(const struct node_limits *limits, const struct home_search *search)
{
    return search->stopped || limits->inventory->budget->exhausted;
}

static void visit_leaf(struct traversal *traversal)
{
    struct branch *branch = &traversal->branch;

    if (!branch_is_promising(branch, 0))
        return;
    memcpy(traversal->home, branch->chosen, (size_t)branch->width * sizeof(int));
    sort_ascending(traversal->home, branch->width);
    visit_home(branch->limits, branch->search, traversal->home, branch->width);
}

static void ask_tree_search(struct traversal *traversal)
{
    const struct branch *branch = &traversal->branch;
    enum tree_verdict verdict = tree_search(branch, traversal->order, traversal->home);

    traversal->tree_due = INT64_MAX;
    traversal->finished = verdict != TREE_UNDECIDED;
    if (verdict == TREE_BEST_HOME)
        visit_home(branch->limits, branch->search, traversal->home, branch->width);
}

static bool should_branch(struct traversal *traversal)
{
    const struct branch *branch = &traversal->branch;

    if (branch->limits->inventory->budget->spent >= traversal->tree_due &&
        !should_stop(branch->limits, branch->search))
        ask_tree_search(traversal);
    return !traversal->finished && !should_stop(branch->limits, branch->search);
}

/*
 * Tries each open candidate from `position` on as the next home node, and leaves it out afterwards. Returns
 * with the branch as it found it.
 */
static void descend(struct traversal *traversal, int position)
{
    struct branch *branch = &traversal->branch;
    int left = branch->width - branch->chosen_count;
    int closed_before = branch->closed_count;
    int partial_before = traversal->partial_count;
    int settled_before = branch->settled_at;

    if (!left)
        visit_leaf(traversal);
    for (; left && position < branch->candidates && should_branch(traversal); position++) {
        int node = traversal->order[position];

        if (branch->open[node] && !branch_is_promising(branch, left))
            break;
        /* The bounds may just have closed it. */
        if (!branch->open[node] && node_is_required(branch->limits, node))
            break;
        if (!branch->open[node])
            continue;
        branch_close(branch, node);
        count_chosen(branch, node, 1);
        branch->chosen[branch->chosen_count++] = node;
        descend(traversal, position + 1);
        branch->chosen_count--;
        count_chosen(branch, node, -1);
        if (node_is_required(branch->limits, node) || !leave_out(traversal, position))
            break;
    }
    while (branch->closed_count > closed_before)
        branch->open[branch->closed[--branch->closed_count]] = true;
    traversal->partial_count = partial_before;
    branch->settled_at = settled_before;
}

/* Marks the candidates that are nearest to some device. Deciding those first settles the devices early. */
static void mark_nearest_devices(const struct branch *branch, bool *nearest)
{
    const struct node_limits *limits = branch->limits;

    for (int i = 0; i < limits->demand_count; i++) {
        for (int j = 0; j < limits->demands[i].supply_count && limits->demands[i].step != NONE; j++) {
            const struct locality *locality = limits->demands[i].supplies[j].locality;
            int least = locality_distance(locality, branch->by_capacity, branch->candidates, false);

            for (int k = 0; k < branch->candidates; k++)
                nearest[branch->by_capacity[k]] |= locality->distance[branch->by_capacity[k]] == least;
        }
    }
}

static int by_falling_capacity(const void *one, const void *other, void *context)
{
    const struct branch *branch = context;
    int left = *(const int *)one;
    int right = *(const int *)other;

    if (branch->capacity[left] != branch->capacity[right])
        return compare(branch->capacity[right], branch->capacity[left]);
    if (!are_equidistant(branch, left, right))
        return compare(branch->machine->nodes[left].distance_class,
                       branch->machine->nodes[right].distance_class);
    const int64_t *pages = branch->limits->local_pages[0];
    return pages && pages[left] != pages[right] ? compare(pages[right], pages[left]) : compare(left, right);
}

/* First come the nodes that every home has, and then those that are nearest to a device. */
static void order_candidates(struct traversal *traversal, bool *nearest)
{
    struct branch *branch = &traversal->branch;
    const struct node_limits *limits = branch->limits;
    int placed = 0;

    branch->check_sockets = limits->sized->per_socket > 0;
    for (int node = 0; node < branch->machine->node_count; node++) {
        if (!limits->max_units[node])
            continue;
        branch->capacity[node] = MIN(limits->max_units[node], limits->sized->units - (branch->width - 1));
        branch->by_capacity[branch->candidates++] = node;
        branch->open[node] = true;
        branch->check_sockets &= limits->socket[node] != NONE;
    }
    qsort_r(branch->by_capacity, (size_t)branch->candidates, sizeof(int), by_falling_capacity, branch);
    mark_nearest_devices(branch, nearest);
    for (int turn = 0; turn < 3; turn++) {
        for (int i = 0; i < branch->candidates; i++) {
            int node = branch->by_capacity[i];

            if (turn == (node_is_required(limits, node) ? 0 : 2 - nearest[node]))
                traversal->order[placed++] = node;
        }
    }
}

/* Homes of one node need no branching. */
static void search_single_nodes(const struct node_limits *limits, struct home_search *search)
{
    for (int node = 0; node < limits->inventory->machine->node_count && !should_stop(limits, search); node++)
        if (limits->max_units[node])
            visit_home(limits, search, &node, 1);
}

/* About what a tree search takes, so that a width costs at most a few times as much as the faster search. */
static int64_t steps_before_tree_search(const struct branch *branch)
{
    return (int64_t)branch->candidates * (100 + 4 * branch->width);
}

static void search_width(const struct node_limits *limits, struct home_search *search, int width)
{
    const berth_machine *machine = limits->inventory->machine;
    struct arena *arena = limits->inventory->arena;
    SCRATCH_SCOPE(arena);
    int nodes = machine->node_count;
    bool *nearest = arena_array(arena, bool, nodes);
    struct traversal traversal = {
        .order = arena_array(arena, int, nodes),
        .partial_classes = arena_array(arena, int, nodes),
        .home = arena_array(arena, int, width),
        .tree_due = INT64_MAX,
    };

    branch_init(&traversal.branch, limits, search, width);
    if (inventory_spend(limits->inventory, 16 + 4 * (int64_t)nodes)) {
        order_candidates(&traversal, nearest);
        if (search->mode == VISIT_BEST)
            traversal.tree_due =
                limits->inventory->budget->spent + steps_before_tree_search(&traversal.branch);
        descend(&traversal, 0);
    }
}

/*
 * Whether a home of this width could equal the incumbent in steps 1 to 4. The bound takes every local-first
 * device to be as near as the nearest one is to any candidate.
 */
static bool width_is_promising(const struct node_limits *limits, const struct home_search *search, int width)
{
    struct score bound = home_base_score(limits, width);

    for (int i = 0; i < limits->demand_count; i++)
        if (limits->demands[i].step == STEP_FIRST_DEVICES)
            bound.step[STEP_FIRST_DEVICES] +=
                (int64_t)demand_nearest(limits, &limits->demands[i]) * limits->demands[i].count;
    return score_compare(&bound, &search->incumbent, STEP_WIDTH + 1) <= 0;
}

/* Tries the widths from best to worst, so the first width that cannot equal the incumbent ends the search. */
static void homes_search(const struct node_limits *limits, struct home_search *search)
{
    bool widest_first = limits->sized->task->cpu_policy == POLICY_SPREAD;

    for (int i = 0; i <= limits->max_width - limits->min_width && !should_stop(limits, search); i++) {
        int width = widest_first ? limits->max_width - i : limits->min_width + i;

        if (search->has_incumbent && !width_is_promising(limits, search, width))
            return;
        if (width > 1 && limits->sized->task->cpu_policy == POLICY_RESTRICTED &&
            width > restricted_width(limits->inventory, limits->sized))
            return;
        if (width == 1)
            search_single_nodes(limits, search);
        else
            search_width(limits, search, width);
    }
}

void homes_search_scopes(struct inventory *inventory, struct sized_task *sized, bool aligned, int first_node,
                         struct home_search *search)
{
    struct scope scope;

    for (bool more = scope_first(inventory, sized, &scope); more && !search->stopped;
         more = scope_next(inventory, sized, &scope)) {
        SCRATCH_SCOPE(inventory->arena);
        struct node_limits limits = {.inventory = inventory,
                                     .sized = sized,
                                     .scope = scope,
                                     .aligned = aligned,
                                     .first_node = first_node};

        if (node_limits_build(&limits))
            homes_search(&limits, search);
    }
}
