/*
 * What hwloc found on the live host, kept in memory between runs: discovery costs many times all the rest of
 * a launch. The kernel counts each arrival, departure and renaming of a device, CPU or block of memory, so
 * one number tells whether the copy still holds. Memory and huge pages change without that, and are read
 * anew.
 */
#pragma once

#include "model/machine/builder.h"

struct cache_key {
    char text[256]; /* empty if there can be no cache */
};

/* To be taken before discovery, so that a change during it outdates the result. */
struct cache_key cache_key_now(void);

/* Fills an empty builder, but for what the caller is allowed. False leaves it empty. */
bool cache_load(const struct cache_key *key, struct machine_builder *builder);

/* A failure only costs the next run its time. */
void cache_save(const struct cache_key *key, const struct machine_builder *builder);
