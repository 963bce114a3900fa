/* The public ways to take a grant. Each makes an alloc_op, and tries it until it no longer waits. */
#include <poll.h>

#include "ledger/ledger.h"
#include "ledger/notify.h"
#include "util/duration.h"
#include "util/file.h"

/* Every announcement wakes all waiters. Those far back seldom gain by it, and let the others try first. */
enum { BACKOFF_MS_PER_PLACE = 20 };

/* The first try after joining the queue comes soon, for what ended before there was a listener. */
enum { FIRST_RECHECK_MS = 100 };

struct berth_wait {
    struct alloc_op op;
    int listener;   /* or -1 */
    int64_t due;    /* of the next try, by the steady clock */
    bool announced; /* since the last try */
    bool over;      /* once the answer or a failure has been handed out */
    bool pending;   /* whether the ledger may have a waiter or a grant that the caller does not know of */
};

DEFINE_CLEANUP(berth_wait *, berth_wait_free)

static berth_status check_allocation(const berth_ledger *ledger, const berth_allocation *asked,
                                     berth_error *error)
{
    bool is_job = asked->kind == BERTH_GRANT_JOB;
    bool is_queued = is_job || asked->kind == BERTH_GRANT_NAMED;

    if (!is_queued && asked->kind != BERTH_GRANT_POD && asked->kind != BERTH_GRANT_SLURM)
        return fail(error, BERTH_INVALID, "expected the kind of grant to take");
    if (is_queued ? !asked->job || asked->choose : !asked->choose || asked->job)
        return fail(error, BERTH_INVALID, "a grant of the kind \"%s\" takes %s", grant_kind_name(asked->kind),
                    is_queued ? "a job, and no chooser" : "a chooser, and no job");
    if (asked->name ? !word_is_name(asked->name) : asked->kind == BERTH_GRANT_NAMED)
        return fail(error, BERTH_INVALID, "expected a name of 1 to %d bytes of printable text, found \"%s\"",
                    MAX_NAME_LENGTH, asked->name ? asked->name : "");
    TRY(ledger_check_job(ledger, asked->job, asked->flags, error));
    return is_job ? berth_machine_check_live(ledger->machine, error) : BERTH_OK;
}

const char *command_line(struct arena *arena, const char *const *command)
{
    CLEANUP(strbuf_free) struct strbuf line = {0};

    for (int i = 0; command && command[i]; i++) {
        strbuf_separate(&line, 0, " ");
        strbuf_add_quoted(&line, command[i]);
    }
    arena->failed |= line.failed;
    return arena_shown(arena, strbuf_string(&line));
}

berth_status alloc_op_init(struct alloc_op *op, berth_ledger *ledger, const berth_allocation *allocation,
                           berth_error *error)
{
    *op = (struct alloc_op){.ledger = ledger, .lease = -1};
    if (allocation->size != sizeof *allocation)
        return fail(error, BERTH_INVALID, "expected the size of berth_allocation, %zu, found %zu",
                    sizeof *allocation, allocation->size);
    TRY(check_allocation(ledger, allocation, error));
    op->asked = *allocation;
    op->asked.name = arena_string(&op->arena, allocation->name);
    if (allocation->kind == BERTH_GRANT_JOB)
        op->command = command_line(&op->arena, allocation->command);
    return op->arena.failed ? fail_memory(error) : BERTH_OK;
}

void queue_verdict_free(struct queue_verdict *verdict)
{
    berth_answer_free(verdict->answer);
    reservation_free(&verdict->reservation);
    *verdict = (struct queue_verdict){0};
}

void alloc_op_free(struct alloc_op *op)
{
    queue_verdict_free(&op->search.verdict);
    closep(&op->lease);
    berth_answer_free(op->answer);
    arena_free(&op->arena);
}

/* Brings the next try forward, to `pause` from now plus the waiter's backoff. */
static void try_within(berth_wait *wait, int64_t pause)
{
    const struct wait_state *state = &wait->op.wait;
    int64_t backoff = (int64_t)MAX(state->position - RESERVATION_DEPTH, 0) * BACKOFF_MS_PER_PLACE;
    int64_t until_deadline = MAX(state->look_again_at - milliseconds_now(), 0);

    wait->due = MIN(wait->due, milliseconds_steady() + MIN(pause + backoff, until_deadline));
}

static berth_status wait_start(berth_wait *wait, berth_ledger *ledger, const berth_allocation *allocation,
                               berth_error *error)
{
    *wait = (berth_wait){.op.lease = -1, .listener = -1, .due = FOREVER};
    TRY(alloc_op_init(&wait->op, ledger, allocation, error));
    TRY(ledger->ops->allocate(&wait->op, error));
    wait->pending = true;
    if (wait->op.wait.waits) {
        /* With the token, berth run can tell the history that its waiter was interrupted. */
        wait->op.answer->grant.token = wait->op.wait.token.text;
        if (ledger->on_wait)
            ledger->on_wait(wait->op.answer, ledger->on_wait_context);
        wait->op.answer->grant.token = NULL;
        wait->listener = ledger->ops->listen(ledger);
        try_within(wait, FIRST_RECHECK_MS);
    }
    return BERTH_OK;
}

berth_status berth_ledger_submit(berth_ledger *ledger, const berth_allocation *allocation, berth_wait **wait,
                                 berth_error *error)
{
    *wait = malloc(sizeof **wait);
    if (!*wait)
        return fail_memory(error);
    berth_status status = wait_start(*wait, ledger, allocation, error);
    if (status != BERTH_OK)
        berth_wait_free(TAKE(*wait));
    return status;
}

int berth_wait_descriptor(const berth_wait *wait)
{
    return wait->listener;
}

int berth_wait_timeout(const berth_wait *wait)
{
    return wait->over || !wait->op.wait.waits ? 0 : (int)MAX(wait->due - milliseconds_steady(), 0);
}

const berth_answer *berth_wait_last_answer(const berth_wait *wait)
{
    return wait->op.answer;
}

static berth_status try_if_due(berth_wait *wait, berth_error *error)
{
    const struct ledger_ops *ops = wait->op.ledger->ops;

    if (notify_drain(wait->listener)) {
        wait->announced = true;
        try_within(wait, 0);
    }
    if (milliseconds_steady() < wait->due)
        return BERTH_OK;
    TRY(ops->allocate(&wait->op, error));
    wait->due = FOREVER;
    try_within(wait, wait->listener < 0 ? POLLING_RECHECK_MS : RECHECK_MS);
    if (wait->announced && ops->settle_ms)
        try_within(wait, ops->settle_ms);
    wait->announced = false;
    return BERTH_OK;
}

static berth_status check_lease(const berth_allocation *allocation, const int *lease, berth_error *error)
{
    if (allocation->kind == BERTH_GRANT_JOB && !lease)
        return fail(error, BERTH_INVALID, "a job needs a place for its lease");
    return BERTH_OK;
}

berth_status berth_wait_step(berth_wait *wait, bool *done, berth_answer **answer, int *lease,
                             berth_error *error)
{
    struct alloc_op *op = &wait->op;

    *done = true;
    *answer = NULL;
    if (lease)
        *lease = -1;
    if (wait->over)
        return fail(error, BERTH_INVALID, "this wait is over");
    TRY(check_lease(&op->asked, lease, error));
    wait->over = true;
    if (op->wait.waits)
        TRY(try_if_due(wait, error));
    *done = wait->over = !op->wait.waits;
    if (!*done)
        return BERTH_OK;
    wait->pending = false;
    *answer = TAKE(op->answer);
    if (lease && op->asked.kind == BERTH_GRANT_JOB && (*answer)->status == BERTH_OK)
        *lease = take_descriptor(&op->lease);
    return BERTH_OK;
}

/* Takes back the place in the queue, or a grant that the caller never saw. */
static void withdraw(const struct alloc_op *op)
{
    struct release release = {op->asked.name, op->wait.token.text, op->asked.kind == BERTH_GRANT_NAMED};
    bool released;

    if (release.name && *release.token)
        op->ledger->ops->release(op->ledger, release, &released, NULL);
}

void berth_wait_free(berth_wait *wait)
{
    if (!wait)
        return;
    /* A child of fork() has a copy of the wait, but the request is its parent's. */
    if (wait->pending && getpid() == wait->op.ledger->caller.pid)
        withdraw(&wait->op);
    closep(&wait->listener);
    alloc_op_free(&wait->op);
    free(wait);
}

berth_status berth_ledger_allocate(berth_ledger *ledger, const berth_allocation *allocation,
                                   berth_answer **answer, int *lease, berth_error *error)
{
    CLEANUP(berth_wait_freep) berth_wait *wait = NULL;

    *answer = NULL;
    if (lease)
        *lease = -1;
    TRY(check_lease(allocation, lease, error));
    TRY(berth_ledger_submit(ledger, allocation, &wait, error));
    for (;;) {
        bool done;

        TRY(berth_wait_step(wait, &done, answer, lease, error));
        if (done)
            return BERTH_OK;
        poll(&(struct pollfd){.fd = berth_wait_descriptor(wait), .events = POLLIN}, 1,
             berth_wait_timeout(wait));
    }
}

void berth_ledger_on_wait(berth_ledger *ledger, void (*tell)(const berth_answer *answer, void *context),
                          void *context)
{
    ledger->on_wait = tell;
    ledger->on_wait_context = context;
}

berth_status berth_ledger_alloc(berth_ledger *ledger, const char *name, const berth_request *request,
                                unsigned flags, berth_answer **answer, berth_error *error)
{
    CLEANUP(berth_job_freep) berth_job *job = NULL;

    *answer = NULL;
    TRY(berth_job_compile(request, ledger->machine, &job, error));
    return berth_ledger_allocate(
        ledger, &BERTH_ALLOCATION(.kind = BERTH_GRANT_NAMED, .name = name, .job = job, .flags = flags),
        answer, NULL, error);
}

berth_status berth_ledger_start(berth_ledger *ledger, const char *name, const berth_request *request,
                                const char *const *command, unsigned flags, berth_answer **answer, int *lease,
                                berth_error *error)
{
    CLEANUP(berth_job_freep) berth_job *job = NULL;

    *answer = NULL;
    *lease = -1;
    TRY(berth_job_compile(request, ledger->machine, &job, error));
    return berth_ledger_allocate(ledger,
                                 &BERTH_ALLOCATION(.kind = BERTH_GRANT_JOB, .name = name, .job = job,
                                                   .flags = flags, .command = command),
                                 answer, lease, error);
}

static berth_status check_adoption(berth_ledger *ledger, pid_t pid, const struct job_spec *spec,
                                   berth_error *error)
{
    struct process process;

    if (pid <= 0 || !process_read(pid, &process))
        return fail(error, BERTH_INVALID, "there is no process %d", (int)pid);
    if (geteuid() != 0 && !process_belongs_to(pid, geteuid()))
        return fail(error, BERTH_FAILED, "process %d is not yours", (int)pid);
    if (spec->total > 1)
        return fail(error, BERTH_INVALID, "one process cannot be %d tasks", spec->total);
    return ledger->ops->check_adoptable(ledger, pid, error);
}

berth_status berth_ledger_adopt_job(berth_ledger *ledger, const char *name, const berth_job *job, pid_t pid,
                                    unsigned flags, berth_answer **answer, berth_error *error)
{
    CLEANUP(berth_answer_freep) berth_answer *started = NULL;
    CLEANUP(closep) int lease = -1;
    char program[64] = "";
    const char *const command[] = {program, NULL};

    *answer = NULL;
    TRY(check_adoption(ledger, pid, &job->spec, error));
    file_read_line(program, sizeof program, "/proc/%d/comm", (int)pid);
    TRY(berth_ledger_allocate(ledger,
                              &BERTH_ALLOCATION(.kind = BERTH_GRANT_JOB, .name = name, .job = job,
                                                .flags = flags, .command = command),
                              &started, &lease, error));
    berth_status status =
        started->status == BERTH_OK ? ledger->ops->adopt(ledger, &started->grant, pid, error) : BERTH_OK;
    if (status == BERTH_OK)
        *answer = TAKE(started);
    else
        ledger_finish(ledger, started, job_end_of(NULL, NULL, REPORTER_OWNER, OUTCOME_FAILED), NULL);
    return status;
}

berth_status berth_ledger_adopt(berth_ledger *ledger, const char *name, const berth_request *request,
                                pid_t pid, unsigned flags, berth_answer **answer, berth_error *error)
{
    CLEANUP(berth_job_freep) berth_job *job = NULL;

    *answer = NULL;
    TRY(berth_job_compile(request, ledger->machine, &job, error));
    return berth_ledger_adopt_job(ledger, name, job, pid, flags, answer, error);
}
