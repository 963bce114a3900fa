/* What hwloc does not record, read from a tree laid out as /sys is. */
#pragma once

#include "model/machine/builder.h"

/*
 * Replaces the node's huge pages with those configured now, if sysfs knows the node. False if memory
 * runs out.
 */
bool sysfs_huge_pages(const char *sysfs, struct builder_node *node);

/* The id of the node that the kernel puts a CPU in, or NONE. */
int sysfs_cpu_node(const char *sysfs, int cpu);

/* The PCI address of a VF's physical function, or NULL. */
const char *sysfs_vf_parent(const char *sysfs, const char *pci, struct arena *arena);

/* Fills in what a GPU's driver tells of it without waking the device. */
void sysfs_identify_gpu(const char *sysfs, struct device *gpu, struct arena *arena);

/* Huge pages included. */
bool sysfs_node_memory(const char *sysfs, int node_id, int64_t *bytes);
