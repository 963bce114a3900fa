/* What has to hold of anything that a parser takes. */
#include <string.h>

#include "compat/transfer.h"
#include "fuzz.h"
#include "solver/cluster/cluster.h"
#include "solver/compile.h"
#include "solver/place.h"

/* Beyond these, an input is only read: a search may rightly take seconds, and a sanitizer makes it minutes.
 */
enum { MOST_TASKS = 8, MOST_HOSTS = 8, MAX_CORES = 64, MOST_DEVICES = 32 };

bool taken(berth_status status, const berth_error *error)
{
    char escaped[4 * sizeof error->message];

    if (status == BERTH_OK)
        return true;
    expect(status == BERTH_INVALID && *error->message, error->message);
    word_escape(error->message, escaped, sizeof escaped);
    expect(strcmp(escaped, error->message) == 0, escaped);
    return false;
}

void check_answer(const berth_answer *answer)
{
    for (berth_format format = BERTH_FORMAT_TEXT; format <= BERTH_FORMAT_RANKFILE; format++) {
        berth_error error;
        char *text;

        if (!taken(berth_answer_format(answer, format, &text, &error), &error))
            continue;
        json_t *json = format == BERTH_FORMAT_JSON ? json_loads(text, 0, NULL) : NULL;
        expect(json || format != BERTH_FORMAT_JSON, text);
        expect(format == BERTH_FORMAT_COLOR || !strchr(text, '\033'), text);
        json_decref(json);
        free(text);
    }
}

/* NULL for a request that is not valid there. A grant that the verifier rejects is a failure. */
static berth_answer *plan(const berth_request *request, const berth_machine *machine, unsigned flags)
{
    berth_answer *answer = NULL;
    berth_state *idle = berth_state_new(machine);
    berth_error error;

    expect(idle != NULL, "out of memory");
    taken(state_place_request(idle, request, flags, &answer, &error), &error);
    berth_state_free(idle);
    return answer;
}

static void expect_same_plan(const berth_request *request, const berth_answer *first, const char *form)
{
    berth_answer *second = plan(request, answer_machine(first), 0);

    expect(second && second->status == first->status &&
               second->grant.placement.task_count == first->grant.placement.task_count,
           form);
    for (int i = 0; i < first->grant.placement.task_count; i++)
        expect(idset_equal(&first->grant.placement.tasks[i].cpus, &second->grant.placement.tasks[i].cpus) &&
                   first->grant.placement.tasks[i].device_count ==
                       second->grant.placement.tasks[i].device_count &&
                   task_alloc_bytes(&first->grant.placement.tasks[i], NONE, 0) ==
                       task_alloc_bytes(&second->grant.placement.tasks[i], NONE, 0),
               form);
    berth_answer_free(second);
}

/* As a client hands it to berthd. */
static void check_transfer(const berth_request *request, const berth_answer *answer)
{
    berth_request copy = {0};
    berth_error error;
    berth_job job;

    expect_ok(job_compile(request, answer_machine(answer), &copy.arena, &job, &error), &error);
    json_t *json = request_to_json(job.request);
    if (json) {
        expect_ok(request_from_json(json, &copy, &error), &error);
        expect_same_plan(&copy, answer, "the request as berthd gets it");
    }
    arena_free(&copy.arena);
    json_decref(json);
}

static void check_conversion(const berth_request *request, const berth_answer *answer, berth_dialect target)
{
    berth_request copy = {0};
    berth_error error;
    char *losses;
    char *text;

    if (!taken(berth_request_convert(request, answer_machine(answer), target, &text, &losses, &error),
               &error))
        return;
    sandbox_offer(text, strlen(text));
    if (target == BERTH_DIALECT_NONE && !*losses) {
        expect_ok(berth_request_read(&copy, INPUT_FILE, &error), &error);
        expect_same_plan(&copy, answer, text);
    }
    sandbox_offer("", 0);
    arena_free(&copy.arena);
    free(losses);
    free(text);
}

static void check_submission(const berth_request *request, const berth_machine *machine)
{
    static const char *const words[] = {"true", NULL};
    unsigned flags =
        (machine->host_count ? 0 : BERTH_SUBMIT_LOCAL) | (request->batch ? 0 : BERTH_SUBMIT_COMMAND);
    berth_submission *submission;
    berth_answer *refusal;
    berth_error error;
    char *path = NULL;

    taken(berth_submission_new(request, machine, words, flags, &submission, &refusal, &error), &error);
    if (submission && flags & BERTH_SUBMIT_LOCAL)
        taken(berth_submission_file(submission, 1, "job", berth_submission_next_index(submission, NONE),
                                    &path, &error),
              &error);
    free(path);
    berth_submission_free(submission);
    berth_answer_free(refusal);
}

static bool is_small_job(const berth_request *request, const berth_machine *machine)
{
    struct arena arena = {0};
    struct job_spec job;
    bool small = request->pod || (spec_compile(request, machine->host_count ? machine->models[0] : machine,
                                               &arena, &job, NULL) == BERTH_OK &&
                                  job.total <= MOST_TASKS);

    arena_free(&arena);
    return small;
}

bool check_request(const berth_request *request, const berth_machine *machine)
{
    berth_error error;

    if (!taken(berth_request_check(request, machine, &error), &error))
        return false;
    berth_answer *answer = is_small_job(request, machine) ? plan(request, machine, BERTH_EXPLAIN) : NULL;
    if (answer) {
        check_answer(answer);
        check_transfer(request, answer);
        check_conversion(request, answer, BERTH_DIALECT_NONE);
        check_conversion(request, answer, BERTH_DIALECT_SLURM);
        check_submission(request, machine);
    }
    berth_answer_free(answer);
    return true;
}

static bool is_small_machine(const berth_machine *machine)
{
    for (int i = 0; i < machine->model_count; i++)
        if (!is_small_machine(machine->models[i]))
            return false;
    return machine->host_count <= MOST_HOSTS && machine->core_count <= MAX_CORES &&
           machine->device_count <= MOST_DEVICES;
}

static void check_topology(const berth_machine *machine)
{
    static const berth_format formats[] = {BERTH_FORMAT_TEXT, BERTH_FORMAT_JSON, BERTH_FORMAT_SLURM_CONF,
                                           BERTH_FORMAT_GRES_CONF, BERTH_FORMAT_MACHINE};
    berth_ledger *ledger;
    berth_error error;

    expect_ok(berth_ledger_open(machine->host_count ? NULL : sandbox_scratch(), machine, 0, &ledger, &error),
              &error);
    for (size_t i = 0; i < LENGTH(formats); i++) {
        char *text;

        if (taken(berth_ledger_topology(ledger, formats[i], &text, &error), &error))
            expect(!strchr(text, '\033'), text);
        free(text);
    }
    berth_ledger_close(ledger);
}

void check_machine(const berth_machine *machine)
{
    static const char *const flags[][2] = {{"mem", "1M"}, {"cores", "2-"}, {"device", "gpu=1"}};
    berth_request request = {0};

    if (!is_small_machine(machine))
        return;
    check_topology(machine);
    for (size_t i = 0; i < LENGTH(flags); i++) {
        berth_request_set(&request, flags[i][0], flags[i][1], NULL);
        berth_answer_free(plan(&request, machine, 0));
    }
    arena_free(&request.arena);
}

void check_described_machine(const berth_machine *machine)
{
    berth_machine *copy;
    berth_error error;

    check_machine(machine);
    if (machine->host_count || !is_small_machine(machine))
        return;
    json_t *description = machine_to_description(machine, true);
    expect_ok(machine_from_json("its description", description, machine->config, &copy, &error), &error);
    /* A core that is partly outside the cpuset is described as a smaller one. */
    struct idset usable = machine->cpus;
    idset_intersect(&usable, &machine->allowed_cpus);
    expect(idset_within(&usable, &copy->cpus) && idset_within(&copy->cpus, &machine->cpus) &&
               copy->core_count == machine->core_count && copy->node_count == machine->node_count &&
               copy->device_count == machine->device_count,
           "its description tells of another machine");
    berth_machine_free(copy);
    json_decref(description);
}
