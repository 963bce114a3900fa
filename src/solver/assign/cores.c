#include "solver/assign/cores.h"

#include <limits.h>

/* The state of taking some units from one node. */
struct core_selection {
    struct inventory *inventory;
    const struct choice *choice;
    struct task_alloc *alloc;
    int node;
    int core_class; /* NONE for any that the scope admits */
    int units_left;
    int cpus_left;
};

/* The cores of a node that share a socket and an L3. They have consecutive indexes in the machine. */
struct l3_group {
    int first, end;
    int available, fast_available;
};

static int core_units(const struct core_selection *selection, int index)
{
    const struct inventory *inventory = selection->inventory;
    const struct core *core = &inventory->machine->cores[index];
    enum measure measure = selection->choice->sized->measure;
    int core_class = inventory->class_of_core[index];

    if (measure != BY_THREAD && core_overlaps(core, &inventory->blocked))
        return 0;
    if (core_class == NONE || (selection->core_class != NONE && core_class != selection->core_class) ||
        !scope_admits_cores(inventory, selection->choice->sized, &selection->choice->scope,
                            &inventory->core_classes[core_class]))
        return 0;
    if (measure == BY_THREAD)
        return inventory_free_threads(inventory, core);
    return measure == BY_FILL ? core->usable : 1;
}

static struct l3_group l3_group_at(const struct core_selection *selection, int first)
{
    const berth_machine *machine = selection->inventory->machine;
    const struct core *cores = machine->cores;
    struct l3_group group = {.first = first, .end = first};

    for (; group.end < machine->core_count; group.end++) {
        const struct core *core = &cores[group.end];

        if (core->node != selection->node || core->socket != cores[first].socket ||
            core->l3 != cores[first].l3)
            break;
        int available = core_units(selection, group.end);
        group.available += available;
        group.fast_available += core->kind == CORE_PERFORMANCE ? available : 0;
    }
    return group;
}

/* Lower is better: the tightest fit on fast cores, then the tightest on any cores, then the largest group. */
static int l3_group_cost(const struct l3_group *group, int units)
{
    if (group->available < units)
        return 4 * MAX_IDS - group->available;
    return group->available + (group->fast_available < units ? MAX_IDS : 0);
}

static struct l3_group best_l3_group(const struct core_selection *selection)
{
    const struct node *node = &selection->inventory->machine->nodes[selection->node];
    struct l3_group best = {0};

    for (int first = node->first_core; first < node->first_core + node->core_count;) {
        struct l3_group group = l3_group_at(selection, first);

        if (l3_group_cost(&group, selection->units_left) < l3_group_cost(&best, selection->units_left))
            best = group;
        first = group.end;
    }
    return best;
}

static void take_core(struct core_selection *selection, int index)
{
    struct inventory *inventory = selection->inventory;
    const struct sized_task *sized = selection->choice->sized;
    const struct core *core = &inventory->machine->cores[index];
    struct core_class *core_class = &inventory->core_classes[inventory->class_of_core[index]];
    bool by_cpu = sized->measure == BY_THREAD || sized->measure == BY_FILL;
    int missing_cpus = by_cpu ? selection->units_left : selection->cpus_left;
    int wanted = sized->task->smt == SMT_OFF ? 1 : missing_cpus;
    int granted = 0;

    core_class->cores -= !core_overlaps(core, &inventory->blocked);
    core_class->cpus -= inventory_free_threads(inventory, core);
    for (int i = 0; i < core->cpu_count; i++) {
        int cpu = core->cpus[i];
        bool grant = granted < wanted && idset_has(&inventory->machine->allowed_cpus, cpu) &&
                     !idset_has(&inventory->blocked, cpu);

        if (grant)
            idset_add(&selection->alloc->cpus, cpu);
        if (grant || sized->measure != BY_THREAD) {
            idset_add(&selection->alloc->held, cpu);
            idset_add(&inventory->blocked, cpu);
        }
        granted += grant;
    }
    core_class->cpus += inventory_free_threads(inventory, core);
    selection->units_left -= by_cpu ? granted : 1;
    selection->cpus_left -= granted;
}

/*
 * A sort key, of which lower is taken first. Partly used cores go first, so that whole ones stay whole. Then
 * come fast cores, and then large ones. But a kept core with an idle thread goes last, so that the same
 * thread stays idle. The key modulo MAX_IDS is the core's index.
 */
static int core_cost(const struct core_selection *selection, int index)
{
    const struct core *core = &selection->inventory->machine->cores[index];
    const struct idset *kept = selection->choice->sized->task->kept;
    int turn = !core_overlaps(core, &selection->inventory->blocked);

    if (kept && core_overlaps(core, kept) && !idset_has(kept, core->cpus[core->cpu_count - 1]))
        turn = 2;
    return ((turn * 2 + (int)core->kind) * 256 + MAX(255 - core->usable, 0)) * MAX_IDS + index;
}

static void take_from_l3_group(struct core_selection *selection, const struct l3_group *group, int *costs)
{
    int count = 0;

    for (int index = group->first; index < group->end; index++)
        if (core_units(selection, index))
            costs[count++] = core_cost(selection, index);
    sort_ascending(costs, count);
    for (int i = 0; i < count && selection->units_left; i++)
        take_core(selection, costs[i] % MAX_IDS);
}

static void take_units(struct core_selection *selection, int node, int core_class, int units)
{
    struct arena *arena = selection->inventory->arena;
    SCRATCH_SCOPE(arena);
    int *costs = arena_array(arena, int, selection->inventory->machine->nodes[node].core_count);

    selection->node = node;
    selection->core_class = core_class;
    selection->units_left = units;
    while (costs && selection->units_left) {
        struct l3_group group = best_l3_group(selection);

        if (!group.available)
            break; /* a bug, which the verifier reports */
        take_from_l3_group(selection, &group, costs);
    }
}

/* Takes the part of the split that the task keeps, or else the rest. */
static void take_split(struct core_selection *selection, bool kept)
{
    const struct choice *choice = selection->choice;
    const struct task *task = choice->sized->task;

    /* Single CPUs that are kept were set aside, as listed ones are. */
    if (kept && task->kept && choice->sized->measure == BY_THREAD) {
        selection->alloc->cpus = selection->alloc->held = *task->kept;
        return;
    }
    for (const struct split_entry *entry = choice->split; entry < choice->split + choice->split_length;
         entry++) {
        const struct core_class *core_class = &selection->inventory->core_classes[entry->core_class];

        if ((core_class->owner != NONE) == kept)
            take_units(selection, core_class->node, entry->core_class, entry->units);
    }
}

void cores_take(struct inventory *inventory, const struct choice *choice, bool alone,
                struct task_alloc *alloc)
{
    const struct sized_task *sized = choice->sized;
    struct core_selection selection = {.inventory = inventory,
                                       .choice = choice,
                                       .alloc = alloc,
                                       .cpus_left = sized->task->unit == COUNT_CPUS ? sized->count : INT_MAX};

    for (int slot = 0; slot < choice->width; slot++)
        idset_add(&alloc->home, inventory->machine->nodes[choice->home[slot]].id);
    if (sized->task->cpu_list) {
        alloc->cpus = alloc->held = *sized->task->cpu_list;
    } else if (alone && choice->width == 1 && !sized->per_socket && !sized->task->kept && !inventory->loads) {
        take_units(&selection, choice->home[0], NONE, sized->units);
    } else {
        take_split(&selection, true);
        take_split(&selection, false);
    }
}
