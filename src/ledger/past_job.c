#include "ledger/past_job.h"

int64_t past_job_cpu_seconds(const struct past_job *job)
{
    const struct idset cpus = grant_cpus(&job->grant);
    /* The bounds are against a damaged row. */
    int64_t seconds =
        MIN(MAX(job->ended, 0) - MIN(MAX(job->grant.created, 0), MAX(job->ended, 0)), INT32_MAX);

    return MAX(idset_count(&cpus) * seconds + MAX(MIN(job->grant.cpu_offset, INT64_MAX / 4), INT64_MIN / 4),
               0);
}

json_t *past_job_to_json(const struct past_job *job)
{
    if (past_job_has_run(job))
        return grant_to_json(&job->grant);
    return json_pack("{ssssss?}", "status", "waiting", "name", job->grant.name, "reason", job->reason);
}

berth_status past_job_from_json(const berth_machine *machine, const json_t *json, struct past_job *job,
                                berth_error *error)
{
    const char *status = json_string_value(json_object_get(json, "status"));
    struct arena *arena = &job->grant.placement.arena;

    if (status && word_is(status, "waiting")) {
        job->grant.placement.machine = machine;
        job->grant.name = arena_shown(arena, json_string_value(json_object_get(json, "name")));
        job->reason = arena_shown(arena, json_string_value(json_object_get(json, "reason")));
    } else {
        TRY(grant_from_json(machine, json, &job->grant, error));
    }
    if (arena->failed)
        return fail_memory(error);
    return job->grant.name ? BERTH_OK : fail(error, BERTH_FAILED, "a past job has no name");
}
