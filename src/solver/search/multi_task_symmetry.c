/* Finds nodes that are symmetric to an earlier node, so that backtracking over tasks can skip them. */
#include <string.h>

#include "solver/search/multi_task.h"

static bool have_equal_classes(const struct inventory *inventory, int node, int other)
{
    const struct core_class *core_classes = &inventory->core_classes[inventory->first_class[node]];
    const struct core_class *others = &inventory->core_classes[inventory->first_class[other]];
    int count = inventory->first_class[node + 1] - inventory->first_class[node];

    if (count != inventory->first_class[other + 1] - inventory->first_class[other])
        return false;
    for (int i = 0; i < count; i++) {
        struct core_class moved = others[i];

        moved.node = node;
        if (memcmp(&core_classes[i], &moved, sizeof moved) != 0)
            return false;
    }
    return true;
}

static bool are_alike(const struct inventory *inventory, int node, int other)
{
    const berth_machine *machine = inventory->machine;

    if (machine->nodes[node].has_memory != machine->nodes[other].has_memory ||
        !have_equal_classes(inventory, node, other) ||
        memcmp(inventory->pages[node], inventory->pages[other], sizeof *inventory->pages) != 0 ||
        usage_memory_in_use(inventory->usage, node) != usage_memory_in_use(inventory->usage, other) ||
        (inventory->idle_nodes && inventory->idle_nodes[node] != inventory->idle_nodes[other]))
        return false;
    for (int device_class = 0; device_class < inventory->device_class_count; device_class++) {
        const bool *local = machine_locality(machine, inventory->device_classes[device_class].first)->local;

        if (local[node] != local[other])
            return false;
    }
    return true;
}

/* Groups, attached memory and loads tell nodes apart in ways that the classes do not show. */
static bool inventory_is_complete(const struct inventory *inventory)
{
    for (int i = 0; i < inventory->spec->task_count; i++)
        if (inventory->spec->tasks[i].mem_kind != MEMORY_DRAM ||
            task_has_policy(&inventory->spec->tasks[i], POLICY_SINGLE_GROUP))
            return false;
    return !inventory->loads;
}

/*
 * Memory that is not yet fixed prefers its own task's home, which makes those nodes differ from the others.
 */
static bool all_memory_is_fixed(const struct choice *choices, int count)
{
    for (int i = 0; i < count; i++)
        for (int j = 0; j < choices[i].sized->mem_req_count; j++)
            if (!mem_req_is_aligned(&choices[i].sized->mem_reqs[j], choices[i].aligned))
                return false;
    return true;
}

/* Distances count only between the nodes of one home, and to devices and memory off it. */
static bool distances_matter(const struct inventory *inventory)
{
    for (int i = 0; i < inventory->spec->task_count; i++)
        if (!task_has_policy(&inventory->spec->tasks[i], POLICY_SINGLE_NODE))
            return true;
    return inventory->device_class_count > 0;
}

bool is_symmetric_to_earlier_node(const struct inventory *inventory, const struct choice *choices, int count,
                                  int first_node, int node)
{
    const struct node *nodes = inventory->machine->nodes;

    if (!inventory_spend(inventory, node + count / 2) || !inventory_is_complete(inventory) ||
        !all_memory_is_fixed(choices, count))
        return false;
    bool equidistant_only = distances_matter(inventory);
    for (int other = first_node; other < node; other++) {
        bool placed_alike = equidistant_only ? nodes[other].distance_class == nodes[node].distance_class
                                             : machine_distance(inventory->machine, other, other) ==
                                                   machine_distance(inventory->machine, node, node);

        if (placed_alike && are_alike(inventory, node, other))
            return true;
    }
    return false;
}
