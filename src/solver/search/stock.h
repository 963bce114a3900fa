/*
 * What is free, as one job sees it. Cores that none of the job's rules can tell apart share a bin,
 * and such devices share a lot, so that the search counts them rather than chooses among them.
 */
#pragma once

#include "model/alloc/score.h"
#include "model/alloc/usage.h"
#include "solver/effort.h"

/* An attribute that the job does not care about is NONE. */
struct bin {
    int node, socket, l3, kind;
    int size;  /* usable CPUs in each core */
    int owner; /* the task whose cpu-list names these CPUs */
    int cores; /* wholly free */
    int cpus;  /* free, in whole cores or not */
};

/* Devices that lie side by side in the machine. */
struct lot {
    int first, count;
    int free;
};

struct stock {
    const berth_machine *machine;
    const struct host_usage *usage;
    const struct job_spec *job;
    struct arena *arena; /* a failure in it also cuts the search short */
    struct effort *effort;

    struct idset blocked; /* CPUs */
    struct bin *bins;     /* in order of node */
    int bin_count;
    int *first_bin;   /* by node, and one past the last */
    int *bin_of_core; /* NONE for a core outside the caller's cpuset */
    int64_t (*pages)[MAX_POOLS];
    struct lot *lots;
    int lot_count;
    bool *device_free;
    bool *idle_nodes, *idle_sockets; /* untouched by other jobs; only for an exclusive job */
};

/* False if memory ran out. */
bool stock_init(struct stock *stock, const struct host_usage *usage, const struct job_spec *job,
                struct arena *arena, struct effort *effort);

/* False once the search has to stop. */
static inline bool stock_spend(const struct stock *stock, int64_t steps)
{
    stock->effort->cut_short |= stock->arena->failed;
    return effort_spend(stock->effort, steps);
}

static inline const struct device *lot_device(const struct stock *stock, int lot)
{
    return &stock->machine->devices[stock->lots[lot].first];
}

int stock_free_threads(const struct stock *stock, const struct core *core);
int stock_free_cores(const struct stock *stock);
int stock_free_cpus(const struct stock *stock);
