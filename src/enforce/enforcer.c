#include "enforce/enforcer.h"

#include <stdlib.h>
#include <sys/resource.h>

static const struct driver affinity_driver = {.name = "affinity"};

static const struct driver *const drivers[] = {
    [ENFORCE_AFFINITY] = &affinity_driver,
    [ENFORCE_CGROUP] = &cgroup_driver,
};

static berth_status open_driver(berth_enforcer *enforcer, enum enforcement enforcement, berth_error *error)
{
    enforcer->driver = drivers[enforcement];
    return enforcer->driver->open ? enforcer->driver->open(enforcer, error) : BERTH_OK;
}

/* What a user asks for by name has to hold. The site's setting also covers hosts and users that cannot have
 * it. */
static berth_status choose(berth_enforcer *enforcer, const char *name, const berth_config *config,
                           berth_error *error)
{
    int asked = name ? word_index(name, enforcement_names) : NONE;
    berth_error why;

    if (name && asked == NONE)
        return fail(error, BERTH_INVALID, "unknown enforcement \"%s\"; %s", name,
                    word_advice(name, enforcement_names, word_count(enforcement_names)).text);
    if (name)
        return open_driver(enforcer, (enum enforcement)asked, error);
    if (open_driver(enforcer, config->enforcement, &why) == BERTH_OK)
        return BERTH_OK;
    strings_add(&enforcer->arena, &enforcer->caveats,
                arena_printf(&enforcer->arena, "the job is bound by affinity only: %s", why.message));
    return open_driver(enforcer, ENFORCE_AFFINITY, error);
}

berth_status berth_enforcer_open(const char *name, const berth_config *config, berth_enforcer **enforcer,
                                 berth_error *error)
{
    berth_enforcer *opened = calloc(1, sizeof *opened);

    *enforcer = NULL;
    if (!opened)
        return fail_memory(error);
    opened->job_lock = -1;
    berth_status status = choose(opened, name, config, error);
    if (status == BERTH_OK && opened->arena.failed)
        status = fail_memory(error);
    if (status == BERTH_OK)
        *enforcer = opened;
    else
        berth_enforcer_close(opened);
    return status;
}

const char *berth_enforcer_name(const berth_enforcer *enforcer)
{
    return enforcer->driver->name;
}

const char *berth_enforcer_caveat(const berth_enforcer *enforcer, size_t index)
{
    return index < (size_t)enforcer->caveats.count ? enforcer->caveats.item[index] : NULL;
}

berth_status berth_enforcer_prepare(berth_enforcer *enforcer, const berth_answer *job, berth_error *error)
{
    if (!job->token)
        return fail(error, BERTH_INVALID, "this answer is not a job's grant");
    return enforcer->driver->prepare ? enforcer->driver->prepare(enforcer, job, error) : BERTH_OK;
}

berth_status berth_enforcer_enter(const berth_enforcer *enforcer, const berth_answer *job, size_t task,
                                  berth_error *error)
{
    /* Entering a cpuset resets affinity and remaps the memory policy, so those come second. */
    if (enforcer->driver->enter)
        TRY(enforcer->driver->enter(enforcer, task, error));
    return berth_answer_bind(job, task, error);
}

int64_t berth_enforcer_peak_memory(const berth_enforcer *enforcer)
{
    struct rusage usage;
    int64_t bytes;

    if (enforcer->driver->peak_memory && enforcer->driver->peak_memory(enforcer, &bytes))
        return bytes;
    return getrusage(RUSAGE_CHILDREN, &usage) == 0 ? usage.ru_maxrss * KIB : NONE;
}

void berth_enforcer_close(berth_enforcer *enforcer)
{
    if (!enforcer)
        return;
    if (enforcer->driver && enforcer->driver->finish)
        enforcer->driver->finish(enforcer);
    arena_free(&enforcer->arena);
    free(enforcer);
}
