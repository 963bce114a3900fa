/* Bounds on what the tasks not yet placed can achieve. */
#include <limits.h>

#include "solver/search/homes.h"
#include "solver/search/multi_task.h"

/* Later tasks are bounded by a search each; beyond this many they count as free. */
enum { MAX_TASKS_SEARCHED = 16 };

int cpus_per_count(const berth_machine *machine, const struct task *task)
{
    return task_counts_cpus(task) ? 1 : machine->threads;
}

/* Copies that fit on `node` alone, or over all nodes if that is NONE. */
static int64_t copies_in(const struct node_limits *limits, int node)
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
    int64_t narrow_copies; /* each on one node */
};

/* Scopes may overlap, which only raises the figures. */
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

/* Counting holds only where every copy has the same size. */
static bool has_one_size(const struct inventory *inventory, int task_index, struct sized_task *sized)
{
    struct sized_task next = sized_task_start(inventory, task_index);

    if (next.task->unit != COUNT_UNSTATED && !range_is_exact(&next.task->count))
        return false;
    if (!sized_task_next(inventory, &next, INT_MAX))
        return false;
    *sized = next;
    return !sized_task_next(inventory, &next, INT_MAX);
}

int copies_that_could_fit(struct inventory *inventory, int task_index)
{
    struct sized_task sized;

    if (!has_one_size(inventory, task_index, &sized))
        return INT_MAX;
    if (sized.task->cpu_policy == POLICY_RESTRICTED && restricted_width(inventory, &sized) == 1)
        return (int)MIN(count_capacity(inventory, &sized, false, 0).narrow_copies, INT_MAX);
    return (int)MIN(count_capacity(inventory, &sized, false, 0).copies, INT_MAX);
}

/* No home of this width is closer than one whose every node has the nearest neighbours that any has. */
static int64_t min_distance_sum(const berth_machine *machine, int64_t width)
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
static int64_t min_total_distance_sum(const berth_machine *machine, int64_t widths, int copies)
{
    int64_t wider = widths % copies;

    return (copies - wider) * min_distance_sum(machine, widths / copies) +
           wider * min_distance_sum(machine, widths / copies + 1);
}

/* What one copy achieves alone, and how many could achieve as much. */
struct task_bound {
    const struct task *task;
    struct score alone;
    int64_t narrow_copies;
    int64_t most_counts; /* of a range, over all copies */
    int nodes_with_room; /* which it takes to reach that */
};

static struct score bound_copies(const berth_machine *machine, const struct task_bound *task_bound,
                                 int copies)
{
    struct score bound = {0};
    int64_t wide = copies - task_bound->narrow_copies;

    score_add(&bound, &task_bound->alone, copies);
    bool overfull = bound.step[STEP_COUNT] < -task_bound->most_counts;
    if (!copies || (!overfull && (wide <= 0 || task_bound->alone.step[STEP_WIDTH] != 1)))
        return bound;
    /* From the step that cannot be matched on, only the least that any home has is certain. */
    int64_t widths = overfull ? MAX(copies, task_bound->nodes_with_room) : copies + wide;
    if (overfull)
        bound = (struct score){.step[STEP_COUNT] = -task_bound->most_counts};
    bound.step[STEP_WIDTH] =
        task_bound->task->cpu_policy == POLICY_SPREAD ? -(int64_t)copies * machine->node_count : widths;
    bound.step[STEP_OFF_HOME] = bound.step[STEP_DEVICES] = 0;
    bound.step[STEP_SPREAD] = min_total_distance_sum(machine, widths, copies);
    return bound;
}

static void count_room(const struct inventory *inventory, struct task_bound *task_bound)
{
    bool in_cpus = task_counts_cpus(task_bound->task);

    for (int node = 0; node < inventory->machine->node_count; node++) {
        int room = 0;

        for (int core_class = inventory->first_class[node]; core_class < inventory->first_class[node + 1];
             core_class++)
            room += in_cpus ? inventory->core_classes[core_class].cpus
                            : inventory->core_classes[core_class].cores;
        task_bound->most_counts += room;
        task_bound->nodes_with_room += room > 0;
    }
}

static bool find_task_bound(struct inventory *inventory, const struct task_instance *instance, int first_node,
                            struct task_bound *task_bound)
{
    struct single_task_query query = {instance->task_index, BEST_SCORE, INT_MAX, first_node};
    const struct task *task = &inventory->spec->tasks[instance->task_index];
    struct single_task_result alone;
    struct sized_task sized;

    if (!single_task_search(inventory, query, &alone))
        return false;
    *task_bound = (struct task_bound){.task = task, .alone = alone.score, .narrow_copies = INT_MAX};
    count_room(inventory, task_bound);
    if (instance->copies_left == 1 || !has_one_size(inventory, instance->task_index, &sized))
        return true;
    struct capacity capacity = count_capacity(inventory, &sized, false, first_node);
    bool only_narrow = task->cpu_policy == POLICY_RESTRICTED && restricted_width(inventory, &sized) == 1;
    task_bound->narrow_copies = capacity.narrow_copies;
    if (!alone.score.step[STEP_UNALIGNED] && sized_task_may_misalign(&sized))
        task_bound->narrow_copies = count_capacity(inventory, &sized, true, first_node).narrow_copies;
    return (only_narrow ? capacity.narrow_copies : capacity.copies) >= instance->copies_left;
}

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
            pages[pool] -= inventory->pages[node][pool];
        if (pages[pool] > 0)
            return false;
    }
    return cores <= inventory_free_cores(inventory) && cpus <= inventory_free_cpus(inventory);
}

/* What any placement of a task scores at least, without a search. */
static struct score trivial_bound(const struct inventory *inventory, const struct task *task)
{
    struct score bound = {0};

    if (task->unit != COUNT_UNSTATED)
        bound.step[STEP_COUNT] =
            task->least ? range_least(&task->count) : -MIN(range_most(&task->count), MAX_IDS);
    bound.step[STEP_WIDTH] = task->cpu_policy == POLICY_SPREAD ? -inventory->machine->node_count : 1;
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
        struct task_bound task_bound = {task, trivial_bound(inventory, task), INT_MAX, INT32_MAX, 0};

        if (first == 0 || searched++ < MAX_TASKS_SEARCHED)
            possible = find_task_bound(inventory, instance, i == first ? first_node : 0, &task_bound);
        struct score all = bound_copies(inventory->machine, &task_bound, instance->copies_left);
        struct score later =
            i == first ? bound_copies(inventory->machine, &task_bound, instance->copies_left - 1) : all;
        score_add(&bounds->all, &all, 1);
        score_add(&bounds->later, &later, 1);
    }
    return possible && !inventory->budget->exhausted;
}
