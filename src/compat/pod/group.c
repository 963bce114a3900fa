/* Decides which containers share a task, and what each task needs. */
#include "compat/pod/place.h"

static bool outlives(const struct pod *pod, int later, int init)
{
    return later > init && pod->containers[later].role != ROLE_INIT;
}

/*
 * How far the task falls short of what an init container needs. One missing CPU outweighs all other
 * resources.
 */
static int64_t shortfall(const struct pod *pod, const struct needs *task, const struct needs *init)
{
    int64_t weight = MAX(init->of[POD_CPUS] - task->of[POD_CPUS], 0) * MAX_POD_RESOURCES;

    for (int i = POD_MEMORY; i < pod->resource_count; i++)
        weight += init->of[i] > task->of[i];
    return weight;
}

bool pod_init_borrows(const struct pod_layout *layout, int init, int other)
{
    return layout->spans_tasks[init] && outlives(layout->pod, other, init);
}

/*
 * Puts an init container in the task of the later container that suits it best. If that task is too small,
 * the init container also borrows from the other later ones, unless a hard rule keeps it in one home. What is
 * still missing is added to the task. `needs` is indexed by the container that a task was made for.
 */
static void assign_init(const struct pod_rules *rules, struct pod_layout *layout, struct needs *needs,
                        int init)
{
    const struct pod *pod = layout->pod;
    const struct needs *own = &pod->containers[init].needs;
    int owner = pod->container_count - 1;

    for (int i = owner - 1; i > init; i--)
        if (outlives(pod, i, init) && shortfall(pod, &needs[i], own) <= shortfall(pod, &needs[owner], own))
            owner = i;
    layout->task_of[init] = owner;
    layout->spans_tasks[init] =
        shortfall(pod, &needs[owner], own) && !pod_container_is_strict(rules, &pod->containers[init]);
    for (int resource = 0; resource < pod->resource_count; resource++) {
        int64_t others = 0;

        for (int i = init; i < pod->container_count; i++)
            if (i != owner && pod_init_borrows(layout, init, i))
                others += needs[i].of[resource];
        needs[owner].of[resource] = MAX(needs[owner].of[resource], own->of[resource] - others);
    }
}

static void group_by_container(const struct pod_rules *rules, struct pod_layout *layout, struct needs *needs)
{
    const struct pod *pod = layout->pod;

    for (int i = 0; i < pod->container_count; i++) {
        layout->task_of[i] = i;
        needs[i] = pod->containers[i].needs;
    }
    /* The last goes first, because an earlier one can use all that is added for it. */
    for (int i = pod->container_count - 1; i >= 0; i--)
        if (pod->containers[i].role == ROLE_INIT)
            assign_init(rules, layout, needs, i);
}

static bool flags_need_grant(const struct pod_rules *rules)
{
    for (int i = 0; i < rules->flags.count; i++)
        if (policy_is_hard(rules->flags.entries[i].policy))
            return true;
    return doc_get(rules->flag_doc, "mem") || doc_get(rules->flag_doc, "hugepages") ||
           doc_get(rules->flag_doc, "devices");
}

bool pod_group(const struct pod_rules *rules, struct pod_layout *layout)
{
    const struct pod *pod = layout->pod;
    int count = pod->container_count;
    struct needs *needs = arena_array(rules->arena, struct needs, count);
    int *numbers = arena_array(rules->arena, int, count);
    bool wanted = pod_needs_grant(pod) || pod->is_placed_anyway || flags_need_grant(rules);
    int tasks = 0;

    layout->task_of = arena_array(rules->arena, int, count);
    layout->spans_tasks = arena_array(rules->arena, bool, count);
    layout->needs = arena_array(rules->arena, struct needs, count);
    if (rules->arena->failed)
        return false;
    if (pod->container_scope)
        group_by_container(rules, layout, needs);
    else
        needs[0] = pod_peak(pod);
    for (enum task_group group = 0; group < TASK_GROUPS && wanted; group++) {
        for (int i = 0; i < count; i++) {
            if (layout->task_of[i] != i || (group == WITH_CPUS) != (needs[i].of[POD_CPUS] > 0))
                continue;
            numbers[i] = tasks++;
            layout->needs[numbers[i]] = needs[i];
            layout->task_count[group]++;
        }
    }
    for (int i = 0; i < count; i++)
        layout->task_of[i] = wanted ? numbers[layout->task_of[i]] : NONE;
    return true;
}
