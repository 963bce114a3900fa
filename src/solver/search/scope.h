/*
 * The socket, L3, group and switch that a task's single- policies confine it to. These levels need
 * not nest with nodes or with each other, so the search tries each combination in turn.
 */
#pragma once

#include "solver/search/goal.h"

/* NONE where the task is not confined. */
struct scope {
    int socket, l3, group, fabric;
    /* Under isolate-memory: the one node to share with other jobs, or NONE to use only unused nodes. */
    int shared_node;
};

extern const struct scope whole_machine;

bool scope_first(const struct stock *stock, const struct goal *goal, struct scope *scope);
bool scope_next(const struct stock *stock, const struct goal *goal, struct scope *scope);

/* Whether something that sits on `node` may serve a resource with this policy. */
bool scope_admits_node(const berth_machine *machine, const struct scope *scope, enum policy policy, int node);

/* Whether the goal may draw on a bin, on a node's pool, or on a lot. */
bool scope_admits_bin(const struct stock *stock, const struct goal *goal, const struct scope *scope,
                      const struct bin *bin);
bool scope_admits_source(const struct stock *stock, const struct goal *goal, const struct scope *scope,
                         const struct need *need, int node);
bool scope_admits_lot(const struct stock *stock, const struct goal *goal, const struct scope *scope,
                      const struct device_req *req, int lot);

/* The units that a bin could give. */
int bin_room(const struct bin *bin, enum measure measure);
