/* Ending a waiter, or a job with all its processes. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "ledger/members.h"
#include "ledger/queue.h"
#include "ledger/sql.h"

enum { PAUSE_NS = 20 * 1000 * 1000, GRACE_PAUSES = 250 };

static void pause_briefly(void)
{
    nanosleep(&(struct timespec){.tv_nsec = PAUSE_NS}, NULL);
}

/* Returns how many took the signal. */
static int signal_members(struct members *members, int signal)
{
    int signalled = 0;

    members_find(members);
    for (int i = 0; i < members->count; i++) {
        const struct process *member = &members->item[i];
        struct process now;

        if (member->pid != getpid() && process_read(member->pid, &now) && now.start == member->start)
            signalled += kill((pid_t)member->pid, signal) == 0;
    }
    return signalled;
}

static void end_processes(struct members *members)
{
    int left = signal_members(members, SIGTERM);

    for (int pauses = 0; left && pauses < 2 * GRACE_PAUSES; pauses++) {
        pause_briefly();
        left = signal_members(members, pauses == 0 ? SIGCONT : pauses < GRACE_PAUSES ? 0 : SIGKILL);
    }
}

/* The job's keeper, and the job itself, cannot wait for its lease to go. */
static bool is_part_of_job(const struct members *members)
{
    struct process self;
    char mark[48];

    snprintf(mark, sizeof mark, " keeper=%d:", (int)getpid());
    return (members->job.processes && strstr(members->job.processes, mark)) ||
           (process_read(getpid(), &self) && members_have(members, &self));
}

static berth_status await_end(berth_ledger *ledger, const struct members *members, const berth_answer *job,
                              berth_error *error)
{
    for (int pauses = 0; job_is_alive(ledger->leases, &members->job); pauses++) {
        if (pauses == GRACE_PAUSES)
            return fail(error, BERTH_FAILED,
                        "%s keeps its grant: some process of it cannot be found or signalled from here",
                        job->name);
        pause_briefly();
    }
    return berth_ledger_finish(ledger, job, NONE, NONE, error);
}

static berth_status cancel_entry(berth_ledger *ledger, const struct entry *entry, berth_error *error)
{
    const char *name = entry->grant->name;
    struct members members = {.job = {.token = entry->grant->token, .processes = entry->processes}};
    berth_status status = BERTH_OK;

    if (!entry->grant->token)
        return fail(error, BERTH_INVALID, "\"%s\" is a named grant; berth release gives it up", name);
    if (entry->uid != geteuid() && geteuid() != 0)
        return fail(error, BERTH_FAILED, "\"%s\" is another user's job", name);
    end_processes(&members);
    if (members.arena.failed)
        status = fail_memory(error);
    else if (!is_part_of_job(&members))
        status = await_end(ledger, &members, entry->grant, error);
    arena_free(&members.arena);
    return status;
}

/* In one transaction with the look, or the waiter could become a job in between. */
static berth_status cancel_waiter(berth_ledger *ledger, const char *name, struct snapshot *snapshot,
                                  berth_error *error)
{
    TRY(snapshot_load(ledger, true, snapshot, error));
    const struct waiter *waiter = queue_find(snapshot, name);
    if (waiter && waiter->uid != geteuid() && geteuid() != 0)
        return fail(error, BERTH_FAILED, "\"%s\" is another user's request", name);
    return sql_run(ledger, "DELETE FROM waiters WHERE name = ?", &name, NULL, NULL, error);
}

berth_status berth_ledger_cancel(berth_ledger *ledger, const char *name, bool *cancelled, berth_error *error)
{
    struct snapshot snapshot;

    *cancelled = false;
    TRY(ledger_connect(ledger, false, error));
    if (!ledger->db)
        return BERTH_OK;
    TRY(sql_begin(ledger, TRANSACTION_WRITE, error));
    berth_status status = sql_end(ledger, cancel_waiter(ledger, name, &snapshot, error), error);
    const struct entry *entry = snapshot_find(&snapshot, name);
    if (status == BERTH_OK && entry)
        status = cancel_entry(ledger, entry, error);
    *cancelled = status == BERTH_OK && (entry || queue_find(&snapshot, name));
    snapshot_free(&snapshot);
    queue_announce(ledger);
    return status;
}
