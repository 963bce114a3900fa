/* The CPU time of past jobs, against the CPUs that they were granted. */
#pragma once

#include "ledger/past_job.h"

struct cpu_use {
    uid_t uid;
    int64_t jobs;
    double used, granted; /* CPU seconds, of the jobs whose CPU time is known */
};

struct cpu_use cpu_use_of(const struct past_job *job);

/* From 0 to 1; negative if it is not known. */
double cpu_use_efficiency(const struct cpu_use *use);

/* Zeroed to start. */
struct cpu_use_by_user {
    struct arena arena;
    struct cpu_use *item; /* in order of uid */
    int count;
};

static inline void cpu_use_by_user_free(struct cpu_use_by_user *users)
{
    arena_free(&users->arena);
}

/* A history_visitor, which adds a job to a struct cpu_use_by_user. */
berth_status cpu_use_add(void *users, const struct past_job *job, berth_error *error);

/* With so many decimals, and a point whatever the locale. */
struct shortstr decimal_text(double value, int decimals);
