/* Threads outside their grant, and strangers inside one. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "host/affinity.h"
#include "host/cgroup/cgroup.h"
#include "ledger/audit/audit.h"
#include "util/file.h"

static struct shortstr describe(int64_t pid)
{
    struct shortstr text;
    char name[64] = "";

    file_read_line(name, sizeof name, "/proc/%" PRId64 "/comm", pid);
    snprintf(text.text, sizeof text.text, "process %" PRId64 " (%s)", pid, name);
    return text;
}

static void check_process(struct audit *audit, const struct grant *grant, const struct process *process)
{
    const struct task_alloc *alloc = audit_task_of(audit, grant, process);
    struct idset strayed = {0};
    int threads = 0;
    int64_t thread;

    /* A container without CPUs of its own runs in the shared pool. */
    if (!alloc || idset_is_empty(&alloc->cpus))
        return;
    for (struct dir folder = process_threads(process->pid); dir_next_id(&folder, &thread);) {
        struct idset cpus;

        if (!thread_affinity(thread, &cpus) || idset_within(&cpus, &alloc->cpus))
            continue;
        threads++;
        idset_subtract(&cpus, &alloc->cpus);
        idset_unite(&strayed, &cpus);
    }
    struct finding *finding =
        threads ? audit_report(audit, "threads", grant, "%d thread%s of %s may run on %s, outside the grant",
                               threads, plural(threads), describe(process->pid).text,
                               idset_named("CPU", &strayed).text)
                : NULL;
    if (!finding)
        return;
    finding->cpus = strayed;
    if (audit_repairs(audit, process->pid))
        finding->repaired = affinity_move_threads(process->pid, &alloc->cpus, NULL) == BERTH_OK;
}

void audit_threads(struct audit *audit, int grant_index)
{
    for (int i = 0; i < audit->members[grant_index].count; i++)
        if (audit->members[grant_index].item[i].pid != audit->caller->pid)
            check_process(audit, &audit->snapshot->grants[grant_index], &audit->members[grant_index].item[i]);
}

static bool is_ancestor(const struct process *ancestor, struct process process)
{
    while (process.pid != ancestor->pid)
        if (!process_read(process.parent, &process))
            return false;
    return true;
}

/* Those that started the job may be confined to its very CPUs, and only wait for it. */
static bool belongs_there(const struct members *members, const struct process *process)
{
    for (int i = 0; i < members->count; i++)
        if (is_ancestor(process, members->item[i]))
            return true;
    return false;
}

/* berthd leaves it asleep in the job's scope, which an isolated job's CPUs confine. */
static bool is_sentinel(int64_t pid)
{
    char path[64];
    char name[32];
    struct stat folder;

    snprintf(path, sizeof path, "/proc/%" PRId64, pid);
    return stat(path, &folder) == 0 && folder.st_uid == 0 &&
           file_read_line(name, sizeof name, "%s/comm", path) && strcmp(name, SENTINEL_NAME) == 0;
}

/* With no isolation, any process may pass over a job's cores. One that is confined to them lives there. */
static bool is_confined_to(int64_t pid, const struct idset *held)
{
    bool confined = false;
    int64_t thread;

    for (struct dir folder = process_threads(pid); dir_next_id(&folder, &thread);) {
        struct idset cpus;

        confined |= thread_affinity(thread, &cpus) && idset_within(&cpus, held);
    }
    return confined;
}

static void find_strangers(struct audit *audit, int grant_index)
{
    const struct grant *grant = &audit->snapshot->grants[grant_index];
    const struct task_alloc *total = placement_total(&grant->placement, &audit->arena);
    struct process self;
    int64_t pid;

    if (!total || idset_within(&audit->machine->allowed_cpus, &total->held) ||
        !process_read(audit->caller->pid, &self))
        return;
    for (struct dir folder = dir_open("/proc"); dir_next_id(&folder, &pid);) {
        struct process process;
        char command[2] = "";

        /* The kernel's own threads have no command line. */
        if (!is_confined_to(pid, &total->held) ||
            !file_read_line(command, sizeof command, "/proc/%" PRId64 "/cmdline", pid) || !*command ||
            !process_read(pid, &process) || belongs_there(&audit->members[grant_index], &process) ||
            is_ancestor(&process, self) || is_sentinel(pid))
            continue;
        struct finding *finding = audit_report(
            audit, "stranger", grant, "%s is not the job's, and is confined to its CPUs", describe(pid).text);
        if (finding)
            finding->broken = false;
    }
}

void audit_strangers(struct audit *audit)
{
    for (int grant_index = 0; grant_index < audit->snapshot->count; grant_index++)
        if (audit->members[grant_index].count && audit->usages[grant_index].complete)
            find_strangers(audit, grant_index);
}
