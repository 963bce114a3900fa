/* The readers of a loaded hwloc topology. Nothing outside topology*.c sees hwloc. */
#pragma once

#include <hwloc.h>

#include "model/machine/builder.h"

struct topology {
    hwloc_topology_t hwloc;
    struct machine_builder *builder;
    const char *sysfs; /* NULL if there is none to read */
};

berth_status topology_read_nodes(const struct topology *topology, berth_error *error);
berth_status topology_read_devices(const struct topology *topology, berth_error *error);

/* Leaves out ids that an idset cannot hold. */
void topology_ids(hwloc_const_bitmap_t bitmap, struct idset *ids);

/* The nodes of the builder's cores that lie in `cpus`. */
void topology_nodes_of(const struct topology *topology, hwloc_const_cpuset_t cpus, struct idset *nodes);

/* An info value that is fit to show, copied into the machine; or NULL. */
const char *topology_info(const struct topology *topology, hwloc_obj_t object, const char *key);
