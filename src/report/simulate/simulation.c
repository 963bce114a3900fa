/* A simulation's settings, and its runs. */
#include "report/simulate/simulation.h"

#include <stdlib.h>
#include <string.h>

#include "report/simulate/peers.h"
#include "util/doc/json.h"
#include "util/file.h"

enum { MAX_LOAD_PERCENT = 1000 };

berth_simulation *berth_simulation_new(void)
{
    berth_simulation *simulation = calloc(1, sizeof *simulation);

    if (simulation) {
        simulation->queue = NONE;
        simulation->source.seed = 1;
    }
    return simulation;
}

void berth_simulation_free(berth_simulation *simulation)
{
    if (simulation)
        arena_free(&simulation->arena);
    free(simulation);
}

void berth_simulation_on_progress(berth_simulation *simulation,
                                  void (*tell)(const char *strategy, size_t done, size_t total,
                                               void *context),
                                  void *context)
{
    simulation->on_progress = tell;
    simulation->context = context;
}

static berth_status add_strategy(berth_simulation *simulation, const char *value, berth_error *error)
{
    bool all = word_is(value, "models");

    if (strncmp(value, "model", strlen("model")) == 0 && !all && word_index(value, peer_names) == NONE)
        return fail(error, BERTH_INVALID, "--compare: found \"%s\"; %s", value,
                    word_advice(value, peer_names, word_count(peer_names)).text);
    if (!word_is_name(value))
        return fail(error, BERTH_INVALID,
                    "--compare: expected policies, own, models or model:NAME, found \"%s\"", value);
    for (int i = 0; all && peer_names[i]; i++)
        strings_intern(&simulation->arena, &simulation->strategies, peer_names[i]);
    if (!all)
        strings_intern(&simulation->arena, &simulation->strategies, value);
    return BERTH_OK;
}

static berth_status read_number(const char *key, const char *value, int64_t least, int64_t most,
                                int64_t *number, berth_error *error)
{
    if (!scan_whole(value, number_scan, number) || *number < least || *number > most)
        return fail(error, BERTH_INVALID, "--%s: expected a whole number from %lld to %lld, found \"%s\"",
                    key, (long long)least, (long long)most, value);
    return BERTH_OK;
}

static berth_status read_load(berth_simulation *simulation, const char *value, berth_error *error)
{
    const char *cursor = value;
    int64_t percent;

    if (!number_scan(&cursor, &percent) || strcmp(cursor, "%") != 0 || percent < 1 ||
        percent > MAX_LOAD_PERCENT)
        return fail(error, BERTH_INVALID, "--load: expected 1%% to %d%%, found \"%s\"", MAX_LOAD_PERCENT,
                    value);
    simulation->source.load = (double)percent / 100;
    return BERTH_OK;
}

static berth_status set(berth_simulation *simulation, const char *key, const char *value, berth_error *error)
{
    enum { TRACE, MIX, LABEL, COMPARE, LOAD, JOBS, SEED, QUEUE };
    static const char *const keys[] = {"trace", "mix",  "label", "compare", "load",
                                       "jobs",  "seed", "queue", NULL};
    static const char *const queues[] = {"none", "fifo", NULL};
    struct workload_source *source = &simulation->source;
    int index = word_index(key, keys);
    int64_t number;

    switch (index) {
    case TRACE:
    case MIX:
        if (source->path && simulation->is_trace != (index == TRACE))
            return fail(error, BERTH_INVALID, "found both --trace and --mix; expected one");
        simulation->is_trace = index == TRACE;
        source->path = arena_string(&simulation->arena, value);
        source->label = arena_shown(&simulation->arena, file_label(value));
        return BERTH_OK;
    case LABEL:
        source->label = arena_shown(&simulation->arena, value);
        return BERTH_OK;
    case COMPARE:
        return add_strategy(simulation, value, error);
    case LOAD:
        return read_load(simulation, value, error);
    case JOBS:
        TRY(read_number(key, value, 1, MAX_ARRIVALS, &number, error));
        source->jobs = (int)number;
        return BERTH_OK;
    case SEED:
        TRY(read_number(key, value, 0, UINT32_MAX, &number, error));
        source->seed = (uint64_t)number;
        return BERTH_OK;
    case QUEUE:
        simulation->queue = word_index(value, queues);
        return simulation->queue != NONE
                   ? BERTH_OK
                   : fail(error, BERTH_INVALID, "--queue: found \"%s\"; expected none or fifo", value);
    default:
        return fail(error, BERTH_INVALID, "unknown key \"%s\"; %s", key,
                    word_advice(key, keys, word_count(keys)).text);
    }
}

berth_status berth_simulation_set(berth_simulation *simulation, const char *key, const char *value,
                                  berth_error *error)
{
    TRY(set(simulation, key, value, error));
    return simulation->arena.failed ? fail_memory(error) : BERTH_OK;
}

static berth_status run_all(berth_simulation *simulation, struct simulation_results *results,
                            berth_format format, char **report, berth_error *error)
{
    const struct workload *workload = results->workload;
    struct strbuf text = {0};

    if (!simulation->strategies.count)
        strings_add(&simulation->arena, &simulation->strategies, OWN_POLICIES);
    results->stats = arena_array(&simulation->arena, struct run_stats, simulation->strategies.count);
    if (simulation->arena.failed)
        return fail_memory(error);
    results->queues = simulation->queue == NONE ? simulation->is_trace : simulation->queue;
    results->span = workload->arrivals[workload->count - 1].time;
    for (int i = 0; i < simulation->strategies.count; i++)
        TRY(simulation_check_one(results, simulation->strategies.item[i], error));
    for (int i = 0; i < simulation->strategies.count; i++) {
        results->stats[i].strategy = simulation->strategies.item[i];
        TRY(simulation_run_one(results, &results->stats[i], error));
    }
    if (format == BERTH_FORMAT_JSON) {
        strbuf_add_json(&text, results_to_json(results));
        strbuf_add(&text, "\n");
    } else {
        (format == BERTH_FORMAT_HTML ? strbuf_add_results_page : strbuf_add_results)(&text, results);
    }
    return strbuf_take(&text, report, error);
}

berth_status berth_simulation_run(berth_simulation *simulation, const berth_machine *machine,
                                  const berth_request *request, berth_format format, char **text,
                                  berth_error *error)
{
    CLEANUP(workload_free) struct workload workload = {0};
    struct simulation_results results = {.simulation = simulation, .machine = machine, .workload = &workload};
    CLEANUP(berth_state_freep) berth_state *idle = berth_state_new(machine);

    *text = NULL;
    if (!simulation->source.path)
        return fail(error, BERTH_INVALID, "the jobs are missing; expected --trace FILE or --mix FILE");
    if (format > BERTH_FORMAT_JSON && format != BERTH_FORMAT_HTML)
        return fail(error, BERTH_INVALID, "--format: expected text, json or html");
    if (request->document)
        return fail(error, BERTH_INVALID,
                    "the trace or the mix has the requests; only berth's own flags add to them");
    for (int i = 0; berth_request_has(request, "policy") && i < simulation->strategies.count; i++)
        if (strategy_is_policies(simulation->strategies.item[i]))
            return fail(error, BERTH_INVALID,
                        "--policy would override --compare %s; give it as another --compare",
                        simulation->strategies.item[i]);
    simulation->source.flags = request;
    if (!idle)
        return fail_memory(error);
    results.cores = MAX(state_cores(idle), 1);
    TRY((simulation->is_trace ? workload_from_trace : workload_from_mix)(&simulation->source, idle, &workload,
                                                                         error));
    return run_all(simulation, &results, format, text, error);
}
