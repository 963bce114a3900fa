/*
 * Whether a job still exists. No one sign is enough, so any of three keeps its grant:
 *  - its lease, a lock that all its processes inherit and the kernel drops with the last of them;
 *  - its first processes, known by start time as well as number;
 *  - any process with its token in the environment, for those that closed their descriptors.
 */
#pragma once

#include <dirent.h>

#include "ledger/ledger.h"

struct token {
    char text[17];
};

/*
 * Makes a token and locks its byte, for as long as any copy of `lease` is open. That descriptor is
 * the caller's to close, also after a failure, unless it is -1.
 */
berth_status lease_take(const berth_ledger *ledger, struct token *token, int *lease, berth_error *error);

bool lease_is_held(int leases, const char *token);

struct process {
    int64_t pid, parent;
    int64_t start; /* in clock ticks since boot */
};

/* False for a process that has ended, even if nobody has reaped it. */
bool process_read(int64_t pid, struct process *process);

/* Adds the process's NUL-separated variables. False, with errno, if they cannot be opened. */
bool process_environment(int64_t pid, struct text *environment);

/* The next number in /proc or a task folder, which may be NULL. False at its end, where it is closed. */
bool next_id(DIR *folder, int64_t *id);

/* Adds what identifies these processes within this boot. */
void text_add_processes(struct text *text, const pid_t *pids, size_t count);

struct job_marks {
    const char *token;
    const char *processes; /* may be NULL */
    uid_t uid;
    const struct idset *cpus;
};

/* Whether it is surely the job's: a first process, a child of its keeper, or one with its token. */
bool process_is_marked(const struct process *process, const struct job_marks *job);

/* For a job of this boot. `leases` may be -1. */
bool job_is_alive(int leases, const struct job_marks *job);
