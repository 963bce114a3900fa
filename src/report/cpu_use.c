#include "report/cpu_use.h"

#include <math.h>
#include <stdio.h>

/* A job's start and end are known only to the second. */
struct cpu_use cpu_use_of(const struct past_job *job)
{
    double used = (double)job->cpu_time / 1e6;
    double granted = job->cpu_time ? (double)past_job_cpu_seconds(job) : 0;

    return (struct cpu_use){job->grant.uid, 1, used, granted};
}

double cpu_use_efficiency(const struct cpu_use *use)
{
    return use->granted > 0 ? MIN(use->used / use->granted, 1.0) : -1;
}

berth_status cpu_use_add(void *users, const struct past_job *job, berth_error *error)
{
    struct cpu_use_by_user *all = users;
    const struct cpu_use use = cpu_use_of(job);
    int at = 0;

    if (!past_job_has_run(job))
        return BERTH_OK;
    while (at < all->count && all->item[at].uid < use.uid)
        at++;
    if (at == all->count || all->item[at].uid != use.uid) {
        struct cpu_use *grown = arena_grow(&all->arena, all->item, all->count, sizeof use);

        if (!grown)
            return fail_memory(error);
        all->item = grown;
        memmove(&grown[at + 1], &grown[at], (size_t)(all->count++ - at) * sizeof use);
        grown[at] = (struct cpu_use){.uid = use.uid};
    }
    all->item[at].jobs++;
    all->item[at].used += use.used;
    all->item[at].granted += use.granted;
    return BERTH_OK;
}

struct shortstr decimal_text(double value, int decimals)
{
    long long scale = llround(pow(10, decimals));
    long long scaled = llround(MIN(value, 1e15) * (double)scale);
    struct shortstr shown;

    snprintf(shown.text, sizeof shown.text, "%lld.%0*lld", scaled / scale, MIN(decimals, 3), scaled % scale);
    return shown;
}
