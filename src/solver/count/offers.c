#include "solver/count/offers.h"

#include <limits.h>

#include "solver/search/homes.h"

bool prefers_local(const struct task *task, const struct device_req *req)
{
    return !req->near && req->policy != POLICY_NONE && !policy_is_on_home(req->policy) &&
           !task_has_overlapping_device_reqs(task);
}

/* How much further away the devices are if one of them is not local. NONE if all have to be. */
static int64_t penalty_for_remote(const struct node_limits *limits, const struct device_demand *demand,
                                  int node)
{
    SCRATCH_SCOPE(limits->inventory->arena);
    struct distance_count *distances =
        arena_array(limits->inventory->arena, struct distance_count, demand->supply_count + 1);
    struct distance_count local = {UNREACHABLE, 0};

    for (int i = 0; distances && i < demand->supply_count; i++)
        distances[i] =
            (struct distance_count){demand->supplies[i].locality->distance[node], demand->supplies[i].count};
    if (!distances)
        return NONE;
    int64_t best = sum_nearest(distances, demand->supply_count, demand->count);
    for (int i = 0; i < demand->supply_count; i++) {
        if (!demand->supplies[i].locality->local[node])
            continue;
        local.distance = MIN(local.distance, distances[i].distance);
        local.count = MIN(local.count + distances[i].count, demand->count - 1);
        distances[i].count = 0;
    }
    distances[demand->supply_count] = local;
    int64_t worse = sum_nearest(distances, demand->supply_count + 1, demand->count);
    return worse == NONE ? NONE : MAX(worse - best, 0);
}

/* Adds the least that it costs for some device not to be local. False if none can be anything else. */
static bool add_remote_penalty(const struct node_limits *limits, int node, struct score *cost)
{
    const struct task *task = limits->sized->task;
    struct score least = {0};
    bool found = false;

    for (int i = 0; i < limits->demand_count; i++) {
        struct score penalty = {0};
        int step = limits->demands[i].step;

        if (!prefers_local(task, &task->device_reqs[i]) ||
            (penalty.step[step] = penalty_for_remote(limits, &limits->demands[i], node)) == NONE)
            continue;
        if (!found || score_compare(&penalty, &least, STEPS) < 0)
            least = penalty;
        found = true;
    }
    score_add(cost, &least, 1);
    return found;
}

/* Scopes may overlap. Adding them up then offers too much, which a relaxation may. */
static void offer_narrow(const struct node_limits *limits, const struct item *item, int node,
                         struct offer *offer)
{
    struct score cost;

    if (!home_score(limits, &node, 1, &cost) || (!item->local && !add_remote_penalty(limits, node, &cost)))
        return;
    if (!offer->most || score_compare(&cost, &offer->cost, STEPS) < 0)
        offer->cost = cost;
    offer->most = (int)MIN(offer->most + copies_in(limits, node), MAX_TASKS);
}

static void offer_wide(const struct node_limits *limits, int node, struct offer *offer)
{
    const struct inventory *inventory = limits->inventory;

    for (int i = inventory->first_class[node]; i < inventory->first_class[node + 1]; i++)
        offer->most = MIN(offer->most + limits->available[i], MAX_IDS);
    offer->piece = MAX(offer->piece, MIN(limits->max_units[node], limits->sized->units - 1));
}

/* Takes the widths of one scope into account. No device of a wide task is nearer than the nearest to any
 * node. */
static bool widen(const struct node_limits *limits, struct wide_limits *wide)
{
    int max_width = limits->max_width;
    struct score cost = home_base_score(limits, 0);

    if (max_width > 1 && limits->sized->task->cpu_policy == POLICY_RESTRICTED)
        max_width = MIN(max_width, restricted_width(limits->inventory, limits->sized));
    if (max_width < MAX(limits->min_width, 2))
        return false;
    for (const struct device_demand *demand = limits->demands;
         demand < limits->demands + limits->demand_count; demand++)
        if (demand->step != NONE)
            cost.step[demand->step] += (int64_t)demand_nearest(limits, demand) * demand->count;
    if (!wide->max_width || score_compare(&cost, &wide->cost, STEPS) < 0)
        wide->cost = cost;
    wide->min_width = MAX(MIN(wide->max_width ? wide->min_width : INT_MAX, limits->min_width), 2);
    wide->max_width = MAX(wide->max_width, max_width);
    return true;
}

void offers_collect(struct inventory *inventory, struct sized_task *sized, const struct item *item,
                    struct offer *offers, struct wide_limits *wide)
{
    struct scope scope;

    for (bool more = scope_first(inventory, sized, &scope); more;
         more = scope_next(inventory, sized, &scope)) {
        SCRATCH_SCOPE(inventory->arena);
        struct node_limits limits = {
            .inventory = inventory, .sized = sized, .scope = scope, .aligned = item->aligned};

        if (!node_limits_build(&limits) || (item->type == ITEM_UNIT && !widen(&limits, wide)))
            continue;
        for (int node = 0; node < inventory->machine->node_count; node++) {
            if (limits.max_units[node] && item->type == ITEM_UNIT)
                offer_wide(&limits, node, &offers[node]);
            else if (limits.max_units[node])
                offer_narrow(&limits, item, node, &offers[node]);
        }
    }
}
