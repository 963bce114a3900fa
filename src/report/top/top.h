/* What the jobs of the live host really use: sample.c measures it, and screen.c shows it. */
#pragma once

#include "model/machine/discover/nvml.h"
#include "report/report.h"

/* A process that runs on a core of a grant that it does not belong to. */
struct stranger {
    int64_t pid;
    const char *name;
    int cpu;
};

struct job_use {
    double cpus;
    int64_t on_home, off_home; /* bytes; NONE if the caller may not look */
    int gpu_percent;           /* the mean over its GPUs; NONE if no driver tells */
    bool is_idle;
    struct stranger *strangers;
    int stranger_count;
};

/* The counters of all processes and CPUs at one moment. */
struct reading {
    struct arena arena;
    int64_t taken_at;
    struct process_reading *processes; /* in order of pid */
    int count;
    struct cpu_reading *cpus; /* by id */
};

struct top_sample {
    struct arena arena;
    berth_snapshot *snapshot;
    struct job_use *jobs; /* by grant */
    double *busy;         /* by CPU id, from 0 to 1 */
};

static inline void reading_free(struct reading *reading)
{
    arena_free(&reading->arena);
    *reading = (struct reading){0};
}

static inline void top_sample_free(struct top_sample *sample)
{
    berth_snapshot_free(sample->snapshot);
    arena_free(&sample->arena);
}

berth_status reading_take(struct reading *reading, berth_error *error);

/* The use since `last`, which it replaces with a new reading. */
berth_status top_sample_take(berth_ledger *ledger, struct reading *last, struct nvml *nvml,
                             struct top_sample *sample, berth_error *error);

/* In 80 columns, and in so many `rows` unless that is 0. */
void strbuf_add_top(struct strbuf *text, const struct top_sample *sample, int rows);
json_t *top_to_json(const struct top_sample *sample);
