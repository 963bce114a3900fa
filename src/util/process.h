/* What /proc tells of a process. */
#pragma once

#include "util/dir.h"
#include "util/idset.h"

struct process {
    int64_t pid, parent;
    int64_t start; /* in clock ticks since boot */
};

/* What changes as it runs. */
struct process_usage {
    char name[16];
    int64_t threads;
    int64_t resident_pages; /* shared ones and file cache too */
    int64_t faults;
    int64_t own_ticks, ticks; /* of CPU time, without and with the children that it has reaped */
    int cpu;                  /* that it last ran on */
    bool is_running, is_kernel;
};

/* False for a process that has ended, even if nobody has reaped it. */
bool process_read(int64_t pid, struct process *process);

/* Likewise. */
bool process_read_usage(int64_t pid, struct process *process, struct process_usage *usage);

/*
 * Its share of the memory that the kernel cannot drop, in bytes: anonymous and shared memory, in RAM or in
 * swap. A page that N processes map counts 1/N. NONE if the caller may not see that, or before Linux 5.3.
 * This walks the page tables, and takes milliseconds for each GiB.
 */
int64_t process_proportional_memory(int64_t pid);

/* Its resident anonymous memory in bytes, which it may share with others; 0 if it has ended. */
int64_t process_anonymous_memory(int64_t pid);

/* Adds the process's NUL-separated variables. False, with errno, if they cannot be opened. */
bool process_environment(int64_t pid, struct strbuf *environment);

/* Looks for a short text in them, with no memory from the heap. It fails likewise. */
bool process_search_environment(int64_t pid, const char *text, bool *found);

/* Whether it runs as this user in every respect, and so is not a set-user-ID program. */
bool process_belongs_to(int64_t pid, uid_t uid);

/* A list in its status file, such as Mems_allowed_list. */
bool process_id_list(int64_t pid, const char *key, struct idset *ids);

/* A line of its limits file, such as "Max open files". NONE if it is unlimited or cannot be read. */
int64_t process_soft_limit(int64_t pid, const char *name);

/* Its cgroup v2, as a path from the root of the hierarchy. */
bool process_cgroup(int64_t pid, char *path, size_t size);

/* 0 if it cannot be told. A `pid` of 0 is the caller. */
int64_t process_pid_namespace(int64_t pid);

/* Of one thread; 0 is the calling one. */
bool thread_affinity(int64_t thread, struct idset *cpus);

/* For dir_next_id(). */
struct dir process_threads(int64_t pid);
