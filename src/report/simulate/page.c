/* The results of a simulation as one page of HTML, with no script and nothing to fetch. */
#include <math.h>

#include "report/simulate/simulation.h"

enum { PLOT_WIDTH = 720, PLOT_HEIGHT = 180, MARGIN = 56, TICKS = 4, COLOURS = 8 };

/* Okabe and Ito's colours, which the colour-blind can tell apart. */
static const char head[] =
    "<!DOCTYPE html>\n<html lang=en>\n<meta charset=utf-8>\n"
    "<meta name=viewport content='width=device-width, initial-scale=1'>\n<title>berth "
    "simulate</title>\n<style>\n"
    "body { font: 15px/1.4 system-ui, sans-serif; max-width: 72em; margin: 2em auto; padding: 0 1em; color: "
    "#222 }\n"
    "h2 { font-size: 1em; margin: 1.2em 0 .3em }\n"
    ".figures { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(30em, 100%), 1fr)); gap: "
    "0 3em }\n"
    "table { border-collapse: collapse; width: 100% } td { padding: 1px 4px }\n"
    "td:first-child { width: 55%; overflow-wrap: anywhere } td:nth-child(2) { text-align: right; width: 4em "
    "}\n"
    ".bar { height: .9em; background: currentColor } svg { max-width: 100% } text { font-size: 12px; fill: "
    "#555 }\n"
    "polyline { fill: none; stroke: currentColor; stroke-width: 1.5 } .axis { stroke: #999; fill: none }\n"
    ".grid { stroke: #e4e4e4 } .key { display: inline-block; margin-right: 1.5em } .notes { white-space: "
    "pre-line }\n"
    ".c0 { color: #0072b2 } .c1 { color: #e69f00 } .c2 { color: #009e73 } .c3 { color: #d55e00 }\n"
    ".c4 { color: #cc79a7 } .c5 { color: #56b4e9 } .c6 { color: #000 } .c7 { color: #999 }\n"
    "</style>\n<h1>berth simulate</h1>\n";

static void add_bars(struct strbuf *text, const struct simulation_results *results, int which)
{
    int runs = results->simulation->strategies.count;
    struct metric metrics[METRICS];
    double most = 0;

    for (int run = 0; run < runs; run++) {
        metrics_of(&results->stats[run], metrics);
        most = MAX(most, metrics[which].value);
    }
    metrics_of(results->stats, metrics);
    if (!metric_is_shown(&metrics[which], results))
        return;
    strbuf_printf(text, "<section><h2>%s</h2><table>\n", metrics[which].meaning);
    for (int run = 0; run < runs; run++) {
        metrics_of(&results->stats[run], metrics);
        strbuf_add(text, "<tr><td>");
        strbuf_add_markup(text, results->stats[run].strategy);
        strbuf_printf(text, "<td>%s<td><div class='bar c%d' style='width: %ld%%'></div>\n",
                      metric_text(&metrics[which]).text, run % COLOURS,
                      most > 0 ? lround(100 * metrics[which].value / most) : 0);
    }
    strbuf_add(text, "</table></section>\n");
}

/* Once the colours are used up, lines are dashed, and longer each time round. */
static void start_line(struct strbuf *text, int run)
{
    strbuf_printf(text, "<polyline class=c%d stroke-dasharray=%d points='", run % COLOURS,
                  3 * (run / COLOURS));
}

static void add_legend(struct strbuf *text, const struct simulation_results *results)
{
    strbuf_add(text, "<p>");
    for (int run = 0; run < results->simulation->strategies.count; run++) {
        strbuf_add(text, "<span class=key><svg width=28 height=10>");
        start_line(text, run);
        strbuf_add(text, "0,5 28,5' style='stroke-width: 3'/></svg> ");
        strbuf_add_markup(text, results->stats[run].strategy);
        strbuf_add(text, "</span>\n");
    }
}

static void add_axes(struct strbuf *text, struct metric top, double seconds)
{
    for (int tick = 0; tick <= TICKS; tick++) {
        const struct metric level = {.unit = top.unit, .value = top.value * tick / TICKS};
        const struct metric time = {.unit = AS_SECONDS, .value = seconds * tick / TICKS};
        int y = PLOT_HEIGHT - PLOT_HEIGHT * tick / TICKS;

        strbuf_printf(text, "<path class=grid d='M0 %dH%d'/><text text-anchor=end x=-6 y=%d>%s</text>", y,
                      PLOT_WIDTH, y + 4, metric_text(&level).text);
        strbuf_printf(text, "<text text-anchor=middle x=%d y=%d>%s</text>\n", PLOT_WIDTH * tick / TICKS,
                      PLOT_HEIGHT + 18, metric_text(&time).text);
    }
    strbuf_printf(text, "<path class=axis d='M0 0V%dH%d'/>\n", PLOT_HEIGHT, PLOT_WIDTH);
}

static void add_plot(struct strbuf *text, const struct simulation_results *results, bool of_queue)
{
    int runs = results->simulation->strategies.count;
    struct metric top = {.unit = of_queue ? AS_COUNT : AS_SHARE, .value = of_queue ? TICKS : 1};

    for (int i = 0; of_queue && i < runs * SAMPLES; i++)
        top.value = MAX(top.value, TICKS * ceil(results->stats[i / SAMPLES].waiting[i % SAMPLES] / TICKS));
    strbuf_printf(text, "<h2>%s over time</h2>\n<svg role=img width=%d viewBox='%d -10 %d %d'>\n",
                  of_queue ? "Jobs waiting" : "Utilisation", PLOT_WIDTH + 2 * MARGIN, -MARGIN,
                  PLOT_WIDTH + 2 * MARGIN, PLOT_HEIGHT + 34);
    add_axes(text, top, results->span);
    /* The first strategy is drawn last, and so on top. */
    for (int run = runs - 1; run >= 0; run--) {
        const double *values = of_queue ? results->stats[run].waiting : results->stats[run].busy;

        start_line(text, run);
        for (int i = 0; i < SAMPLES; i++)
            strbuf_printf(text, "%d,%ld ", (2 * i + 1) * PLOT_WIDTH / (2 * SAMPLES),
                          lround(PLOT_HEIGHT * (1 - values[i] / top.value)));
        strbuf_add(text, "'><title>");
        strbuf_add_markup(text, results->stats[run].strategy);
        strbuf_add(text, "</title></polyline>\n");
    }
    strbuf_add(text, "</svg>\n");
    add_legend(text, results);
}

static void add_as_text(struct strbuf *text, const struct simulation_results *results,
                        void (*add)(struct strbuf *, const struct simulation_results *))
{
    CLEANUP(strbuf_free) struct strbuf plain = {0};

    add(&plain, results);
    strbuf_add_markup(text, strbuf_string(&plain));
    text->failed |= plain.failed;
}

void strbuf_add_results_page(struct strbuf *text, const struct simulation_results *results)
{
    strbuf_add(text, head);
    strbuf_add(text, "<p>");
    add_as_text(text, results, strbuf_add_results_title);
    strbuf_add(text,
               ". A name that starts with <code>model:</code> is a model of that allocator, not the thing "
               "itself.\n<p class=notes>");
    add_as_text(text, results, strbuf_add_results_notes);
    strbuf_add(text, "<div class=figures>\n");
    for (int i = 0; i < METRICS; i++)
        add_bars(text, results, i);
    strbuf_add(text, "</div>\n");
    if (results->span > 0)
        add_plot(text, results, false);
    if (results->span > 0 && results->queues)
        add_plot(text, results, true);
}
