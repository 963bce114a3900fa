/* The names by which communication libraries know a network device of the live host. */
#pragma once

#include "util/arena.h"

/* Only what can carry traffic now: a library that is pointed at a dead port fails, where it would have found
 * another. */
struct nic_ports {
    struct strings rdma;       /* active ports, as "mlx5_0:1" */
    struct strings interfaces; /* those that are up and have an address */
};

/* Adds those of the device with this PCI address. `sysfs` is where that is mounted. A failure shows in the
 * arena. */
void nic_ports_find(const char *sysfs, const char *pci, struct arena *arena, struct nic_ports *ports);
