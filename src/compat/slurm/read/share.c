/* What Slurm charges on one host for so many of a job's tasks. */
#include "compat/slurm/numbering.h"
#include "compat/slurm/read/layout.h"

/* A host as Slurm counts it, without what is reserved. */
struct supply {
    int sockets, cores, threads;
    int64_t mem;
};

static struct supply supply_of(const berth_machine *host)
{
    struct supply supply = {0};
    struct slurm_view view;

    if (!host)
        return (struct supply){MAX_COUNT, MAX_COUNT, 1, MAX_SIZE};
    slurm_view_of(host, &view);
    supply.sockets = view.sockets;
    supply.threads = host->counts_cores ? 1 : view.threads;
    for (int i = 0; i < host->core_count; i++)
        supply.cores += core_is_grantable(host, &host->cores[i]);
    for (const struct node *node = host->nodes; node < host->nodes + host->node_count; node++)
        supply.mem += node->kind == MEMORY_DRAM ? node->capacity[ORDINARY] * BASE_PAGE : 0;
    return supply;
}

bool share_is_possible(const struct layout *layout, const berth_machine *host)
{
    const struct demand *demand = layout->demand;
    struct slurm_view view;

    slurm_view_of(host, &view);
    int64_t per_socket = (int64_t)view.cores * view.threads;
    /* Slurm wants room for as many tasks as --ntasks-per-socket allows, even if the job has fewer. */
    if (demand->tasks_per_socket > per_socket ||
        MAX((int64_t)demand->tasks_per_socket * demand->cpus_per_task, demand->least_cpus) >
            (int64_t)view.sockets * view.cores * share_threads(layout, host))
        return false;
    return view.sockets >= demand->sockets && view.cores >= demand->cores && view.threads >= demand->threads;
}

bool host_has_gpu_models(const berth_machine *host)
{
    for (int i = 0; i < host->device_count; i++)
        if (host->devices[i].model)
            return true;
    return false;
}

int share_devices(const struct gres_demand *gres, const berth_machine *host)
{
    bool by_property =
        gres->type && !host_has_gpu_models(host) && strings_find(&host->properties, gres->type) != NONE;
    int kind = strings_find(&host->kinds, gres->kind);
    int count = 0;

    for (int i = 0; i < host->device_count; i++)
        count += device_is_selected(&host->devices[i], kind, by_property ? NULL : gres->type);
    return count;
}

static int tasks_per_core(const struct layout *layout)
{
    return layout->demand->tasks_per_core ? layout->demand->tasks_per_core
                                          : layout->partition->one_task_per_core;
}

int share_threads(const struct layout *layout, const berth_machine *host)
{
    const struct demand *demand = layout->demand;
    int64_t threads = host && !host->counts_cores ? host->threads : 1;

    if (tasks_per_core(layout))
        threads = MIN(threads, (int64_t)tasks_per_core(layout) * MAX(demand->cpus_per_task, 1));
    return (int)(demand->threads ? MIN(threads, demand->threads) : threads);
}

static bool takes_whole_host(const struct layout *layout, const struct share *share)
{
    return share->host && (layout->demand->exclusive || layout->partition->unit == ALLOCATES_HOSTS);
}

static const char *count_devices(const struct layout *layout, struct share *share, int *gpus)
{
    const struct demand *demand = layout->demand;
    const char *lack = NULL;

    for (int i = 0; i < demand->gres_count; i++) {
        const struct gres_demand *gres = &demand->gres[i];
        int present = share->host ? share_devices(gres, share->host) : MAX_COUNT;
        int64_t wanted = MAX(MAX(gres->per_host, (int64_t)gres->per_task * share->tasks),
                             gres->total ? share->devices[i] : 0);

        if (MAX(wanted, 1) > present)
            lack = gres_is_gpu(gres) ? "GPUs" : "devices";
        share->devices[i] = takes_whole_host(layout, share) ? present : (int)MIN(wanted, MAX_COUNT);
        *gpus += gres_is_gpu(gres) ? share->devices[i] : 0;
    }
    return lack;
}

/* Saturates, so that a product of two large counts is refused and does not wrap. */
static int64_t times(int64_t bytes, int64_t count)
{
    return count && bytes > MAX_SIZE / count ? MAX_SIZE + 1 : bytes * count;
}

static int64_t mem_per_cpu(const struct layout *layout)
{
    return layout->demand->mem_stated ? layout->demand->mem_per_cpu : layout->partition->mem_per_cpu;
}

/* By how much MaxMemPerCPU multiplies the CPUs of each task. */
static int64_t cpu_ratio(const struct layout *layout)
{
    int64_t most = layout->partition->max_mem_per_cpu;

    return most ? MAX(divide_up(layout->demand->mem_per_cpu, most), 1) : 1;
}

/* The CPUs that MaxMemPerCPU makes a job take for its memory on each host. */
static int64_t cpus_for_memory(const struct layout *layout, const struct supply *supply)
{
    int64_t most = layout->partition->max_mem_per_cpu;

    return most ? divide_up(layout->demand->whole_memory ? supply->mem : layout->demand->mem_per_host, most)
                : 0;
}

static int64_t cpus_per_task(const struct layout *layout, const struct supply *supply)
{
    const struct demand *demand = layout->demand;
    int64_t each = MAX(demand->cpus_per_task, 1) * cpu_ratio(layout);

    if (demand->tasks_per_host)
        each = MAX(each, divide_up(cpus_for_memory(layout, supply), demand->tasks_per_host));
    return each;
}

bool share_is_raised(const struct layout *layout, const struct share *share)
{
    const struct supply supply = supply_of(share->host);

    return cpu_ratio(layout) > 1 ||
           cpus_for_memory(layout, &supply) > (int64_t)share->tasks * MAX(layout->demand->cpus_per_task, 1);
}

static const char *count_cpus(const struct layout *layout, const struct supply *supply, int gpus,
                              struct share *share)
{
    const struct demand *demand = layout->demand;
    int threads = share_threads(layout, share->host);
    int64_t each = cpus_per_task(layout, supply);
    /* A job of several tasks is charged for all that --ntasks-per-node allows. Memory adds whole tasks' CPUs.
     */
    int tasks = MAX(share->tasks, demand->tasks == 1 ? 0 : demand->tasks_per_host);
    int64_t cpus = MAX(MAX(each * tasks, (int64_t)demand->cpus_per_gpu * gpus),
                       cpus_for_memory(layout, supply) / each * each);
    int64_t cores =
        MAX(divide_up(cpus, threads), tasks_per_core(layout) == 1 ? tasks * divide_up(each, threads) : 0);
    int per_socket = demand->tasks_per_socket;
    bool fits = true;

    /* Slurm applies this limit to a socket's cores, so tasks that share a core can pass it. */
    if (per_socket) {
        share->sockets =
            share->tasks > per_socket && !(share->tasks % per_socket) ? share->tasks / per_socket : 0;
        fits = demand->tasks_per_host
                   ? divide_up(share->tasks, per_socket) <= supply->sockets
                   : divide_up(cores, divide_up(per_socket * each, threads)) <= supply->sockets;
        share->sockets = share->sockets <= supply->sockets ? share->sockets : 0;
    }
    if (share->host && layout->partition->unit == ALLOCATES_SOCKETS)
        cores = divide_up(cores, MAX(supply->cores / supply->sockets, 1)) * (supply->cores / supply->sockets);
    fits &= cores <= supply->cores;
    share->cores = takes_whole_host(layout, share) ? supply->cores : (int)MIN(cores, MAX_COUNT);
    share->cpus = layout->partition->unit == ALLOCATES_CPUS && !takes_whole_host(layout, share)
                      ? (int)MIN(cpus, MAX_COUNT)
                      : share->cores * supply->threads;
    return fits ? NULL : "CPUs";
}

static const char *count_memory(const struct layout *layout, const struct supply *supply, int gpus,
                                struct share *share)
{
    const struct demand *demand = layout->demand;
    const struct partition_settings *partition = layout->partition;
    int64_t cpus = demand->threads ? MIN(share->cpus, (int64_t)share->cores * demand->threads) : share->cpus;

    if (demand->mem_stated ? demand->whole_memory : partition->whole_memory)
        share->mem = share->host ? supply->mem : 0;
    else if (mem_per_cpu(layout))
        share->mem = times(divide_up(mem_per_cpu(layout) / MIB, cpu_ratio(layout)) * MIB, cpus);
    else if (demand->mem_stated)
        share->mem = MAX(demand->mem_per_host, times(demand->mem_per_gpu, gpus));
    else
        share->mem = partition->mem_per_host;
    bool fits = share->mem <= supply->mem;
    share->mem = MIN(share->mem, MAX_SIZE);
    return fits ? NULL : "memory";
}

const char *share_complete(const struct layout *layout, struct share *share)
{
    const struct supply supply = supply_of(share->host);
    int gpus = 0;
    const char *devices = count_devices(layout, share, &gpus);
    const char *cpus = count_cpus(layout, &supply, gpus, share);
    const char *memory = count_memory(layout, &supply, gpus, share);

    return devices ? devices : cpus ? cpus : memory;
}
