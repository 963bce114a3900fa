/* A scene being drawn, and the parts that draw it. */
#pragma once

#include "report/picture/box.h"
#include "report/picture/scene.h"

/* What the key explains, if the picture has it. */
enum sign {
    SIGN_FREE,
    SIGN_EFFICIENCY,
    SIGN_IDLE,
    SIGN_RESERVED,
    SIGN_DRAINED,
    SIGN_DISALLOWED,
    SIGN_REMOTE,
    SIGN_FAULT,
    SIGNS
};

enum { CELL_HEIGHT = 16, POOL_HEIGHT = 27, EFFICIENCY_RADIUS = 8 };

struct canvas {
    struct scene *scene;
    struct strbuf svg;
    bool shown[SIGNS];
};

/* ---- Hardware as boxes ---- */

/* Each returns NULL on failure. */
struct box *frame_host(struct scene *scene, const struct host_view *view);
struct box *frame_node(struct scene *scene, const struct host_view *view, struct box *parent, int node);

/* Adds the devices of one locality to a flow. */
void frame_devices(struct scene *scene, const struct host_view *view, struct box *flow, int locality);

/* Of a cell with this label, and room for the letters of any holder. */
int cell_width(const struct scene *scene, const char *label);

/* ---- Painting ---- */

void paint_boxes(struct canvas *canvas, const struct host_view *view, const struct box *root);
void paint_pool(struct canvas *canvas, const struct host_view *view, const struct box *box);

/* What to write beside a pool's bar, at its start and at its end. */
const char *pool_name(struct scene *scene, const struct host_view *view, int pool);
const char *pool_usage(struct scene *scene, const struct host_view *view, int node, int pool);

/* A holder's colour, with no letters. */
void paint_colour(struct canvas *canvas, struct rect rect, int radius, const struct drawn_grant *holder,
                  bool idle);

/* The pattern or outline of a sign. */
void paint_sign(struct canvas *canvas, struct rect rect, int radius, enum sign sign);

/* The number of a finding, in a disc. */
void paint_badge(struct canvas *canvas, struct point middle, int finding);

/* Lines from remote memory and devices to their jobs' nodes. Returns the lowest y that they reach, or 0. */
int paint_links(struct canvas *canvas, const struct host_view *view, const struct box *root);

/* Each of these writes below what `page` holds, and adds to its height. */
void paint_heading(struct canvas *canvas, struct rect *page);
void paint_legend(struct canvas *canvas, struct rect *page);
void paint_distances(struct canvas *canvas, struct rect *page, const berth_machine *machine);

/* ---- Whole documents ---- */

void strbuf_add_svg(struct strbuf *text, struct scene *scene);
void strbuf_add_html(struct strbuf *text, struct scene *scene);
