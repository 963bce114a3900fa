/* Finds the width that cpu=restricted allows: the least that the task needs on the empty machine. */
#include "solver/search/homes.h"

static bool note_width(struct home_search *search, const struct node_limits *limits, const int *home,
                       int width, const struct score *score)
{
    (void)limits, (void)home, (void)score;
    *(int *)search->context = width;
    return false;
}

/* The width of the narrowest home, or 0 if there is none. Widths are searched in rising order. */
static int narrowest(struct inventory *empty, struct sized_task *sized)
{
    int width = 0;
    struct home_search search = {.mode = VISIT_BEST, .visit = note_width, .context = &width};

    homes_search_scopes(empty, sized, false, 0, &search);
    return width;
}

static enum policy only_on_home(enum policy policy)
{
    return policy_is_on_home(policy) ? POLICY_RESTRICTED : POLICY_NONE;
}

/* The width that the CPUs need, together with the memory that has to be on the home. */
static int width_for_cpus(struct inventory *empty, struct sized_task sized)
{
    struct task task = *sized.task;
    int kept = 0;

    task.cpu_policy = POLICY_BEST_EFFORT;
    task.memory_policy = only_on_home(task.memory_policy);
    task.huge_policy = only_on_home(task.huge_policy);
    task.device_req_count = 0;
    for (int i = 0; i < sized.mem_req_count; i++)
        if (policy_is_on_home(sized.mem_reqs[i].policy))
            sized.mem_reqs[kept++] = sized.mem_reqs[i];
    sized.mem_req_count = kept;
    sized.task = &task;
    return narrowest(empty, &sized);
}

static int most_on_one_node(const berth_machine *machine, const struct device_demand *demand)
{
    int most = 0;

    for (int node = 0; node < machine->node_count; node++) {
        int local = 0;

        for (int i = 0; i < demand->supply_count; i++)
            local += demand->supplies[i].locality->local[node] ? demand->supplies[i].count : 0;
        most = MAX(most, local);
    }
    return most;
}

/* No narrower home has enough devices, even if each of its nodes has as many as any node does. */
static int least_width_for_devices(struct inventory *empty, struct sized_task *sized)
{
    SCRATCH_SCOPE(empty->arena);
    struct node_limits limits = {.inventory = empty, .sized = sized};
    int width = 1;

    if (!scope_first(empty, sized, &limits.scope) || !node_limits_build(&limits))
        return width;
    for (int i = 0; i < limits.demand_count; i++) {
        int most = most_on_one_node(empty->machine, &limits.demands[i]);

        width = MAX(width, (int)divide_up(limits.demands[i].count, MAX(most, 1)));
    }
    return width;
}

/* The fewest nodes to which enough of the restricted devices are local, or 0. */
static int width_for_devices(struct inventory *empty, const struct sized_task *original)
{
    struct device_req reqs[MAX_DEVICE_REQS];
    struct task task = {.device_reqs = reqs, .core_kind = NONE};
    int devices = 0;

    for (int i = 0; i < original->task->device_req_count; i++) {
        if (original->task->device_reqs[i].policy == POLICY_RESTRICTED) {
            reqs[task.device_req_count++] = original->task->device_reqs[i];
            devices += original->task->device_reqs[i].count;
        }
    }
    struct sized_task sized = {.task = &task,
                               .measure = BY_NODE,
                               .units = 1,
                               .same_gpu_share = original->same_gpu_share,
                               .share = original->share};
    /* The bound costs about as much as trying one width. */
    if (devices > 2)
        sized.units = least_width_for_devices(empty, &sized);
    for (; sized.units <= MIN(devices, empty->machine->node_count); sized.units++)
        if (narrowest(empty, &sized))
            return sized.units;
    return 0;
}

/* Where a job is confined to, and what a resize keeps, do not change the width. False on failure. */
static bool make_unconfined(struct job_spec *spec, struct arena *arena)
{
    spec->on = NULL;
    spec->relation_count = 0;
    spec->tasks = arena_copy(arena, spec->tasks, (size_t)spec->task_count, sizeof *spec->tasks);
    for (int i = 0; spec->tasks && i < spec->task_count; i++) {
        struct task *task = &spec->tasks[i];

        if (!task_is_pinned(task))
            continue;
        task->kept = NULL;
        task->device_reqs =
            arena_copy(arena, task->device_reqs, (size_t)task->device_req_count, sizeof *task->device_reqs);
        for (int j = 0; task->device_reqs && j < task->device_req_count; j++)
            task->device_reqs[j].pinned = NULL;
    }
    return !arena->failed;
}

int restricted_width(const struct inventory *inventory, struct sized_task *sized)
{
    struct job_spec spec = *inventory->spec;
    struct host_usage usage;
    struct inventory empty;

    if (sized->width_limit)
        return sized->width_limit;
    SCRATCH_SCOPE(inventory->arena);
    sized->width_limit = 1;
    if (make_unconfined(&spec, inventory->arena) && spec.tasks &&
        usage_init(&usage, inventory->machine, NULL, inventory->arena) &&
        inventory_init(&empty, &usage, &spec, inventory->arena, inventory->budget)) {
        struct sized_task unconfined = *sized;

        unconfined.task = &spec.tasks[sized->task_index];
        int for_cpus = width_for_cpus(&empty, unconfined);
        int for_devices = width_for_devices(&empty, &unconfined);

        sized->width_limit = MAX(MAX(for_cpus, for_devices), 1);
    }
    inventory_spend(inventory, inventory->machine->core_count);
    return sized->width_limit;
}
