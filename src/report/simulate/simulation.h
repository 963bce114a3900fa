/*
 * A simulation runs one workload once for each strategy, and compares the runs.
 *
 * mix.c or trace.c makes the workload, run.c plays one run, and results.c and page.c print the statistics.
 */
#pragma once

#include "report/simulate/workload.h"

enum { SAMPLES = 120 };

/*
 * A strategy is a value of --compare. It places the jobs by their own policies, by the policies that it
 * names, or by a model of another allocator (peers.h).
 */
#define OWN_POLICIES "own"
bool strategy_is_policies(const char *strategy);

struct run_stats {
    const char *strategy;
    int placed, refused, never;
    struct shortstr never_reason; /* for the first such job; a model gives none */
    int fragmented;               /* jobs that could not start on arrival, though a host had enough free */
    int remote_memory, with_devices, remote_devices;
    bool has_movable;
    int moves;
    double moved_bytes;
    double mean_wait, p95_wait; /* seconds: the mean, and the 95th percentile */
    double utilisation;         /* of the cores, to the last arrival; if all come at once, to the last end */
    double stranded;            /* the mean of the free cores on nodes too full for the arriving job */
    double busy[SAMPLES];       /* the utilisation in each equal part of that time */
    double waiting[SAMPLES];    /* and the mean number of jobs in the queue */
};

struct berth_simulation {
    struct arena arena;
    struct workload_source source;
    bool is_trace;
    int queue; /* whether a job that does not fit waits; NONE if not stated */
    struct strings strategies;

    void (*on_progress)(const char *strategy, size_t done, size_t total, void *context);
    void *context;
};

struct simulation_results {
    const berth_simulation *simulation;
    const berth_machine *machine;
    const struct workload *workload;
    bool queues;
    int cores;
    double span; /* seconds from the first arrival to the last */
    struct run_stats *stats;
};

/* Compiles every kind of job for one strategy, to find bad input before any run has taken time. */
berth_status simulation_check_one(const struct simulation_results *results, const char *strategy,
                                  berth_error *error);
berth_status simulation_run_one(const struct simulation_results *results, struct run_stats *stats,
                                berth_error *error);

void strbuf_add_results(struct strbuf *text, const struct simulation_results *results);
void strbuf_add_results_page(struct strbuf *text, const struct simulation_results *results);

/* NULL on failure. */
json_t *results_to_json(const struct simulation_results *results);

/* One statistic of a run, as the table, the page and JSON all show it. */
struct metric {
    const char *key, *heading, *meaning;
    enum { ALWAYS, WITH_QUEUE, WITHOUT_QUEUE, WITH_MOVES } shown; /* in the table and the page */
    enum { AS_COUNT, AS_SECONDS, AS_SHARE, AS_MEAN, AS_BYTES } unit;
    double value;
};

enum { METRICS = 12 };
void metrics_of(const struct run_stats *stats, struct metric metrics[METRICS]);
bool metric_is_shown(const struct metric *metric, const struct simulation_results *results);
struct shortstr metric_text(const struct metric *metric);

/* "10000 jobs of mix.yaml on edge (28 cores), ..." */
void strbuf_add_results_title(struct strbuf *text, const struct simulation_results *results);

/* A line for each run that can tell why a job never fits. */
void strbuf_add_results_notes(struct strbuf *text, const struct simulation_results *results);
