#include "solver/count/model.h"

#include <string.h>

#include "solver/count/offers.h"

enum { MAX_TASK_KINDS = 64, ITEMS_PER_KIND = 6, DEVICE_RESOURCES = RESOURCES - RESOURCE_DEVICES };

/* So many widths get a recipe of loose units. The last stands for all greater ones too. */
enum { LOOSE_WIDTHS = 8 };

/* In the whole model, and for one width of one kind. */
enum { MAX_PIECE_ITEMS = 64, MAX_PIECE_RECIPES = 64, MAX_PIECES = 8 };

struct builder {
    struct count_model *model;
    struct inventory *inventory;
    enum model_detail detail;
    struct offer **offers; /* by node, then item */
    int piece_items;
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

static void set_need(struct builder *builder, const struct sized_task *sized, struct item *item)
{
    const berth_machine *machine = builder->inventory->machine;
    const struct task *task = sized->task;
    bool whole = sized->measure == BY_CORE || sized->measure == BY_WEIGHT;
    bool loose = item->type == ITEM_UNIT;

    item->per = loose ? sized->units : 1;
    item->need[RESOURCE_CPUS] = (int64_t)sized->units * (whole && !machine->uneven ? machine->threads : 1);
    item->need[RESOURCE_CORES] = whole ? sized->units : 0;
    if (sized->measure == BY_FILL && !loose)
        item->need[RESOURCE_CORES] = divide_up(sized->units, machine->threads);
    for (const struct mem_req *req = sized->mem_reqs; req < sized->mem_reqs + sized->mem_req_count; req++)
        /* Under BY_WEIGHT, a small core's share is less than the average. */
        if (req->pool != NONE && task->mem_kind == MEMORY_DRAM && mem_req_is_aligned(req, item->aligned))
            item->need[RESOURCE_PAGES + req->pool] =
                loose && sized->measure == BY_WEIGHT ? req->pages / machine->threads : req->pages;
    for (int i = 0; i < task->device_req_count && !loose; i++) {
        const struct device_req *req = &task->device_reqs[i];
        bool local =
            (!req->near && policy_is_on_home(req->policy)) || (item->local && prefers_local(task, req));
        int resource = local ? device_resource(builder, req) : NONE;

        if (resource != NONE)
            item->need[resource] += req->count;
    }
}

/* ---- Items and recipes ---- */

/* The steps that the model knows. The count is the same in every packing. The bytes off the home depend on
 * all nodes at once, and so are taken to be 0. */
static struct score modelled(struct score score)
{
    score.step[STEP_COUNT] = score.step[STEP_OFF_HOME] = 0;
    return score;
}

static void add_item(const struct builder *builder, struct item item, const struct offer *offers)
{
    struct count_model *model = builder->model;

    for (int node = 0; node < builder->inventory->machine->node_count; node++) {
        builder->offers[node][model->item_count] = offers[node];
        builder->offers[node][model->item_count].cost = modelled(offers[node].cost);
    }
    model->items[model->item_count++] = item;
}

/* `width` is that of its cost. */
static void add_recipe(const struct builder *builder, struct recipe recipe, const struct wide_limits *wide,
                       int width)
{
    struct count_model *model = builder->model;
    struct recipe *recipes =
        arena_grow(builder->inventory->arena, model->recipes, model->recipe_count, sizeof recipe);

    if (!recipes)
        return;
    recipe.cost = modelled(wide->cost);
    recipe.cost.step[STEP_WIDTH] = width;
    recipe.cost.step[STEP_DISTANCE_SUM] = min_distance_sum(builder->inventory->machine, width);
    model->recipes = recipes;
    recipes[model->recipe_count++] = recipe;
}

/* Goes through the ways to cut a task into `width` pieces, each no larger than the one before. */
struct cutter {
    const struct builder *builder; /* NULL to only count them */
    const struct wide_limits *wide;
    int width;
    int smallest, first_item; /* that is the item of the smallest piece */
    int pieces[MAX_PIECES];
    int count;
};

static void cut(struct cutter *cutter, int index, int left, int largest)
{
    int later = cutter->width - index - 1;

    if (index == cutter->width) {
        cutter->count++;
        if (!cutter->builder)
            return;
        const int *pieces =
            arena_copy(cutter->builder->inventory->arena, cutter->pieces, (size_t)index, sizeof(int));
        add_recipe(cutter->builder,
                   (struct recipe){.item = *cutter->pieces, .pieces = pieces, .width = index}, cutter->wide,
                   index);
        return;
    }
    for (int size = MIN(largest, left - later);
         size * (later + 1) >= left && cutter->count <= MAX_PIECE_RECIPES; size--) {
        cutter->pieces[index] = cutter->first_item + size - cutter->smallest;
        cut(cutter, index + 1, left - size, size);
    }
}

/* The widest home, of the two narrowest, up to which there are few enough pieces and recipes. 0 if there is
 * none. */
static int width_for_pieces(const struct builder *builder, const struct wide_limits *wide, int units,
                            int largest)
{
    int chosen = 0;

    for (int width = wide->min_width; width <= MIN(MIN(wide->min_width + 1, wide->max_width), MAX_PIECES);
         width++) {
        struct cutter counter = {.width = width};

        cut(&counter, 0, units, largest);
        if (counter.count > MAX_PIECE_RECIPES ||
            builder->piece_items + largest - MAX(units - (width - 1) * largest, 1) >= MAX_PIECE_ITEMS)
            break;
        chosen = width;
    }
    return chosen;
}

/* Takes the narrowest widths out of `wide`, and adds pieces and recipes for those. */
static void add_pieces(struct builder *builder, const struct item *loose, const struct offer *offers,
                       struct wide_limits *wide)
{
    int nodes = builder->inventory->machine->node_count;
    struct offer *own = arena_array(builder->inventory->arena, struct offer, nodes);
    int largest = 0;

    for (int node = 0; node < nodes; node++)
        largest = MAX(largest, offers[node].piece);
    int widest = own ? width_for_pieces(builder, wide, loose->per, largest) : 0;
    int smallest = MAX(loose->per - (widest - 1) * largest, 1);
    int first_item = builder->model->item_count;
    for (int size = smallest; widest && size <= largest; size++, builder->piece_items++) {
        struct item piece = {
            .kind = loose->kind, .type = ITEM_PIECE, .aligned = loose->aligned, .per = 1, .size = size};

        for (int resource = 0; resource < RESOURCES; resource++)
            piece.need[resource] = item_use(loose, resource, size);
        for (int node = 0; node < nodes; node++)
            own[node].most = offers[node].piece >= size ? offers[node].most / size : 0;
        add_item(builder, piece, own);
    }
    for (; wide->min_width <= widest; wide->min_width++)
        cut(&(struct cutter){builder, wide, wide->min_width, smallest, first_item, {0}, 0}, 0, loose->per,
            largest);
}

static void add_wide(struct builder *builder, struct item loose, const struct offer *offers,
                     struct wide_limits wide)
{
    if (builder->detail == PIECES)
        add_pieces(builder, &loose, offers, &wide);
    int last = MIN(wide.max_width, wide.min_width + LOOSE_WIDTHS - 1);
    for (int width = wide.min_width; width <= last; width++)
        add_recipe(builder,
                   (struct recipe){.item = builder->model->item_count,
                                   .width = width == last ? wide.max_width : width},
                   &wide, width);
    if (wide.min_width <= last)
        add_item(builder, loose, offers);
}

static void add_if_offered(struct builder *builder, struct item item)
{
    struct inventory *inventory = builder->inventory;
    struct sized_task *sized = &builder->model->kinds[item.kind].sized;
    struct offer *offers = arena_array(inventory->arena, struct offer, inventory->machine->node_count);
    struct wide_limits wide = {0};
    bool offered = false;

    if (!offers)
        return;
    offers_collect(inventory, sized, &item, offers, &wide);
    for (int node = 0; node < inventory->machine->node_count; node++)
        offered |= offers[node].most > 0;
    if (!offered)
        return;
    if (builder->detail == ONLY_NARROW && (item.type != ITEM_TASK || !item.aligned)) {
        builder->model->is_complete = false;
        return;
    }
    set_need(builder, sized, &item);
    if (item.type == ITEM_TASK)
        add_item(builder, item, offers);
    else
        add_wide(builder, item, offers, wide);
}

static void visit_cost(struct score *cost, struct score *least, bool rebase)
{
    for (int step = 0; step < STEPS; step++) {
        if (rebase)
            cost->step[step] -= least->step[step];
        else
            least->step[step] = MIN(least->step[step], cost->step[step]);
    }
}

/* Lowers `least` to each cost of the kind. With `rebase`, takes it off each cost instead. */
static void visit_costs(const struct builder *builder, int kind, struct score *least, bool rebase)
{
    const struct count_model *model = builder->model;

    for (int i = 0; i < model->item_count; i++) {
        if (model->items[i].kind != kind || model->items[i].type != ITEM_TASK)
            continue;
        for (int node = 0; node < builder->inventory->machine->node_count; node++)
            if (builder->offers[node][i].most)
                visit_cost(&builder->offers[node][i].cost, least, rebase);
    }
    for (int i = 0; i < model->recipe_count; i++)
        if (model->items[model->recipes[i].item].kind == kind)
            visit_cost(&model->recipes[i].cost, least, rebase);
}

static void add_kind(struct builder *builder, int kind)
{
    struct count_model *model = builder->model;
    const struct sized_task *sized = &model->kinds[kind].sized;
    struct score least;

    for (int aligned = 1; aligned >= !sized_task_may_misalign(sized); aligned--) {
        add_if_offered(builder, (struct item){.kind = kind, .aligned = aligned, .local = true});
        if (sized->task->device_req_count)
            add_if_offered(builder, (struct item){.kind = kind, .aligned = aligned});
        add_if_offered(builder, (struct item){.kind = kind, .type = ITEM_UNIT, .aligned = aligned});
    }
    /* With costs counted from the least, a step in which the items of each kind all tie takes no work. */
    for (int step = 0; step < STEPS; step++)
        least.step[step] = INT32_MAX;
    visit_costs(builder, kind, &least, false);
    visit_costs(builder, kind, &least, true);
    least.step[STEP_COUNT] = sized->rank;
    score_add(&model->base, &least, model->kinds[kind].copies);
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

bool count_model_build(struct count_model *model, const struct multi_task *multi, enum model_detail detail)
{
    struct inventory *inventory = multi->inventory;
    struct arena *arena = inventory->arena;
    int nodes = inventory->machine->node_count;
    struct builder builder = {model, inventory, detail, .offers = arena_array(arena, struct offer *, nodes)};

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
    int most_items = model->kind_count * ITEMS_PER_KIND + (detail == PIECES ? MAX_PIECE_ITEMS : 0);
    model->items = arena_array(arena, struct item, most_items);
    model->classes = arena_array(arena, struct node_class, nodes);
    for (int node = 0; node < nodes && !arena->failed; node++)
        builder.offers[node] = arena_array(arena, struct offer, most_items);
    for (int kind = 0; kind < model->kind_count && inventory_spend(inventory, nodes); kind++)
        add_kind(&builder, kind);
    model->has_pieces = builder.piece_items > 0;
    for (int node = 0; node < nodes && inventory_spend(inventory, model->class_count + model->item_count);
         node++)
        classify(&builder, node);
    return inventory_spend(inventory, 1);
}
