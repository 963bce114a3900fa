#include "host/enforcement.h"

#include <string.h>

#include "host/cgroup/cgroup.h"

static const struct driver affinity_driver = {.name = "affinity"};

static const struct driver *const drivers[] = {
    [ENFORCE_AFFINITY] = &affinity_driver,
    [ENFORCE_CGROUP] = &cgroup_driver,
};

static const struct driver *driver_of(const struct grant *grant)
{
    for (size_t i = 0; i < LENGTH(drivers) && grant->enforcement; i++)
        if (strcmp(grant->enforcement, drivers[i]->name) == 0)
            return drivers[i];
    return &affinity_driver;
}

berth_status enforcement_check(const struct enforce_opts *opts, berth_error *error)
{
    bool needs_cgroup = opts->flags & (BERTH_ENFORCE_CGROUP | BERTH_ISOLATE);

    if (needs_cgroup && opts->flags & BERTH_ENFORCE_AFFINITY)
        return fail(error, BERTH_INVALID,
                    "affinity cannot keep other processes off a job's cores; cgroup can");
    return needs_cgroup ? cgroup_driver.check(opts->flags & BERTH_ISOLATE, opts->caller, error) : BERTH_OK;
}

static berth_status try_driver(struct grant *grant, enum enforcement enforcement, bool isolate, pid_t caller,
                               berth_error *error)
{
    const struct driver *driver = drivers[enforcement];

    if (driver->choose)
        TRY(driver->choose(grant, isolate, caller, error));
    grant->enforcement = driver->name;
    grant->isolated = isolate;
    return grant->placement.arena.failed ? fail_memory(error) : BERTH_OK;
}

static void add_caveat(struct grant *grant, const char *what, const berth_error *why)
{
    strings_add(&grant->placement.arena, &grant->caveats,
                arena_printf(&grant->placement.arena, "%s: %s", what, why->message));
}

berth_status enforcement_choose(struct grant *grant, const struct enforce_opts *opts, berth_error *error)
{
    berth_error why;

    grant->cgroup = NULL;
    grant->filters_devices = false;
    grant->caveats = (struct strings){0};
    TRY(enforcement_check(opts, error));
    /* A site that isolates all jobs keeps load balancing, without which unpinned threads share one CPU. */
    grant->unbalanced = opts->flags & BERTH_ISOLATE;
    if (opts->flags & BERTH_ISOLATE)
        return try_driver(grant, ENFORCE_CGROUP, true, opts->caller, error);
    if (opts->flags & BERTH_ENFORCE_AFFINITY)
        return try_driver(grant, ENFORCE_AFFINITY, false, opts->caller, error);
    if (opts->isolate_if_possible) {
        if (try_driver(grant, ENFORCE_CGROUP, true, opts->caller, &why) == BERTH_OK)
            return BERTH_OK;
        add_caveat(grant, "other processes are not kept off the job's cores", &why);
    }
    if (opts->flags & BERTH_ENFORCE_CGROUP)
        return try_driver(grant, ENFORCE_CGROUP, false, opts->caller, error);
    if (opts->cgroup_if_at_hand && subtree_is_at_hand() &&
        try_driver(grant, ENFORCE_CGROUP, false, opts->caller, NULL) == BERTH_OK)
        return BERTH_OK;
    if (try_driver(grant, opts->usual, false, opts->caller, &why) == BERTH_OK)
        return BERTH_OK;
    add_caveat(grant, "the job is bound by affinity only", &why);
    return try_driver(grant, ENFORCE_AFFINITY, false, opts->caller, error);
}

berth_status enforcement_apply(const struct grant *grant, const struct attach_args *attach,
                               berth_error *error)
{
    const struct driver *driver = driver_of(grant);

    return driver->apply ? driver->apply(grant, attach, error) : BERTH_OK;
}

berth_status enforcement_update(const struct grant *grant, berth_error *error)
{
    const struct driver *driver = driver_of(grant);

    return driver->update ? driver->update(grant, error) : BERTH_OK;
}

int enforcement_task_of(const struct grant *grant, int64_t pid)
{
    const struct driver *driver = driver_of(grant);

    return driver->task_of ? driver->task_of(grant, pid) : NONE;
}

int64_t enforcement_memory_in_use(const struct grant *grant, int task, int64_t page_size)
{
    const struct driver *driver = driver_of(grant);

    return driver->memory_in_use ? driver->memory_in_use(grant, task, page_size) : NONE;
}

int64_t enforcement_cpu_time(const struct grant *grant)
{
    const struct driver *driver = driver_of(grant);

    return driver->cpu_time ? driver->cpu_time(grant) : 0;
}

bool enforcement_is_occupied(const struct grant *grant)
{
    const struct driver *driver = driver_of(grant);

    return driver->is_occupied && driver->is_occupied(grant);
}

int64_t enforcement_peak_memory(const struct grant *grant)
{
    const struct driver *driver = driver_of(grant);

    return driver->peak_memory ? driver->peak_memory(grant) : NONE;
}

int64_t enforcement_oom_kills(const struct grant *grant)
{
    const struct driver *driver = driver_of(grant);

    return driver->oom_kills ? driver->oom_kills(grant) : 0;
}

void enforcement_kill(const struct grant *grant)
{
    const struct driver *driver = driver_of(grant);

    if (driver->kill)
        driver->kill(grant);
}

void enforcement_undo(const struct grant *grant)
{
    const struct driver *driver = driver_of(grant);

    if (driver->undo)
        driver->undo(grant);
}
