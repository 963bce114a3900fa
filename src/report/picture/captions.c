/* The words above and below the hardware: the heading, a refusal, findings, the legend and the key. */
#include <inttypes.h>

#include "report/picture/canvas.h"

enum { INDENT = 30, SECTION_GAP = 10, MAX_NOTES = 6, MAX_DEVICES_LISTED = 8, MAX_FINDINGS = 99 };

static struct rect area_below(const struct rect *page, int indent)
{
    return (struct rect){page->x + indent, page->y + page->height, page->width - indent, 0};
}

/* The banner's height is known only once its words are set, and it has to lie under them. */
static void paint_refusal(struct canvas *canvas, struct rect *page, const berth_answer *refusal)
{
    enum { PADDING = 8 };
    struct rect area = rect_grown(area_below(page, 0), -PADDING);
    struct strbuf words = {0};

    area.height = 0;
    svg_paragraph(
        &words, &area, "bold",
        scene_printf(canvas->scene, "%s: %s", status_name(refusal->status), refusal->refusal.reason));
    for (int i = 0; i < refusal->refusal.would_fit.count; i++)
        svg_paragraph(&words, &area, "",
                      scene_printf(canvas->scene, "%s %s", i ? "or with" : "it would fit now with",
                                   refusal->refusal.would_fit.item[i]));
    svg_rect(&canvas->svg, rect_grown(area, PADDING), 4, "banner");
    strbuf_add(&canvas->svg, arena_take(&canvas->scene->arena, &words));
    page->height += area.height + 2 * PADDING + SECTION_GAP;
}

static void paint_findings(struct canvas *canvas, struct rect *page)
{
    struct scene *scene = canvas->scene;

    for (int i = 0; i < MIN(scene->finding_count, MAX_FINDINGS); i++) {
        const struct drawn_finding *finding = &scene->findings[i];
        struct rect area = area_below(page, INDENT - 6);

        paint_badge(canvas, (struct point){page->x + 8, area.y + 8}, i);
        svg_paragraph(&canvas->svg, &area, "",
                      scene_printf(scene, "%s: %s%s%s", finding->verdict,
                                   finding->grant ? finding->grant : "", finding->grant ? ": " : "",
                                   finding->text));
        page->height += area.height + 2;
    }
    if (scene->finding_count > MAX_FINDINGS)
        svg_paragraph(&canvas->svg, page, "",
                      scene_printf(scene, "and %d more findings", scene->finding_count - MAX_FINDINGS));
    if (!scene->finding_count)
        svg_paragraph(&canvas->svg, page, "bold", "the kernel agrees with the ledger");
    page->height += SECTION_GAP;
}

void paint_heading(struct canvas *canvas, struct rect *page)
{
    struct scene *scene = canvas->scene;

    svg_label(&canvas->svg, (struct point){page->x, page->y + FONT_HEADING - 2}, "heading bold",
              svg_shortened(&scene->arena, scene->title, FONT_HEADING, page->width * FONT_PLAIN / FONT_BOLD));
    page->height += FONT_HEADING + 4;
    for (int i = 0; i < scene->subtitles.count; i++)
        svg_paragraph(&canvas->svg, page, "faint", scene->subtitles.item[i]);
    page->height += SECTION_GAP;
    if (scene->refusal)
        paint_refusal(canvas, page, scene->refusal);
    if (scene->audited)
        paint_findings(canvas, page);
}

static void add_resources(struct strbuf *text, const struct task_alloc *total)
{
    if (idset_is_empty(&total->cpus))
        strbuf_add(text, "shared CPUs");
    else
        strbuf_printf(text, "%s on %s", idset_named("CPU", &total->cpus).text,
                      idset_named("node", &total->home).text);
    for (int i = 0; i < total->mem_count;) {
        int64_t page_size = total->mem[i].page_size;
        int64_t bytes = task_alloc_bytes(total, NONE, page_size);
        struct idset nodes = {0};

        for (; i < total->mem_count && total->mem[i].page_size == page_size; i++)
            idset_add(&nodes, total->mem[i].node_id);
        if (page_size)
            strbuf_printf(text, "; %" PRId64 " x %s", bytes / page_size, size_exact(page_size).text);
        else
            strbuf_printf(text, "; %s of memory", size_rounded(bytes).text);
        strbuf_printf(text, " on %s", idset_named("node", &nodes).text);
    }
    for (int i = 0; i < MIN(total->device_count, MAX_DEVICES_LISTED); i++)
        strbuf_printf(text, "%s %s %s", i ? "," : ";", total->devices[i].kind, total->devices[i].name);
    if (total->device_count > MAX_DEVICES_LISTED)
        strbuf_printf(text, " and %d more", total->device_count - MAX_DEVICES_LISTED);
}

static const char *summary_of(struct scene *scene, const struct placement *placement)
{
    const struct task_alloc *total = placement->host_count ? NULL : placement_total(placement, &scene->arena);
    struct strbuf text = {0};

    if (placement->has_tasks)
        strbuf_printf(&text, "%d task%s%s", placement->task_count, plural(placement->task_count),
                      total ? "; " : "");
    if (placement->host_count)
        strbuf_printf(&text, " on %d host%s", placement->host_count, plural(placement->host_count));
    if (total)
        add_resources(&text, total);
    if (placement->whole_host)
        strbuf_add(&text, "; holds the host alone");
    return arena_take(&scene->arena, &text);
}

/*
 * A name is set apart from berth's own words, so that one in a script from right to left cannot
 * reorder them.
 */
static void paint_holder(struct canvas *canvas, struct rect *page, const struct drawn_grant *holder,
                         int name_width)
{
    struct scene *scene = canvas->scene;
    const struct strings *notes = &holder->placement->notes;
    struct rect area = area_below(page, INDENT + name_width + SECTION_GAP);
    struct rect swatch = {page->x, area.y, INDENT - 8, CELL_HEIGHT - 1};

    svg_group_open(&canvas->svg, holder->name);
    paint_colour(canvas, swatch, 0, holder, false);
    svg_rect(&canvas->svg, swatch, 0, holder->planned ? "planned" : "edge");
    svg_label_within(&canvas->svg, swatch, "bold on-colour", holder->letters);
    svg_label(&canvas->svg, (struct point){page->x + INDENT, area.y + FONT_PLAIN}, "bold",
              svg_shortened(&scene->arena, holder->name, FONT_BOLD, name_width));
    svg_paragraph(&canvas->svg, &area, "", summary_of(scene, holder->placement));
    for (int i = 0; i < MIN(notes->count, MAX_NOTES); i++)
        svg_paragraph(&canvas->svg, &area, "faint", scene_printf(scene, "note: %s", notes->item[i]));
    if (notes->count > MAX_NOTES)
        svg_paragraph(&canvas->svg, &area, "faint",
                      scene_printf(scene, "and %d more", notes->count - MAX_NOTES));
    svg_group_close(&canvas->svg);
    page->height += area.height + 3;
}

static void paint_sample(struct canvas *canvas, struct rect rect, enum sign sign)
{
    int radius = sign == SIGN_EFFICIENCY ? EFFICIENCY_RADIUS : 0;

    svg_rect(&canvas->svg, rect, radius, "free");
    if (sign == SIGN_IDLE)
        paint_colour(canvas, rect, 0, canvas->scene->holders, true);
    else if (sign != SIGN_EFFICIENCY)
        paint_sign(canvas, rect, 0, sign);
    if (sign < SIGN_REMOTE)
        svg_rect(&canvas->svg, rect, radius, "edge");
}

static void paint_key(struct canvas *canvas, struct rect *page)
{
    static const char *const meanings[SIGNS] = {
        [SIGN_FREE] = "free",
        [SIGN_EFFICIENCY] = "efficiency core",
        [SIGN_IDLE] = "kept idle for a job",
        [SIGN_RESERVED] = "reserved (#)",
        [SIGN_DRAINED] = "drained (!)",
        [SIGN_DISALLOWED] = "outside the cpuset (-)",
        [SIGN_REMOTE] = "remote from its job's CPUs",
        [SIGN_FAULT] = "named in a finding",
    };
    int used = 0;

    for (enum sign sign = 0; sign < SIGNS; sign++) {
        int width = INDENT + svg_width(meanings[sign], FONT_PLAIN) + SECTION_GAP;

        if (!canvas->shown[sign])
            continue;
        if (used + width > page->width) {
            page->height += LINE_HEIGHT + 3;
            used = 0;
        }
        struct rect area = area_below(page, used);
        paint_sample(canvas, (struct rect){area.x, area.y, INDENT - 8, CELL_HEIGHT - 1}, sign);
        svg_label(&canvas->svg, (struct point){area.x + INDENT, area.y + FONT_PLAIN}, "faint",
                  meanings[sign]);
        used += width;
    }
    page->height += used ? LINE_HEIGHT + 3 : 0;
}

void paint_legend(struct canvas *canvas, struct rect *page)
{
    struct scene *scene = canvas->scene;
    int name_width = 0;

    if (scene->hosts_left_out)
        svg_paragraph(
            &canvas->svg, page, "faint",
            scene_printf(scene, "and %d more host%s", scene->hosts_left_out, plural(scene->hosts_left_out)));
    for (int i = 0; i < scene->holder_count; i++)
        name_width = MAX(name_width, MIN(svg_width(scene->holders[i].name, FONT_BOLD), page->width / 3));
    for (int i = 0; i < scene->holder_count; i++)
        paint_holder(canvas, page, &scene->holders[i], name_width);
    paint_key(canvas, page);
}
