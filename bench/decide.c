/*
 * decide MACHINE [merge] < EVENTS: times the library's decision on each request of a stream for berth replay.
 * Prints a line for each: its status, whether it is proven, and the nanoseconds of berth and of the baseline.
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "kubelet_merge.h"
#include "solver/place.h"

enum { MAX_JOBS = 1 << 20 };

struct bench {
    struct host_usage now, idle;
    berth_answer **grants; /* by the number that is a job's name */
    bool merges;
};

static int64_t nanoseconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static int64_t time_merge(const struct bench *bench, const struct job_spec *job, struct arena *arena)
{
    struct node_counts now;
    struct node_counts idle;

    if (!bench->merges || !count_by_node(&bench->now, job->tasks, 1, arena, &now) ||
        !count_by_node(&bench->idle, job->tasks, 1, arena, &idle))
        return 0;
    int64_t start = nanoseconds();
    kubelet_merge(&now, &idle);
    return nanoseconds() - start;
}

static berth_status allocate(struct bench *bench, json_t *document, berth_request *request,
                             berth_answer **answer, berth_error *error)
{
    struct job_spec job;

    TRY(doc_from_json(&request->arena, "events", 0, document, &request->document, error));
    TRY(spec_compile(request, bench->now.machine, &request->arena, &job, error));
    int64_t start = nanoseconds();
    TRY(place_spec(&bench->now, &job, answer, error));
    int64_t taken = nanoseconds() - start;
    berth_status status = (*answer)->status;
    printf("%s %d %lld %lld\n", status_name(status),
           status == BERTH_OK ? berth_answer_is_optimal(*answer) : status != BERTH_UNDECIDED,
           (long long)taken, (long long)time_merge(bench, &job, &request->arena));
    if (status == BERTH_OK) {
        usage_book(&bench->now, &(*answer)->grant.placement);
    } else {
        berth_answer_free(*answer);
        *answer = NULL;
    }
    return BERTH_OK;
}

static berth_status apply(struct bench *bench, json_t *event, berth_error *error)
{
    json_t *document = json_object_get(event, "request");
    const char *name = json_string_value(json_object_get(event, document ? "alloc" : "release"));
    berth_request request = {0};
    berth_status status = BERTH_OK;
    int64_t number;

    if (!name || !scan_whole(name, number_scan, &number) || number >= MAX_JOBS)
        return fail(error, BERTH_INVALID, "expected alloc or release, with a number below %d", MAX_JOBS);
    if (document) {
        status = allocate(bench, document, &request, &bench->grants[number], error);
    } else if (bench->grants[number]) {
        usage_unbook(&bench->now, &bench->grants[number]->grant.placement);
        berth_answer_free(bench->grants[number]);
        bench->grants[number] = NULL;
    }
    arena_free(&request.arena);
    return status;
}

static berth_status play(const berth_machine *machine, bool merges, struct arena *arena, berth_error *error)
{
    struct bench bench = {.grants = arena_array(arena, berth_answer *, MAX_JOBS), .merges = merges};
    berth_status status = BERTH_OK;
    json_t *event;

    if (!bench.grants || !usage_init(&bench.now, machine, NULL, arena) ||
        !usage_init(&bench.idle, machine, NULL, arena))
        return fail_memory(error);
    if (merges && machine->node_count > MAX_MERGED_NODES)
        return fail(error, BERTH_INVALID, "the baseline takes at most %d nodes", MAX_MERGED_NODES);
    while (status == BERTH_OK && (event = json_loadf(stdin, JSON_DISABLE_EOF_CHECK, NULL))) {
        status = apply(&bench, event, error);
        json_decref(event);
    }
    for (int i = 0; i < MAX_JOBS; i++)
        berth_answer_free(bench.grants[i]);
    return status;
}

int main(int argc, char **argv)
{
    struct arena arena = {0};
    berth_config *config = NULL;
    berth_machine *machine = NULL;
    berth_error error;
    berth_status status = argc > 1 ? config_from_json(NULL, NULL, &config, &error)
                                   : fail(&error, BERTH_INVALID, "usage: decide MACHINE [merge] < EVENTS");

    if (status == BERTH_OK)
        status = berth_machine_load(argv[1], NULL, config, &machine, &error);
    if (status == BERTH_OK)
        status = play(machine, argc > 2, &arena, &error);
    if (status != BERTH_OK)
        fprintf(stderr, "decide: %s\n", error.message);
    arena_free(&arena);
    berth_machine_free(machine);
    berth_config_free(config);
    return status == BERTH_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
