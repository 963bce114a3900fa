/*
 * Tasks are first placed one after another, each at its own best. That is the answer for a lone
 * task, and often provably so for several; only otherwise does backtracking start.
 */
#include "solver/decide.h"

#include <limits.h>
#include <stdlib.h>

#include "solver/assign/realize.h"
#include "solver/cluster/host.h"
#include "solver/search/team.h"

struct decision {
    const struct host_usage *usage;
    const struct job_spec *job;
    struct placement *placement;
    struct arena arena;
    struct effort effort;
    struct stock stock;
    struct team team;
    int count;
};

static bool has_hard_policy(const struct task *task)
{
    for (int policy = POLICY_RESTRICTED; policy <= POLICY_SINGLE_SWITCH; policy++)
        if (task_has_policy(task, (enum policy)policy))
            return true;
    return false;
}

/* Lower goes first: listed CPUs, then whole cores before threads, and the fussy and the large early. */
static int64_t urgency(const berth_machine *machine, const struct task *task)
{
    int64_t size = task->unit == COUNT_UNSTATED ? 1 : range_least(&task->count);
    int64_t class = task->cpu_list ? 0 : task->smt == SMT_SHARE ? 2 : 1;

    return ((class * 2 + !has_hard_policy(task)) << 40) - size * cpus_per_count(machine, task);
}

static int by_urgency(const void *one, const void *other, void *context)
{
    const struct decision *decision = context;
    const struct member *left = one;
    const struct member *right = other;
    const berth_machine *machine = decision->usage->machine;
    int order = compare(urgency(machine, &decision->job->tasks[left->task_index]),
                        urgency(machine, &decision->job->tasks[right->task_index]));

    if (!order)
        order = compare(left->task_index, right->task_index);
    return order ? order : compare(left->part, right->part);
}

/* Entries of a list that ask for the same are copies, which need not be tried in each other's places. */
static int first_alike(const struct job_spec *job, int index)
{
    enum { MOST_COMPARED = 64 };

    for (int i = 0; i < MIN(index, MOST_COMPARED); i++)
        if (tasks_are_alike(&job->tasks[i], &job->tasks[index]))
            return i;
    return index;
}

static bool line_up(struct decision *decision)
{
    const struct job_spec *job = decision->job;
    struct team *team = &decision->team;
    struct member *members = team->members = arena_array(&decision->arena, struct member, job->total);

    if (!members)
        return false;
    for (int i = 0; i < job->task_count; i++)
        for (int copy = 0, task = first_alike(job, i); copy < job->tasks[i].copies; copy++, team->count++)
            members[team->count] = (struct member){task, team->count, 1};
    qsort_r(members, (size_t)team->count, sizeof *members, by_urgency, decision);
    for (int i = team->count - 2; i >= 0; i--)
        if (members[i].task_index == members[i + 1].task_index)
            members[i].copies_left += members[i + 1].copies_left;
    return true;
}

/* A fresh stock, and a grant with empty parts. */
static bool start_over(struct decision *decision, bool clear_placement)
{
    struct placement *placement = decision->placement;

    if (clear_placement) {
        placement->tasks = arena_array(&placement->arena, struct task_alloc, decision->job->total);
        placement->notes = (struct strings){0};
    }
    return placement->tasks &&
           stock_init(&decision->stock, decision->usage, decision->job, &decision->arena, &decision->effort);
}

/* A range leaves the tasks after it their least, and shares what is over with the other ranges. */
static int fair_count(const struct team *team, int index)
{
    const struct stock *stock = team->stock;
    const struct task *own = &stock->job->tasks[team->members[index].task_index];
    int64_t spare = stock_free_cpus(stock);
    int64_t ranges = 0;

    if (own->unit == COUNT_UNSTATED || range_is_exact(&own->count) || own->least || index == team->count - 1)
        return INT_MAX;
    for (int i = index; i < team->count; i += team->members[i].copies_left) {
        const struct task *task = &stock->job->tasks[team->members[i].task_index];
        bool stated = task->unit != COUNT_UNSTATED;

        spare -= (stated ? range_least(&task->count) : 1) * cpus_per_count(stock->machine, task) *
                 team->members[i].copies_left;
        ranges += stated && !range_is_exact(&task->count) && !task->least ? team->members[i].copies_left : 0;
    }
    return (int)(range_least(&own->count) +
                 MAX(spare, 0) / MAX(ranges, 1) / cpus_per_count(stock->machine, own));
}

static bool place_member(struct decision *decision, int index)
{
    struct team *team = &decision->team;
    struct lone_query query = {team->members[index].task_index, team->ambition, fair_count(team, index), 0};
    struct task_alloc *part = &decision->placement->tasks[team->members[index].part];
    struct arena_mark mark = arena_mark(&decision->arena);
    struct lone_result result;
    struct choice choice;
    bool placed = lone_search(team->stock, query, &result) &&
                  lone_choose(team->stock, &result, &team->kept, &choice) &&
                  realize(team->stock, &choice, 1, &part, decision->placement);

    if (placed) {
        score_add(&team->best, &result.score, 1);
        decision->count = result.goal.count;
    }
    arena_rewind(&decision->arena, mark);
    return placed;
}

static void realize_team(struct decision *decision)
{
    const struct team *team = &decision->team;
    struct task_alloc **parts = arena_array(&decision->arena, struct task_alloc *, team->count);

    if (!parts || !start_over(decision, true))
        return;
    for (int i = 0; i < team->count; i++)
        parts[i] = &decision->placement->tasks[team->members[i].part];
    realize(team->stock, team->choices, team->count, parts, decision->placement);
}

static void search(struct decision *decision)
{
    struct team *team = &decision->team;
    struct outlook outlook;

    team->found = true;
    for (int i = 0; i < team->count && team->found; i++)
        team->found = place_member(decision, i);
    if (team->count == 1 || (team->found && team->ambition == ANY_PLACEMENT))
        return;
    if (!start_over(decision, false) || !team_outlook(team, 0, 0, &outlook))
        return;
    /* Bettering a placement is worth less waiting than finding one. */
    if (team->found)
        decision->effort.steps_left = MIN(decision->effort.steps_left, SEARCH_STEPS / 10);
    if (!team->found || score_compare(&team->best, &outlook.all, STEPS) > 0)
        team_search(team, &outlook.all);
    if (team->choices && !decision->arena.failed)
        realize_team(decision);
}

/* Each task is placed as a job of its own. With unlike tasks, another order might have fitted where this one
 * does not. */
static berth_status decide_apart(struct host_usage *room, const struct job_spec *job, enum ambition ambition,
                                 int64_t steps, struct placement *placement, struct search_result *verdict,
                                 berth_error *error)
{
    struct task_alloc *parts = arena_array(&placement->arena, struct task_alloc, job->total);
    struct strings notes = {0};
    struct score score = {0};
    int placed = 0;

    *verdict =
        (struct search_result){.found = parts && job_suits_host(room->machine, job, NULL), .proven = true};
    for (int i = 0; i < job->task_count; i++) {
        struct task task = job->tasks[i];

        task.copies = 1;
        for (int copy = 0; copy < job->tasks[i].copies && verdict->found; copy++) {
            TRY(decide(room, &(struct job_spec){.tasks = &task, .task_count = 1, .total = 1}, ambition, steps,
                       placement, verdict, error));
            for (int note = 0; note < placement->notes.count; note++)
                strings_add(
                    &placement->arena, &notes,
                    arena_printf(&placement->arena, "task %d: %s", placed, placement->notes.item[note]));
            if (verdict->found)
                parts[placed++] = *placement->tasks;
            score_add(&score, &placement->score, 1);
            usage_book(room, placement);
        }
    }
    verdict->proven &= verdict->found || job->task_count == 1 || !placed;
    placement->tasks = parts;
    placement->task_count = verdict->found ? placed : 0;
    placement->notes = verdict->found ? notes : (struct strings){0};
    placement->score = score;
    placement->has_tasks = true;
    return placement->arena.failed ? fail_memory(error) : BERTH_OK;
}

berth_status decide(const struct host_usage *usage, const struct job_spec *job, enum ambition ambition,
                    int64_t steps, struct placement *placement, struct search_result *verdict,
                    berth_error *error)
{
    struct decision decision = {
        .usage = usage, .job = job, .placement = placement, .effort.steps_left = steps};
    struct host_usage room;

    if (job->exclusive_tasks && job->total > 1)
        return usage_copy(&room, usage, &placement->arena)
                   ? decide_apart(&room, job, ambition, steps, placement, verdict, error)
                   : fail_memory(error);

    decision.team = (struct team){.stock = &decision.stock, .ambition = ambition};
    placement->has_tasks = job->has_tasks;
    if (job_suits_host(usage->machine, job, NULL) && line_up(&decision) && start_over(&decision, true))
        search(&decision);
    bool failed = decision.arena.failed || decision.team.kept.failed || placement->arena.failed;
    *verdict =
        (struct search_result){decision.team.found && !failed, !decision.effort.cut_short, decision.count};
    placement->score = decision.team.best;
    placement->task_count = verdict->found ? job->total : 0;
    if (verdict->found)
        realize_exclusive(job, placement);
    else
        placement->notes = (struct strings){0};
    arena_free(&decision.team.kept);
    arena_free(&decision.arena);
    return failed ? fail_memory(error) : BERTH_OK;
}

/* Only a task that others follow has to be given its very cores. */
static berth_status decide_if_one_fits(const struct host_usage *usage, const struct job_spec *job,
                                       int64_t steps, struct search_result *verdict, berth_error *error)
{
    struct arena arena = {0};
    struct effort effort = {.steps_left = steps};
    struct stock stock;
    struct lone_result result;
    bool found = job_suits_host(usage->machine, job, NULL) &&
                 stock_init(&stock, usage, job, &arena, &effort) &&
                 lone_search(&stock, (struct lone_query){0, ANY_PLACEMENT, INT_MAX, 0}, &result);
    bool failed = arena.failed;

    *verdict = (struct search_result){found && !failed, !effort.cut_short, found ? result.goal.count : 0};
    arena_free(&arena);
    return failed ? fail_memory(error) : BERTH_OK;
}

berth_status decide_if_fits(const struct host_usage *usage, const struct job_spec *job, int64_t steps,
                            struct search_result *verdict, berth_error *error)
{
    if (job->total == 1)
        return decide_if_one_fits(usage, job, steps, verdict, error);
    CLEANUP(placement_free) struct placement scratch = {.machine = usage->machine};

    return decide(usage, job, ANY_PLACEMENT, steps, &scratch, verdict, error);
}
