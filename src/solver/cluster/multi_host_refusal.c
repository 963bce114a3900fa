/* Writes the reason why a job's tasks cannot be distributed over the hosts. */
#include "solver/cluster/host.h"
#include "solver/cluster/multi_host.h"

static const char *unit_name(const struct multi_host *multi)
{
    if (!multi->divides)
        return "tasks";
    return multi->spec.tasks->unit == COUNT_CPUS ? "CPUs" : "cores";
}

static const char *find_shortage(const struct multi_host *multi, const char *when, struct arena *arena)
{
    const struct job_spec *spec = &multi->spec;

    for (int task = 0; task < spec->task_count; task++) {
        int capacity = 0;

        for (int i = 0; i < multi->host_count && capacity < MAX_COUNT; i++)
            capacity += multi_host_capacity(multi, i)[task];
        if (capacity >= spec->tasks[task].copies)
            continue;
        if (spec->task_count == 1)
            return arena_printf(arena, "the hosts that it may use have room for %d of its %d %s%s", capacity,
                                spec->total, unit_name(multi), when);
        return arena_printf(arena,
                            "the hosts that it may use have room for %d of the %d tasks of its entry %d%s",
                            capacity, spec->tasks[task].copies, task + 1, when);
    }
    if (multi->host_count < range_least(&spec->hosts))
        return arena_printf(arena, "it needs %d hosts, and %d can take a task%s",
                            (int)range_least(&spec->hosts), multi->host_count, when);
    return arena_printf(arena,
                        "its %d tasks cannot be shared out as it asks over the %d hosts that can take one%s",
                        spec->total, multi->host_count, when);
}

/* The reason if some task selects no host, and otherwise NULL. */
static const char *find_unselected(const struct multi_host *multi, struct arena *arena)
{
    const berth_state *state = multi->state;
    const struct job_spec *spec = &multi->spec;
    const char *reason = NULL;

    for (const struct task *task = spec->tasks; task < spec->tasks + spec->task_count && !reason; task++) {
        CLEANUP(strbuf_free) struct strbuf why = {0};
        bool selects = false;

        for (int i = 0; i < state->count && !selects; i++)
            selects = host_matches(state->hosts[i].machine, spec->host, i ? NULL : &why) &&
                      host_matches(state->hosts[i].machine, task->host, i ? NULL : &why);
        if (!selects)
            reason = arena_printf(arena, "the request selects none of the %d hosts: %s", state->count,
                                  strbuf_string(&why));
    }
    return reason;
}

const char *explain_multi_host(const berth_state *state, const berth_job *job, bool when_idle,
                               struct arena *arena)
{
    CLEANUP(berth_state_freep) berth_state *idle = when_idle ? state_in_service(state->machine) : NULL;
    CLEANUP(multi_host_free) struct multi_host multi = {0};

    if ((when_idle && !idle) || multi_host_init(&multi, when_idle ? idle : state, job, NULL) != BERTH_OK)
        return NULL;
    const char *reason = find_unselected(&multi, arena);
    return reason ? reason : find_shortage(&multi, when_idle ? "" : " now", arena);
}
