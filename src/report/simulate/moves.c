#include "report/simulate/moves.h"

#include "solver/cluster/host.h"
#include "solver/move/rebalance.h"

struct host_plan {
    struct rebalance plan;
    struct running_job **jobs; /* by mover */
};

static void host_plan_free(struct host_plan *host_plan)
{
    rebalance_free(&host_plan->plan);
}

/* One node with no unmet preference is as good as a place gets, unless the job wants to spread. */
static bool could_be_better(const struct placement *placement)
{
    return placement->notes.count || placement->score.step[STEP_WIDTH] != placement->task_count;
}

static bool host_plan_init(struct host_plan *host_plan, struct running_jobs running,
                           const berth_machine *host, bool to_improve)
{
    struct rebalance *plan = &host_plan->plan;

    plan->movers = arena_array(&plan->arena, struct mover, running.count);
    host_plan->jobs = arena_array(&plan->arena, struct running_job *, running.count);
    for (struct running_job *one = running.item; one < running.item + running.count && !plan->arena.failed;
         one++) {
        const struct placement *placement = &one->grant->grant.placement;
        struct mover *mover = &plan->movers[plan->count];

        if (placement->machine != host || !one->job->spec.movable || one->job->request->ops ||
            (to_improve && !could_be_better(placement)))
            continue;
        resident_init(&mover->resident, placement, job_on_host(one->job, host), NULL, &plan->arena);
        mover->score = placement->score;
        mover->is_scored = true;
        host_plan->jobs[plan->count++] = one;
    }
    return !plan->arena.failed && usage_copy(&plan->usage, &running.state->hosts[host->index], &plan->arena);
}

static void carry_out(const struct host_plan *host_plan, struct running_jobs running)
{
    const struct rebalance *plan = &host_plan->plan;

    for (int i = 0; i < plan->count; i++)
        if (plan->movers[i].target)
            state_unbook(running.state, plan->movers[i].resident.placement);
    for (int i = 0; i < plan->count; i++) {
        struct mover *mover = &plan->movers[i];

        if (!mover->target)
            continue;
        running.stats->moves++;
        running.stats->moved_bytes +=
            (double)bytes_moved(mover->resident.placement, &mover->target->grant.placement);
        state_book(running.state, &mover->target->grant.placement);
        answer_replace(&host_plan->jobs[i]->grant, TAKE(mover->target));
    }
}

berth_status moves_make_room(struct running_jobs running, const berth_job *job, berth_answer **grant,
                             berth_error *error)
{
    for (int i = 0; i < running.state->count && !*grant && !job->request->ops; i++) {
        const berth_machine *host = running.state->hosts[i].machine;
        CLEANUP(host_plan_free) struct host_plan host_plan = {0};

        if (!job_on_host(job, host) || !job_suits_host(host, &job->spec, NULL))
            continue;
        if (!host_plan_init(&host_plan, running, host, false))
            return fail_memory(error);
        TRY(rebalance_make_room(&host_plan.plan, "", &job_on_host(job, host)->spec, grant, error));
        carry_out(&host_plan, running);
    }
    return BERTH_OK;
}

berth_status moves_improve(struct running_jobs running, const berth_machine *host, berth_error *error)
{
    CLEANUP(host_plan_free) struct host_plan host_plan = {0};

    if (!host_plan_init(&host_plan, running, host, true))
        return fail_memory(error);
    TRY(rebalance_improve(&host_plan.plan, error));
    carry_out(&host_plan, running);
    return BERTH_OK;
}
