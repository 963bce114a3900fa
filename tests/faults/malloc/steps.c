#include "steps.h"

#include <dirent.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "heap.h"
#include "util/error.h"
#include "util/numbers.h"
#include "world.h"

DEFINE_CLEANUP(berth_answer *, berth_answer_free)
DEFINE_CLEANUP(berth_mask *, berth_mask_free)
DEFINE_CLEANUP(berth_snapshot *, berth_snapshot_free)
DEFINE_CLEANUP(berth_state *, berth_state_free)

#define STEP(name)                                                                                           \
    static berth_status step_##name(struct session *s, const char *const *words __attribute__((unused)))

static unsigned number(const char *word)
{
    return word ? (unsigned)strtoul(word, NULL, 10) : 0;
}

static const char *optional(const char *word)
{
    return word && *word ? word : NULL;
}

static berth_answer **next_answer(struct session *s)
{
    berth_answer_free(s->answer);
    s->answer = NULL;
    return &s->answer;
}

static berth_status replace_oldest(berth_snapshot *snapshot, void *job, berth_answer **answer,
                                   berth_error *error)
{
    TRY(berth_snapshot_replace(snapshot, 0, error));
    TRY(berth_state_place(berth_snapshot_state(snapshot), job, NULL, 0, answer, error));
    TRY(berth_answer_hold_cpus(*answer, NULL, 0, error));
    return berth_answer_add_note(*answer, "a note", error);
}

STEP(config)
{
    return berth_config_load(optional(words[0]), &s->config, &s->error);
}

STEP(machine)
{
    return berth_machine_load(optional(words[0]), words[1], s->config, &s->machine, &s->error);
}

STEP(live)
{
    return berth_machine_check_live(s->machine, &s->error);
}

STEP(import)
{
    return berth_import(words[0], words + 1, &s->text, &s->remarks, &s->error);
}

/* With any number of keys and values. */
STEP(request)
{
    berth_request_free(s->request);
    if (!(s->request = berth_request_new()))
        return fail_memory(&s->error);
    for (; *words; words += 2)
        TRY(berth_request_set(s->request, words[0], words[1], &s->error));
    return BERTH_OK;
}

STEP(read)
{
    return berth_request_read(s->request, words[0], &s->error);
}

STEP(translate)
{
    return berth_request_translate(s->request, number(words[0]), words + 2, optional(words[1]), &s->error);
}

STEP(convert)
{
    return berth_request_convert(s->request, s->machine, number(words[0]), &s->text, &s->remarks, &s->error);
}

STEP(size_from_pbs)
{
    return berth_request_size_from_pbs(s->request, s->machine, &s->flag, &s->error);
}

STEP(check)
{
    return berth_request_check(s->request, s->machine, &s->error);
}

STEP(format)
{
    return berth_answer_format(s->answer, number(words[0]), &s->text, &s->error);
}

STEP(environment)
{
    return berth_answer_environment(s->answer, 0, &s->variables, &s->error);
}

STEP(bind)
{
    return berth_answer_bind(s->answer, 0, &s->error);
}

/* A folder that is named is emptied first. */
STEP(open)
{
    bool armed = heap_arm(false);
    DIR *folder = words[0] ? opendir(words[0]) : NULL;

    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        unlinkat(dirfd(folder), entry->d_name, 0);
    if (folder)
        closedir(folder);
    heap_arm(armed);
    return berth_ledger_open(words[0], s->machine, BERTH_OPEN_CREATE, &s->ledger, &s->error);
}

STEP(reopen)
{
    berth_ledger_close(s->ledger);
    return berth_ledger_open(words[0], s->machine, 0, &s->ledger, &s->error);
}

STEP(plan)
{
    return berth_ledger_plan(s->ledger, s->request, BERTH_EXPLAIN, next_answer(s), &s->error);
}

STEP(alloc)
{
    TRY(berth_ledger_alloc(s->ledger, words[0], s->request, BERTH_EXPLAIN, next_answer(s), &s->error));
    return s->meanwhile;
}

STEP(start)
{
    int lease;

    TRY(berth_ledger_start(s->ledger, optional(words[0]), s->request, words + 1,
                           BERTH_ENFORCE_AFFINITY | BERTH_JOIN_TASKS, next_answer(s), &lease, &s->error));
    s->lease = MAX(lease, 0);
    return BERTH_OK;
}

/* The job's process, which takes the lease over. */
STEP(fork)
{
    s->child = fork();
    if (s->child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        pause();
        _exit(EXIT_SUCCESS);
    }
    if (s->lease)
        close(s->lease);
    s->lease = 0;
    return s->child > 0 ? BERTH_OK : fail_errno(&s->error, BERTH_FAILED, "cannot fork");
}

STEP(kill)
{
    if (s->child > 0) {
        kill(s->child, SIGKILL);
        waitpid(s->child, NULL, 0);
    }
    s->child = 0;
    return BERTH_OK;
}

STEP(confine)
{
    return berth_ledger_confine(s->ledger, s->answer, &s->child, 1, &s->error);
}

STEP(finish)
{
    return berth_ledger_finish(s->ledger, s->answer, 3, 1 << 20, &s->error);
}

STEP(adopt)
{
    s->history_may_grow = true;
    return berth_ledger_adopt(s->ledger, words[0], s->request, s->child, BERTH_ENFORCE_AFFINITY,
                              next_answer(s), &s->error);
}

STEP(join)
{
    return berth_ledger_join(s->ledger, words[0], BERTH_ENFORCE_AFFINITY, next_answer(s), &s->error);
}

/* A request that comes behind the waiter, whose time then runs out. */
static void come_meanwhile(const berth_answer *refusal, void *session)
{
    struct session *s = session;
    berth_request *request = berth_request_new();
    berth_answer *answer = NULL;

    (void)refusal;
    s->meanwhile =
        request ? berth_ledger_plan(s->ledger, request, 0, &answer, &s->error) : fail_memory(&s->error);
    if (s->meanwhile == BERTH_OK)
        s->meanwhile = berth_answer_format(answer, BERTH_FORMAT_JSON, &s->remarks, &s->error);
    if (s->meanwhile == BERTH_OK)
        s->meanwhile = berth_ledger_list(s->ledger, BERTH_FORMAT_JSON, &s->text, &s->error);
    berth_answer_free(answer);
    berth_request_free(request);
    world_advance(100);
}

STEP(on_wait)
{
    berth_ledger_on_wait(s->ledger, come_meanwhile, s);
    return BERTH_OK;
}

STEP(cancel)
{
    return berth_ledger_cancel(s->ledger, words[0], &s->flag, &s->error);
}

STEP(find)
{
    return berth_ledger_find(s->ledger, words[0], next_answer(s), &s->error);
}

STEP(release)
{
    return berth_ledger_release(s->ledger, words[0], &s->flag, &s->error);
}

STEP(resize)
{
    berth_answer_free(TAKE(s->answer));
    return berth_ledger_resize(s->ledger, words[0], s->request, &s->answer, &s->error);
}

STEP(rebalance)
{
    CLEANUP(freep) char *text = NULL;

    return berth_ledger_rebalance(s->ledger, strcmp(words[0], "dry-run") == 0, BERTH_FORMAT_TEXT, &text,
                                  &s->error);
}

STEP(rebind)
{
    berth_binding *binding = NULL;

    (void)words;
    TRY(berth_binding_save(&binding, &s->error));
    berth_status status = berth_binding_restore(binding, &s->error);
    berth_binding_free(binding);
    return status;
}

STEP(drain)
{
    return berth_ledger_drain(s->ledger, words[0], &s->error);
}

STEP(resume)
{
    return berth_ledger_resume(s->ledger, words[0], &s->error);
}

STEP(list)
{
    return berth_ledger_list(s->ledger, number(words[0]), &s->text, &s->error);
}

STEP(topology)
{
    return berth_ledger_topology(s->ledger, number(words[0]), &s->text, &s->error);
}

STEP(history)
{
    return berth_ledger_history(s->ledger, number(words[0]), &s->text, &s->error);
}

STEP(metrics)
{
    return berth_ledger_metrics(s->ledger, number(words[0]), &s->text, &s->error);
}

STEP(audit)
{
    return berth_ledger_audit(s->ledger, false, number(words[0]), &s->text, &s->flag, &s->error);
}

STEP(draw)
{
    return berth_ledger_draw(s->ledger, s->answer, number(words[0]), &s->text, &s->error);
}

STEP(doctor)
{
    return berth_ledger_doctor(s->ledger, words[1], number(words[0]), &s->text, &s->flag, &s->error);
}

STEP(submit)
{
    return berth_submission_new(s->request, s->machine, words + 1, number(words[0]), &s->submission,
                                next_answer(s), &s->error);
}

static berth_status check_submitted(struct session *s)
{
    return s->submission
               ? BERTH_OK
               : fail(&s->error, BERTH_NEVER, "%s", s->answer ? berth_answer_reason(s->answer) : "no job");
}

STEP(show)
{
    TRY(check_submitted(s));
    return berth_submission_show(s->submission, berth_submission_command(s->submission), &s->text, &s->error);
}

STEP(file)
{
    TRY(check_submitted(s));
    return berth_submission_file(s->submission, (int)number(words[0]), "job", 1, &s->text, &s->error);
}

STEP(compile)
{
    berth_job_free(s->job);
    return berth_job_compile(s->request, s->machine, &s->job, &s->error);
}

/* Books the job on a state, and then places it again, on a copy and within the first placement. */
STEP(place)
{
    CLEANUP(berth_state_freep) berth_state *state = berth_state_new(s->machine);
    CLEANUP(berth_mask_freep) berth_mask *mask = berth_mask_new(s->machine);
    CLEANUP(berth_answer_freep) berth_answer *first = NULL;

    if (!state || !mask)
        return fail_memory(&s->error);
    TRY(berth_state_drain(state, words[0], &s->error));
    TRY(berth_state_place(state, s->job, NULL, 0, &first, &s->error));
    TRY(berth_state_book(state, first, &s->error));
    CLEANUP(berth_state_freep) berth_state *copy = berth_state_copy(state);
    if (!copy)
        return fail_memory(&s->error);
    TRY(berth_state_resume(copy, words[0], &s->error));
    TRY(berth_state_release(copy, first, &s->error));
    berth_mask_limit_to(mask, first, true);
    return berth_state_place(copy, s->job, mask, BERTH_EXPLAIN, next_answer(s), &s->error);
}

STEP(plan_job)
{
    return berth_ledger_plan_job(s->ledger, s->job, BERTH_EXPLAIN, next_answer(s), &s->error);
}

STEP(adopt_job)
{
    s->history_may_grow = true;
    return berth_ledger_adopt_job(s->ledger, words[0], s->job, s->child, 0, next_answer(s), &s->error);
}

STEP(snapshot)
{
    CLEANUP(berth_snapshot_freep) berth_snapshot *snapshot = NULL;

    TRY(berth_ledger_snapshot(s->ledger, &snapshot, &s->error));
    return berth_snapshot_grant(snapshot, 0, next_answer(s), &s->error);
}

/* As a job of Slurm's, in place of the oldest grant. */
STEP(choose)
{
    const berth_allocation allocation = BERTH_ALLOCATION(.kind = BERTH_GRANT_SLURM, .name = words[0],
                                                         .choose = replace_oldest, .context = s->job);

    return berth_ledger_allocate(s->ledger, &allocation, next_answer(s), NULL, &s->error);
}

STEP(release_grant)
{
    return berth_ledger_release_grant(s->ledger, s->answer, &s->error);
}

STEP(enqueue)
{
    const berth_allocation allocation =
        BERTH_ALLOCATION(.kind = BERTH_GRANT_NAMED, .name = words[0], .job = s->job);
    berth_wait *wait;

    TRY(berth_ledger_submit(s->ledger, &allocation, &wait, &s->error));
    berth_status status = berth_wait_step(wait, &s->flag, next_answer(s), NULL, &s->error);
    berth_wait_free(wait);
    return status;
}

STEP(replay)
{
    if (!s->replay && !(s->replay = berth_replay_new(s->machine, BERTH_EXPLAIN)))
        return fail_memory(&s->error);
    return berth_replay_event(s->replay, words[0], strlen(words[0]), &s->reply, &s->error);
}

/* A format, and then keys and values. */
STEP(simulate)
{
    if (!(s->simulation = berth_simulation_new()))
        return fail_memory(&s->error);
    for (const char *const *pair = words + 1; *pair; pair += 2)
        TRY(berth_simulation_set(s->simulation, pair[0], pair[1], &s->error));
    return berth_simulation_run(s->simulation, s->machine, s->request, number(words[0]), &s->text, &s->error);
}

#define NAMED(name)                                                                                          \
    {                                                                                                        \
        step_##name,                                                                                         \
        {                                                                                                    \
#name                                                                                            \
        }                                                                                                    \
    }

static const struct step steps[] = {
    NAMED(config),    NAMED(machine),     NAMED(live),    NAMED(import),        NAMED(request),
    NAMED(read),      NAMED(translate),   NAMED(convert), NAMED(size_from_pbs), NAMED(check),
    NAMED(format),    NAMED(environment), NAMED(bind),    NAMED(open),          NAMED(reopen),
    NAMED(plan),      NAMED(alloc),       NAMED(start),   NAMED(fork),          NAMED(kill),
    NAMED(confine),   NAMED(finish),      NAMED(adopt),   NAMED(join),          NAMED(on_wait),
    NAMED(cancel),    NAMED(find),        NAMED(release), NAMED(drain),         NAMED(resume),
    NAMED(list),      NAMED(topology),    NAMED(history), NAMED(metrics),       NAMED(audit),
    NAMED(draw),      NAMED(doctor),      NAMED(submit),  NAMED(show),          NAMED(file),
    NAMED(replay),    NAMED(simulate),    NAMED(compile), NAMED(place),         NAMED(plan_job),
    NAMED(adopt_job), NAMED(snapshot),    NAMED(choose),  NAMED(release_grant), NAMED(enqueue),
    NAMED(resize),    NAMED(rebalance),   NAMED(rebind),
};

bool step_parse(char *line, struct step *step)
{
    *step = (struct step){0};
    for (int i = 0; line && i < MAX_WORDS - 1; i++)
        step->words[i] = strsep(&line, "\t");
    for (size_t i = 0; i < LENGTH(steps); i++)
        if (step->words[0] && strcmp(steps[i].words[0], step->words[0]) == 0)
            step->take = steps[i].take;
    return step->take && !line;
}

static void forget_results(struct session *session)
{
    free(session->text);
    free(session->remarks);
    free(session->variables);
    session->reply = session->text = session->remarks = NULL;
    session->variables = NULL;
    session->flag = false;
    *session->error.message = '\0';
}

berth_status step_take(const struct step *step, struct session *session)
{
    forget_results(session);
    return step->take(session, step->words + 1);
}

void session_end(struct session *session, const struct session *shared)
{
    step_kill(session, NULL);
    if (session->lease)
        close(session->lease);
    forget_results(session);
    berth_simulation_free(session->simulation);
    berth_submission_free(session->submission);
    berth_replay_free(session->replay);
    berth_answer_free(session->answer);
    berth_ledger_close(session->ledger);
    berth_job_free(session->job);
    berth_request_free(session->request);
    if (session->machine != shared->machine)
        berth_machine_free(session->machine);
    if (session->config != shared->config)
        berth_config_free(session->config);
}
