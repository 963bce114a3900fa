/*
 * The sets of CPUs and nodes in hwloc's XML. hwloc can crash unless they agree with the nesting of
 * objects.
 */
#pragma once

#include "util/idset.h"

enum { SET_CPUS, SET_ALL_CPUS, SET_NODES, SET_ALL_NODES, SETS };

/* The attributes that hold them. */
extern const char *const set_names[SETS];

struct object_sets {
    struct idset set[SETS];
    struct idset cpus_of_children;
    bool shares_cpus; /* with its siblings, as memory does */
};

/* Hexadecimal words of 32 bits, the highest first, with commas between them. Inner ones may be empty. */
bool hwloc_set_parse(const char *text, struct idset *set);

/* Counts an object in with its parent, which is NULL for the root. Returns what is wrong with it, or NULL. */
const char *object_sets_attach(const struct object_sets *object, struct object_sets *parent);
