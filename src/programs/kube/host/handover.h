/*
 * What the agent and the gate tell each other, through two files beside the runtime's NRI socket. The agent
 * writes down what it has granted, for the gate to use while the agent is away. The gate holds a lock while
 * it serves the runtime. Neither file outlasts a reboot, and no container does either.
 */
#pragma once

#include <jansson.h>

#include "util/idset.h"

#define NRI_SOCKET "/var/run/nri/nri.sock"

/* The runtime takes a plugin's index and name from the name of its file. */
#define GATE_INDEX "99"
#define GATE_NAME "berth-gate"

struct handover {
    struct idset pool;  /* the CPUs that no grant holds; empty if that is unknown */
    struct idset nodes; /* the nodes that have memory for the pool; empty for all */
    json_t *pods;       /* an object with a key for the UID of each pod that has a grant; may be NULL */
};

static inline void handover_free(struct handover *handover)
{
    json_decref(handover->pods);
}

/* An empty one if there is no file. */
struct handover handover_read(const char *nri_socket);

/* Does nothing if the file has the same already. */
berth_status handover_write(const char *nri_socket, const struct handover *handover, berth_error *error);

/* The caller closes the descriptor to let go. -1 on failure. */
int gate_lock_take(const char *nri_socket);
bool gate_lock_is_held(const char *nri_socket);

/*
 * The CPUs for a container in the pool. One that came with a cpuset, as under OpenShift's workload
 * partitioning, stays within that if it can.
 */
struct idset pool_cpus_for(const struct idset *pool, const char *initial_cpus);
