/*
 * Branch and bound over the amounts, item by item. The items to come are worth no more than what is left of
 * any one resource, at the best rate that one of them pays for it. That bound is weak where two resources are
 * scarce, so the sum of all resources, each as a share of the node's, counts as one more.
 */
#include "solver/count/knapsack.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

#include "solver/count/simplex.h"

/* Once some pattern beats the threshold, the search for a better one ends after so many tries. */
enum { PATIENCE = 400 };

struct candidate {
    int index;
    int most, piece;
    double each, per_piece;
    double share;                /* of the node, that one of them takes */
    double rates[RESOURCES + 1]; /* the best of this and the later candidates; the last is for the shares */
    double total;                /* what all of this and the later ones are worth */
};

struct knapsack {
    const struct count_model *model;
    const struct node_class *class;
    int resources[RESOURCES]; /* those that the node has */
    int resource_count;
    struct candidate *candidates;
    int count;

    int *amounts, *best_amounts;
    double best;
    bool improved, stopped;
    int64_t tries;
};

/* By index into `resources`. */
struct room {
    int64_t left[RESOURCES];
    double share;
};

static int most_that_fit(const struct knapsack *knapsack, const struct item *item, const struct room *room,
                         int most)
{
    for (int i = 0; i < knapsack->resource_count; i++) {
        int64_t need = item->need[knapsack->resources[i]];

        if (need * most > room->left[i] * item->per)
            most = (int)(room->left[i] * item->per / need);
    }
    return most;
}

static double upper_bound(const struct knapsack *knapsack, const struct candidate *next,
                          const struct room *room)
{
    double bound = MIN(next->total, room->share * next->rates[RESOURCES]);

    for (int i = 0; i < knapsack->resource_count; i++)
        if (next->rates[i] < DBL_MAX)
            bound = MIN(bound, (double)room->left[i] * next->rates[i]);
    return bound;
}

static void fill(struct knapsack *knapsack, int position, const struct room *room, double worth)
{
    const struct candidate *own = &knapsack->candidates[position];

    if (worth > knapsack->best + SIMPLEX_EPSILON) {
        memcpy(knapsack->best_amounts, knapsack->amounts, (size_t)knapsack->model->item_count * sizeof(int));
        knapsack->best = worth;
        knapsack->improved = true;
    }
    knapsack->stopped = !inventory_spend(knapsack->model->inventory, 3) ||
                        (++knapsack->tries > PATIENCE && knapsack->improved);
    if (position == knapsack->count)
        return;
    const struct item *item = &knapsack->model->items[own->index];
    double bound = worth + upper_bound(knapsack, own, room);
    for (int amount = most_that_fit(knapsack, item, room, own->most);
         amount >= 0 && !knapsack->stopped && bound > knapsack->best + SIMPLEX_EPSILON; amount--) {
        struct room rest = {.share = room->share - amount * own->share};
        double gain = amount * own->each - (double)divide_up(amount, own->piece) * own->per_piece;

        /* Fewer are worth still less, even if the later items got all the room. */
        if (worth + amount * own->each + upper_bound(knapsack, own + 1, room) <=
            knapsack->best + SIMPLEX_EPSILON)
            break;
        for (int i = 0; i < knapsack->resource_count; i++)
            rest.left[i] = room->left[i] - item_use(item, knapsack->resources[i], amount);
        knapsack->amounts[own->index] = amount;
        fill(knapsack, position + 1, &rest, worth + gain);
    }
    knapsack->amounts[own->index] = 0;
}

/* The most that one of them is worth, which it is in a piece of full size. */
static double net_worth(const struct candidate *candidate)
{
    return candidate->each - candidate->per_piece / candidate->piece;
}

static int by_falling_rate(const void *one, const void *other)
{
    const struct candidate *left = one;
    const struct candidate *right = other;
    double difference = net_worth(right) * left->share - net_worth(left) * right->share;

    return difference == 0 ? compare(left->index, right->index) : (difference > 0) - (difference < 0);
}

static void list_candidates(struct knapsack *knapsack, const struct item_price *prices)
{
    const struct node_class *class = knapsack->class;

    for (int i = 0; i < knapsack->model->item_count; i++) {
        const struct item *item = &knapsack->model->items[i];
        struct candidate own = {.index = i,
                                .most = MIN(class->offers[i].most, prices[i].most),
                                .piece = MAX(class->offers[i].piece, 1),
                                .each = prices[i].each,
                                .per_piece = MAX(prices[i].per_piece, 0)};

        for (int resource = 0; resource < RESOURCES; resource++) {
            if (item->need[resource] && !class->capacity[resource])
                own.most = 0;
            else if (item->need[resource])
                own.share += (double)item->need[resource] / item->per / (double)class->capacity[resource];
        }
        if (own.most > 0 && net_worth(&own) > 0)
            knapsack->candidates[knapsack->count++] = own;
    }
    qsort(knapsack->candidates, (size_t)knapsack->count, sizeof *knapsack->candidates, by_falling_rate);
}

static void set_rates(const struct knapsack *knapsack)
{
    for (int position = knapsack->count - 1; position >= 0; position--) {
        struct candidate *own = &knapsack->candidates[position];
        const struct item *item = &knapsack->model->items[own->index];

        own->total = own[1].total + own->most * net_worth(own);
        own->rates[RESOURCES] = MAX(own[1].rates[RESOURCES], net_worth(own) / own->share);
        for (int i = 0; i < knapsack->resource_count; i++) {
            int64_t need = item->need[knapsack->resources[i]];

            own->rates[i] = need ? MAX(own[1].rates[i], net_worth(own) * item->per / (double)need) : DBL_MAX;
        }
    }
}

struct knapsack_result knapsack_solve(const struct count_model *model, const struct node_class *class,
                                      const struct item_price *prices, double threshold, int *amounts)
{
    struct arena *arena = model->inventory->arena;
    SCRATCH_SCOPE(arena);
    struct knapsack knapsack = {.model = model,
                                .class = class,
                                /* One more, which is worth nothing, ends the list. */
                                .candidates = arena_array(arena, struct candidate, model->item_count + 1),
                                .amounts = arena_array(arena, int, model->item_count),
                                .best = threshold};
    struct room room = {0};

    knapsack.best_amounts = amounts;
    if (!inventory_spend(model->inventory, 8 + 8 * (int64_t)model->item_count))
        return (struct knapsack_result){threshold, false};
    for (int resource = 0; resource < RESOURCES; resource++) {
        if (!class->capacity[resource])
            continue;
        room.left[knapsack.resource_count] = class->capacity[resource];
        knapsack.resources[knapsack.resource_count++] = resource;
    }
    room.share = knapsack.resource_count;
    list_candidates(&knapsack, prices);
    set_rates(&knapsack);
    fill(&knapsack, 0, &room, 0);
    return (struct knapsack_result){knapsack.best, !knapsack.stopped};
}
