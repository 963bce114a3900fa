/*
 * A keeper for a job that has no supervisor: one that was adopted, or whose supervisor has been killed. It is
 * not the parent of the job's processes, and finds them by their mark.
 */
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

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

static int64_t deadline_of(const struct grant *grant, int64_t not_before)
{
    return grant->expires ? MAX(grant->expires * 1000, not_before) : FOREVER;
}

/* The ledger does not know this keeper, so no signal tells it of a change. */
static void keep(berth_ledger *ledger, const struct job_record *record, struct grant *grant)
{
    CLEANUP(checks_free)
    struct checks checks = {ledger, grant, {.marked_by = grant}, .error_stream = -1, .alert_until = FOREVER};
    int64_t not_before = 0;

    checks_start(&checks);
    for (;;) {
        if (milliseconds_now() >= deadline_of(grant, not_before))
            follow_grant(&checks);
        if (milliseconds_now() >= deadline_of(grant, not_before)) {
            checks_end_for_time(&checks);
            not_before = milliseconds_now() + OVERTIME_MS;
        }
        int pause = checks_run(&checks);
        pause = (int)MIN(pause < 0 ? WATCH_INTERVAL_MS : pause,
                         MAX(deadline_of(grant, not_before) - milliseconds_now(), 0));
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

struct job_record *standby_start_detached(struct invocation *invocation)
{
    struct job_record *record =
        mmap(NULL, sizeof *record, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int status = 0;
    int ends[2];

    if (record == MAP_FAILED || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return NULL;
    pid_t child = fork();
    if (child == 0)
        _exit(standby_start(invocation, record, ends[0], ends[1]) ? EXIT_SUCCESS : EXIT_FAILURE);
    if (child > 0)
        waitpid(child, &status, 0);
    return child > 0 && status == 0 ? record : NULL;
}
