/* How wide a home has to be: the limit of cpu=restricted, found by searching the empty machine. */
#include "solver/search/homes.h"

static bool note_width(struct hunt *hunt, const struct view *view, const int *home, int width,
                       const struct score *score)
{
    (void)view, (void)home, (void)score;
    *(int *)hunt->context = width;
    return false;
}

/* Widths are searched in rising order, so the first home is a narrowest. 0 if there is none. */
static int narrowest(struct stock *empty, struct goal *goal)
{
    int width = 0;
    struct hunt hunt = {.mode = HUNT_BEST, .visit = note_width, .context = &width};

    homes_search_scopes(empty, goal, false, 0, &hunt);
    return width;
}

static enum policy only_on_home(enum policy policy)
{
    return policy_is_on_home(policy) ? POLICY_RESTRICTED : POLICY_NONE;
}

static int width_for_cpus(struct stock *empty, struct goal goal)
{
    struct task task = *goal.task;
    int kept = 0;

    task.cpu_policy = POLICY_BEST_EFFORT;
    task.memory_policy = only_on_home(task.memory_policy);
    task.huge_policy = only_on_home(task.huge_policy);
    task.device_req_count = 0;
    for (int i = 0; i < goal.need_count; i++)
        if (policy_is_on_home(goal.needs[i].policy))
            goal.needs[kept++] = goal.needs[i];
    goal.need_count = kept;
    goal.task = &task;
    return narrowest(empty, &goal);
}

static int width_for_devices(struct stock *empty, const struct goal *original)
{
    struct device_req wants[MAX_DEVICE_REQS];
    struct task task = {.device_reqs = wants, .core_kind = NONE};
    int devices = 0;

    for (int i = 0; i < original->task->device_req_count; i++) {
        if (original->task->device_reqs[i].policy == POLICY_RESTRICTED) {
            wants[task.device_req_count++] = original->task->device_reqs[i];
            devices += original->task->device_reqs[i].count;
        }
    }
    for (int width = 1; width <= MIN(devices, empty->machine->node_count); width++) {
        struct goal goal = {.task = &task,
                            .measure = BY_NODE,
                            .units = width,
                            .one_share = original->one_share,
                            .share = original->share};

        if (narrowest(empty, &goal))
            return width;
    }
    return 0;
}

int restricted_width(const struct stock *stock, struct goal *goal)
{
    struct arena_mark mark = arena_mark(stock->arena);
    struct host_usage usage;
    struct stock empty;

    if (goal->widest)
        return goal->widest;
    goal->widest = 1;
    if (usage_init(&usage, stock->machine, NULL, stock->arena) &&
        stock_init(&empty, &usage, stock->job, stock->arena, stock->effort)) {
        int for_cpus = width_for_cpus(&empty, *goal);
        int for_devices = width_for_devices(&empty, goal);

        goal->widest = MAX(MAX(for_cpus, for_devices), 1);
    }
    stock_spend(stock, stock->machine->core_count);
    arena_rewind(stock->arena, mark);
    return goal->widest;
}
