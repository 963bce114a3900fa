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

/*
 * `unused` holds the CPUs that no sidecar or app container has so far. An init container only borrows from
 * them.
 */
static void assign_container(const struct pod_layout *layout, int index, struct idset *unused,
                             struct placement *placement)
{
    const struct pod *pod = layout->pod;
    const struct container_spec *container = &pod->containers[index];
    int64_t wanted = container->needs.of[POD_CPUS];
    struct idset cpus = {0};
    struct idset nodes = {0};

    if (wanted && layout->resized)
        wanted = MAX_IDS;
    for (int i = index; i < pod->container_count; i++) {
        if (layout->task_of[i] == NONE || (i != index && !pod_init_borrows(layout, index, i)))
            continue;
        const struct task_alloc *alloc = &placement->tasks[layout->task_of[i]];
        struct idset left = alloc->cpus;

        idset_intersect(&left, unused);
        idset_subtract(&left, &cpus);
        wanted = take_cpus(placement->machine, &left, wanted, &cpus);
        idset_unite(&nodes, &alloc->bound);
    }
    if (container->role != ROLE_INIT)
        idset_subtract(unused, &cpus);
    placement->containers[index] = (struct container_alloc){
        .container = arena_string(&placement->arena, container->name),
        .task = layout->task_of[index],
        .cpus = idset_string(&placement->arena, &cpus),
        .nodes = idset_string(&placement->arena, &nodes),
    };
}

void pod_assign_containers(const struct pod_layout *layout, struct placement *placement)
{
    const struct pod *pod = layout->pod;
    struct idset unused = placement->machine->cpus;

    placement->containers = arena_array(&placement->arena, struct container_alloc, pod->container_count);
    placement->container_count = placement->containers ? pod->container_count : 0;
    placement->pod = arena_string(&placement->arena, pod->uid);
    for (int i = 0; i < placement->container_count; i++)
        assign_container(layout, i, &unused, placement);
}
