/* A scene as a whole SVG file, and as a page of HTML around that. Neither has a script, or loads anything. */
#include <stdlib.h>

#include "report/picture/canvas.h"

enum { MARGIN = 18, NARROWEST = 620, HOST_GAP = 14, HOSTS_ROW = 1340 };

static const char page_head[] =
    "<!DOCTYPE html>\n<html lang='en'>\n<meta charset='utf-8'>\n"
    "<meta name='viewport' content='width=device-width, initial-scale=1'>\n"
    "<meta http-equiv='Content-Security-Policy' content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
    "<style>\n"
    ":root { color-scheme: light dark; font: 14px/1.4 Helvetica, Arial, sans-serif }\n"
    "body { margin: 1.5em } figure { margin: 0; overflow-x: auto } h2 { font-size: 1.1em }\n"
    "summary { cursor: pointer; margin: .3em 0 } pre { margin: .3em 1.2em 1em; white-space: pre-wrap }\n"
    "@media print { svg { max-width: 100%; height: auto } }\n"
    "</style>\n";

/* Hosts go side by side while there is room. */
static void paint_hosts(struct canvas *canvas, struct rect *page, struct box **roots)
{
    struct point corner = {page->x, page->y + page->height};
    int bottom = corner.y;

    for (int i = 0; i < canvas->scene->view_count; i++) {
        const struct host_view *view = &canvas->scene->views[i];
        bool first_folded = i && view->folded && !view[-1].folded;

        if (i && (first_folded || corner.x + roots[i]->rect.width > page->x + page->width))
            corner = (struct point){page->x, bottom + HOST_GAP};
        box_lay_out(roots[i], corner);
        paint_boxes(canvas, view, roots[i]);
        int links = paint_links(canvas, view, roots[i]);
        bottom = MAX(MAX(bottom, links), corner.y + roots[i]->rect.height);
        corner.x += roots[i]->rect.width + HOST_GAP;
    }
    page->height = bottom + HOST_GAP - page->y;
}

/* Returns the width that the hosts need. */
static int frame_hosts(struct scene *scene, struct box **roots)
{
    int width = NARROWEST;

    for (int i = 0, row = 0; i < scene->view_count && (roots[i] = frame_host(scene, &scene->views[i])); i++) {
        box_lay_out(roots[i], (struct point){0, 0});
        row = row && row + HOST_GAP + roots[i]->rect.width <= HOSTS_ROW && !scene->views[i].folded
                  ? row + HOST_GAP + roots[i]->rect.width
                  : roots[i]->rect.width;
        width = MAX(width, row);
    }
    return width;
}

static void canvas_free(struct canvas *canvas)
{
    strbuf_free(&canvas->svg);
}

void strbuf_add_svg(struct strbuf *text, struct scene *scene)
{
    CLEANUP(canvas_free) struct canvas canvas = {.scene = scene};
    struct box **roots = arena_array(&scene->arena, struct box *, scene->view_count);
    struct rect page = {MARGIN, MARGIN, roots && !scene->arena.failed ? frame_hosts(scene, roots) : 0, 0};

    if (roots && !scene->arena.failed) {
        paint_heading(&canvas, &page);
        paint_hosts(&canvas, &page, roots);
        paint_legend(&canvas, &page);
        if (!scene->machine->host_count)
            paint_distances(&canvas, &page, scene->machine);
        svg_open(text, page.width + 2 * MARGIN, page.height + 2 * MARGIN, scene->title);
        strbuf_add(text, strbuf_string(&canvas.svg));
        svg_close(text);
    }
    text->failed |= scene->arena.failed || canvas.svg.failed;
}

/* What the picture cuts short is here in full. */
static void add_details(struct strbuf *text, const struct drawn_grant *holder)
{
    CLEANUP(strbuf_free) struct strbuf lines = {0};

    strbuf_describe_grant(&lines, holder->grant);
    text->failed |= lines.failed;
    strbuf_printf(text, "<details%s><summary><b>%s</b> <bdi>", holder->planned ? " open" : "",
                  holder->letters);
    svg_add_text(text, holder->name);
    strbuf_add(text, "</bdi></summary><pre>");
    for (char *rest = lines.data; rest && *rest;) {
        svg_add_text(text, strsep(&rest, "\n"));
        strbuf_add(text, "\n");
    }
    strbuf_add(text, "</pre></details>\n");
}

void strbuf_add_html(struct strbuf *text, struct scene *scene)
{
    if (scene->arena.failed) {
        text->failed = true;
        return;
    }
    strbuf_add(text, page_head);
    strbuf_add(text, "<title>berth: ");
    svg_add_text(text, scene->title);
    strbuf_add(text, "</title>\n<figure>\n");
    strbuf_add_svg(text, scene);
    strbuf_add(text, scene->holder_count ? "</figure>\n<h2>Grants</h2>\n" : "</figure>\n");
    for (int i = 0; i < scene->holder_count; i++)
        add_details(text, &scene->holders[i]);
    strbuf_add(text, "</html>\n");
}
