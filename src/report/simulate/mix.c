/* Jobs drawn from a weighted list of requests. They arrive at random, and their lengths are exponential. */
#include <math.h>

#include "report/simulate/workload.h"
#include "util/doc/json.h"
#include "util/duration.h"

enum { DEFAULT_JOBS = 10000, DEFAULT_LENGTH_MS = 3600 * 1000 };
#define DEFAULT_LOAD 0.9

struct mix_entry {
    int weight;
    int cores;
    int64_t length; /* the mean, in milliseconds */
};

/* SplitMix64, so that a seed gives the same jobs with every C library. Above 0 and below 1. */
static double draw(uint64_t *state)
{
    uint64_t bits = *state += UINT64_C(0x9e3779b97f4a7c15);

    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return ((double)((bits ^ bits >> 31) >> 12) + 0.5) * 0x1p-52;
}

static berth_status measure(const struct workload_source *source, const berth_state *idle,
                            const struct doc *doc, int *cores, berth_error *error)
{
    CLEANUP(request_clear) berth_request request = {0};
    struct shortstr reason;

    TRY(request_derive(source->flags, &request, error));
    request.document = doc;
    TRY(plan_cores(idle, &request, cores, &reason, error));
    return *cores ? BERTH_OK : doc_fail(doc, error, "can never fit: %s", reason.text);
}

static berth_status read_entry(const struct workload_source *source, const berth_state *idle,
                               const struct doc *doc, struct mix_entry *entry, berth_error *error)
{
    static const char *const keys[] = {"request", "weight", "length", NULL};

    *entry = (struct mix_entry){.weight = 1, .length = DEFAULT_LENGTH_MS};
    TRY(field_map(doc, keys, error));
    TRY(field_required(doc, "request", error));
    TRY(field_int(doc_get(doc, "weight"), 1, MAX_COUNT, &entry->weight, error));
    TRY(field_duration(doc_get(doc, "length"), &entry->length, error));
    if (!entry->length || entry->length == FOREVER)
        return doc_expected(doc_get(doc, "length"), error, "a time above 0 that ends");
    return measure(source, idle, doc_get(doc, "request"), &entry->cores, error);
}

static berth_status draw_jobs(const struct workload_source *source, const struct mix_entry *entries,
                              int count, int cores, struct workload *workload, berth_error *error)
{
    uint64_t state = source->seed;
    double weights = 0;
    double work = 0;
    double now = 0;

    for (int i = 0; i < count; i++) {
        weights += entries[i].weight;
        work += (double)entries[i].weight * entries[i].cores * (double)entries[i].length / 1000;
    }
    double gap = work / weights / ((source->load > 0 ? source->load : DEFAULT_LOAD) * cores);
    while (workload->count < (source->jobs ? source->jobs : DEFAULT_JOBS)) {
        struct job_arrival *arrival = workload_add(workload);
        double pick = draw(&state) * weights;
        int kind = 0;

        if (!arrival)
            return fail_memory(error);
        while (kind + 1 < count && (pick -= entries[kind].weight) >= 0)
            kind++;
        *arrival = (struct job_arrival){
            .time = now, .length = -log(draw(&state)) * (double)entries[kind].length / 1000, .kind = kind};
        now -= log(draw(&state)) * gap;
    }
    return BERTH_OK;
}

berth_status workload_from_mix(const struct workload_source *source, const berth_state *idle,
                               struct workload *workload, berth_error *error)
{
    static const char *const keys[] = {"jobs", NULL};
    const struct doc *doc;
    int count = 0;

    *workload = (struct workload){.kinds = json_array()};
    TRY(doc_read(&workload->arena, source->path, &doc, error));
    TRY(field_map(doc, keys, error));
    TRY(field_required(doc, "jobs", error));
    doc = doc_get(doc, "jobs");
    TRY(field_list(doc, MAX_DOC_KEYS, error));
    if (!doc->count)
        return doc_expected(doc, error, "at least one job");
    struct mix_entry *entries = arena_array(&workload->arena, struct mix_entry, doc->count);
    if (!entries)
        return fail_memory(error);
    doc_foreach (entry, doc) {
        TRY(read_entry(source, idle, entry, &entries[count++], error));
        json_push(&workload->kinds, doc_to_json(doc_get(entry, "request")));
    }
    return workload->kinds ? draw_jobs(source, entries, count, state_cores(idle), workload, error)
                           : fail_memory(error);
}
