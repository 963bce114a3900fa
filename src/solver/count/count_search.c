/*
 * A packing is only a proposal, since the model leaves some rules out. Each task is placed where the packing
 * says by the search for one task, which knows all the rules and gives the true score.
 */
#include "solver/count/count_search.h"

#include <limits.h>
#include <string.h>

#include "solver/count/packing.h"

enum { PACKING_STEPS = 10 * 1000 * 1000, TASK_STEPS = 100 * 1000 };

struct layout {
    struct multi_task *multi;
    const struct count_model *model;
    const struct node_packing *packing;
    bool follows_units; /* whether wide tasks keep to the units that the packing gave them */
    struct arena arena;
    struct choice *choices; /* by instance; not yet placed while its width is 0 */
    int *placed;            /* by kind */
    int *caps;              /* by node */
    int *amounts;           /* the packing's, less what is placed */
    int64_t spread;
};

static bool has_tasks_left(const struct layout *layout, int kind)
{
    return layout->placed[kind] < layout->model->kinds[kind].copies;
}

/* Places the next task of the item's kind, within `caps` if there are any. */
static const struct choice *place_next(struct layout *layout, const struct item *item, const int *caps)
{
    struct inventory *inventory = layout->multi->inventory;
    const struct task_kind *kind = &layout->model->kinds[item->kind];
    struct choice *choice = &layout->choices[kind->first_instance + layout->placed[item->kind]];
    struct single_task_query query = {kind->sized.task_index, BEST_SCORE, INT_MAX, 0, !item->aligned};
    SCRATCH_SCOPE(inventory->arena);
    BUDGET_SCOPE(inventory, TASK_STEPS);
    struct single_task_result best;

    inventory->node_caps = caps;
    bool found = single_task_search(inventory, query, &best) &&
                 single_task_choose(inventory, &best, &layout->arena, choice);
    inventory->node_caps = NULL;
    if (!found) {
        choice->width = 0;
        return NULL;
    }
    layout->spread += choice_reserve(inventory, choice, 1);
    layout->placed[item->kind]++;
    return choice;
}

static int *amount_on(const struct layout *layout, int node, int item)
{
    return &layout->amounts[node * layout->model->item_count + item];
}

static void place_narrow(struct layout *layout, int index)
{
    const struct item *item = &layout->model->items[index];

    for (int node = 0; node < layout->multi->inventory->machine->node_count; node++) {
        layout->caps[node] = INT_MAX;
        for (int left = *amount_on(layout, node, index); left && has_tasks_left(layout, item->kind); left--)
            if (!place_next(layout, item, layout->caps))
                break;
        layout->caps[node] = 0;
    }
}

/* Takes each piece from the node that is nearest to the first piece's. */
static void take_pieces(const struct layout *layout, const struct recipe *recipe)
{
    const berth_machine *machine = layout->multi->inventory->machine;
    int first = NONE;

    for (const int *piece = recipe->pieces; piece < recipe->pieces + recipe->width; piece++) {
        int best = NONE;

        for (int node = 0; node < machine->node_count; node++)
            if (*amount_on(layout, node, *piece) &&
                (best == NONE || (first != NONE && machine_round_trip(machine, first, node) <
                                                       machine_round_trip(machine, first, best))))
                best = node;
        if (best == NONE)
            return;
        --*amount_on(layout, best, *piece);
        layout->caps[best] += layout->model->items[*piece].size;
        first = first == NONE ? best : first;
    }
}

static bool place_wide(struct layout *layout, const struct recipe *recipe)
{
    const struct inventory *inventory = layout->multi->inventory;
    const struct item *item = &layout->model->items[recipe->item];

    if (!layout->follows_units)
        return place_next(layout, item, NULL);
    if (recipe->pieces)
        take_pieces(layout, recipe);
    for (int node = 0; node < inventory->machine->node_count && !recipe->pieces; node++)
        layout->caps[node] = *amount_on(layout, node, recipe->item);
    const struct choice *choice = place_next(layout, item, layout->caps);
    for (int i = 0; choice && !recipe->pieces && i < choice->split_length; i++)
        *amount_on(layout, inventory->core_classes[choice->split[i].core_class].node, recipe->item) -=
            choice->split[i].units;
    memset(layout->caps, 0, (size_t)inventory->machine->node_count * sizeof *layout->caps);
    return choice;
}

static bool is_in_turn(const struct layout *layout, const struct item *item, bool threads, bool aligned)
{
    return item->aligned == aligned &&
           takes_loose_threads(layout->model->kinds[item->kind].sized.task) == threads;
}

/* A task that the model was wrong about goes wherever it still fits. False if there is no such place. */
static bool place_group(struct layout *layout, bool threads)
{
    const struct count_model *model = layout->model;

    for (int aligned = 1; aligned >= 0; aligned--)
        for (int i = 0; i < model->item_count; i++)
            if (model->items[i].type == ITEM_TASK && is_in_turn(layout, &model->items[i], threads, aligned))
                place_narrow(layout, i);
    for (int aligned = 1; aligned >= 0; aligned--) {
        for (int i = 0; i < model->recipe_count; i++) {
            const struct item *item = &model->items[model->recipes[i].item];
            int left = is_in_turn(layout, item, threads, aligned) ? layout->packing->wide_tasks[i] : 0;

            while (left && has_tasks_left(layout, item->kind) && place_wide(layout, &model->recipes[i]))
                left--;
        }
    }
    for (int kind = 0; kind < model->kind_count; kind++)
        while (takes_loose_threads(model->kinds[kind].sized.task) == threads && has_tasks_left(layout, kind))
            if (!place_next(layout, &(struct item){.kind = kind, .aligned = true}, NULL))
                return false;
    return true;
}

static void lay_out(struct layout layout)
{
    struct multi_task *multi = layout.multi;
    struct inventory *inventory = multi->inventory;
    SCRATCH_SCOPE(inventory->arena);

    layout.choices = arena_array(inventory->arena, struct choice, multi->count);
    layout.placed = arena_array(inventory->arena, int, layout.model->kind_count);
    layout.caps = arena_array(inventory->arena, int, inventory->machine->node_count);
    layout.amounts =
        arena_copy(inventory->arena, layout.packing->amounts, (size_t)inventory->machine->node_count,
                   (size_t)layout.model->item_count * sizeof(int));
    if (!inventory_spend(inventory, 1))
        return;
    if (place_group(&layout, false) && place_group(&layout, true))
        multi_task_offer(multi, layout.choices, layout.spread);
    for (int i = 0; i < multi->count; i++)
        if (layout.choices[i].width)
            choice_reserve(inventory, &layout.choices[i], -1);
    arena_free(&layout.arena);
}

/* The model knows nothing of spreading, so for such a job it only tells whether and how the job fits. */
static bool model_has_costs(const struct inventory *inventory)
{
    for (int i = 0; i < inventory->spec->task_count; i++)
        if (inventory->spec->tasks[i].cpu_policy == POLICY_SPREAD)
            return false;
    return !inventory->spec->spreads_tasks;
}

static bool is_settled(const struct multi_task *multi, const struct score *bound)
{
    return multi->found && (multi->mode == ANY_PLACEMENT || !model_has_costs(multi->inventory) ||
                            score_compare(&multi->best, bound, STEPS) <= 0);
}

static bool pack(const struct multi_task *multi, enum model_detail detail, struct count_model *model,
                 struct node_packing *packing)
{
    BUDGET_SCOPE(multi->inventory, PACKING_STEPS);

    if (!count_model_build(model, multi, detail) || (detail == PIECES && !model->has_pieces))
        return false;
    packing_search(model, multi->mode != ANY_PLACEMENT && model_has_costs(multi->inventory) ? STEPS : 1,
                   packing);
    return true;
}

/* A model with less detail is much smaller, and mostly has the answer. So it comes first. */
bool count_search(struct multi_task *multi, struct score *bound)
{
    for (int detail = 0; detail < MODEL_DETAILS && !is_settled(multi, bound); detail++) {
        SCRATCH_SCOPE(multi->inventory->arena);
        struct count_model model;
        struct node_packing packing;

        if (!pack(multi, (enum model_detail)detail, &model, &packing))
            break;
        if (model.is_complete && packing.is_impossible)
            return multi->found;
        if (model.is_complete && model_has_costs(multi->inventory) &&
            score_compare(&packing.bound, bound, STEPS) > 0)
            *bound = packing.bound;
        for (int turn = 0; turn < (model.recipe_count ? 2 : 1) && packing.found && !is_settled(multi, bound);
             turn++)
            lay_out((struct layout){multi, &model, &packing, .follows_units = turn});
        if (model.is_complete && detail == ONLY_NARROW)
            break;
    }
    return true;
}
