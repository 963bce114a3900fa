/* A host as Slurm counts it: equal sockets of equal cores, which are numbered as `slot` numbers them. */
#pragma once

#include "model/machine/machine.h"

/* The prefix of a second GRES for each kind of device, which gres.conf ties to the cores near it. */
#define LOCAL_GRES "local_"

struct slurm_view {
    int sockets, cores, threads; /* each within the one before */
    bool by_node;                /* whether NUMA nodes have to stand in for sockets */
};

/* False if its sockets or cores differ in size. The view then has one socket. */
bool slurm_view_of(const berth_machine *machine, struct slurm_view *view);

static inline int slurm_socket_of(const struct slurm_view *view, const struct core *core)
{
    return core->slot == NONE ? NONE : core->slot / view->cores;
}

/* All CPUs of the cores that have these numbers. False if the machine lacks one of them. */
bool slurm_cores_to_cpus(const berth_machine *machine, const struct idset *cores, struct idset *cpus);

/*
 * A GPU's index in Slurm, which sorts them by their device files: its place by minor number, or else by PCI
 * address. NONE for another kind, or a mere display adapter.
 */
int slurm_gpu_index(const berth_machine *machine, int device);

/* The device's Type in that second GRES. */
static inline const char *slurm_gres_type(const struct device *device)
{
    return device->parent ? device->parent : device->name;
}

/* A GPU's model as a Type, in small letters and with _ for a blank, as Slurm's AutoDetect has it. May be
 * NULL. */
const char *slurm_gpu_type(struct arena *arena, const struct device *gpu);

/* In MiB: the least memory that a node has for each of its CPUs. 0 for a host with none to give. */
int64_t slurm_memory_per_cpu(const berth_machine *host);
