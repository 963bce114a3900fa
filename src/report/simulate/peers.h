/* Models of other allocators, for a simulation to compare with. None of them is the real thing. */
#pragma once

#include "model/alloc/answer.h"
#include "model/alloc/usage.h"

enum peer {
    PEER_FIRST_FIT,
    PEER_KUBELET_NONE,
    PEER_KUBELET_BEST_EFFORT,
    PEER_KUBELET_RESTRICTED,
    PEER_KUBELET_SINGLE_NODE,
    PEER_KUBELET_EXCLUDE_TOPOLOGY,
    PEER_TORQUE,
};

/* Each starts with "model:". NULL ends them. */
extern const char *const peer_names[];

/* Indexes of the resources: cores, the pages of each pool, and the devices of each device request. */
enum {
    CORES,
    FIRST_POOL,
    FIRST_DEVICE_REQ = FIRST_POOL + MAX_POOLS,
    RESOURCES = FIRST_DEVICE_REQ + MAX_DEVICE_REQS
};

/* Those from `first` to before `end`. */
struct resource_span {
    int first, end;
};

struct node_counts {
    const berth_machine *machine;
    const struct host_usage *usage;
    const struct task *task;
    int resources; /* that are in use */
    int64_t need[RESOURCES];
    int64_t (*free)[RESOURCES]; /* by node. A device counts on each node that it is local to */
    int64_t total[RESOURCES];   /* free on the host */
};

/* `cores` stands for a count that the task leaves open. False if memory runs out. */
bool count_by_node(const struct host_usage *usage, const struct task *task, int cores, struct arena *arena,
                   struct node_counts *counts);

/* Whether a node has the first so many resources. */
bool node_suffices(const struct node_counts *counts, int node, int resources);

/* Here and below, nodes go by index. */
bool device_is_on(const berth_machine *machine, int device, const struct idset *nodes);
bool set_suffices(const struct node_counts *counts, const struct idset *nodes, struct resource_span span);

/*
 * Of the sets of so many nodes that suffice, the lowest when read as a binary number, as the kubelet
 * orders them.
 */
bool first_set(const struct node_counts *counts, int width, struct resource_span span, struct idset *nodes);

/* The first set of the least width, which it returns; 0 if no set suffices. */
int narrowest_set(const struct node_counts *counts, struct resource_span span, struct idset *nodes);

/* What the job asks for that no model can give, for a message; NULL if there is nothing. */
const char *peers_unsupported(const struct job_spec *spec);

/* Leaves `grant` NULL if the model refuses. Fails only if memory runs out. */
berth_status peer_place(enum peer peer, const struct host_usage *usage, const struct task *task, int cores,
                        berth_answer **grant, berth_error *error);
