/*
 * Chooses where a pod goes when it is resized in place.
 *
 * The solver cannot be told to keep CPUs, only to stay within some. So the search starts with the pod's own
 * cores, and allows one more free core at a time, nearest first, until the pod fits. It ends with the whole
 * host, so it refuses nothing that fits. Huge pages never move, since a device may be writing to them.
 */
#include "programs/kube/agent/choose.h"

struct resize {
    struct admission *admission;
    const struct placement *previous;
    const struct task_alloc *total; /* of `previous` */
    berth_state *available;
    berth_mask *mask;
};

static void resize_free(struct resize *resize)
{
    berth_state_free(resize->available);
    berth_mask_free(resize->mask);
}

static bool has_same_huge_pages(const berth_machine *machine, const struct task_alloc *one,
                                const struct task_alloc *other)
{
    for (int node = 0; node < machine->node_count; node++)
        for (int pool = ORDINARY + 1; pool < machine->pool_count; pool++)
            if (task_alloc_bytes(one, machine->nodes[node].id, machine->page_size[pool]) !=
                task_alloc_bytes(other, machine->nodes[node].id, machine->page_size[pool]))
                return false;
    return true;
}

/* The mask keeps the pod's pages on their nodes, but two containers could still swap nodes. */
static bool keeps_huge_pages(const struct placement *previous, const struct placement *next)
{
    for (int i = 0; i < MIN(previous->container_count, next->container_count); i++) {
        int before = previous->containers[i].task;
        int after = next->containers[i].task;

        if (before != NONE && after != NONE &&
            !has_same_huge_pages(next->machine, &previous->tasks[before], &next->tasks[after]))
            return false;
    }
    return true;
}

static berth_status try_cpus(struct resize *resize, const struct idset *cpus, berth_answer **answer,
                             berth_error *error)
{
    answer_replace(answer, NULL);
    resize->mask->cpus = *cpus;
    TRY(place_admitted(resize->admission, resize->available, resize->mask, answer, error));
    if ((*answer)->status != BERTH_OK || keeps_huge_pages(resize->previous, &(*answer)->grant.placement))
        return BERTH_OK;
    answer_replace(answer, NULL);
    return answer_refuse(resize->mask->machine, BERTH_BUSY, "its huge pages would have to move", answer,
                         error);
}

/* The nearer to the pod's own cores, the less. */
static int64_t remoteness(const struct resize *resize, const struct core *core)
{
    const berth_machine *machine = resize->mask->machine;
    int64_t least = INT64_MAX;

    for (const struct core *own = machine->cores; own < machine->cores + machine->core_count; own++)
        if (core_overlaps(own, &resize->total->held))
            least = MIN(least, 2 * (int64_t)machine_distance(machine, own->node, core->node) +
                                   (own->l3 != core->l3));
    return least;
}

/* False if no free core is left. */
static bool add_nearest_core(const struct resize *resize, const int64_t *distances, struct idset *cpus)
{
    const berth_machine *machine = resize->mask->machine;
    struct idset unusable = resize->available->hosts->held_cpus;
    struct idset left = machine->cpus;
    int nearest = NONE;

    idset_unite(&unusable, &machine->reserved_cpus);
    idset_subtract(&left, &unusable);
    idset_subtract(&left, cpus);
    for (int i = 0; i < machine->core_count; i++)
        if (core_overlaps(&machine->cores[i], &left) &&
            (nearest == NONE || distances[i] < distances[nearest]))
            nearest = i;
    if (nearest != NONE)
        core_add_cpus(&machine->cores[nearest], cpus);
    return nearest != NONE;
}

static berth_status search(struct resize *resize, berth_answer **answer, berth_error *error)
{
    const berth_machine *machine = resize->mask->machine;
    int64_t *distances = arena_array(&resize->admission->request.arena, int64_t, machine->core_count);
    struct idset cpus = machine->reserved_cpus;

    berth_job_free(TAKE(resize->admission->job));
    TRY(try_cpus(resize, &machine->cpus, answer, error));
    if ((*answer)->status != BERTH_OK || idset_is_empty(&resize->total->held))
        return BERTH_OK;
    if (!distances)
        return fail_memory(error);
    for (int i = 0; i < machine->core_count; i++) {
        distances[i] = remoteness(resize, &machine->cores[i]);
        if (core_overlaps(&machine->cores[i], &resize->total->held))
            core_add_cpus(&machine->cores[i], &cpus);
    }
    do
        TRY(try_cpus(resize, &cpus, answer, error));
    while ((*answer)->status != BERTH_OK && add_nearest_core(resize, distances, &cpus));
    return BERTH_OK;
}

/* With `tasks`, each task whose size is unchanged is held to its CPUs. */
static void recall_containers(struct pod *pod, const struct placement *previous, bool tasks)
{
    for (int i = 0; i < MIN(pod->container_count, previous->container_count); i++) {
        const struct container_alloc *alloc = &previous->containers[i];

        pod->containers[i].previous_cpus = alloc->cpus;
        pod->containers[i].previous_task =
            tasks && alloc->task != NONE ? &previous->tasks[alloc->task].cpus : NULL;
    }
}

/* A drain keeps only new pods off, so the pod may keep what it has. */
static void allow_own(struct resize *resize)
{
    const berth_machine *machine = resize->mask->machine;

    idset_subtract(&resize->available->drains->cpus, &resize->total->held);
    for (int i = 0; i < resize->total->mem_count; i++)
        idset_remove(&resize->available->drains->nodes, resize->total->mem[i].node_id);
    for (int node = 0; node < machine->node_count; node++)
        for (int pool = ORDINARY + 1; pool < machine->pool_count; pool++)
            if (!task_alloc_bytes(resize->total, machine->nodes[node].id, machine->page_size[pool]))
                resize->mask->pages[node][pool] = 0;
}

berth_status choose_resized(struct admission *admission, berth_answer **answer, berth_error *error)
{
    berth_snapshot *snapshot = admission->snapshot;
    CLEANUP(resize_free) struct resize resize = {.admission = admission};
    int index = 0;

    while (index < snapshot->count && !grant_find_container(&snapshot->grants[index], admission->container))
        index++;
    TRY(berth_snapshot_replace(snapshot, (size_t)index, error));
    resize.previous = &snapshot->replaced->placement;
    resize.total = placement_total(resize.previous, &admission->request.arena);
    resize.available = state_less_plans(admission, 0);
    resize.mask = berth_mask_new(snapshot->machine);
    if (!resize.total || !resize.available || !resize.mask)
        return fail_memory(error);
    allow_own(&resize);
    recall_containers(admission->pod, resize.previous, admission->pod->container_scope);
    TRY(search(&resize, answer, error));
    if ((*answer)->status == BERTH_OK || !admission->pod->container_scope)
        return BERTH_OK;
    recall_containers(admission->pod, resize.previous, false);
    return search(&resize, answer, error);
}
