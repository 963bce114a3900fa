/*
 * A job of many tasks as a problem of bin packing. The bins are the nodes, and like nodes form a class. Like
 * tasks form a kind, and each way to give a node some of one kind is an item:
 *
 *   - a narrow task, whose home is that node alone, with or without aligned memory and local devices;
 *   - one unit of a wide task, with or without its share of aligned memory.
 *
 * The invariant: the model is a relaxation. Every placement is also a packing, and that packing costs no
 * more than the placement scores. So the model can only err by packing what cannot be placed.
 */
#pragma once

#include "solver/search/multi_task.h"

/* What a node has only so much of. Each of the last stands for its local devices of one selector. */
enum {
    RESOURCE_CORES,
    RESOURCE_CPUS,
    RESOURCE_PAGES,
    RESOURCE_DEVICES = RESOURCE_PAGES + MAX_POOLS,
    RESOURCES = RESOURCE_DEVICES + 4,
};

struct task_kind {
    struct sized_task sized;
    int first_instance, copies;
};

struct item {
    int kind;
    bool wide, aligned;
    bool local; /* whether the devices with a soft policy are all local too */
    int per;    /* so many of the item take `need`: 1, or for a wide task all its units */
    int64_t need[RESOURCES];

    /* Of a wide task. */
    int min_width, max_width;
    struct score cost; /* without the steps that depend on its width */
};

/* What one node can do for one item. */
struct offer {
    int most;
    int piece;         /* the most units that it can give to one wide task */
    struct score cost; /* of a narrow task */
};

struct node_class {
    int64_t capacity[RESOURCES];
    const struct offer *offers; /* by item */
    int *nodes;
    int count;
};

struct count_model {
    struct inventory *inventory;
    struct task_kind *kinds;
    int kind_count;
    struct item *items;
    int item_count;
    struct node_class *classes;
    int class_count;

    /* Costs are counted from the least that each kind has in each step. These add up to `base`. */
    struct score *least; /* by kind */
    struct score base;

    bool is_complete; /* whether no item was left out */
};

/*
 * With `only_best`, leaves out all items but narrow tasks with aligned memory. False if the job has no model,
 * because a task has several sizes or there are too many kinds, or if the budget ran out.
 */
bool count_model_build(struct count_model *model, const struct multi_task *multi, bool only_best);

static inline int64_t item_use(const struct item *item, int resource, int64_t amount)
{
    return item->per == 1 ? amount * item->need[resource]
                          : divide_up(amount * item->need[resource], item->per);
}

/* The cost of one wide task, counted from its kind's least. */
struct score wide_task_cost(const struct count_model *model, const struct item *item, int width);
