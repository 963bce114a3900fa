#include "report/picture/box.h"

#include "util/numbers.h"

enum { TITLE_HEIGHT = 18, STACK_GAP = 6, DETAIL_GAP = 14 };

struct box *box_add(struct arena *arena, struct box *parent, struct box box)
{
    struct box *added = arena_copy(arena, &box, 1, sizeof box);

    if (!added || !parent)
        return added;
    added->parent = parent;
    *(parent->last ? &parent->last->next : &parent->first) = added;
    parent->last = added;
    return added;
}

struct box *box_after(const struct box *box)
{
    if (box->first)
        return box->first;
    while (box && !box->next)
        box = box->parent;
    return box ? box->next : NULL;
}

static int padding(const struct box *box)
{
    return box->kind == BOX_CACHE || box->kind == BOX_DEVICE || box->kind == BOX_DEVICE_GROUP ? 5 : 8;
}

static int title_width(const struct box *box)
{
    return svg_width(box->title, box->kind == BOX_HOST || box->kind == BOX_NODE ? FONT_BOLD : FONT_PLAIN) +
           (box->detail ? DETAIL_GAP + svg_width(box->detail, FONT_SMALL) : 0);
}

struct rect box_title_rect(const struct box *box)
{
    int pad = padding(box);

    return (struct rect){box->rect.x + pad, box->rect.y + pad - 2, box->rect.width - 2 * pad,
                         TITLE_HEIGHT - 4};
}

struct row {
    struct box *end;
    int count, width, height;
};

static struct row measure_row(const struct box *flow, struct box *first, int columns)
{
    struct row row = {.end = first, .width = -flow->gap};

    for (; row.end && row.count < columns; row.end = row.end->next, row.count++) {
        row.width += flow->gap + row.end->rect.width;
        row.height = MAX(row.height, row.end->rect.height);
    }
    return row;
}

static struct rect measure_rows(const struct box *flow, int columns)
{
    struct rect size = {0};

    for (struct box *first = flow->first; first;) {
        struct row row = measure_row(flow, first, columns);

        size.width = MAX(size.width, row.width);
        size.height += (size.height ? flow->gap : 0) + row.height;
        first = row.end;
    }
    return size;
}

/* As many columns as fit, or up to a third fewer if that fills every row, or else rows of even length. */
static int choose_columns(const struct box *flow)
{
    int count = 0;
    int most = 1;

    box_foreach(child, flow) count++;
    while (most < count && measure_rows(flow, most + 1).width <= flow->widest_row)
        most++;
    for (int columns = most; 3 * columns >= 2 * most; columns--)
        if (count % columns == 0)
            return columns;
    return (int)divide_up(count, divide_up(count, most));
}

static void measure(struct box *box)
{
    box_foreach(child, box) measure(child);
    if (box->kind == BOX_FLOW) {
        box->columns = choose_columns(box);
        box->rect = measure_rows(box, box->columns);
    } else if (box->kind < BOX_POOL) {
        struct rect inside = {.width = title_width(box), .height = TITLE_HEIGHT - STACK_GAP};

        box_foreach(child, box)
        {
            inside.width = MAX(inside.width, child->rect.width);
            inside.height += child->rect.height ? STACK_GAP + child->rect.height : 0;
        }
        box->rect = rect_grown(inside, padding(box));
    }
}

static void place(struct box *box, struct rect rect);

static void place_flow(struct box *flow, int spare_height)
{
    int y = flow->rect.y;

    for (struct box *child = flow->first; child;) {
        struct row row = measure_row(flow, child, flow->columns);
        int spare = flow->stretches && row.count == flow->columns ? flow->rect.width - row.width : 0;

        row.height += row.end ? 0 : spare_height;
        for (int x = flow->rect.x; child != row.end; child = child->next, row.count--) {
            int more = spare / row.count;

            place(child, (struct rect){x, y, child->rect.width + more,
                                       flow->stretches ? row.height : child->rect.height});
            x += child->rect.width + flow->gap;
            spare -= more;
        }
        y += row.height + flow->gap;
    }
}

/* Spare height goes to the nodes within, so that those of one row end on one line. */
static void place_stack(struct box *box, int spare_height)
{
    struct rect inside = rect_grown(box->rect, -padding(box));

    inside.y += TITLE_HEIGHT;
    box_foreach(child, box)
    {
        inside.height = child->rect.height + (box->kind != BOX_NODE && !child->next ? spare_height : 0);
        place(child, inside);
        inside.y += inside.height ? inside.height + STACK_GAP : 0;
    }
}

static void place(struct box *box, struct rect rect)
{
    int spare_height = rect.height - box->rect.height;

    box->rect = rect;
    if (box->kind == BOX_FLOW)
        place_flow(box, spare_height);
    else
        place_stack(box, spare_height);
}

void box_lay_out(struct box *root, struct point corner)
{
    measure(root);
    place(root, (struct rect){corner.x, corner.y, root->rect.width, root->rect.height});
}
