/* berth qstat: lists queued and running jobs in the columns of Torque's, which scripts read by position. */
#include <inttypes.h>

#include "programs/berth/capture.h"
#include "programs/berth/queue/queue.h"
#include "programs/berth/queue/slurm.h"
#include "util/duration.h"
#include "util/user.h"

DEFINE_CLEANUP(FILE *, fclose)

#define ROW "%-25s %-16s %-15s %8s %s %s\n"

struct row {
    const char *id, *name, *user, *time, *state, *queue;
};

static void add_row(struct strbuf *text, struct row row)
{
    CLEANUP(arena_free) struct arena arena = {0};
    char *name = arena_shown(&arena, row.name);

    if (!text->length) {
        strbuf_printf(text, ROW, "Job ID", "Name", "User", "Time Use", "S", "Queue");
        strbuf_printf(text, ROW, "-------------------------", "----------------", "---------------",
                      "--------", "-", "-----");
    }
    for (char *space = name; space && (space = strchr(space, ' '));)
        *space = '_';
    strbuf_printf(text, ROW, row.id, name ? name : "", row.user, row.time, row.state, row.queue);
}

struct listing {
    struct strbuf *text;
    bool sums_up_arrays;
};

static berth_status add_spooled(void *context, const struct spool_job *job, berth_error *error)
{
    const struct listing *listing = context;
    int64_t end = job->state == JOB_ENDED ? job->ended : milliseconds_now() / 1000;
    int64_t seconds = job->tries && job->state >= JOB_RUNNING ? MAX(end - job->started, 0) : 0;
    const char *state = job->state == JOB_ENDED     ? "C"
                        : job->state == JOB_RUNNING ? "R"
                        : job->is_held              ? "H"
                                                    : "Q";
    char job_id[MAX_NAME_LENGTH + 32];
    char time[32];

    (void)error;
    bool is_sum = job->is_array && listing->sums_up_arrays;
    snprintf(job_id, sizeof job_id, "%s%s", is_sum ? job->submission_name : job->name, is_sum ? "[]" : "");
    snprintf(time, sizeof time, "%02" PRId64 ":%02d:%02d", seconds / 3600, (int)(seconds / 60 % 60),
             (int)(seconds % 60));
    add_row(listing->text, (struct row){job_id, job->label, user_name(geteuid()).text, seconds ? time : "0",
                                        state, "local"});
    return BERTH_OK;
}

static berth_status add_target(struct invocation *invocation, struct spool *spool, struct spool_target target,
                               struct strbuf *text)
{
    struct listing listing = {text, !invocation->expand_arrays && target.index == NO_INDEX};

    return spool_visit(spool, listing.sums_up_arrays ? SPOOL_SUMMARY : SPOOL_EACH_JOB, target, add_spooled,
                       &listing, &invocation->error);
}

static berth_status list_local(struct invocation *invocation, struct strbuf *text)
{
    CLEANUP(spool_close) struct spool spool = {0};
    CLEANUP(job_list_free) struct job_list unfinished = {0};
    struct spool_target target = {0};

    TRY(open_queue(invocation, &spool));
    if (!invocation->operands.count)
        TRY(job_list_read(&spool, SPOOL_UNFINISHED, target, &unfinished, &invocation->error));
    for (int i = 0; i < unfinished.count; i++)
        TRY(add_target(invocation, &spool,
                       (struct spool_target){unfinished.item[i].target.submission, NO_INDEX}, text));
    for (int i = 0; i < invocation->operands.count; i++) {
        TRY(queue_require(&spool, invocation->operands.item[i], &target, &invocation->error));
        TRY(add_target(invocation, &spool, target, text));
    }
    return BERTH_OK;
}

static const char *torque_state(const char *state, const char *reason)
{
    static const char *const states[][2] = {{"R", "R"}, {"CF", "R"}, {"CG", "E"}, {"S", "S"}, {"ST", "S"}};

    if (word_is(state, "PD"))
        return strstr(reason, "Held") || strstr(reason, "Depend") ? "H"
               : strstr(reason, "BeginTime")                      ? "W"
                                                                  : "Q";
    for (size_t i = 0; i < LENGTH(states); i++)
        if (word_is(state, states[i][0]))
            return states[i][1];
    return "C";
}

static berth_status list_slurm(struct invocation *invocation, struct strbuf *text)
{
    enum { ID, USER, TIME, STATE, REASON, QUEUE, FIELDS };
    const char *command[] = {"squeue", "--noheader", "--format=%i|%u|%M|%t|%r|%P|%j", NULL, NULL, NULL, NULL};
    CLEANUP(strbuf_free) struct strbuf jobs = {0};
    CLEANUP(freep) char *line = NULL;
    struct descriptor_path path;
    size_t count = 3;
    size_t room = 0;

    for (int i = 0; i < invocation->operands.count; i++)
        strbuf_printf(&jobs, "%s%s",
                      i ? "," : "--jobs=", slurm_job_id(&invocation->arena, invocation->operands.item[i]));
    if (jobs.length) {
        command[count++] = jobs.data;
        command[count++] = "--states=all";
    }
    command[count] = invocation->expand_arrays ? "--array" : NULL;
    CLEANUP(closep) int output = capture(command, false, &path);
    CLEANUP(fclosep) FILE *rows = output < 0 ? NULL : fopen(path.text, "re");
    while (rows && getline(&line, &room, rows) > 0) {
        const char *field[FIELDS];
        char *rest = word_trim(line);

        for (int i = 0; i < FIELDS; i++)
            field[i] = strsep(&rest, "|");
        if (rest)
            add_row(text, (struct row){field[ID], rest, field[USER], field[TIME],
                                       torque_state(field[STATE], field[REASON]), field[QUEUE]});
    }
    if (!rows || (jobs.length && !text->length))
        return fail(&invocation->error, BERTH_FAILED, "squeue did not tell of the jobs");
    return BERTH_OK;
}

static int qstat(struct invocation *invocation)
{
    CLEANUP(strbuf_free) struct strbuf text = {0};

    TRY_OR_REPORT(invocation,
                  berth_config_load(invocation->config_path, &invocation->config, &invocation->error));
    bool of_slurm = names_slurm_jobs(invocation);
    if (!of_slurm || !invocation->operands.count)
        TRY_OR_REPORT(invocation, list_local(invocation, &text));
    berth_status status = of_slurm ? list_slurm(invocation, &text) : BERTH_OK;
    TRY_OR_REPORT(invocation, text.failed ? fail_memory(&invocation->error) : BERTH_OK);
    report_text(strbuf_string(&text));
    TRY_OR_REPORT(invocation, status);
    return EXIT_SUCCESS;
}

const struct command qstat_command = {
    .name = "qstat",
    .summary = "list what qsub and submit have queued",
    .usage = "[ID...] [OPTIONS]",
    .operand = "ID",
    .description =
        "Lists your jobs on this host, and then Slurm's. The states are Q (queued), H (held), R (running) "
        "and, for\n"
        "a job that you name, C (ended). The time is how long the job has run.",
    .examples =
        "  berth qstat\n"
        "  berth qstat -t sweep\n",
    .takes = TAKES_STATE | TAKES_OPERANDS | TAKES_NO_OPERAND_TOO | TAKES_EXPANSION | WITHOUT_JSON,
    .run = qstat,
};
