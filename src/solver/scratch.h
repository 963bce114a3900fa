/* Temporary allocations in an arena, which last until the end of the enclosing block. */
#pragma once

#include "util/arena.h"
#include "util/cleanup.h"

struct scratch_scope {
    struct arena *arena;
    struct arena_mark mark;
};

static inline void scratch_scope_end(const struct scratch_scope *scope)
{
    arena_rewind(scope->arena, scope->mark);
}

/* Rewinds `arena` to its present position when the block is left. */
#define SCRATCH_SCOPE(arena)                                                                                 \
    CLEANUP(scratch_scope_end)                                                                               \
    __attribute__((unused)) struct scratch_scope scratch_scope = {arena, arena_mark(arena)}
