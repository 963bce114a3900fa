#include "solver/search/sized_task.h"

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

struct sized_task sized_task_start(const struct inventory *inventory, int task_index)
{
    const struct task *task = &inventory->spec->tasks[task_index];

    return (struct sized_task){
        .task = task, .task_index = task_index, .measure = measure_of(inventory->machine, task)};
}

static void set_mem_reqs(const berth_machine *machine, struct sized_task *sized, int64_t mem)
{
    const struct task *task = sized->task;

    sized->mem = mem;
    sized->mem_req_count = 0;
    if (mem)
        sized->mem_reqs[sized->mem_req_count++] =
            (struct mem_req){ORDINARY, BASE_PAGE, divide_up(mem, BASE_PAGE), task->memory_policy};
    for (int i = 0; i < task->huge_count; i++) {
        const struct huge_pages *huge = &task->huge[i];

        sized->mem_reqs[sized->mem_req_count++] = (struct mem_req){
            machine_find_pool(machine, huge->page_size), huge->page_size, huge->count, task->huge_policy};
    }
}

static bool divides_evenly(const struct task *task, int amount)
{
    return amount % MAX(task->sockets, 1) == 0 && amount % MAX(task->numa_nodes, 1) == 0;
}

/* False if the shape does not divide the count, or does not divide the cores that the count takes. */
static bool set_size(const berth_machine *machine, struct sized_task *sized, int count, int64_t mem)
{
    const struct task *task = sized->task;
    bool packed = task->unit == COUNT_CPUS && task->smt == SMT_ON && sized->measure == BY_CORE;

    sized->count = count;
    sized->units = packed ? (int)divide_up(count, machine->threads) : count;
    sized->per_socket = task->sockets ? sized->units / task->sockets : task->cores_per_socket;
    sized->per_node = task->numa_nodes ? sized->units / task->numa_nodes : 0;
    sized->width_limit = 0;
    set_mem_reqs(machine, sized, mem);
    return divides_evenly(task, count) && divides_evenly(task, sized->units) &&
           sized->units % MAX(task->cores_per_socket, 1) == 0;
}

static bool next_count(const struct inventory *inventory, struct sized_task *sized, int max_count)
{
    const struct task *task = sized->task;
    const struct range *range = &task->count;
    bool in_cpus = task_counts_cpus(task);
    int low = (int)range_least(range);
    int high = (int)MIN(range_most(range), MAX(max_count, low));

    if (high > low)
        high = MIN(high, in_cpus ? inventory_free_cpus(inventory) : inventory_free_cores(inventory));
    int step = task->least ? 1 : -1;
    int preferred = task->least ? low : high;
    for (int count = sized->cursor ? sized->cursor + step : preferred; count >= low && count <= high;
         count += step) {
        if (range_has(range, count) && set_size(inventory->machine, sized, count, task->mem)) {
            sized->cursor = count;
            sized->rank = (int)count_rank(task, count);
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

/*
 * A task that states no count gets its GPUs' share of the cores, or else the fewest that its shape divides.
 */
static bool next_unstated(const struct inventory *inventory, struct sized_task *sized)
{
    const struct task *task = sized->task;
    int step = shape_step(task);
    int cores = 0;
    int64_t mem = 0;
    bool has_next =
        task_takes_gpus(task) ? gpu_share_next(inventory, sized, &cores, &mem) : sized->cursor++ == 0;

    if (!has_next)
        return false;
    return set_size(inventory->machine, sized, MAX(cores / step, 1) * step,
                    task->mem_stated || task->mem_kind != MEMORY_DRAM ? task->mem : mem);
}

bool sized_task_next(const struct inventory *inventory, struct sized_task *sized, int max_count)
{
    return sized->task->unit == COUNT_UNSTATED ? next_unstated(inventory, sized)
                                               : next_count(inventory, sized, max_count);
}

bool sized_task_smallest(const struct inventory *inventory, int task_index, struct sized_task *sized)
{
    *sized = sized_task_start(inventory, task_index);
    const struct task *task = sized->task;

    if (task->unit == COUNT_UNSTATED) {
        bool valid = set_size(inventory->machine, sized, shape_step(task), task->mem);

        for (struct sized_task next = *sized; sized_task_next(inventory, &next, INT_MAX);)
            *sized = next;
        return valid;
    }
    int64_t least = range_least(&task->count);
    for (int64_t count = least; count <= MIN(range_most(&task->count), least + MAX_IDS); count++)
        if (range_has(&task->count, count) && set_size(inventory->machine, sized, (int)count, task->mem))
            return true;
    return set_size(inventory->machine, sized, (int)least, task->mem);
}

bool sized_task_may_misalign(const struct sized_task *sized)
{
    for (int i = 0; i < sized->mem_req_count; i++)
        if (mem_req_is_aligned(&sized->mem_reqs[i], true) && !mem_req_is_aligned(&sized->mem_reqs[i], false))
            return true;
    return false;
}
