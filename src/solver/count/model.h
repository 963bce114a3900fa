/*
 * A job of many tasks as a problem of bin packing. The bins are the nodes, and like nodes form a class. Like
 * tasks form a kind, and each way to give a node some of one kind is an item:
 *
 *   - a narrow task, whose home is that node alone, with or without aligned memory and local devices;
 *   - one loose unit of a wide task, with or without its share of aligned memory;
 *   - a piece of a wide task, which is so many of its units on one node. Pieces are exact where loose units
 *     are not, since they have to add up task by task. But there are many more of them.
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

enum item_type { ITEM_TASK, ITEM_UNIT, ITEM_PIECE };

struct item {
    int kind;
    enum item_type type;
    bool aligned;
    bool local; /* whether the devices with a soft policy are all local too */
    int per;    /* so many of the item take `need`: 1, or for loose units all those of a task */
    int size;   /* the units of a piece */
    int64_t need[RESOURCES];
};

/* One way to make up a wide task. */
struct recipe {
    int item;          /* its loose units, or its first piece */
    const int *pieces; /* an item for each node of its home; NULL if it takes loose units */
    int width;         /* the most nodes that it takes */
    struct score cost;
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
    struct recipe *recipes;
    int recipe_count;
    struct node_class *classes;
    int class_count;

    /* Costs are counted from the least that each kind has in each step. Those add up to this. */
    struct score base;

    bool is_complete; /* whether every placement has its packing */
    bool has_pieces;
};

/* From the quickest to solve. */
enum model_detail {
    ONLY_NARROW, /* with aligned memory; this model is seldom complete */
    LOOSE_UNITS,
    PIECES, /* for the narrowest homes of wide tasks, where those are few */
    MODEL_DETAILS,
};

/* False if the job has no model, because a task has several sizes or there are too many kinds, or if the
 * budget ran out. */
bool count_model_build(struct count_model *model, const struct multi_task *multi, enum model_detail detail);

static inline int64_t item_use(const struct item *item, int resource, int64_t amount)
{
    return item->per == 1 ? amount * item->need[resource]
                          : divide_up(amount * item->need[resource], item->per);
}
