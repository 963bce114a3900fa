/*
 * What is free, as one job sees it. Cores that none of the job's rules can tell apart form a core class, and
 * such devices form a device class. The search counts the members of a class rather than choosing among them.
 */
#pragma once

#include "model/alloc/score.h"
#include "model/alloc/usage.h"
#include "solver/budget.h"
#include "solver/scratch.h"

/* Interchangeable cores of one node. An attribute that the job does not care about is NONE. */
struct core_class {
    int node, socket, l3, kind;
    int size;  /* usable CPUs in each core */
    int owner; /* the task whose cpu-list names these CPUs, or that keeps them */
    int cores; /* wholly free */
    int cpus;  /* free, in whole cores or not */
};

/* Interchangeable devices, which have consecutive indexes in the machine. */
struct device_class {
    int first, count;
    int free;
};

struct inventory {
    const berth_machine *machine;
    const struct host_usage *usage;
    const struct job_spec *spec;
    struct arena *arena; /* a failed allocation in it also ends the search */
    struct budget *budget;

    struct idset blocked;            /* the CPUs that are not free */
    struct core_class *core_classes; /* in order of node */
    int core_class_count;
    int *first_class;            /* by node: its first core class; one more entry ends the last node */
    int *class_of_core;          /* NONE for a core outside the caller's cpuset */
    int64_t (*pages)[MAX_POOLS]; /* free, by node and pool */
    struct device_class *device_classes;
    int device_class_count;
    bool *device_free;
    bool *idle_l3s, *idle_nodes, *idle_sockets; /* untouched by other jobs; only for an exclusive job */
    int *loads; /* by domain, under spread-tasks: the job's tasks there so far; else NULL */

    /* These narrow the search for one task, unless they are NULL. */
    const int *node_caps; /* by node: the most units that it may give */
    const bool *open_domains;
};

/* False if memory ran out. */
bool inventory_init(struct inventory *inventory, const struct host_usage *usage, const struct job_spec *spec,
                    struct arena *arena, struct budget *budget);

/* Charges steps to the budget. False once the search has to stop. */
static inline bool inventory_spend(const struct inventory *inventory, int64_t steps)
{
    inventory->budget->exhausted |= inventory->arena->failed;
    return budget_spend(inventory->budget, steps);
}

struct budget_scope {
    struct inventory *inventory;
    struct budget *outer;
    struct budget own;
};

static inline void budget_scope_end(const struct budget_scope *scope)
{
    scope->inventory->budget = scope->outer;
    inventory_spend(scope->inventory, scope->own.spent);
}

/* Until the block is left, the search has at most `steps` of what is left of its budget. */
#define BUDGET_SCOPE(of, steps)                                                                              \
    CLEANUP(budget_scope_end)                                                                                \
    struct budget_scope budget_scope = {of, (of)->budget, budget_part((of)->budget, steps)};                 \
    (of)->budget = &budget_scope.own

/* Under spread-tasks, the index of its L3, node or socket. The cores that have no L3 count as one more. */
static inline int inventory_domain(const struct inventory *inventory, const struct core_class *core_class)
{
    if (inventory->spec->spread_level == DOMAIN_L3)
        return core_class->l3 == NONE ? inventory->machine->l3_count : core_class->l3;
    return inventory->spec->spread_level == DOMAIN_NUMA ? core_class->node : core_class->socket;
}

/* The first device of a class, which stands for all of them. */
static inline const struct device *device_class_first(const struct inventory *inventory, int device_class)
{
    return &inventory->machine->devices[inventory->device_classes[device_class].first];
}

int inventory_free_threads(const struct inventory *inventory, const struct core *core);
int inventory_free_cores(const struct inventory *inventory);
int inventory_free_cpus(const struct inventory *inventory);
