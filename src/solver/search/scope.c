#include "solver/search/scope.h"

#include "solver/search/gpu_share.h"

const struct scope whole_machine = {NONE, NONE, NONE, NONE, NONE};

bool scope_first(const struct inventory *inventory, const struct sized_task *sized, struct scope *scope)
{
    const berth_machine *machine = inventory->machine;

    *scope = (struct scope){
        .socket = task_has_policy(sized->task, POLICY_SINGLE_SOCKET) ? 0 : NONE,
        .l3 = task_has_policy(sized->task, POLICY_SINGLE_L3) ? 0 : NONE,
        .group = task_has_policy(sized->task, POLICY_SINGLE_GROUP) ? 0 : NONE,
        .fabric = task_has_policy(sized->task, POLICY_SINGLE_SWITCH) ? 0 : NONE,
        .shared_node = NONE,
    };
    return scope->l3 < machine->l3_count && scope->group < machine->groups.count &&
           scope->fabric < machine->fabric_count;
}

/* Advances one level of the scope, like a digit of a counter. False if it wrapped round, or is not in use. */
static bool advance(int *digit, int count)
{
    if (*digit == NONE)
        return false;
    *digit = (*digit + 1) % count;
    return *digit != 0;
}

static bool next_shared_node(const struct inventory *inventory, const struct sized_task *sized,
                             struct scope *scope)
{
    if (!inventory->machine->config->isolate_memory || !sized->mem_req_count)
        return false;
    while (++scope->shared_node < inventory->machine->node_count)
        if (usage_memory_in_use(inventory->usage, scope->shared_node))
            return true;
    scope->shared_node = NONE;
    return false;
}

bool scope_next(const struct inventory *inventory, const struct sized_task *sized, struct scope *scope)
{
    const berth_machine *machine = inventory->machine;

    return !inventory->budget->exhausted &&
           (next_shared_node(inventory, sized, scope) || advance(&scope->fabric, machine->fabric_count) ||
            advance(&scope->group, machine->groups.count) || advance(&scope->l3, machine->l3_count) ||
            advance(&scope->socket, machine->socket_count));
}

/* A node without CPUs is in a group if it is attached to one of the group's nodes. */
static bool in_group(const berth_machine *machine, int node, const struct idset *group)
{
    if (idset_has(group, machine->nodes[node].id))
        return true;
    for (int other = 0; other < machine->node_count && !machine->nodes[node].core_count; other++)
        if (idset_has(group, machine->nodes[other].id) && machine_serves(machine, node, other))
            return true;
    return false;
}

bool scope_admits_node(const berth_machine *machine, const struct scope *scope, enum policy policy, int node)
{
    if (policy == POLICY_SINGLE_SOCKET && scope->socket != NONE)
        return machine_in_socket(machine, node, scope->socket);
    if (policy == POLICY_SINGLE_L3 && scope->l3 != NONE)
        return machine_in_l3(machine, node, scope->l3);
    if (policy == POLICY_SINGLE_GROUP && scope->group != NONE)
        return in_group(machine, node, &machine->groups.item[scope->group].nodes);
    return true;
}

static bool can_be_exclusive(const struct inventory *inventory, enum exclusive level,
                             const struct core_class *core_class)
{
    switch (level) {
    case EXCLUSIVE_L3:
        return core_class->l3 != NONE && inventory->idle_l3s[core_class->l3];
    case EXCLUSIVE_NUMA:
        return inventory->idle_nodes[core_class->node];
    case EXCLUSIVE_SOCKET:
        return inventory->idle_sockets[core_class->socket];
    case EXCLUSIVE_HOST:
        return inventory->usage->grants == 0;
    default:
        return true;
    }
}

bool scope_admits_cores(const struct inventory *inventory, const struct sized_task *sized,
                        const struct scope *scope, const struct core_class *core_class)
{
    const struct task *task = sized->task;

    return (core_class->owner == NONE ? !task->cpu_list : core_class->owner == sized->task_index) &&
           (task->core_kind == NONE || core_class->kind == task->core_kind) &&
           (scope->socket == NONE || core_class->socket == scope->socket) &&
           (scope->l3 == NONE || core_class->l3 == scope->l3) &&
           scope_admits_node(inventory->machine, scope, POLICY_SINGLE_GROUP, core_class->node) &&
           (!inventory->open_domains || inventory->open_domains[inventory_domain(inventory, core_class)]) &&
           can_be_exclusive(inventory, task->exclusive, core_class);
}

bool scope_admits_memory(const struct inventory *inventory, const struct sized_task *sized,
                         const struct scope *scope, const struct mem_req *mem_req, int node)
{
    const berth_machine *machine = inventory->machine;

    if (mem_req->pool == NONE || machine->nodes[node].kind != sized->task->mem_kind)
        return false;
    if (machine->config->isolate_memory &&
        (scope->shared_node == NONE ? usage_memory_in_use(inventory->usage, node)
                                    : scope->shared_node != node))
        return false;
    return scope_admits_node(machine, scope, mem_req->policy, node);
}

bool scope_admits_devices(const struct inventory *inventory, const struct sized_task *sized,
                          const struct scope *scope, const struct device_req *req, int device_class)
{
    const berth_machine *machine = inventory->machine;
    const struct device *device = device_class_first(inventory, device_class);

    if (!device_req_matches(req, device) || (!req->near && !gpu_share_admits(machine, sized, device)))
        return false;
    if (req->policy == POLICY_SINGLE_SWITCH)
        return scope->fabric == NONE || device->fabric == scope->fabric;
    for (int node = 0; node < machine->node_count; node++)
        if (machine->localities[device->locality].local[node] &&
            scope_admits_node(machine, scope, req->policy, node))
            return true;
    return false;
}

int core_class_units(const struct core_class *core_class, enum measure measure)
{
    if (measure == BY_THREAD)
        return core_class->cpus;
    return measure == BY_FILL ? core_class->cores * core_class->size : core_class->cores;
}
