/* The distances between nodes: a sentence if all are equal, and otherwise a matrix, shaded by distance. */
#include "report/picture/canvas.h"

enum { MAX_WITH_NUMBERS = 16, MAX_MATRIX_NODES = 128, MAX_IN_KEY = 8, LABELS = 24, NUMBER_WIDTH = 26 };

struct matrix {
    struct strbuf *svg;
    const berth_machine *machine;
    struct idset values;
    struct rect cell; /* the first */
};

/* By rank, since some firmware has distances of 10, 11 and 12, and other of 10 and 254. */
static void shade(const struct matrix *matrix, struct rect rect, int distance)
{
    enum { LIGHTEST = 5, DARKEST = 62 };
    int rank = 0;

    idset_foreach (value, &matrix->values)
        rank += value < distance;
    strbuf_printf(matrix->svg,
                  "<rect class='shade' fill-opacity='.%02d' x='%d' y='%d' width='%d' height='%d'/>\n",
                  LIGHTEST + (DARKEST - LIGHTEST) * rank / MAX(idset_count(&matrix->values) - 1, 1), rect.x,
                  rect.y, rect.width, rect.height);
}

static void paint_row(const struct matrix *matrix, int from)
{
    const berth_machine *machine = matrix->machine;
    bool numbered = machine->node_count <= MAX_WITH_NUMBERS;
    struct rect rect = matrix->cell;

    rect.y += from * rect.height;
    for (int to = 0, end; to < machine->node_count; to = end) {
        int distance = machine_distance(machine, from, to);

        for (end = to + 1;
             !numbered && end < machine->node_count && machine_distance(machine, from, end) == distance;)
            end++;
        rect.width = (end - to) * matrix->cell.width;
        shade(matrix, rect, distance);
        if (numbered)
            svg_label_within(matrix->svg, rect, "", number_text(distance).text);
        rect.x += rect.width;
    }
}

static void paint_axes(const struct matrix *matrix)
{
    const struct rect cell = matrix->cell;
    int every = 1;

    while (every * cell.width < 20)
        every *= 2;
    for (int node = 0; node < matrix->machine->node_count; node += every) {
        struct number_text id = number_text(matrix->machine->nodes[node].id);

        svg_label_within(matrix->svg, (struct rect){cell.x + node * cell.width, cell.y - 14, cell.width, 14},
                         "faint", id.text);
        svg_label_within(matrix->svg,
                         (struct rect){cell.x - LABELS, cell.y + node * cell.height, LABELS, cell.height},
                         "faint", id.text);
    }
}

/* For a matrix whose cells are too small for numbers. */
static void paint_scale(const struct matrix *matrix, int x)
{
    struct rect rect = {x, matrix->cell.y, NUMBER_WIDTH, CELL_HEIGHT};
    int last = idset_count(&matrix->values) - 1;
    int every = last / MAX_IN_KEY + 1;
    int rank = 0;

    idset_foreach (value, &matrix->values) {
        if (rank % every == 0 || rank == last) {
            shade(matrix, rect, value);
            svg_label_within(matrix->svg, rect, "", number_text(value).text);
            rect.y += rect.height + 2;
        }
        rank++;
    }
}

void paint_distances(struct canvas *canvas, struct rect *page, const berth_machine *machine)
{
    enum { SIDE = 384 };
    struct matrix matrix = {.svg = &canvas->svg, .machine = machine};
    int nodes = machine->node_count;
    struct idset remote = {0};

    for (int from = 0; from < nodes; from++)
        for (int to = 0; to < nodes; to++)
            idset_add(from == to ? &matrix.values : &remote, machine_distance(machine, from, to));
    idset_unite(&matrix.values, &remote);
    if (idset_count(&remote) == 1 || nodes > MAX_MATRIX_NODES)
        svg_paragraph(
            &canvas->svg, page, "faint",
            scene_printf(canvas->scene, "distance between nodes: %s", idset_shortstr(&remote).text));
    if (idset_count(&remote) <= 1 || nodes > MAX_MATRIX_NODES)
        return;
    page->height += 6;
    svg_paragraph(&canvas->svg, page, "faint", "distance from the node of each row to that of each column");
    int side = MIN(SIDE / nodes, 10);
    matrix.cell = (struct rect){page->x + LABELS, page->y + page->height + CELL_HEIGHT,
                                nodes <= MAX_WITH_NUMBERS ? NUMBER_WIDTH : side,
                                nodes <= MAX_WITH_NUMBERS ? CELL_HEIGHT : side};
    /* Otherwise the cells would show seams. */
    strbuf_add(&canvas->svg, "<g shape-rendering='crispEdges'>\n");
    for (int from = 0; from < nodes; from++)
        paint_row(&matrix, from);
    svg_group_close(&canvas->svg);
    paint_axes(&matrix);
    if (nodes > MAX_WITH_NUMBERS)
        paint_scale(&matrix, matrix.cell.x + nodes * side + CELL_HEIGHT);
    page->height += CELL_HEIGHT + nodes * matrix.cell.height;
}
