/* Bringing a running job to a new placement. Every step may be repeated, so any process can finish a move. */
#pragma once

#include "host/track/members.h"

/* ---- relocate.c ---- */

/* The processes of a grant that `user` may touch, which for root are all. A failure shows in their arena. */
void members_of_user(struct members *members, uid_t user);

/* Whether the kernel would let the grant become `to`. */
berth_status relocate_check(const struct grant *from, const struct grant *to, berth_error *error);

/* Changes the cgroup, the threads' CPUs, the pages' nodes and the power settings. */
berth_status relocate(const struct grant *from, const struct grant *to, uid_t user, berth_error *error);

/* ---- overuse.c ---- */

struct overuse {
    int64_t used, limit; /* bytes; `used` is 0 if all fits */
    int64_t page_size;   /* 0 for ordinary memory */
};

/* Finds memory that the grant uses now and would not have in the new placement. */
berth_status overuse_find(const struct grant *grant, const struct placement *to, uid_t user,
                          struct overuse *overuse, berth_error *error);

/* ---- threads.c ---- */

struct thread_move {
    pid_t thread;
    struct idset cpus;
};

struct thread_moves {
    struct arena arena;
    const struct placement *from, *to;
    struct thread_move *item;
    int count;
};

static inline void thread_moves_free(struct thread_moves *moves)
{
    arena_free(&moves->arena);
}

/*
 * Notes where each thread of a process is to go. One that may use all of its task's CPUs gets all the new
 * ones, and one that is pinned stays pinned. If `task` is NONE, the thread's CPUs tell. A failure shows in
 * the arena.
 */
void thread_moves_add(struct thread_moves *moves, int64_t pid, int task);

/* A thread that has ended is no failure. */
berth_status thread_moves_apply(const struct thread_moves *moves, berth_error *error);

/* ---- pages.c ---- */

/* Migrates the pages of these processes to the nodes that are booked for their tasks, as far as the kernel
 * can. */
void pages_settle(const struct placement *placement, const struct process *processes, int count);

/* For memory that is bound to no node: migrates it from the nodes that have left the home. */
void pages_follow_home(const struct placement *from, const struct placement *to, int64_t pid);
