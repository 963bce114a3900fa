/*
 * Lower bounds on the score of the task instances that are still to be placed.
 *
 * A job's score is the sum of its instances' scores, and scores compare lexicographically. Other instances
 * only take resources away, so no instance scores better among them than it does alone. The sum of the best
 * scores alone is therefore a lower bound.
 *
 * That sum is weak for many copies of one task, which cannot all have the best place. Two counting arguments
 * raise it: bound_by_free_count() and bound_by_narrow_copies(). Each shows that some step has to be worse
 * than in the sum. A placement that is worse in one step may be better in the later ones, so for those the
 * bound falls back on what holds for any home.
 *
 * The invariant: no placement of the instances comes before the bound in the order. Every count in this file
 * may be too high, which only weakens the bound. None may be too low.
 */
#include <limits.h>

#include "solver/search/homes.h"
#include "solver/search/spread.h"

/* During backtracking, only this many tasks are bounded by a search. The others get trivial_bound(). */
enum { MAX_TASKS_SEARCHED = 16 };

int cpus_per_count(const berth_machine *machine, const struct task *task)
{
    return task_counts_cpus(task) ? 1 : machine->threads;
}

/*
 * Copies share no cores, pages or devices, so the scarcest of those sets the bound. A device that the copies
 * are only to be near is not used up.
 */
int64_t copies_in(const struct node_limits *limits, int node)
{
    const struct inventory *inventory = limits->inventory;
    const struct sized_task *sized = limits->sized;
    int64_t units = 0;

    for (int core_class = 0; core_class < inventory->core_class_count; core_class++)
        units += node == NONE || inventory->core_classes[core_class].node == node
                     ? limits->available[core_class]
                     : 0;
    int64_t copies = units / sized->units;
    for (int i = 0; i < sized->mem_req_count; i++) {
        const struct mem_req *mem_req = &sized->mem_reqs[i];
        bool own = node != NONE && mem_req_is_aligned(mem_req, limits->aligned);
        int64_t pages = own ? limits->local_pages[i][node] : 0;

        for (int source = 0; source < inventory->machine->node_count && !own; source++)
            if (scope_admits_memory(inventory, sized, &limits->scope, mem_req, source))
                pages += inventory->pages[source][mem_req->pool];
        copies = MIN(copies, pages / mem_req->pages);
    }
    for (int i = 0; i < limits->demand_count; i++) {
        const struct device_demand *demand = &limits->demands[i];
        int devices = 0;

        for (int j = 0; j < demand->supply_count; j++)
            if (node == NONE || !demand->on_home || demand->supplies[j].locality->local[node])
                devices += demand->supplies[j].count;
        if (!sized->task->device_reqs[i].near || !devices)
            copies = MIN(copies, devices / demand->count);
    }
    return copies;
}

struct capacity {
    int64_t copies;
    int64_t narrow_copies; /* that could each have a home of one node */
};

/* Adds up copies_in() over all scopes. Scopes may overlap, which only makes the counts too high. */
static struct capacity count_capacity(struct inventory *inventory, struct sized_task *sized, bool aligned,
                                      int first_node)
{
    struct capacity capacity = {0};
    struct scope scope;

    for (bool more = scope_first(inventory, sized, &scope); more;
         more = scope_next(inventory, sized, &scope)) {
        SCRATCH_SCOPE(inventory->arena);
        struct node_limits limits = {.inventory = inventory,
                                     .sized = sized,
                                     .scope = scope,
                                     .aligned = aligned,
                                     .first_node = first_node};

        if (node_limits_build(&limits)) {
            int64_t narrow = 0;

            for (int node = 0; node < inventory->machine->node_count; node++)
                if (limits.max_units[node] >= sized->units &&
                    inventory_spend(inventory, 1 + inventory->core_class_count / 4))
                    narrow += copies_in(&limits, node);
            int64_t copies = copies_in(&limits, NONE);
            capacity.copies += limits.max_width == 1 ? MIN(narrow, copies) : copies;
            capacity.narrow_copies += MIN(narrow, copies);
        }
    }
    return capacity;
}

bool task_has_one_size(const struct inventory *inventory, int task_index, struct sized_task *sized)
{
    struct sized_task next = sized_task_start(inventory, task_index);

    if (task_has_range(next.task))
        return false;
    if (!sized_task_next(inventory, &next, INT_MAX))
        return false;
    *sized = next;
    return !sized_task_next(inventory, &next, INT_MAX);
}

int copies_that_could_fit(struct inventory *inventory, int task_index)
{
    struct sized_task sized;

    if (!task_has_one_size(inventory, task_index, &sized))
        return INT_MAX;
    if (sized.task->cpu_policy == POLICY_RESTRICTED && restricted_width(inventory, &sized) == 1)
        return (int)MIN(count_capacity(inventory, &sized, false, 0).narrow_copies, INT_MAX);
    return (int)MIN(count_capacity(inventory, &sized, false, 0).copies, INT_MAX);
}

/*
 * Step 7 is half the sum, over the home's nodes, of each node's round trips to all the home's nodes. A node's
 * k-th nearest neighbour in the home is no nearer than its k-th nearest in the machine, and that is no nearer
 * than the nearest k-th neighbour that any node has.
 */
int64_t min_distance_sum(const berth_machine *machine, int64_t width)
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

/*
 * A lower bound on step 7 for `copies` homes whose widths add up to at least `widths`. Each further node adds
 * at least as much to min_distance_sum() as the one before, so the sum is least when the widths differ by at
 * most one.
 */
static int64_t min_total_distance_sum(const berth_machine *machine, int64_t widths, int copies)
{
    int64_t wider = widths % copies;

    return (copies - wider) * min_distance_sum(machine, widths / copies) +
           wider * min_distance_sum(machine, widths / copies + 1);
}

/* What is known about one task: the best that one copy can do, and what limits several copies. */
struct task_bound {
    const struct task *task;
    struct score alone;    /* no copy scores better */
    int64_t narrow_copies; /* at most so many copies equal `alone` in step 2 and have a home of one node */
    int64_t free_count;    /* free cores or CPUs, whichever the task counts */
    int nodes_with_free;   /* the nodes that those lie on */
};

/* Whether the copies prefer large counts, and too little is free for each to get what one gets alone. */
static bool exceeds_free_count(const struct task_bound *known, int copies)
{
    const struct task *task = known->task;

    if (task->unit == COUNT_UNSTATED || task->least)
        return false;
    return copies * count_of_rank(task, known->alone.step[STEP_COUNT]) > known->free_count;
}

/*
 * The bound for copies that exceed the free count.
 *
 * Together the copies get at most `free_count`. A placement that gives them less is worse than this bound in
 * step 1. A placement that gives them exactly that takes every free core, so every node with a free core is
 * in some home. The widths then add up to at least the number of those nodes, and to at least one for each
 * copy. Steps 2, 3, 5 and 6 are never below 0.
 */
static struct score bound_by_free_count(const berth_machine *machine, const struct task_bound *known,
                                        int copies)
{
    const struct task *task = known->task;
    int64_t min_widths = MAX(copies, known->nodes_with_free);
    int64_t best_widths =
        task->cpu_policy == POLICY_SPREAD ? (int64_t)copies * machine->node_count : min_widths;
    struct score bound = {0};

    bound.step[STEP_COUNT] = count_rank(task, known->free_count);
    bound.step[STEP_WIDTH] = width_rank(task, best_widths);
    bound.step[STEP_DISTANCE_SUM] = min_total_distance_sum(machine, min_widths, copies);
    return bound;
}

/* Whether one copy is best on a single node, but not all the copies can have such a home. */
static bool exceeds_narrow_copies(const struct task_bound *known, int copies)
{
    return known->task->cpu_policy != POLICY_SPREAD && known->alone.step[STEP_WIDTH] == 1 &&
           copies > known->narrow_copies;
}

/*
 * The bound for more copies than can each have a home of one node.
 *
 * No copy beats `alone`, so a placement equals the sum in steps 1 to 3 only if every copy does, and is worse
 * otherwise. Of such copies at most `narrow_copies` have width 1, and each of the others has a width of at
 * least 2. A wider home may have more memory and nearer devices than `alone`, so for steps 5 and 6 only 0 is
 * certain.
 */
static struct score bound_by_narrow_copies(const berth_machine *machine, const struct task_bound *known,
                                           int copies)
{
    int64_t wide_copies = copies - known->narrow_copies;
    int64_t min_widths = known->narrow_copies + 2 * wide_copies;
    struct score bound = {0};

    score_add(&bound, &known->alone, copies);
    bound.step[STEP_WIDTH] = width_rank(known->task, min_widths);
    bound.step[STEP_OFF_HOME] = bound.step[STEP_DEVICES] = 0;
    bound.step[STEP_DISTANCE_SUM] = min_total_distance_sum(machine, min_widths, copies);
    return bound;
}

/* A lower bound on the sum of the scores of so many copies, which may be none. */
static struct score bound_copies(const berth_machine *machine, const struct task_bound *known, int copies)
{
    struct score sum = {0};

    if (exceeds_free_count(known, copies))
        return bound_by_free_count(machine, known, copies);
    if (exceeds_narrow_copies(known, copies))
        return bound_by_narrow_copies(machine, known, copies);
    score_add(&sum, &known->alone, copies);
    return sum;
}

static void count_free(const struct inventory *inventory, struct task_bound *known)
{
    bool in_cpus = task_counts_cpus(known->task);

    for (int node = 0; node < inventory->machine->node_count; node++) {
        int on_node = 0;

        for (int core_class = inventory->first_class[node]; core_class < inventory->first_class[node + 1];
             core_class++)
            on_node += in_cpus ? inventory->core_classes[core_class].cpus
                               : inventory->core_classes[core_class].cores;
        known->free_count += on_node;
        known->nodes_with_free += on_node > 0;
    }
}

/* Searches for the best score of one copy, and counts the copies that could fit. False if too few could. */
static bool find_task_bound(struct inventory *inventory, const struct task_instance *instance, int first_node,
                            struct task_bound *known)
{
    struct single_task_query query = {instance->task_index, BEST_SCORE, INT_MAX, first_node, false};
    const struct task *task = &inventory->spec->tasks[instance->task_index];
    struct single_task_result alone;
    struct sized_task sized;

    if (!single_task_search(inventory, query, &alone))
        return false;
    *known = (struct task_bound){.task = task, .alone = alone.score, .narrow_copies = INT_MAX};
    count_free(inventory, known);
    if (instance->copies_left == 1 || !task_has_one_size(inventory, instance->task_index, &sized))
        return true;
    struct capacity capacity = count_capacity(inventory, &sized, false, first_node);
    bool only_narrow = task->cpu_policy == POLICY_RESTRICTED && restricted_width(inventory, &sized) == 1;
    known->narrow_copies = capacity.narrow_copies;
    /* If one copy gets aligned memory, then only aligned copies equal it in step 2. */
    if (!alone.score.step[STEP_UNALIGNED] && sized_task_may_misalign(&sized))
        known->narrow_copies = count_capacity(inventory, &sized, true, first_node).narrow_copies;
    return (only_narrow ? capacity.narrow_copies : capacity.copies) >= instance->copies_left;
}

/* The wholly free cores that so many of what the task counts take at least. */
static int64_t min_whole_cores(const berth_machine *machine, const struct task *task, int64_t count)
{
    if (task->smt == SMT_SHARE || task->cpu_list)
        return 0;
    return cpus_per_count(machine, task) == 1 ? divide_up(count, machine->threads) : count;
}

/* Whether `req` takes devices, and only such as `wider` would take too. */
static bool takes_among(const struct inventory *inventory, const struct device_req *req,
                        const struct device_req *wider)
{
    for (int i = 0; i < inventory->device_class_count; i++)
        if (device_req_matches(req, device_class_first(inventory, i)) &&
            !device_req_matches(wider, device_class_first(inventory, i)))
            return false;
    return !req->near;
}

/* Whether the free devices that one request matches cover all the requests that are confined to those. */
static bool devices_suffice(const struct multi_task *multi, int first, const struct device_req *req)
{
    const struct inventory *inventory = multi->inventory;
    int64_t free = 0;

    for (int i = 0; i < inventory->device_class_count; i++)
        free +=
            device_req_matches(req, device_class_first(inventory, i)) ? inventory->device_classes[i].free : 0;
    for (int i = first; i < multi->count; i += multi->instances[i].copies_left) {
        const struct task *task = &inventory->spec->tasks[multi->instances[i].task_index];

        for (int j = 0;
             j < task->device_req_count && inventory_spend(inventory, inventory->device_class_count); j++)
            if (takes_among(inventory, &task->device_reqs[j], req))
                free -= (int64_t)multi->instances[i].copies_left * task->device_reqs[j].count;
    }
    return free >= 0;
}

/*
 * Whether the free cores, CPUs, pages and devices of the whole machine cover the least that the instances
 * from `first` on take. This is necessary for a placement wherever they go.
 */
static bool totals_suffice(const struct multi_task *multi, int first)
{
    const struct inventory *inventory = multi->inventory;
    const berth_machine *machine = inventory->machine;
    int64_t pages[MAX_POOLS] = {0};
    int64_t cores = 0;
    int64_t cpus = 0;

    for (int i = first; i < multi->count; i += multi->instances[i].copies_left) {
        const struct task *task = &inventory->spec->tasks[multi->instances[i].task_index];
        int64_t copies = multi->instances[i].copies_left;
        int64_t count = task_least_count(task);
        int64_t whole = min_whole_cores(machine, task, count);

        cores += copies * whole;
        cpus += copies * MAX(count, machine->uneven ? 0 : whole * machine->threads);
        pages[ORDINARY] += copies * divide_up(task->mem, BASE_PAGE);
        for (int j = 0; j < task->huge_count; j++)
            pages[MAX(machine_find_pool(machine, task->huge[j].page_size), 0)] +=
                copies * task->huge[j].count;
        for (int j = 0; j < task->device_req_count && !first; j++)
            if (!devices_suffice(multi, first, &task->device_reqs[j]))
                return false;
    }
    for (int pool = 0; pool < machine->pool_count; pool++) {
        for (int node = 0; node < machine->node_count; node++)
            pages[pool] -= inventory->pages[node][pool];
        if (pages[pool] > 0)
            return false;
    }
    return cores <= inventory_free_cores(inventory) && cpus <= inventory_free_cpus(inventory);
}

/* Under cpu=spread the best home has all nodes, and otherwise it has one. */
static int best_width(const berth_machine *machine, const struct task *task)
{
    return task->cpu_policy == POLICY_SPREAD ? machine->node_count : 1;
}

/* A bound that takes no search: the count that the task prefers, the best width, and 0 in all other steps. */
static struct score trivial_bound(const struct inventory *inventory, const struct task *task)
{
    struct score bound = {0};

    if (task->unit != COUNT_UNSTATED)
        bound.step[STEP_COUNT] = count_rank(task, task->least ? range_least(&task->count)
                                                              : MIN(range_most(&task->count), MAX_IDS));
    bound.step[STEP_WIDTH] = width_rank(task, best_width(inventory->machine, task));
    return bound;
}

bool multi_task_bound(const struct multi_task *multi, int first, int first_node, struct lower_bound *bounds)
{
    struct inventory *inventory = multi->inventory;
    SCRATCH_SCOPE(inventory->arena);
    bool possible = totals_suffice(multi, first);

    *bounds = (struct lower_bound){0};
    for (int i = first, searched = 0; i < multi->count && possible; i += multi->instances[i].copies_left) {
        const struct task_instance *instance = &multi->instances[i];
        const struct task *task = &inventory->spec->tasks[instance->task_index];
        struct task_bound known = {.task = task,
                                   .alone = trivial_bound(inventory, task),
                                   .narrow_copies = INT_MAX,
                                   .free_count = INT_MAX};

        if (first == 0 || searched++ < MAX_TASKS_SEARCHED)
            possible = find_task_bound(inventory, instance, i == first ? first_node : 0, &known);
        struct score all = bound_copies(inventory->machine, &known, instance->copies_left);
        struct score later =
            i == first ? bound_copies(inventory->machine, &known, instance->copies_left - 1) : all;
        score_add(&bounds->all, &all, 1);
        score_add(&bounds->later, &later, 1);
    }
    bounds->all.step[STEP_SPREAD] = spread_bound(multi, first, multi->count);
    bounds->later.step[STEP_SPREAD] = spread_bound(multi, first + 1, multi->count);
    return possible && !inventory->budget->exhausted;
}
