#include "solver/search/stock.h"

#include <string.h>

/* The attributes of cores that some task's rules depend on. */
struct concerns {
    bool socket, l3, kind, exclusive, lists;
    struct idset listed;
};

static void find_concerns(const struct job_spec *job, struct concerns *concerns)
{
    for (int i = 0; i < job->task_count; i++) {
        const struct task *task = &job->tasks[i];

        concerns->socket |= task->sockets || task->cores_per_socket || task->exclusive == EXCLUSIVE_SOCKET ||
                            task_has_policy(task, POLICY_SINGLE_SOCKET);
        concerns->l3 |= task_has_policy(task, POLICY_SINGLE_L3);
        concerns->kind |= task->core_kind != NONE;
        concerns->exclusive |= task->exclusive != EXCLUSIVE_NONE;
        concerns->lists |= task->cpu_list != NULL;
        if (task->cpu_list)
            idset_unite(&concerns->listed, task->cpu_list);
    }
}

static int find_bin(struct stock *stock, struct bin like)
{
    for (int i = stock->bin_count - 1; i >= 0 && stock->bins[i].node == like.node; i--)
        if (memcmp(&stock->bins[i], &like, offsetof(struct bin, cores)) == 0)
            return i;
    struct bin *bins = arena_grow(stock->arena, stock->bins, stock->bin_count, sizeof like);
    if (!bins)
        return NONE;
    stock->bins = bins;
    bins[stock->bin_count] = like;
    return stock->bin_count++;
}

int stock_free_threads(const struct stock *stock, const struct core *core)
{
    int threads = 0;

    for (int i = 0; i < core->cpu_count; i++)
        threads += idset_has(&stock->machine->allowed_cpus, core->cpus[i]) &&
                   !idset_has(&stock->blocked, core->cpus[i]);
    return threads;
}

/* A CPU that a task lists is kept for that task, in a bin of its own. */
static void set_listed_aside(struct stock *stock, const struct core *core, struct bin like)
{
    for (int i = 0; i < core->cpu_count; i++) {
        int cpu = core->cpus[i];

        if (idset_has(&stock->blocked, cpu) || !idset_has(&stock->machine->allowed_cpus, cpu))
            continue;
        for (like.owner = 0; like.owner < stock->job->task_count; like.owner++) {
            const struct idset *list = stock->job->tasks[like.owner].cpu_list;
            int bin = list && idset_has(list, cpu) ? find_bin(stock, like) : NONE;

            if (bin != NONE) {
                stock->bins[bin].cpus++;
                idset_add(&stock->blocked, cpu);
            }
        }
    }
}

static void add_core(struct stock *stock, const struct concerns *concerns, int index)
{
    const struct core *core = &stock->machine->cores[index];
    struct bin like = {
        .node = core->node,
        .socket = concerns->socket ? core->socket : NONE,
        .l3 = concerns->l3 ? core->l3 : NONE,
        .kind = concerns->kind ? (int)core->kind : NONE,
        .size = core->usable,
        .owner = NONE,
    };

    if (concerns->lists && core_overlaps(core, &concerns->listed))
        set_listed_aside(stock, core, like);
    int bin = stock->bin_of_core[index] = core->usable ? find_bin(stock, like) : NONE;
    if (bin != NONE) {
        bool whole = !core_overlaps(core, &stock->blocked);

        stock->bins[bin].cores += whole;
        stock->bins[bin].cpus += whole ? core->usable : stock_free_threads(stock, core);
    }
}

static void fill_bins(struct stock *stock, const struct concerns *concerns)
{
    const berth_machine *machine = stock->machine;

    usage_blocked_cpus(stock->usage, &stock->blocked);
    for (int node = 0; node < machine->node_count; node++) {
        for (int i = 0; i < machine->nodes[node].core_count; i++)
            add_core(stock, concerns, machine->nodes[node].first_core + i);
        stock->first_bin[node + 1] = stock->bin_count;
        for (int pool = 0; pool < machine->pool_count; pool++)
            stock->pages[node][pool] = usage_free_pages(stock->usage, node, pool);
    }
}

static void find_idle(struct stock *stock)
{
    const berth_machine *machine = stock->machine;

    stock->idle_nodes = arena_array(stock->arena, bool, machine->node_count);
    stock->idle_sockets = arena_array(stock->arena, bool, machine->socket_count);
    if (!stock->idle_nodes || !stock->idle_sockets)
        return;
    memset(stock->idle_sockets, true, (size_t)machine->socket_count);
    for (int node = 0; node < machine->node_count; node++) {
        stock->idle_nodes[node] = !usage_memory_in_use(stock->usage, node);
        if (machine->nodes[node].socket != NONE)
            stock->idle_sockets[machine->nodes[node].socket] &= stock->idle_nodes[node];
    }
    for (int i = 0; i < machine->core_count; i++) {
        const struct core *core = &machine->cores[i];

        if (core_overlaps(core, &stock->usage->held_cpus))
            stock->idle_nodes[core->node] = stock->idle_sockets[core->socket] = false;
    }
}

/* Whether the job wants the device at all, and whether each of its wants treats `previous` the same. */
static bool is_wanted(const struct job_spec *job, const struct device *device, const struct device *previous,
                      bool *alike)
{
    bool wanted = false;

    *alike = previous && previous->locality == device->locality && previous->fabric == device->fabric;
    for (int i = 0; i < job->task_count; i++) {
        for (int j = 0; j < job->tasks[i].device_req_count; j++) {
            bool matches = device_req_matches(&job->tasks[i].device_reqs[j], device);

            wanted |= matches;
            *alike = *alike && matches == device_req_matches(&job->tasks[i].device_reqs[j], previous);
        }
    }
    return wanted;
}

static void fill_lots(struct stock *stock)
{
    const berth_machine *machine = stock->machine;

    for (int i = 0; i < machine->device_count; i++) {
        bool alike;

        stock->device_free[i] = usage_device_is_free(stock->usage, i);
        if (!is_wanted(stock->job, &machine->devices[i], i ? &machine->devices[i - 1] : NULL, &alike))
            continue;
        if (!alike) {
            struct lot *lots = arena_grow(stock->arena, stock->lots, stock->lot_count, sizeof *lots);

            if (!lots)
                return;
            stock->lots = lots;
            lots[stock->lot_count++] = (struct lot){.first = i};
        }
        stock->lots[stock->lot_count - 1].count++;
        stock->lots[stock->lot_count - 1].free += stock->device_free[i];
    }
}

bool stock_init(struct stock *stock, const struct host_usage *usage, const struct job_spec *job,
                struct arena *arena, struct effort *effort)
{
    const berth_machine *machine = usage->machine;
    struct concerns concerns = {0};

    *stock = (struct stock){
        .machine = machine,
        .usage = usage,
        .job = job,
        .arena = arena,
        .effort = effort,
        .first_bin = arena_array(arena, int, machine->node_count + 1),
        .bin_of_core = arena_array(arena, int, machine->core_count),
        .pages = arena_alloc(arena, (size_t)machine->node_count, sizeof *stock->pages),
        .device_free = arena_array(arena, bool, machine->device_count),
    };
    if (arena->failed)
        return false;
    find_concerns(job, &concerns);
    fill_bins(stock, &concerns);
    fill_lots(stock);
    if (concerns.exclusive)
        find_idle(stock);
    return !arena->failed;
}

int stock_free_cores(const struct stock *stock)
{
    int cores = 0;

    for (int i = 0; i < stock->bin_count; i++)
        cores += stock->bins[i].cores;
    return cores;
}

int stock_free_cpus(const struct stock *stock)
{
    int cpus = 0;

    for (int i = 0; i < stock->bin_count; i++)
        cpus += stock->bins[i].cpus;
    return cpus;
}
