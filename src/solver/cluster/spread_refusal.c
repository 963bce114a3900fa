/* Why a job's tasks cannot be shared out over the hosts. */
#include "solver/cluster/host.h"
#include "solver/cluster/spread.h"

static const char *find_shortage(const struct spread *spread, const char *when, struct arena *arena)
{
    const struct job_spec *job = &spread->job;

    for (int task = 0; task < job->task_count; task++) {
        int room = 0;

        for (int i = 0; i < spread->host_count && room < MAX_COUNT; i++)
            room += spread_room(spread, i)[task];
        if (room >= job->tasks[task].copies)
            continue;
        if (job->task_count == 1)
            return arena_printf(arena, "the hosts that it may use have room for %d of its %d %s%s", room,
                                job->total,
                                !spread->divides                 ? "tasks"
                                : job->tasks->unit == COUNT_CPUS ? "CPUs"
                                                                 : "cores",
                                when);
        return arena_printf(arena,
                            "the hosts that it may use have room for %d of the %d tasks of its entry %d%s",
                            room, job->tasks[task].copies, task + 1, when);
    }
    if (spread->host_count < range_least(&job->hosts))
        return arena_printf(arena, "it needs %d hosts, and %d can take a task%s",
                            (int)range_least(&job->hosts), spread->host_count, when);
    return arena_printf(arena,
                        "its %d tasks cannot be shared out as it asks over the %d hosts that can take one%s",
                        job->total, spread->host_count, when);
}

/* NULL if each task selects some host. */
static const char *find_unselected(const struct spread *spread, struct arena *arena)
{
    const berth_state *state = spread->state;
    const struct job_spec *job = &spread->job;
    const char *reason = NULL;

    for (const struct task *task = job->tasks; task < job->tasks + job->task_count && !reason; task++) {
        struct strbuf why = {0};
        bool selects = false;

        for (int i = 0; i < state->count && !selects; i++)
            selects = host_matches(state->hosts[i].machine, job->host, i ? NULL : &why) &&
                      host_matches(state->hosts[i].machine, task->host, i ? NULL : &why);
        if (!selects)
            reason = arena_printf(arena, "the request selects none of the %d hosts: %s", state->count,
                                  strbuf_string(&why));
        strbuf_free(&why);
    }
    return reason;
}

const char *explain_spread(const berth_state *state, const berth_job *job, bool when_idle,
                           struct arena *arena)
{
    CLEANUP(berth_state_freep) berth_state *idle = when_idle ? berth_state_new(state->machine) : NULL;
    CLEANUP(spread_free) struct spread spread = {0};

    if ((when_idle && !idle) || spread_init(&spread, when_idle ? idle : state, job, NULL) != BERTH_OK)
        return NULL;
    const char *reason = find_unselected(&spread, arena);
    return reason ? reason : find_shortage(&spread, when_idle ? "" : " now", arena);
}
