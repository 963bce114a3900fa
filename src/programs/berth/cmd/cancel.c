/* berth cancel and berth qdel: end jobs, and requests that wait. */
#include <signal.h>
#include <sys/wait.h>

#include "programs/berth/queue/batch.h"
#include "programs/berth/queue/slurm.h"

/* Each may take its grace to end, so they are cancelled side by side. */
static berth_status cancel_in_ledger(struct invocation *invocation, struct spool *spool,
                                     const struct strings *names)
{
    bool all_ended = true;
    bool cancelled;
    int status;

    spool_disconnect(spool);
    close_ledger(invocation);
    fflush(stdout);
    signal(SIGCHLD, SIG_DFL);
    for (int i = 0; i < names->count; i++) {
        pid_t child = names->count > 1 ? fork() : -1;

        if (child > 0)
            continue;
        berth_status result = open_ledger(invocation, 0);
        if (result == BERTH_OK)
            result = berth_ledger_cancel(invocation->ledger, names->item[i], &cancelled, &invocation->error);
        if (child == 0)
            _exit(result == BERTH_OK ? EXIT_SUCCESS : report_failure(invocation, result));
        close_ledger(invocation);
        TRY(result);
    }
    while (names->count > 1 && wait(&status) > 0)
        all_ended &= status == 0;
    return all_ended ? BERTH_OK
                     : fail(&invocation->error, BERTH_FAILED, "not all of the jobs were cancelled");
}

struct cancelling {
    struct arena arena;
    struct spool spool;
    struct strings in_ledger;
    struct strings lines; /* what to say */
    bool has_spooled;
};

static void cancelling_free(struct cancelling *cancelling)
{
    spool_close(&cancelling->spool);
    arena_free(&cancelling->arena);
}

static void add_active(struct cancelling *cancelling, const struct job_list *active,
                       struct spool_target target)
{
    for (const struct spool_job *job = active->item; job < active->item + active->count; job++)
        if (job->grant_name &&
            (!target.submission || (target.submission == job->target.submission &&
                                    (target.index == NO_INDEX || target.index == job->target.index))))
            strings_intern(&cancelling->arena, &cancelling->in_ledger,
                           arena_string(&cancelling->arena, job->grant_name));
}

/* A job may wait in the ledger before the spool's cancel, and another may begin to run just before it. */
static berth_status cancel_spooled(struct invocation *invocation, struct cancelling *cancelling,
                                   struct spool_target target, int64_t *count)
{
    CLEANUP(job_list_free) struct job_list active = {0};
    berth_error *error = &invocation->error;

    TRY(job_list_read(&cancelling->spool, SPOOL_ACTIVE, target, &active, error));
    add_active(cancelling, &active, target);
    TRY(spool_cancel(&cancelling->spool, target, count, error));
    TRY(batches_end(invocation, &cancelling->spool, target, error));
    TRY(job_list_read(&cancelling->spool, SPOOL_ACTIVE, target, &active, error));
    add_active(cancelling, &active, target);
    cancelling->has_spooled |= *count > 0;
    return BERTH_OK;
}

static berth_status choose_all(struct invocation *invocation, struct cancelling *cancelling)
{
    CLEANUP(berth_snapshot_freep) berth_snapshot *snapshot = NULL;
    struct arena *arena = &cancelling->arena;
    int64_t count;

    TRY(cancel_spooled(invocation, cancelling, (struct spool_target){0, NO_INDEX}, &count));
    TRY(berth_ledger_snapshot(invocation->ledger, &snapshot, &invocation->error));
    for (const struct waiter *waiter = snapshot->waiters; waiter < snapshot->waiters + snapshot->waiter_count;
         waiter++)
        if (waiter->uid == geteuid() && waiter->command && !waiter->foreign_ledger)
            strings_intern(arena, &cancelling->in_ledger, arena_string(arena, waiter->name));
    for (const struct grant *grant = snapshot->grants; grant < snapshot->grants + snapshot->count; grant++)
        if (grant->uid == geteuid() && grant->kind == BERTH_GRANT_JOB && !grant->foreign)
            strings_intern(arena, &cancelling->in_ledger, arena_string(arena, grant->name));
    strings_add(arena, &cancelling->lines, "cancelled all your jobs");
    return BERTH_OK;
}

/* With `acts` false it only makes sure that the name means something. */
static berth_status choose(struct invocation *invocation, struct cancelling *cancelling,
                           const berth_snapshot *snapshot, const char *name, bool acts)
{
    bool is_in_ledger = snapshot_find(snapshot, name) || snapshot_find_waiter(snapshot, name);
    struct spool_target target;
    struct last_end end = {0};
    int64_t count = 0;

    TRY(queue_find(&cancelling->spool, name, &target, &invocation->error));
    if (!target.submission && !is_in_ledger)
        TRY(history_find_last(invocation->ledger, name, &end, &invocation->error));
    if (!target.submission && !is_in_ledger && !end.outcome)
        return reject(invocation, "there is no job or waiter called \"%s\"", name);
    if (!acts)
        return BERTH_OK;
    if (target.submission)
        TRY(cancel_spooled(invocation, cancelling, target, &count));
    if (is_in_ledger && !count)
        strings_intern(&cancelling->arena, &cancelling->in_ledger, name);
    strings_add(&cancelling->arena, &cancelling->lines,
                arena_printf(&cancelling->arena,
                             count || is_in_ledger ? "cancelled %s" : "nothing to cancel: %s has ended",
                             name));
    return BERTH_OK;
}

/* One mistyped name cancels nothing. */
static berth_status choose_named(struct invocation *invocation, struct cancelling *cancelling)
{
    CLEANUP(berth_snapshot_freep) berth_snapshot *snapshot = NULL;

    TRY(berth_ledger_snapshot(invocation->ledger, &snapshot, &invocation->error));
    for (int acts = 0; acts < 2; acts++)
        for (int i = 0; i < invocation->operands.count; i++)
            TRY(choose(invocation, cancelling, snapshot, invocation->operands.item[i], acts));
    return BERTH_OK;
}

static int cancel(struct invocation *invocation)
{
    CLEANUP(cancelling_free) struct cancelling cancelling = {0};
    const struct strings *lines = &cancelling.lines;

    if (invocation->all == (invocation->operands.count > 0))
        return report_failure(invocation, reject(invocation, "%s; usage: berth %s %s",
                                                 invocation->all ? "--all takes no NAME" : "NAME is missing",
                                                 invocation->command->name, invocation->command->usage));
    TRY_OR_REPORT(invocation, open_queue(invocation, &cancelling.spool));
    TRY_OR_REPORT(invocation, (invocation->all ? choose_all : choose_named)(invocation, &cancelling));
    TRY_OR_REPORT(invocation, cancelling.arena.failed ? fail_memory(&invocation->error) : BERTH_OK);
    berth_status status = cancel_in_ledger(invocation, &cancelling.spool, &cancelling.in_ledger);
    if (cancelling.has_spooled)
        wake_dispatcher(invocation, &cancelling.spool, NULL);
    TRY_OR_REPORT(invocation, status);
    if (invocation->format == BERTH_FORMAT_JSON)
        return report_done(invocation, "", "");
    for (int i = 0; invocation->command == &cancel_command && i < lines->count; i++)
        puts(arena_shown(&cancelling.arena, lines->item[i]));
    return EXIT_SUCCESS;
}

static int qdel(struct invocation *invocation)
{
    TRY_OR_REPORT(invocation,
                  berth_config_load(invocation->config_path, &invocation->config, &invocation->error));
    if (names_slurm_jobs(invocation))
        return slurm_act_on_jobs(invocation, (const char *const[]){"scancel", NULL});
    invocation->all |= invocation->operands.count == 1 && word_is(invocation->operand, "all");
    if (invocation->all)
        invocation->operands.count = 0;
    return cancel(invocation);
}

const struct command cancel_command = {
    .name = "cancel",
    .summary = "end waiting requests, or jobs with all their processes",
    .usage = "NAME... | --all [OPTIONS]",
    .operand = "NAME",
    .description =
        "A job's processes get SIGTERM, and after 5 seconds SIGKILL. Only its owner and root may cancel it.\n"
        "The name of an array stands for all its jobs. For a named grant, it ends what berth exec has "
        "started\n"
        "there, and the grant stays.",
    .examples =
        "  berth cancel job-12 sweep\n"
        "  berth cancel --all\n",
    .takes = TAKES_STATE | TAKES_OPERANDS | TAKES_NO_OPERAND_TOO | TAKES_ALL,
    .run = cancel,
};

const struct command qdel_command = {
    .name = "qdel",
    .summary = "the same for what qsub has queued",
    .usage = "ID... [OPTIONS]",
    .operand = "ID",
    .description =
        "Cancels jobs of Slurm's by their numbers, or jobs on this host by their names. The ID all stands "
        "for all\n"
        "your jobs on this host. A link to berth that is called qdel does the same.",
    .examples = "  berth qdel job-12\n",
    .takes = TAKES_STATE | TAKES_OPERANDS | WITHOUT_JSON,
    .run = qdel,
};
