/* The order of the steps of a move. */
#include "host/cgroup/isolation.h"
#include "host/cgroup/user_scope.h"
#include "host/move/move.h"
#include "host/power.h"
#include "host/watch/watch.h"

void members_of_user(struct members *members, uid_t user)
{
    int kept = 0;

    if (grant_is_job(members->grant) || members->grant->joined)
        members_find(members);
    for (int i = 0; i < members->count; i++)
        if (user == 0 || process_belongs_to(members->item[i].pid, user))
            members->item[kept++] = members->item[i];
    members->count = kept;
}

berth_status relocate_check(const struct grant *from, const struct grant *to, berth_error *error)
{
    const struct idset released = placement_held_cpus(&from->placement);

    return to->isolated && to->cgroup ? isolation_check(to, &released, error) : BERTH_OK;
}

/* A CPU that the job keeps must not get its usual latency back, even for a moment. */
static berth_status move_power(const struct grant *from, const struct grant *to, berth_error *error)
{
    const struct idset kept = placement_held_cpus(&to->placement);
    struct task_alloc lost = {.held = placement_held_cpus(&from->placement)};
    struct grant left = {.placement = {.machine = from->placement.machine, .tasks = &lost, .task_count = 1},
                         .power = from->power};

    idset_subtract(&lost.held, &kept);
    power_restore(&left);
    return power_apply(to, error);
}

/* The threads are read first, since a change of the cpuset changes their CPUs. */
static berth_status move_threads(const struct grant *from, const struct grant *to,
                                 const struct members *members, berth_error *error)
{
    CLEANUP(thread_moves_free) struct thread_moves moves = {.from = &from->placement, .to = &to->placement};

    for (int i = 0; i < members->count; i++)
        thread_moves_add(&moves, members->item[i].pid, enforcement_task_of(to, members->item[i].pid));
    TRY(enforcement_update(to, error));
    return thread_moves_apply(&moves, error);
}

berth_status relocate(const struct grant *from, const struct grant *to, uid_t user, berth_error *error)
{
    CLEANUP(members_free) struct members members = {.grant = to};

    TRY(move_power(from, to, error));
    if (placement_equal(&from->placement, &to->placement))
        return BERTH_OK;
    members_of_user(&members, user);
    if (members.arena.failed)
        return fail_memory(error);
    TRY(move_threads(from, to, &members, error));
    /* Again, for what was started before its parent had moved. With several tasks, its CPUs would mislead. */
    members_of_user(&members, user);
    if (to->placement.task_count == 1)
        TRY(move_threads(from, to, &members, error));
    for (int i = 0; i < members.count; i++) {
        if (!to->cgroup && watch_memory_limit(from) != watch_memory_limit(to))
            TRY(user_scope_set_limit((pid_t)members.item[i].pid, watch_memory_limit(to), error));
        pages_follow_home(&from->placement, &to->placement, members.item[i].pid);
    }
    pages_settle(&to->placement, members.item, members.count);
    return BERTH_OK;
}
