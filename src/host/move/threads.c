/* Giving the threads of a job their new CPUs. */
#include <errno.h>
#include <sched.h>

#include "host/move/move.h"

/* Each CPU that was lost has one that was gained for its successor, for as long as there are such. */
static struct idset translate(const struct idset *mask, const struct idset *from, const struct idset *to)
{
    struct idset lost = *from;
    struct idset gained = *to;
    struct idset result = *mask;
    int successor = NONE;

    if (idset_within(from, mask))
        return *to;
    idset_subtract(&lost, to);
    idset_subtract(&gained, from);
    idset_intersect(&result, to);
    idset_foreach (cpu, &lost) {
        if ((successor = idset_next(&gained, successor + 1)) < 0)
            break;
        if (idset_has(mask, cpu))
            idset_add(&result, successor);
    }
    return idset_is_empty(&result) ? *to : result;
}

static int task_holding(const struct placement *placement, const struct idset *mask)
{
    for (int task = 0; task < placement->task_count; task++)
        if (idset_within(mask, &placement->tasks[task].cpus))
            return task;
    return NONE;
}

static struct idset target_of(const struct thread_moves *moves, const struct idset *mask, int task)
{
    if (task == NONE)
        task = task_holding(moves->from, mask);
    if (task != NONE && task < MIN(moves->from->task_count, moves->to->task_count))
        return translate(mask, &moves->from->tasks[task].cpus, &moves->to->tasks[task].cpus);
    const struct idset from = placement_cpus(moves->from);
    const struct idset to = placement_cpus(moves->to);
    return translate(mask, &from, &to);
}

void thread_moves_add(struct thread_moves *moves, int64_t pid, int task)
{
    struct dir threads = process_threads(pid);
    struct idset mask;

    for (int64_t thread; dir_next_id(&threads, &thread);) {
        struct thread_move *grown = thread_affinity(thread, &mask)
                                        ? arena_grow(&moves->arena, moves->item, moves->count, sizeof *grown)
                                        : NULL;

        if (grown) {
            moves->item = grown;
            grown[moves->count++] = (struct thread_move){(pid_t)thread, target_of(moves, &mask, task)};
        }
    }
    moves->arena.failed |= threads.fault == ENOMEM;
}

berth_status thread_moves_apply(const struct thread_moves *moves, berth_error *error)
{
    berth_status status = moves->arena.failed ? fail_memory(error) : BERTH_OK;

    for (const struct thread_move *move = moves->item; move && move < moves->item + moves->count; move++)
        if (sched_setaffinity(move->thread, sizeof move->cpus, (const cpu_set_t *)&move->cpus) != 0 &&
            errno != ESRCH)
            status = fail_errno(error, BERTH_FAILED, "cannot move thread %d to %s", (int)move->thread,
                                idset_named("CPU", &move->cpus).text);
    return status;
}
