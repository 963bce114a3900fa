/* Ending a waiter, or a job with all its processes. */
#include <errno.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "ledger/members.h"
#include "ledger/queue.h"
#include "ledger/sql.h"

enum { PAUSE_NS = 20 * 1000 * 1000, GRACE_PAUSES = 250 };

/* Returns how many are left, or -1 with errno if one may not be signalled. */
static int signal_members(struct members *members, int signal)
{
    int left = 0;

    members_find(members);
    for (int i = 0; i < members->count; i++) {
        struct process now;

        if (members->item[i].pid == getpid() || !process_read(members->item[i].pid, &now) ||
            now.start != members->item[i].start)
            continue;
        if (kill((pid_t)now.pid, signal) != 0 && errno != ESRCH)
            return NONE;
        left++;
    }
    return left;
}

static berth_status end_processes(struct members *members, const char *name, berth_error *error)
{
    int left = signal_members(members, SIGTERM);

    for (int pauses = 0; left > 0 && pauses < 2 * GRACE_PAUSES; pauses++) {
        nanosleep(&(struct timespec){.tv_nsec = PAUSE_NS}, NULL);
        left = signal_members(members, pauses == 0 ? SIGCONT : pauses < GRACE_PAUSES ? 0 : SIGKILL);
    }
    if (left < 0)
        return fail_errno(error, BERTH_FAILED, "cannot end the job %s", name);
    if (members->arena.failed)
        return fail_memory(error);
    return left ? fail(error, BERTH_FAILED, "%d of the processes of %s did not end", left, name) : BERTH_OK;
}

static berth_status cancel_entry(berth_ledger *ledger, const struct entry *entry, berth_error *error)
{
    const char *name = entry->grant->name;
    struct members members = {.job = {.token = entry->grant->token, .processes = entry->processes}};

    if (!entry->grant->token)
        return fail(error, BERTH_INVALID, "\"%s\" is a named grant; berth release gives it up", name);
    if (entry->uid != geteuid() && geteuid() != 0)
        return fail(error, BERTH_FAILED, "\"%s\" is another user's job", name);
    berth_status status = end_processes(&members, name, error);
    bool found = members.count > 0;
    arena_free(&members.arena);
    /* A keeper that has only just started its job, or one in another PID namespace. */
    if (status == BERTH_OK && !found && lease_is_held(ledger->leases, entry->grant->token))
        return fail(error, BERTH_FAILED, "no process of %s can be seen from here", name);
    return status == BERTH_OK ? berth_ledger_finish(ledger, entry->grant, NONE, NONE, error) : status;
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
