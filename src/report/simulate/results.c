/* The results of a simulation, as a table and as JSON. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "report/simulate/simulation.h"
#include "report/table.h"
#include "util/doc/json.h"

void figures_of(const struct outcome_of_run *outcome, struct figure figures[FIGURES])
{
    const struct figure all[FIGURES] = {
        {"placed", "PLACED", "Jobs placed", ALWAYS, AS_COUNT, outcome->placed},
        {"refused", "REFUSED", "Jobs refused", WITHOUT_QUEUE, AS_COUNT, outcome->refused},
        {"never", "NEVER", "Jobs that can never fit", ALWAYS, AS_COUNT, outcome->never},
        {"fragmented", "FRAGMENTED", "Jobs held back though enough was free", ALWAYS, AS_COUNT,
         outcome->fragmented},
        {"mean_wait", "WAIT", "Mean wait", WITH_QUEUE, AS_SECONDS, outcome->mean_wait},
        {"p95_wait", "P95", "95th percentile of the wait", WITH_QUEUE, AS_SECONDS, outcome->slow_wait},
        {"utilisation", "BUSY", "Utilisation of the cores", ALWAYS, AS_SHARE, outcome->utilisation},
        {"remote_memory", "REMOTE-MEM", "Jobs with remote memory", ALWAYS, AS_COUNT, outcome->remote_memory},
        {"remote_devices", "REMOTE-DEV", "Jobs with a remote device", ALWAYS, AS_COUNT,
         outcome->remote_devices},
        {"stranded_cores", "STRANDED", "Cores stranded, on average", ALWAYS, AS_MEAN, outcome->stranded},
    };

    memcpy(figures, all, sizeof all);
}

bool figure_is_shown(const struct figure *figure, const struct results_of_runs *results)
{
    return figure->shown != (results->queues ? WITHOUT_QUEUE : WITH_QUEUE);
}

/* printf's own point would follow the caller's locale. */
static struct shortstr in_tenths(double value, const char *unit)
{
    long long tenths = llround(value * 10);
    struct shortstr phrase;

    snprintf(phrase.text, sizeof phrase.text, "%lld.%lld%s", tenths / 10, tenths % 10, unit);
    return phrase;
}

struct shortstr figure_text(const struct figure *figure)
{
    double value = figure->value;
    struct shortstr phrase;

    if (figure->unit == AS_SECONDS && value > 0)
        return value < 60      ? in_tenths(value, "s")
               : value < 3600  ? in_tenths(value / 60, "m")
               : value < 86400 ? in_tenths(value / 3600, "h")
                               : in_tenths(value / 86400, "d");
    if (figure->unit == AS_SHARE || figure->unit == AS_MEAN)
        return figure->unit == AS_SHARE ? in_tenths(value * 100, "%") : in_tenths(value, "");
    snprintf(phrase.text, sizeof phrase.text, "%lld", llround(value));
    return phrase;
}

void strbuf_add_results_title(struct strbuf *text, const struct results_of_runs *results)
{
    const struct workload *workload = results->workload;

    strbuf_printf(text, "%d job%s of %s on %s (%d core%s); one that does not fit %s", workload->count,
                  plural(workload->count), results->simulation->source.label, results->machine->name,
                  results->cores, plural(results->cores), results->queues ? "waits its turn" : "is refused");
    if (workload->skipped)
        strbuf_printf(text, "; %d of the trace's never ran, and are left out", workload->skipped);
}

void strbuf_add_results_notes(struct strbuf *text, const struct results_of_runs *results)
{
    for (int run = 0; run < results->simulation->contenders.count; run++)
        if (*results->outcomes[run].never_reason.text)
            strbuf_printf(text, "note: %s: the first job that can never fit: %s\n",
                          results->outcomes[run].contender, results->outcomes[run].never_reason.text);
}

void strbuf_add_results(struct strbuf *text, const struct results_of_runs *results)
{
    const char *headings[FIGURES + 2] = {"PLACED BY"};
    struct figure figures[FIGURES];
    struct table table = {0};

    strbuf_add_results_title(text, results);
    strbuf_add(text, "\n");
    figures_of(results->outcomes, figures);
    for (int i = 0, column = 1; i < FIGURES; i++)
        if (figure_is_shown(&figures[i], results))
            headings[column++] = figures[i].heading;
    table_head(&table, headings);
    for (int run = 0; run < results->simulation->contenders.count; run++) {
        table_put(&table, results->outcomes[run].contender);
        figures_of(&results->outcomes[run], figures);
        for (int i = 0; i < FIGURES; i++)
            if (figure_is_shown(&figures[i], results))
                table_put(&table, figure_text(&figures[i]).text);
    }
    table_finish(&table, text);
    strbuf_add_results_notes(text, results);
}

json_t *results_to_json(const struct results_of_runs *results)
{
    json_t *runs = json_array();

    for (int run = 0; run < results->simulation->contenders.count; run++) {
        const struct outcome_of_run *outcome = &results->outcomes[run];
        json_t *json =
            json_pack("{sssiss?}", "by", outcome->contender, "with_devices", outcome->with_devices,
                      "never_reason", *outcome->never_reason.text ? outcome->never_reason.text : NULL);
        struct figure figures[FIGURES];

        figures_of(outcome, figures);
        for (int i = 0; i < FIGURES; i++)
            json_put(&json, figures[i].key,
                     figures[i].unit == AS_COUNT ? json_integer(llround(figures[i].value))
                                                 : json_real(figures[i].value));
        json_push(&runs, json);
    }
    return json_pack("{sisisisfssso}", "jobs", results->workload->count, "skipped",
                     results->workload->skipped, "cores", results->cores, "seconds", results->span, "queue",
                     results->queues ? "fifo" : "none", "runs", runs);
}
