#include "solver/search/goal.h"

#include <limits.h>

#include "solver/search/gpu_share.h"

static enum measure measure_of(const berth_machine *machine, const struct task *task)
{
    if (task->smt == SMT_SHARE || task->unit == COUNT_LISTED)
        return BY_THREAD;
    if (task->smt == SMT_OFF || !machine->uneven)
        return BY_CORE;
    return task->unit == COUNT_CPUS ? BY_FILL : BY_WEIGHT;
}

struct goal goal_start(const struct stock *stock, int task_index)
{
    const struct task *task = &stock->job->tasks[task_index];

    return (struct goal){.task = task, .task_index = task_index, .measure = measure_of(stock->machine, task)};
}

static void set_needs(const berth_machine *machine, struct goal *goal, int64_t mem)
{
    const struct task *task = goal->task;

    goal->mem = mem;
    goal->need_count = 0;
    if (mem)
        goal->needs[goal->need_count++] =
            (struct need){ORDINARY, BASE_PAGE, divide_up(mem, BASE_PAGE), task->memory_policy};
    for (int i = 0; i < task->huge_count; i++) {
        const struct huge_pages *huge = &task->huge[i];

        goal->needs[goal->need_count++] = (struct need){machine_find_pool(machine, huge->page_size),
                                                        huge->page_size, huge->count, task->huge_policy};
    }
}

static bool divides_evenly(const struct task *task, int amount)
{
    return amount % MAX(task->sockets, 1) == 0 && amount % MAX(task->numa_nodes, 1) == 0;
}

/* False if the shape does not divide the count, or the cores that it takes. */
static bool set_size(const berth_machine *machine, struct goal *goal, int count, int64_t mem)
{
    const struct task *task = goal->task;
    bool packed = task->unit == COUNT_CPUS && task->smt == SMT_ON && goal->measure == BY_CORE;

    goal->count = count;
    goal->units = packed ? (int)divide_up(count, machine->threads) : count;
    goal->per_socket = task->sockets ? goal->units / task->sockets : task->cores_per_socket;
    goal->per_node = task->numa_nodes ? goal->units / task->numa_nodes : 0;
    goal->widest = 0;
    set_needs(machine, goal, mem);
    return divides_evenly(task, count) && divides_evenly(task, goal->units) &&
           goal->units % MAX(task->cores_per_socket, 1) == 0;
}

static bool next_count(const struct stock *stock, struct goal *goal, int most)
{
    const struct task *task = goal->task;
    const struct range *range = &task->count;
    bool in_cpus = task_counts_cpus(task);
    int low = (int)range_least(range);
    int high = (int)MIN(range_most(range), MAX(most, low));

    if (high > low)
        high = MIN(high, in_cpus ? stock_free_cpus(stock) : stock_free_cores(stock));
    int step = task->least ? 1 : -1;
    int count = goal->cursor ? goal->cursor + step : task->least ? low : high;
    for (; count >= low && count <= high; count += step) {
        if (range_has(range, count) && set_size(stock->machine, goal, count, task->mem)) {
            goal->cursor = count;
            goal->rank = count * step;
            return true;
        }
    }
    return false;
}

/* The least number of cores that the shape divides. */
static int shape_step(const struct task *task)
{
    int sockets = MAX(MIN(task->sockets, MAX_IDS + 1), 1);
    int nodes = MAX(MIN(task->numa_nodes, MAX_NODES + 1), 1);
    int step = sockets;

    while (step % nodes)
        step += sockets;
    return step;
}

/* With no count, a job gets its GPUs' share, or else one core for each part of its shape. */
static bool next_unstated(const struct stock *stock, struct goal *goal)
{
    const struct task *task = goal->task;
    int step = shape_step(task);
    int cores = 0;
    int64_t mem = 0;

    if (!task_takes_gpus(task) ? goal->cursor++ > 0 : !gpu_share_next(stock, goal, &cores, &mem))
        return false;
    return set_size(stock->machine, goal, MAX(cores / step, 1) * step,
                    task->mem_stated || task->mem_kind != MEMORY_DRAM ? task->mem : mem);
}

bool goal_next(const struct stock *stock, struct goal *goal, int most)
{
    return goal->task->unit == COUNT_UNSTATED ? next_unstated(stock, goal) : next_count(stock, goal, most);
}

bool goal_smallest(const struct stock *stock, int task_index, struct goal *goal)
{
    *goal = goal_start(stock, task_index);
    const struct task *task = goal->task;

    if (task->unit == COUNT_UNSTATED) {
        bool valid = set_size(stock->machine, goal, shape_step(task), task->mem);

        for (struct goal next = *goal; goal_next(stock, &next, INT_MAX);)
            *goal = next;
        return valid;
    }
    int64_t least = range_least(&task->count);
    for (int64_t count = least; count <= MIN(range_most(&task->count), least + MAX_IDS); count++)
        if (range_has(&task->count, count) && set_size(stock->machine, goal, (int)count, task->mem))
            return true;
    return set_size(stock->machine, goal, (int)least, task->mem);
}

bool goal_may_misalign(const struct goal *goal)
{
    for (int i = 0; i < goal->need_count; i++)
        if (need_is_aligned(&goal->needs[i], true) && !need_is_aligned(&goal->needs[i], false))
            return true;
    return false;
}
