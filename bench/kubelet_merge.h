/* A baseline, not the kubelet: a model of its Topology Manager's method, written in C. */
#pragma once

#include "report/simulate/peers.h"

enum { MAX_MERGED_NODES = 8 };

/*
 * Lists the sets of nodes that suffice for each resource, tries every combination of one set for each, and
 * returns the best intersection as a mask. 0 if some resource has no set.
 */
unsigned kubelet_merge(const struct node_counts *now, const struct node_counts *idle);
