/* What a keeper does while its job runs: it holds the job to its CPUs, its memory and its time. */
#include <stdio.h>

#include "host/irq/interrupts.h"
#include "host/pages/pages.h"
#include "ledger/ledger.h"
#include "programs/berth/supervise/supervise.h"
#include "util/duration.h"

/* The shortest time between two looks at a node that is nearly full. */
enum { MIN_GLANCE_MS = 50 };

void checks_restart(struct checks *checks)
{
    int64_t now = milliseconds_steady();

    checks_free(checks);
    checks->watch = (struct watch){.grant = checks->grant};
    /* The job's processes keep their raised score until the next check lowers it. */
    const struct overdraft before = checks->overdraft;
    overdraft_init(&checks->overdraft, checks->grant);
    checks->overdraft.is_first_victim = before.is_first_victim;
    checks->overdraft.usual_score = before.usual_score;
    checks->next_bookings = 0;
    checks->next_glance = checks->overdraft.shares ? now + MIN_GLANCE_MS : FOREVER;
    checks->next_check = checks->overdraft.shares || checks->grant->isolated || checks->settles_pages ||
                                 watch_is_needed(checks->grant) || watch_memory_limit(checks->grant)
                             ? now + WATCH_INTERVAL_MS
                             : FOREVER;
}

void checks_start(struct checks *checks)
{
    const struct grant *grant = checks->grant;

    checks->cgroup_oom_kills = checks->roots.marked_by ? enforcement_oom_kills(grant) : 0;
    checks->host_oom_kills = checks->has_user_scope ? host_oom_kills() : NONE;
    checks->settles_pages =
        grant->movable && (!grant->cgroup || grant->launched) && grant->placement.machine->node_count > 1;
    /* A grant that was joined may have changed before this keeper was known to it. */
    checks->next_reload = checks->roots.marked_by ? milliseconds_steady() + WATCH_INTERVAL_MS : FOREVER;
    checks_restart(checks);
}

void checks_free(struct checks *checks)
{
    watch_free(&checks->watch);
    overdraft_free(&checks->overdraft);
}

static void kill_job(const struct checks *checks)
{
    CLEANUP(process_tree_free) struct process_tree tree = {0};

    process_tree_read(&tree, checks->roots);
    process_tree_signal(&tree, SIGKILL);
}

/* `used` is NONE if the kernel has done the counting. */
static void end_for_memory(struct checks *checks, int64_t used, bool is_over_limit)
{
    const struct grant *grant = checks->grant;
    const struct job_end end = job_end_of(grant->name, grant->token, REPORTER_WITNESS, OUTCOME_OUT_OF_MEMORY);
    int64_t limit = watch_memory_limit(grant);

    kill_job(checks);
    checks->outcome = OUTCOME_OUT_OF_MEMORY;
    if (!is_over_limit)
        dprintf(checks->error_stream, "berth: %s is out of memory: it used what other jobs have booked\n",
                grant->name);
    else if (used == NONE)
        dprintf(checks->error_stream, "berth: %s is out of memory: it reached its limit of %s\n", grant->name,
                size_rounded(limit).text);
    else
        dprintf(checks->error_stream, "berth: %s is out of memory: it used %s, and its limit is %s\n",
                grant->name, size_rounded(used).text, size_rounded(limit).text);
    /* The job's own supervisor reports its end. Any other keeper only adds the reason. */
    if (checks->roots.marked_by)
        checks->ledger->ops->finish(checks->ledger, &end, NULL);
}

static bool cgroup_has_killed(const struct checks *checks)
{
    return watch_memory_limit(checks->grant) &&
           enforcement_oom_kills(checks->grant) > checks->cgroup_oom_kills;
}

/* Asks seldom enough to keep the cost small, which is highest through berthd. */
static void update_bookings(struct checks *checks)
{
    enum { PAUSE_FACTOR = 500, RETRY_MS = 30 * 1000 };
    CLEANUP(berth_snapshot_freep) berth_snapshot *snapshot = NULL;
    int64_t start = milliseconds_steady();

    if (berth_ledger_snapshot(checks->ledger, &snapshot, NULL) != BERTH_OK) {
        checks->next_bookings = start + RETRY_MS;
        return;
    }
    overdraft_set_bookings(&checks->overdraft, snapshot->usage, snapshot->grants, snapshot->count);
    checks->next_bookings =
        start +
        MIN(MAX((milliseconds_steady() - start) * PAUSE_FACTOR, WATCH_INTERVAL_MS / 2), MAX_BOOKINGS_AGE_MS);
}

/* Some other kill must not explain a much later end of this job. But a large process takes a while to exit.
 */
static void note_host_oom_kills(struct checks *checks)
{
    enum { EXIT_MS = 10 * 1000 };
    int64_t now = milliseconds_steady();
    bool is_exposed = checks->has_user_scope || checks->overdraft.is_first_victim;

    if (!is_exposed && checks->host_oom_kills == NONE)
        return;
    int64_t kills = host_oom_kills();
    if (checks->host_oom_kills != NONE && kills > checks->host_oom_kills)
        checks->oom_explains_until = now + EXIT_MS;
    checks->host_oom_kills = is_exposed ? kills : NONE;
}

/* What looks like a breach may be a change of the grant that this keeper has not heard of yet. */
static void watch_job(struct checks *checks, struct process_tree *tree)
{
    if (watch_threads(checks->grant, tree, false)) {
        follow_grant(checks);
        watch_threads(checks->grant, tree, true);
    }
    watch_memory(&checks->watch, tree);
    if (checks->watch.over_limit && follow_grant(checks))
        watch_memory(&checks->watch, tree);
}

static void check(struct checks *checks, bool pressing)
{
    CLEANUP(process_tree_free) struct process_tree tree = {0};
    struct overdraft *overdraft = &checks->overdraft;

    if (watch_is_needed(checks->grant) || overdraft->shares || checks->settles_pages)
        process_tree_read(&tree, checks->roots);
    if (watch_is_needed(checks->grant))
        watch_job(checks, &tree);
    if (checks->settles_pages)
        follow_pages(checks, &tree);
    if (checks->watch.over_limit || cgroup_has_killed(checks)) {
        end_for_memory(checks, checks->watch.over_limit ? checks->watch.used : NONE, true);
        return;
    }
    note_host_oom_kills(checks);
    /* berthd does this for the jobs of other users. */
    if (checks->grant->isolated && geteuid() == 0 && milliseconds_steady() >= checks->next_steering) {
        interrupts_steer(NULL);
        checks->next_steering = milliseconds_steady() + STEER_INTERVAL_MS;
    }
    if (!overdraft->shares)
        return;
    if (milliseconds_steady() >= checks->next_bookings && overdraft_matters(overdraft, &tree))
        update_bookings(checks);
    overdraft_check(overdraft, &tree, pressing);
    if (checks->host_oom_kills == NONE)
        note_host_oom_kills(checks);
    if (overdraft->starves_others)
        end_for_memory(checks, NONE, false);
}

int checks_run(struct checks *checks)
{
    bool pressing = false;

    follow_run(checks);
    int64_t now = milliseconds_steady();
    if (now >= checks->next_glance) {
        int64_t pause = overdraft_glance(&checks->overdraft, &pressing);

        checks->next_glance = now + MIN(MAX(pause, MIN_GLANCE_MS), WATCH_INTERVAL_MS);
    }
    if (pressing || now >= checks->next_check) {
        /* Again and again, for a process that was forked during the kill. */
        if (checks->outcome == OUTCOME_OUT_OF_MEMORY)
            kill_job(checks);
        else
            check(checks, pressing);
        now = milliseconds_steady();
        checks->next_check = now + WATCH_INTERVAL_MS;
    }
    int64_t next = MIN(MIN(checks->next_glance, checks->next_check), checks->next_reload);
    return next == FOREVER ? -1 : (int)MAX(next - now, 0);
}

/* Outside a cgroup of berth's, only the host's count tells of such a kill, and it does not say whose it was.
 */
void checks_explain_exit(struct checks *checks, int exit_status)
{
    enum { KILLED = 128 + SIGKILL };

    if (checks->outcome)
        return;
    if (exit_status == KILLED)
        note_host_oom_kills(checks);
    if (cgroup_has_killed(checks))
        end_for_memory(checks, NONE, true);
    else if (exit_status == KILLED && milliseconds_steady() < checks->oom_explains_until)
        end_for_memory(checks, NONE, !checks->overdraft.is_first_victim && checks->has_user_scope);
}

void checks_end_for_time(struct checks *checks)
{
    const struct grant *grant = checks->grant;
    bool cancelled = false;

    checks->outcome = OUTCOME_TIMEOUT;
    dprintf(checks->error_stream, "berth: %s has reached its time limit\n", grant->name);
    /* The limit has to hold even if the ledger is out of reach. */
    if (checks->ledger->ops->cancel(checks->ledger, grant->name, grant->token, &cancelled, NULL) !=
            BERTH_OK ||
        !cancelled)
        kill_job(checks);
}
