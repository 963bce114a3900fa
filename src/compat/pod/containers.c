/* Divides the CPUs of a pod's tasks among its containers. */
#include "compat/pod/place.h"

/*
 * Moves CPUs from `left` to `taken`, and returns how many are still wanted. It takes whole cores first, so
 * that containers share as few cores as their counts allow.
 */
static int64_t take_cpus(const berth_machine *machine, struct idset *left, int64_t wanted,
                         struct idset *taken)
{
    enum pass { WHOLE_CORES, LEFTOVERS, ANY, PASSES };

    for (enum pass pass = 0; pass < PASSES; pass++) {
        for (const struct core *core = machine->cores; wanted && core < machine->cores + machine->core_count;
             core++) {
            int available = 0;

            for (int i = 0; i < core->cpu_count; i++)
                available += idset_has(left, core->cpus[i]);
            if (pass != ANY && (available > wanted || (pass == WHOLE_CORES && available < core->cpu_count)))
                continue;
            for (int i = 0; i < core->cpu_count && wanted; i++) {
                if (!idset_has(left, core->cpus[i]))
                    continue;
                idset_remove(left, core->cpus[i]);
                idset_add(taken, core->cpus[i]);
                wanted--;
            }
        }
    }
    return wanted;
}

/* The CPUs that each container keeps through a resize. */
static void keep_previous(const struct pod_layout *layout, const struct placement *placement,
                          struct idset *kept, struct idset *all)
{
    for (int i = 0; i < layout->pod->container_count; i++) {
        const struct container_spec *container = &layout->pod->containers[i];
        struct idset previous;

        if (container->role == ROLE_INIT || layout->task_of[i] == NONE || !container->previous_cpus ||
            !idset_parse(container->previous_cpus, &previous))
            continue;
        idset_intersect(&previous, &placement->tasks[layout->task_of[i]].cpus);
        idset_subtract(&previous, all);
        take_cpus(placement->machine, &previous, container->needs.of[POD_CPUS], &kept[i]);
        idset_unite(all, &kept[i]);
    }
}

/* Adds to `cpus` from `unused`, until the container has its count. Returns its memory nodes. */
static struct idset take_own(const struct pod_layout *layout, const struct placement *placement, int index,
                             const struct idset *unused, struct idset *cpus)
{
    const struct pod *pod = layout->pod;
    const struct container_spec *container = &pod->containers[index];
    bool takes_all = container->shares_pod_cpus || (container->needs.of[POD_CPUS] && layout->resized);
    int64_t wanted = takes_all ? MAX_IDS : container->needs.of[POD_CPUS] - idset_count(cpus);
    struct idset nodes = {0};

    for (int i = index; i < pod->container_count; i++) {
        if (layout->task_of[i] == NONE || (i != index && !pod_init_borrows(layout, index, i)))
            continue;
        const struct task_alloc *alloc = &placement->tasks[layout->task_of[i]];
        struct idset left = alloc->cpus;

        idset_intersect(&left, unused);
        idset_subtract(&left, cpus);
        wanted = take_cpus(placement->machine, &left, wanted, cpus);
        idset_unite(&nodes, &alloc->bound);
    }
    return nodes;
}

static void assign(const struct pod_layout *layout, struct placement *placement, int index,
                   const struct idset *unused, struct idset *cpus)
{
    const struct idset nodes = take_own(layout, placement, index, unused, cpus);

    placement->containers[index] = (struct container_alloc){
        .container = arena_string(&placement->arena, layout->pod->containers[index].name),
        .task = layout->task_of[index],
        .cpus = idset_string(&placement->arena, cpus),
        .nodes = idset_string(&placement->arena, &nodes),
    };
}

void pod_assign_containers(const struct pod_layout *layout, struct placement *placement)
{
    const struct pod *pod = layout->pod;
    CLEANUP(arena_free) struct arena arena = {0};
    struct idset *cpus = arena_array(&arena, struct idset, pod->container_count);
    struct idset unused = placement->machine->cpus; /* by the sidecars and app containers so far */
    struct idset kept = {0};

    placement->containers = arena_array(&placement->arena, struct container_alloc, pod->container_count);
    placement->pod = arena_string(&placement->arena, pod->uid);
    placement->arena.failed |= !cpus;
    if (placement->arena.failed)
        return;
    placement->container_count = pod->container_count;
    keep_previous(layout, placement, cpus, &kept);
    for (int i = 0; i < pod->container_count; i++) {
        struct idset spare = unused;

        /* An init container only borrows, and has ended before the later containers start. */
        if (pod->containers[i].role == ROLE_INIT) {
            assign(layout, placement, i, &unused, &cpus[i]);
        } else if (!pod->containers[i].shares_pod_cpus) {
            idset_subtract(&spare, &kept);
            assign(layout, placement, i, &spare, &cpus[i]);
            idset_subtract(&unused, &cpus[i]);
        }
    }
    for (int i = 0; i < pod->container_count; i++)
        if (pod->containers[i].role != ROLE_INIT && pod->containers[i].shares_pod_cpus)
            assign(layout, placement, i, &unused, &cpus[i]);
}

const char *pod_housekeeping_cpus(struct placement *placement)
{
    const berth_machine *machine = placement->machine;
    struct idset housekeeping = {0};
    struct idset cpus;

    for (int i = 0; i < placement->container_count; i++) {
        struct idset first = {0};

        if (!placement->containers[i].cpus || !idset_parse(placement->containers[i].cpus, &cpus) ||
            idset_is_empty(&cpus))
            continue;
        idset_add(&first, idset_next(&cpus, 0));
        for (const struct core *core = machine->cores; core < machine->cores + machine->core_count; core++)
            if (core_overlaps(core, &first))
                core_add_cpus(core, &housekeeping);
    }
    return idset_string(&placement->arena, &housekeeping);
}
