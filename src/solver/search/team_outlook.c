/* Bounds on what the tasks not yet placed can achieve. */
#include <limits.h>

#include "solver/search/homes.h"
#include "solver/search/team.h"

/* Later tasks are bounded by a search each; beyond this many they count as free. */
enum { MAX_TASKS_SEARCHED = 16 };

int cpus_per_count(const berth_machine *machine, const struct task *task)
{
    return task_counts_cpus(task) ? 1 : machine->threads;
}

/* Copies that fit on `node` alone, or over all nodes if that is NONE. */
static int64_t copies_in(const struct view *view, int node)
{
    const struct stock *stock = view->stock;
    const struct goal *goal = view->goal;
    int64_t units = 0;

    for (int bin = 0; bin < stock->bin_count; bin++)
        units += node == NONE || stock->bins[bin].node == node ? view->room[bin] : 0;
    int64_t copies = units / goal->units;
    for (int i = 0; i < goal->need_count; i++) {
        const struct need *need = &goal->needs[i];
        bool own = node != NONE && need_is_aligned(need, view->aligned);
        int64_t pages = own ? view->beside[i][node] : 0;

        for (int source = 0; source < stock->machine->node_count && !own; source++)
            if (scope_admits_source(stock, goal, &view->scope, need, source))
                pages += stock->pages[source][need->pool];
        copies = MIN(copies, pages / need->pages);
    }
    for (int i = 0; i < view->demand_count; i++) {
        const struct demand *demand = &view->demands[i];
        int devices = 0;

        for (int j = 0; j < demand->offer_count; j++)
            if (node == NONE || !demand->on_home || demand->offers[j].locality->local[node])
                devices += demand->offers[j].count;
        if (!goal->task->device_reqs[i].near || !devices)
            copies = MIN(copies, devices / demand->count);
    }
    return copies;
}

struct capacity {
    int64_t copies;
    int64_t narrow_copies; /* each on one node */
};

/* Scopes may overlap, which only raises the figures. */
static struct capacity count_capacity(struct stock *stock, struct goal *goal, bool aligned, int first_node)
{
    struct capacity capacity = {0};
    struct scope scope;

    for (bool more = scope_first(stock, goal, &scope); more; more = scope_next(stock, goal, &scope)) {
        struct arena_mark mark = arena_mark(stock->arena);
        struct view view = {
            .stock = stock, .goal = goal, .scope = scope, .aligned = aligned, .first_node = first_node};

        if (view_build(&view)) {
            int64_t narrow = 0;

            for (int node = 0; node < stock->machine->node_count; node++)
                if (view.limit[node] >= goal->units && stock_spend(stock, 1 + stock->bin_count / 4))
                    narrow += copies_in(&view, node);
            int64_t copies = copies_in(&view, NONE);
            capacity.copies += view.max_width == 1 ? MIN(narrow, copies) : copies;
            capacity.narrow_copies += MIN(narrow, copies);
        }
        arena_rewind(stock->arena, mark);
    }
    return capacity;
}

/* Counting holds only where every copy has the same size. */
static bool has_one_goal(const struct stock *stock, int task_index, struct goal *goal)
{
    struct goal next = goal_start(stock, task_index);

    if (next.task->unit != COUNT_UNSTATED && !range_is_exact(&next.task->count))
        return false;
    if (!goal_next(stock, &next, INT_MAX))
        return false;
    *goal = next;
    return !goal_next(stock, &next, INT_MAX);
}

int copies_that_could_fit(struct stock *stock, int task_index)
{
    struct goal goal;

    if (!has_one_goal(stock, task_index, &goal))
        return INT_MAX;
    if (goal.task->cpu_policy == POLICY_RESTRICTED && restricted_width(stock, &goal) == 1)
        return (int)MIN(count_capacity(stock, &goal, false, 0).narrow_copies, INT_MAX);
    return (int)MIN(count_capacity(stock, &goal, false, 0).copies, INT_MAX);
}

/* No home of this width is closer than one whose every node has the nearest neighbours that any has. */
static int64_t least_spread(const berth_machine *machine, int64_t width)
{
    int64_t trips = 0;

    for (int rank = 0; rank < MIN(width, machine->node_count); rank++) {
        int least = INT_MAX;

        for (int node = 0; node < machine->node_count; node++)
            least = MIN(least, machine_round_trip(machine, node, machine_neighbours(machine, node)[rank]));
        trips += least;
    }
    return width * trips / 2;
}

/* The spread grows faster than the width, so equal widths give the least sum. */
static int64_t least_total_spread(const berth_machine *machine, int64_t widths, int copies)
{
    int64_t wider = widths % copies;

    return (copies - wider) * least_spread(machine, widths / copies) +
           wider * least_spread(machine, widths / copies + 1);
}

/* What one copy achieves alone, and how many could achieve as much. */
struct prospect {
    const struct task *task;
    struct score alone;
    int64_t narrow_copies;
    int64_t most_counts; /* of a range, over all copies */
    int nodes_with_room; /* which it takes to reach that */
};

static struct score bound_copies(const berth_machine *machine, const struct prospect *prospect, int copies)
{
    struct score bound = {0};
    int64_t wide = copies - prospect->narrow_copies;

    score_add(&bound, &prospect->alone, copies);
    bool overfull = bound.step[STEP_COUNT] < -prospect->most_counts;
    if (!copies || (!overfull && (wide <= 0 || prospect->alone.step[STEP_WIDTH] != 1)))
        return bound;
    /* From the step that cannot be matched on, only the least that any home has is certain. */
    int64_t widths = overfull ? MAX(copies, prospect->nodes_with_room) : copies + wide;
    if (overfull)
        bound = (struct score){.step[STEP_COUNT] = -prospect->most_counts};
    bound.step[STEP_WIDTH] =
        prospect->task->cpu_policy == POLICY_SPREAD ? -(int64_t)copies * machine->node_count : widths;
    bound.step[STEP_OFF_HOME] = bound.step[STEP_DEVICES] = 0;
    bound.step[STEP_SPREAD] = least_total_spread(machine, widths, copies);
    return bound;
}

static void count_room(const struct stock *stock, struct prospect *prospect)
{
    bool in_cpus = task_counts_cpus(prospect->task);

    for (int node = 0; node < stock->machine->node_count; node++) {
        int room = 0;

        for (int bin = stock->first_bin[node]; bin < stock->first_bin[node + 1]; bin++)
            room += in_cpus ? stock->bins[bin].cpus : stock->bins[bin].cores;
        prospect->most_counts += room;
        prospect->nodes_with_room += room > 0;
    }
}

static bool find_prospect(struct stock *stock, const struct member *member, int first_node,
                          struct prospect *prospect)
{
    struct lone_query query = {member->task_index, BEST_SCORE, INT_MAX, first_node};
    const struct task *task = &stock->job->tasks[member->task_index];
    struct lone_result alone;
    struct goal goal;

    if (!lone_search(stock, query, &alone))
        return false;
    *prospect = (struct prospect){.task = task, .alone = alone.score, .narrow_copies = INT_MAX};
    count_room(stock, prospect);
    if (member->copies_left == 1 || !has_one_goal(stock, member->task_index, &goal))
        return true;
    struct capacity capacity = count_capacity(stock, &goal, false, first_node);
    bool only_narrow = task->cpu_policy == POLICY_RESTRICTED && restricted_width(stock, &goal) == 1;
    prospect->narrow_copies = capacity.narrow_copies;
    if (!alone.score.step[STEP_UNALIGNED] && goal_may_misalign(&goal))
        prospect->narrow_copies = count_capacity(stock, &goal, true, first_node).narrow_copies;
    return (only_narrow ? capacity.narrow_copies : capacity.copies) >= member->copies_left;
}

static bool totals_suffice(const struct team *team, int first)
{
    const struct stock *stock = team->stock;
    const berth_machine *machine = stock->machine;
    int64_t pages[MAX_POOLS] = {0};
    int64_t cores = 0;
    int64_t cpus = 0;

    for (int i = first; i < team->count; i += team->members[i].copies_left) {
        const struct task *task = &stock->job->tasks[team->members[i].task_index];
        int64_t copies = team->members[i].copies_left;
        int64_t count = task->unit == COUNT_UNSTATED ? 1 : range_least(&task->count);
        int64_t whole = cpus_per_count(machine, task) == 1 ? divide_up(count, machine->threads) : count;

        whole = task->smt == SMT_SHARE || task->cpu_list ? 0 : whole;
        cores += copies * whole;
        cpus += copies * MAX(count, machine->uneven ? 0 : whole * machine->threads);
        pages[ORDINARY] += copies * divide_up(task->mem, BASE_PAGE);
        for (int j = 0; j < task->huge_count; j++)
            pages[MAX(machine_find_pool(machine, task->huge[j].page_size), 0)] +=
                copies * task->huge[j].count;
    }
    for (int pool = 0; pool < machine->pool_count; pool++) {
        for (int node = 0; node < machine->node_count; node++)
            pages[pool] -= stock->pages[node][pool];
        if (pages[pool] > 0)
            return false;
    }
    return cores <= stock_free_cores(stock) && cpus <= stock_free_cpus(stock);
}

/* What any placement of a task scores at least, without a search. */
static struct score blind_bound(const struct stock *stock, const struct task *task)
{
    struct score bound = {0};

    if (task->unit != COUNT_UNSTATED)
        bound.step[STEP_COUNT] =
            task->least ? range_least(&task->count) : -MIN(range_most(&task->count), MAX_IDS);
    bound.step[STEP_WIDTH] = task->cpu_policy == POLICY_SPREAD ? -stock->machine->node_count : 1;
    return bound;
}

bool team_outlook(const struct team *team, int first, int first_node, struct outlook *outlook)
{
    struct stock *stock = team->stock;
    struct arena_mark mark = arena_mark(stock->arena);
    bool possible = totals_suffice(team, first);

    *outlook = (struct outlook){0};
    for (int i = first, searched = 0; i < team->count && possible; i += team->members[i].copies_left) {
        const struct member *member = &team->members[i];
        const struct task *task = &stock->job->tasks[member->task_index];
        struct prospect prospect = {task, blind_bound(stock, task), INT_MAX, INT32_MAX, 0};

        if (first == 0 || searched++ < MAX_TASKS_SEARCHED)
            possible = find_prospect(stock, member, i == first ? first_node : 0, &prospect);
        struct score all = bound_copies(stock->machine, &prospect, member->copies_left);
        struct score later =
            i == first ? bound_copies(stock->machine, &prospect, member->copies_left - 1) : all;
        score_add(&outlook->all, &all, 1);
        score_add(&outlook->later, &later, 1);
    }
    arena_rewind(stock->arena, mark);
    return possible && !stock->effort->cut_short;
}
