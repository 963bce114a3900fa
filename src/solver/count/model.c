#include "solver/count/model.h"

#include <limits.h>
#include <string.h>

#include "solver/search/homes.h"

enum { MAX_TASK_KINDS = 64, MAX_ITEMS_PER_KIND = 6, DEVICE_RESOURCES = RESOURCES - RESOURCE_DEVICES };

struct builder {
    struct count_model *model;
    struct inventory *inventory;
    struct offer **offers; /* by node, then item */
    const struct device_req *selectors[DEVICE_RESOURCES];
    int selector_count;
};

/* ---- What an item needs ---- */

static bool select_the_same(const struct inventory *inventory, const struct device_req *req,
                            const struct device_req *other)
{
    for (int i = 0; i < inventory->device_class_count; i++)
        if (device_req_matches(req, device_class_first(inventory, i)) !=
            device_req_matches(other, device_class_first(inventory, i)))
            return false;
    return true;
}

/* NONE if there are more selectors than resources. Those devices then limit nothing. */
static int device_resource(struct builder *builder, const struct device_req *req)
{
    for (int i = 0; i < builder->selector_count; i++)
        if (select_the_same(builder->inventory, req, builder->selectors[i]))
            return RESOURCE_DEVICES + i;
    if (builder->selector_count == DEVICE_RESOURCES)
        return NONE;
    builder->selectors[builder->selector_count] = req;
    return RESOURCE_DEVICES + builder->selector_count++;
}

/* Whether the task is better off with these devices local, but can do without. */
static bool prefers_local(const struct task *task, const struct device_req *req)
{
    return !req->near && req->policy != POLICY_NONE && !policy_is_on_home(req->policy) &&
           !task_has_overlapping_device_reqs(task);
}

static void set_need(struct builder *builder, const struct sized_task *sized, struct item *item)
{
    const berth_machine *machine = builder->inventory->machine;
    const struct task *task = sized->task;
    bool whole = sized->measure == BY_CORE || sized->measure == BY_WEIGHT;

    item->per = item->wide ? sized->units : 1;
    item->need[RESOURCE_CPUS] = (int64_t)sized->units * (whole && !machine->uneven ? machine->threads : 1);
    item->need[RESOURCE_CORES] = whole ? sized->units : 0;
    if (sized->measure == BY_FILL && !item->wide)
        item->need[RESOURCE_CORES] = divide_up(sized->units, machine->threads);
    for (const struct mem_req *req = sized->mem_reqs; req < sized->mem_reqs + sized->mem_req_count; req++)
        /* Under BY_WEIGHT, a small core's share is less than the average. */
        if (req->pool != NONE && task->mem_kind == MEMORY_DRAM && mem_req_is_aligned(req, item->aligned))
            item->need[RESOURCE_PAGES + req->pool] =
                item->wide && sized->measure == BY_WEIGHT ? req->pages / machine->threads : req->pages;
    for (int i = 0; i < task->device_req_count && !item->wide; i++) {
        const struct device_req *req = &task->device_reqs[i];
        bool local =
            (!req->near && policy_is_on_home(req->policy)) || (item->local && prefers_local(task, req));
        int resource = local ? device_resource(builder, req) : NONE;

        if (resource != NONE)
            item->need[resource] += req->count;
    }
}

/* ---- What a node offers ---- */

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

/* Takes the widths of one scope into the item. No device of a wide task is nearer than the nearest to any
 * node. */
static bool widen(const struct node_limits *limits, struct item *item)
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
    if (!item->max_width || score_compare(&cost, &item->cost, STEPS) < 0)
        item->cost = cost;
    item->min_width = MAX(MIN(item->max_width ? item->min_width : INT_MAX, limits->min_width), 2);
    item->max_width = MAX(item->max_width, max_width);
    return true;
}

static void collect_offers(const struct builder *builder, struct sized_task *sized, struct item *item)
{
    struct inventory *inventory = builder->inventory;
    int index = builder->model->item_count;
    struct scope scope;

    for (bool more = scope_first(inventory, sized, &scope); more;
         more = scope_next(inventory, sized, &scope)) {
        SCRATCH_SCOPE(inventory->arena);
        struct node_limits limits = {
            .inventory = inventory, .sized = sized, .scope = scope, .aligned = item->aligned};

        if (!node_limits_build(&limits) || (item->wide && !widen(&limits, item)))
            continue;
        for (int node = 0; node < inventory->machine->node_count; node++) {
            if (limits.max_units[node] && item->wide)
                offer_wide(&limits, node, &builder->offers[node][index]);
            else if (limits.max_units[node])
                offer_narrow(&limits, item, node, &builder->offers[node][index]);
        }
    }
}

/* An item that no node offers is not added. */
static void add_item(struct builder *builder, struct item item, bool only_best)
{
    struct count_model *model = builder->model;
    struct sized_task *sized = &model->kinds[item.kind].sized;
    bool left_out = only_best && (item.wide || !item.aligned);
    bool offered = false;

    collect_offers(builder, sized, &item);
    for (int node = 0; node < builder->inventory->machine->node_count; node++) {
        struct offer *offer = &builder->offers[node][model->item_count];

        offered |= offer->most > 0;
        if (left_out || !offer->most)
            *offer = (struct offer){0};
    }
    model->is_complete &= !(offered && left_out);
    if (!offered || left_out)
        return;
    set_need(builder, sized, &item);
    model->items[model->item_count++] = item;
}

/* ---- Costs ---- */

/*
 * The steps that the model knows. The count is the same in every packing. The bytes off the home depend on
 * all nodes at once, and so are taken to be 0.
 */
static struct score modelled(struct score score)
{
    score.step[STEP_COUNT] = score.step[STEP_OFF_HOME] = 0;
    return score;
}

struct score wide_task_cost(const struct count_model *model, const struct item *item, int width)
{
    struct score cost = modelled(item->cost);

    cost.step[STEP_WIDTH] = width;
    cost.step[STEP_DISTANCE_SUM] = min_distance_sum(model->inventory->machine, width);
    score_add(&cost, &model->least[item->kind], -1);
    return cost;
}

static void lower_to(struct score *least, const struct score *cost)
{
    for (int step = 0; step < STEPS; step++)
        least->step[step] = MIN(least->step[step], cost->step[step]);
}

/* With costs counted from the least, a step in which the items of each kind all tie takes no work. */
static void rebase_costs(const struct builder *builder, int kind, int first_item)
{
    struct count_model *model = builder->model;
    int nodes = builder->inventory->machine->node_count;
    struct score least;

    for (int step = 0; step < STEPS; step++)
        least.step[step] = first_item < model->item_count ? INT64_MAX : 0;
    for (int i = first_item; i < model->item_count; i++) {
        const struct item *item = &model->items[i];

        for (int node = 0; node < nodes; node++) {
            if (!builder->offers[node][i].most)
                continue;
            struct score cost = item->wide ? wide_task_cost(model, item, item->min_width)
                                           : modelled(builder->offers[node][i].cost);
            lower_to(&least, &cost);
            if (item->wide)
                break;
        }
    }
    for (int i = first_item; i < model->item_count; i++) {
        for (int node = 0; node < nodes && !model->items[i].wide; node++) {
            struct offer *offer = &builder->offers[node][i];

            offer->cost = modelled(offer->cost);
            score_add(&offer->cost, &least, offer->most ? -1 : 0);
        }
    }
    model->least[kind] = least;
    least.step[STEP_COUNT] = model->kinds[kind].sized.rank;
    score_add(&model->base, &least, model->kinds[kind].copies);
}

static void add_items(struct builder *builder, int kind, bool only_best)
{
    const struct sized_task *sized = &builder->model->kinds[kind].sized;
    int first_item = builder->model->item_count;

    for (int aligned = 1; aligned >= !sized_task_may_misalign(sized); aligned--) {
        add_item(builder, (struct item){.kind = kind, .aligned = aligned, .local = true}, only_best);
        if (sized->task->device_req_count)
            add_item(builder, (struct item){.kind = kind, .aligned = aligned}, only_best);
        add_item(builder, (struct item){.kind = kind, .aligned = aligned, .wide = true}, only_best);
    }
    rebase_costs(builder, kind, first_item);
}

/* ---- Classes of nodes ---- */

static void measure_node(const struct builder *builder, int node, int64_t *capacity)
{
    const struct inventory *inventory = builder->inventory;
    const struct count_model *model = builder->model;

    for (int i = inventory->first_class[node]; i < inventory->first_class[node + 1]; i++) {
        capacity[RESOURCE_CORES] += inventory->core_classes[i].cores;
        capacity[RESOURCE_CPUS] += inventory->core_classes[i].cpus;
    }
    for (int pool = 0; pool < inventory->machine->pool_count; pool++)
        capacity[RESOURCE_PAGES + pool] = inventory->pages[node][pool];
    for (int i = 0; i < builder->selector_count; i++)
        for (int j = 0; j < inventory->device_class_count; j++)
            if (device_req_matches(builder->selectors[i], device_class_first(inventory, j)) &&
                machine_locality(inventory->machine, inventory->device_classes[j].first)->local[node])
                capacity[RESOURCE_DEVICES + i] += inventory->device_classes[j].free;
    /* Nodes that differ only in what the job cannot use up are alike. */
    for (int resource = RESOURCES - 1; resource >= 0; resource--) {
        int64_t usable = 0;

        for (int i = 0; i < model->item_count; i++)
            usable += item_use(&model->items[i], resource, builder->offers[node][i].most);
        capacity[resource] = MIN(capacity[resource], usable);
    }
}

static void classify(const struct builder *builder, int node)
{
    struct count_model *model = builder->model;
    struct node_class own = {.offers = builder->offers[node]};
    struct node_class *class = model->classes;

    measure_node(builder, node, own.capacity);
    if (!own.capacity[RESOURCE_CPUS])
        return;
    while (class < model->classes + model->class_count &&
           (memcmp(class->capacity, own.capacity, sizeof own.capacity) != 0 ||
            memcmp(class->offers, own.offers, (size_t)model->item_count * sizeof *own.offers) != 0))
        class ++;
    if (class == model->classes + model->class_count)
        model->classes[model->class_count++] = own;
    int *nodes = arena_grow(builder->inventory->arena, class->nodes, class->count, sizeof(int));
    if (!nodes)
        return;
    class->nodes = nodes;
    nodes[class->count++] = node;
}

bool count_model_build(struct count_model *model, const struct multi_task *multi, bool only_best)
{
    struct inventory *inventory = multi->inventory;
    struct arena *arena = inventory->arena;
    int nodes = inventory->machine->node_count;
    struct builder builder = {model, inventory, arena_array(arena, struct offer *, nodes), {0}, 0};

    *model =
        (struct count_model){.inventory = inventory,
                             .kinds = arena_array(arena, struct task_kind, MIN(multi->count, MAX_TASK_KINDS)),
                             .is_complete = true};
    for (int i = 0; i < multi->count; i += multi->instances[i].copies_left) {
        struct task_kind kind = {.first_instance = i, .copies = multi->instances[i].copies_left};

        if (arena->failed || model->kind_count == MAX_TASK_KINDS ||
            !task_has_one_size(inventory, multi->instances[i].task_index, &kind.sized))
            return false;
        model->kinds[model->kind_count++] = kind;
    }
    model->items = arena_array(arena, struct item, model->kind_count * MAX_ITEMS_PER_KIND);
    model->least = arena_array(arena, struct score, model->kind_count);
    model->classes = arena_array(arena, struct node_class, nodes);
    for (int node = 0; node < nodes && !arena->failed; node++)
        builder.offers[node] = arena_array(arena, struct offer, model->kind_count * MAX_ITEMS_PER_KIND);
    for (int kind = 0; kind < model->kind_count && inventory_spend(inventory, nodes); kind++)
        add_items(&builder, kind, only_best);
    for (int node = 0; node < nodes && inventory_spend(inventory, model->class_count + model->item_count);
         node++)
        classify(&builder, node);
    return inventory_spend(inventory, 1);
}
