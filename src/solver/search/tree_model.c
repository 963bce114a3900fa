/*
 * Turns a task's cores, memory and devices into needs.
 *
 * The sum of the distances to the n nearest devices is n times the least distance, plus, for each distance d,
 * the gap to the next distance times the number by which the devices within d fall short of n. So each
 * distance is one need. Most homes have their devices near, so the needs for greater distances are added only
 * once a home falls short. A need that is left out only lowers the score.
 */
#include "solver/search/tree_model.h"

/* Returns its column, or NONE if there is no room. */
static int add_need(struct tree_model *model, struct need need)
{
    if (model->columns == MAX_COLUMNS)
        return NONE;
    model->needs[model->columns] = need;
    return model->columns++;
}

_Static_assert(FIRST_NEED + 1 + MAX_POOLS <= MAX_COLUMNS, "the units and the pages always have room");

static void add_units(struct tree_model *model, const struct branch *branch)
{
    const struct distance_tree *tree = &model->tree;
    int column = add_need(model, (struct need){model->limits->sized->units, NONE, 0});

    for (int i = 0; i < tree->subtree_count; i++) {
        int node = tree->nodes[tree->subtrees[i].first];

        if (tree->subtrees[i].size == 1) {
            model->gains[i][CLOSENESS] = -machine_distance(branch->machine, node, node);
            model->gains[i][column] = branch->capacity[node];
        }
    }
}

static void add_pages(struct tree_model *model, const struct mem_req *mem_req, const int64_t *local_pages)
{
    const struct distance_tree *tree = &model->tree;
    int column =
        add_need(model, (struct need){mem_req->pages, STEP_OFF_HOME, mem_req->page_size / BASE_PAGE});

    for (int i = 0; i < tree->subtree_count; i++)
        if (tree->subtrees[i].size == 1)
            model->gains[i][column] = local_pages[tree->nodes[tree->subtrees[i].first]];
}

enum { LOCAL = -1 }; /* in place of a distance */

/*
 * Credits each device to the smallest subtree that has all nodes within `distance` of it. That is exact if
 * the subtree has no other node, and otherwise counts too many. Returns the next greater distance of any.
 */
static int credit_devices(struct tree_model *model, const struct device_demand *demand, int column,
                          int distance)
{
    const struct distance_tree *tree = &model->tree;
    int next = UNREACHABLE;

    for (int i = 0; i < demand->supply_count; i++) {
        const struct locality *locality = demand->supplies[i].locality;
        int first = NONE;
        int last = NONE;

        for (int position = 0; position < tree->node_count; position++) {
            int node = tree->nodes[position];

            if (distance == LOCAL ? locality->local[node] : locality->distance[node] <= distance) {
                first = first == NONE ? position : first;
                last = position;
            } else {
                next = MIN(next, locality->distance[node]);
            }
        }
        if (first != NONE)
            model->gains[distance_tree_cover(tree, first, last)][column] += demand->supplies[i].count;
    }
    inventory_spend(model->limits->inventory, (int64_t)demand->supply_count * tree->node_count / 4);
    return next;
}

/* Adds the need for the next distance of one request. False if there is none, or no room. */
static bool extend_reach(struct tree_model *model, int index)
{
    const struct device_demand *demand = &model->limits->demands[index];
    struct device_reach *reach = &model->reaches[index];

    if (reach->distance == UNREACHABLE)
        return false;
    int column = add_need(model, (struct need){demand->count, demand->step, 0});
    if (column == NONE)
        return false;
    int next = credit_devices(model, demand, column, reach->distance);
    model->needs[column].weight = next == UNREACHABLE ? 0 : next - reach->distance;
    *reach = (struct device_reach){column, next};
    return true;
}

static bool add_devices(struct tree_model *model, int index)
{
    const struct device_demand *demand = &model->limits->demands[index];

    model->reaches[index] = (struct device_reach){NONE, UNREACHABLE};
    if (demand->on_home) {
        int column = add_need(model, (struct need){demand->count, NONE, 0});

        if (column == NONE)
            return false;
        credit_devices(model, demand, column, LOCAL);
    }
    if (demand->step == NONE)
        return true;
    model->reaches[index].distance = demand_nearest(model->limits, demand);
    model->base.step[demand->step] += (int64_t)model->reaches[index].distance * demand->count;
    return extend_reach(model, index);
}

bool tree_model_build(struct tree_model *model, const struct branch *branch)
{
    const struct node_limits *limits = branch->limits;

    *model = (struct tree_model){.limits = limits,
                                 .width = branch->width,
                                 .base = home_base_score(limits, branch->width),
                                 .columns = FIRST_NEED};
    if (!distance_tree_build(&model->tree, limits->inventory, branch->by_capacity, branch->candidates))
        return false;
    model->gains =
        arena_alloc(limits->inventory->arena, (size_t)model->tree.subtree_count, sizeof *model->gains);
    if (!model->gains)
        return false;
    add_units(model, branch);
    for (int i = 0; i < limits->sized->mem_req_count; i++)
        if (counts_off_home(limits, &limits->sized->mem_reqs[i]))
            add_pages(model, &limits->sized->mem_reqs[i], limits->local_pages[i]);
    for (int i = 0; i < limits->demand_count; i++)
        if (!add_devices(model, i))
            return false;
    return true;
}

bool tree_model_refine(struct tree_model *model, const int64_t *totals)
{
    bool refined = false;

    for (int i = 0; i < model->limits->demand_count; i++) {
        int column = model->reaches[i].column;

        if (column != NONE && totals[column] < model->needs[column].amount)
            refined |= extend_reach(model, i);
    }
    return refined;
}
