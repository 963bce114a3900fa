/* The results of a simulation, as a table and as JSON. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "report/simulate/simulation.h"
#include "report/table.h"
#include "util/doc/json.h"

void metrics_of(const struct run_stats *stats, struct metric metrics[METRICS])
{
    const struct metric all[METRICS] = {
        {"placed", "PLACED", "Jobs placed", ALWAYS, AS_COUNT, stats->placed},
        {"refused", "REFUSED", "Jobs refused", WITHOUT_QUEUE, AS_COUNT, stats->refused},
        {"never", "NEVER", "Jobs that can never fit", ALWAYS, AS_COUNT, stats->never},
        {"fragmented", "FRAGMENTED", "Jobs held back though enough was free", ALWAYS, AS_COUNT,
         stats->fragmented},
        {"mean_wait", "WAIT", "Mean wait", WITH_QUEUE, AS_SECONDS, stats->mean_wait},
        {"p95_wait", "P95", "95th percentile of the wait", WITH_QUEUE, AS_SECONDS, stats->p95_wait},
        {"utilisation", "BUSY", "Utilisation of the cores", ALWAYS, AS_SHARE, stats->utilisation},
        {"remote_memory", "REMOTE-MEM", "Jobs with remote memory", ALWAYS, AS_COUNT, stats->remote_memory},
        {"remote_devices", "REMOTE-DEV", "Jobs with a remote device", ALWAYS, AS_COUNT,
         stats->remote_devices},
        {"stranded_cores", "STRANDED", "Cores stranded, on average", ALWAYS, AS_MEAN, stats->stranded},
        {"moves", "MOVES", "Moves of running jobs", WITH_MOVES, AS_COUNT, stats->moves},
        {"moved_bytes", "MOVED", "Memory that changed nodes", WITH_MOVES, AS_BYTES, stats->moved_bytes},
    };

    memcpy(metrics, all, sizeof all);
}

bool metric_is_shown(const struct metric *metric, const struct simulation_results *results)
{
    for (int i = 0; metric->shown == WITH_MOVES && i < results->simulation->strategies.count; i++)
        if (results->stats[i].has_movable)
            return true;
    return metric->shown == ALWAYS || metric->shown == (results->queues ? WITH_QUEUE : WITHOUT_QUEUE);
}

/* printf's own point would follow the caller's locale. */
static struct shortstr in_tenths(double value, const char *unit)
{
    long long tenths = llround(value * 10);
    struct shortstr shown;

    snprintf(shown.text, sizeof shown.text, "%lld.%lld%s", tenths / 10, tenths % 10, unit);
    return shown;
}

struct shortstr metric_text(const struct metric *metric)
{
    double value = metric->value;
    struct shortstr shown;

    if (metric->unit == AS_SECONDS && value > 0)
        return value < 60      ? in_tenths(value, "s")
               : value < 3600  ? in_tenths(value / 60, "m")
               : value < 86400 ? in_tenths(value / 3600, "h")
                               : in_tenths(value / 86400, "d");
    if (metric->unit == AS_SHARE || metric->unit == AS_MEAN)
        return metric->unit == AS_SHARE ? in_tenths(value * 100, "%") : in_tenths(value, "");
    snprintf(shown.text, sizeof shown.text, "%s",
             metric->unit == AS_BYTES ? size_rounded(llround(MIN(value, 4e18))).text
                                      : number_text(llround(value)).text);
    return shown;
}

void strbuf_add_results_title(struct strbuf *text, const struct simulation_results *results)
{
    const struct workload *workload = results->workload;

    strbuf_printf(text, "%d job%s of %s on %s (%d core%s); one that does not fit %s", workload->count,
                  plural(workload->count), results->simulation->source.label, results->machine->name,
                  results->cores, plural(results->cores), results->queues ? "waits its turn" : "is refused");
    if (workload->skipped)
        strbuf_printf(text, "; %d of the trace's never ran, and are left out", workload->skipped);
}

void strbuf_add_results_notes(struct strbuf *text, const struct simulation_results *results)
{
    for (int run = 0; run < results->simulation->strategies.count; run++)
        if (*results->stats[run].never_reason.text)
            strbuf_printf(text, "note: %s: the first job that can never fit: %s\n",
                          results->stats[run].strategy, results->stats[run].never_reason.text);
}

void strbuf_add_results(struct strbuf *text, const struct simulation_results *results)
{
    const char *headings[METRICS + 2] = {"PLACED BY"};
    struct metric metrics[METRICS];
    struct table table = {0};

    strbuf_add_results_title(text, results);
    strbuf_add(text, "\n");
    metrics_of(results->stats, metrics);
    for (int i = 0, column = 1; i < METRICS; i++)
        if (metric_is_shown(&metrics[i], results))
            headings[column++] = metrics[i].heading;
    table_head(&table, headings);
    for (int run = 0; run < results->simulation->strategies.count; run++) {
        table_put(&table, results->stats[run].strategy);
        metrics_of(&results->stats[run], metrics);
        for (int i = 0; i < METRICS; i++)
            if (metric_is_shown(&metrics[i], results))
                table_put(&table, metric_text(&metrics[i]).text);
    }
    table_finish(&table, text);
    strbuf_add_results_notes(text, results);
}

json_t *results_to_json(const struct simulation_results *results)
{
    json_t *runs = json_array();

    for (int run = 0; run < results->simulation->strategies.count; run++) {
        const struct run_stats *stats = &results->stats[run];
        json_t *json = json_pack("{sssiss?}", "by", stats->strategy, "with_devices", stats->with_devices,
                                 "never_reason", *stats->never_reason.text ? stats->never_reason.text : NULL);
        struct metric metrics[METRICS];

        metrics_of(stats, metrics);
        for (int i = 0; i < METRICS; i++)
            json_put(&json, metrics[i].key,
                     metrics[i].unit == AS_COUNT || metrics[i].unit == AS_BYTES
                         ? json_integer(llround(MIN(metrics[i].value, 4e18)))
                         : json_real(metrics[i].value));
        json_push(&runs, json);
    }
    return json_pack("{sisisisfssso}", "jobs", results->workload->count, "skipped",
                     results->workload->skipped, "cores", results->cores, "seconds", results->span, "queue",
                     results->queues ? "fifo" : "none", "runs", runs);
}
