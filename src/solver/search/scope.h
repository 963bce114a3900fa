/*
 * The socket, L3, group and switch that a task's single- policies confine it to. These levels need
 * not nest with nodes or with each other, so the search tries each combination in turn.
 */
#pragma once

#include "solver/search/sized_task.h"

/* NONE where the task is not confined. */
struct scope {
    int socket, l3, group, fabric;
    /* Under isolate-memory: the one node to share with other jobs, or NONE to use only unused nodes. */
    int shared_node;
};

extern const struct scope whole_machine;

/* These two step through the task's scopes. Each returns false if there are no more. */
bool scope_first(const struct inventory *inventory, const struct sized_task *sized, struct scope *scope);
bool scope_next(const struct inventory *inventory, const struct sized_task *sized, struct scope *scope);

/* Whether something that sits on `node` may serve a resource with this policy. */
bool scope_admits_node(const berth_machine *machine, const struct scope *scope, enum policy policy, int node);

/* Whether the task may use a core class, a node's pages, or a device class. */
bool scope_admits_cores(const struct inventory *inventory, const struct sized_task *sized,
                        const struct scope *scope, const struct core_class *core_class);
bool scope_admits_memory(const struct inventory *inventory, const struct sized_task *sized,
                         const struct scope *scope, const struct mem_req *mem_req, int node);
bool scope_admits_devices(const struct inventory *inventory, const struct sized_task *sized,
                          const struct scope *scope, const struct device_req *req, int device_class);

/* The free units of a core class. */
int core_class_units(const struct core_class *core_class, enum measure measure);
