#include "solver/search/scope.h"

#include "solver/search/gpu_share.h"

const struct scope whole_machine = {NONE, NONE, NONE, NONE, NONE};

bool scope_first(const struct stock *stock, const struct goal *goal, struct scope *scope)
{
    const berth_machine *machine = stock->machine;

    *scope = (struct scope){
        .socket = task_has_policy(goal->task, POLICY_SINGLE_SOCKET) ? 0 : NONE,
        .l3 = task_has_policy(goal->task, POLICY_SINGLE_L3) ? 0 : NONE,
        .group = task_has_policy(goal->task, POLICY_SINGLE_GROUP) ? 0 : NONE,
        .fabric = task_has_policy(goal->task, POLICY_SINGLE_SWITCH) ? 0 : NONE,
        .shared_node = NONE,
    };
    return scope->l3 < machine->l3_count && scope->group < machine->groups.count &&
           scope->fabric < machine->fabric_count;
}

/* One wheel of an odometer. False if it wrapped round, or is not in use. */
static bool turn(int *wheel, int count)
{
    if (*wheel == NONE)
        return false;
    *wheel = (*wheel + 1) % count;
    return *wheel != 0;
}

static bool next_shared_node(const struct stock *stock, const struct goal *goal, struct scope *scope)
{
    if (!stock->machine->config->isolate_memory || !goal->need_count)
        return false;
    while (++scope->shared_node < stock->machine->node_count)
        if (usage_memory_in_use(stock->usage, scope->shared_node))
            return true;
    scope->shared_node = NONE;
    return false;
}

bool scope_next(const struct stock *stock, const struct goal *goal, struct scope *scope)
{
    const berth_machine *machine = stock->machine;

    return !stock->effort->cut_short &&
           (next_shared_node(stock, goal, scope) || turn(&scope->fabric, machine->fabric_count) ||
            turn(&scope->group, machine->groups.count) || turn(&scope->l3, machine->l3_count) ||
            turn(&scope->socket, machine->socket_count));
}

/* A node without CPUs goes with those that it is attached to, as it does in a socket. */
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

static bool can_be_exclusive(const struct stock *stock, enum exclusive level, const struct bin *bin)
{
    switch (level) {
    case EXCLUSIVE_NUMA:
        return stock->idle_nodes[bin->node];
    case EXCLUSIVE_SOCKET:
        return stock->idle_sockets[bin->socket];
    case EXCLUSIVE_HOST:
        return stock->usage->grants == 0;
    default:
        return true;
    }
}

bool scope_admits_bin(const struct stock *stock, const struct goal *goal, const struct scope *scope,
                      const struct bin *bin)
{
    const struct task *task = goal->task;

    return bin->owner == (task->cpu_list ? goal->task_index : NONE) &&
           (task->core_kind == NONE || bin->kind == task->core_kind) &&
           (scope->socket == NONE || bin->socket == scope->socket) &&
           (scope->l3 == NONE || bin->l3 == scope->l3) &&
           scope_admits_node(stock->machine, scope, POLICY_SINGLE_GROUP, bin->node) &&
           can_be_exclusive(stock, task->exclusive, bin);
}

bool scope_admits_source(const struct stock *stock, const struct goal *goal, const struct scope *scope,
                         const struct need *need, int node)
{
    const berth_machine *machine = stock->machine;

    if (need->pool == NONE || machine->nodes[node].kind != goal->task->mem_kind)
        return false;
    if (machine->config->isolate_memory &&
        (scope->shared_node == NONE ? usage_memory_in_use(stock->usage, node) : scope->shared_node != node))
        return false;
    return scope_admits_node(machine, scope, need->policy, node);
}

bool scope_admits_lot(const struct stock *stock, const struct goal *goal, const struct scope *scope,
                      const struct device_req *req, int lot)
{
    const berth_machine *machine = stock->machine;
    const struct device *device = lot_device(stock, lot);

    if (!device_req_matches(req, device) || (!req->near && !gpu_share_admits(machine, goal, device)))
        return false;
    if (req->policy == POLICY_SINGLE_SWITCH)
        return scope->fabric == NONE || device->fabric == scope->fabric;
    for (int node = 0; node < machine->node_count; node++)
        if (machine->localities[device->locality].local[node] &&
            scope_admits_node(machine, scope, req->policy, node))
            return true;
    return false;
}

int bin_room(const struct bin *bin, enum measure measure)
{
    return measure == BY_THREAD ? bin->cpus : measure == BY_FILL ? bin->cores * bin->size : bin->cores;
}
