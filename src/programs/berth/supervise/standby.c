/*
 * A keeper for a job that has no supervisor: one that was adopted, or whose supervisor has been killed. It is
 * not the parent of the job's processes, and finds them by their mark.
 */
#include <poll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "ledger/ledger.h"
#include "programs/berth/supervise/supervise.h"
#include "util/duration.h"

/* NULL once the grant has gone. berthd tells no token, so the moment of the grant stands in for it. */
static berth_answer *find_grant(berth_ledger *ledger, const struct job_record *record)
{
    CLEANUP(berth_answer_freep) berth_answer *found = NULL;

    if (berth_ledger_find(ledger, record->name, &found, NULL) != BERTH_OK ||
        found->grant.created != record->since)
        return NULL;
    found->grant.token = record->token;
    return TAKE(found);
}

/* Sleeps until a process of the job ends, for `timeout` at most. False at once if there is none. */
static bool await_exit(struct tree_roots roots, int timeout)
{
    CLEANUP(process_tree_free) struct process_tree tree = {0};

    process_tree_read(&tree, roots);
    if (!tree.count)
        return false;
    CLEANUP(closep) int process = (int)syscall(SYS_pidfd_open, (pid_t)tree.item->id.pid, 0);
    poll(&(struct pollfd){.fd = process, .events = POLLIN}, 1, timeout);
    return true;
}

/* The ledger has other signs of life than the mark, and so decides when a job is over. */
static bool is_over(berth_ledger *ledger, const struct job_record *record)
{
    const struct job_end end = job_end_of(record->name, record->token, REPORTER_JOINER, OUTCOME_UNKNOWN);

    ledger->ops->finish(ledger, &end, NULL);
    CLEANUP(berth_answer_freep) berth_answer *grant = record->joined ? NULL : find_grant(ledger, record);
    return !grant;
}

static void keep(berth_ledger *ledger, const struct job_record *record, const struct grant *grant)
{
    CLEANUP(checks_free) struct checks checks = {ledger, grant, {.marked_by = grant}, .error_stream = -1};
    int64_t deadline = grant->expires ? grant->expires * 1000 : FOREVER;

    checks_start(&checks);
    for (;;) {
        if (milliseconds_now() >= deadline) {
            checks_end_for_time(&checks);
            deadline = milliseconds_now() + OVERTIME_MS;
        }
        int pause = checks_run(&checks);
        pause = (int)MIN(pause < 0 ? WATCH_INTERVAL_MS : pause, MAX(deadline - milliseconds_now(), 0));
        if (await_exit(checks.roots, pause))
            continue;
        if (is_over(ledger, record))
            return;
        milliseconds_sleep(WATCH_INTERVAL_MS);
    }
}

static void stand_by(struct invocation *invocation, const struct job_record *record, int channel)
{
    CLEANUP(berth_answer_freep) berth_answer *grant = NULL;
    sigset_t all;

    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setsid();
    /* The other arguments are not needed any more. */
    invocation->state = invocation->state ? strdup(invocation->state) : NULL;
    invocation->has_resumed_queue = true;
    become_keeper(invocation->arguments);
    detach_from_caller();
    while (channel >= 0 && poll(&(struct pollfd){.fd = channel}, 1, -1) < 1)
        continue;
    if (!record->granted || open_ledger(invocation, 0) != BERTH_OK ||
        !(grant = find_grant(invocation->ledger, record)))
        return;
    leave_working_folder();
    keep(invocation->ledger, record, &grant->grant);
}

pid_t standby_start(struct invocation *invocation, const struct job_record *record, int channel,
                    int other_end)
{
    char name[16] = "";

    /* It has its name from the start, so that it is never taken for a part of the job. */
    prctl(PR_GET_NAME, name);
    prctl(PR_SET_NAME, KEEPER_NAME);
    pid_t child = fork();
    if (child == 0) {
        closep(&other_end);
        stand_by(invocation, record, channel);
        _exit(EXIT_SUCCESS);
    }
    prctl(PR_SET_NAME, name);
    return MAX(child, 0);
}
