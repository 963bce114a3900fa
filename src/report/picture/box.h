/* Boxes within boxes, and where each one goes. */
#pragma once

#include "report/picture/svg.h"

enum box_kind {
    BOX_FLOW, /* unseen; sets its boxes in rows, where all others stack theirs */
    BOX_HOST,
    BOX_GROUP,
    BOX_SOCKET,
    BOX_CACHE,
    BOX_NODE,
    BOX_DEVICE_GROUP, /* around devices */
    BOX_DEVICE,
    /* These hold no boxes, and come with a size. */
    BOX_POOL,
    BOX_CORE,
    BOX_UNIT, /* a device that a job can hold */
};

struct box {
    enum box_kind kind;
    const char *title, *detail; /* may be NULL */
    int index;                  /* of its node, core or device; of a pool, the node's */
    int pool;

    /* Of a flow. */
    int widest_row, gap;
    bool stretches; /* its boxes, to line them up */
    int columns;

    struct rect rect;
    struct box *parent, *first, *last, *next;
};

#define box_foreach(child, parent) for (struct box *child = (parent)->first; (child); (child) = (child)->next)

/* Appends to `parent`, unless that is NULL. NULL on failure. */
struct box *box_add(struct arena *arena, struct box *parent, struct box box);

/* The next one of the tree, parents first; NULL after the last. */
struct box *box_after(const struct box *box);

/* Gives every box of the tree its `rect`. */
void box_lay_out(struct box *root, struct point corner);

/* Where its title is written. */
struct rect box_title_rect(const struct box *box);
