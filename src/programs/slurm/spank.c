/*
 * The SPANK plugin. A step places its job before it forks, and each task then binds itself.
 *
 * On a compute host only task_init ever fails. After a failure in any other hook Slurm drains the host, and
 * may show the job as complete though it has not run.
 */
#include <inttypes.h>
#include <limits.h>
#include <slurm/slurm.h>
#include <slurm/spank.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host/affinity.h"
#include "host/environment.h"
#include "ledger/ledger.h"
#include "ledger/slurm_host.h"
#include "programs/slurm/allocation.h"
#include "programs/slurm/options.h"
#include "solver/place.h"
#include "util/process.h"

SPANK_PLUGIN(berth, 1)

enum { DEFAULT_REQUEUES = 3, MAX_VARIABLE = 4096 };

/* Slurm gives a hook no context of its own. */
static struct {
    struct arena arena;
    const char *values[PLUGIN_OPTIONS];
    berth_config *config;
    berth_machine *machine;
    berth_answer *answer;
    berth_status status; /* of placing; BERTH_OK too if there was nothing to place */
    berth_error error;
    int64_t max_requeues;
} step = {.max_requeues = DEFAULT_REQUEUES};

/* ---- The plugin's arguments in plugstack.conf ---- */

struct arguments {
    int count;
    char **item;
};

static const char *argument(const struct arguments *arguments, const char *key)
{
    for (int i = 0; i < arguments->count; i++)
        if (strncmp(arguments->item[i], key, strlen(key)) == 0 && arguments->item[i][strlen(key)] == '=')
            return arguments->item[i] + strlen(key) + 1;
    return NULL;
}

static berth_status check_arguments(const struct arguments *arguments, berth_error *error)
{
    static const char *const keys[] = {"config", "ledger", "machine", "requeues", NULL};
    const char *requeues = argument(arguments, "requeues");

    for (int i = 0; i < arguments->count; i++) {
        char *value = arena_string(&step.arena, arguments->item[i]);
        const char *key = strsep(&value, "=");

        if (key && (word_index(key, keys) == NONE || !value))
            return fail(error, BERTH_FAILED, "plugstack.conf: found \"%s\"; %s, with =VALUE",
                        arguments->item[i], word_advice(key, keys, word_count(keys)).text);
    }
    if (requeues && !scan_whole(requeues, number_scan, &step.max_requeues))
        return fail(error, BERTH_FAILED, "plugstack.conf: requeues: expected a count, found \"%s\"",
                    requeues);
    return BERTH_OK;
}

static berth_status load_config(const struct arguments *arguments, const char **dir, berth_error *error)
{
    const char *path = argument(arguments, "config");

    TRY(check_arguments(arguments, error));
    if (!step.config)
        TRY(berth_config_load(path, &step.config, error));
    *dir = argument(arguments, "ledger");
    if (!*dir)
        *dir = ledger_host_folder(step.config);
    return step.arena.failed ? fail_memory(error) : BERTH_OK;
}

static berth_status open_ledger(const struct arguments *arguments, berth_ledger **ledger, berth_error *error)
{
    const char *machine = argument(arguments, "machine");
    const char *dir;

    TRY(load_config(arguments, &dir, error));
    TRY(machine ? berth_machine_load(machine, NULL, step.config, &step.machine, error)
                : machine_load_for(NONE, step.config, &step.machine, error));
    TRY(slurm_host_mark(dir, error));
    return berth_ledger_open(dir, step.machine, BERTH_OPEN_CREATE, ledger, error);
}

/* ---- What Slurm tells ---- */

/* NULL if the job does not have it. */
static const char *job_variable(spank_t spank, const char *name)
{
    char value[MAX_VARIABLE];

    return spank_getenv(spank, name, value, sizeof value) == ESPANK_SUCCESS ? arena_string(&step.arena, value)
                                                                            : NULL;
}

static uint32_t number_of(spank_t spank, spank_item_t item)
{
    uint32_t number = 0;

    spank_get_item(spank, item, &number);
    return number;
}

static bool cores_of(spank_t spank, spank_item_t item, struct idset *cores)
{
    char *list = NULL;

    return spank_get_item(spank, item, &list) == ESPANK_SUCCESS && list && idset_parse(list, cores);
}

static const char *grant_name(spank_t spank)
{
    return arena_printf(&step.arena, "slurm-%" PRIu32, number_of(spank, S_JOB_ID));
}

static bool has_options(void)
{
    for (int i = 0; i < PLUGIN_OPTIONS; i++)
        if (step.values[i])
            return true;
    return false;
}

static berth_status read_allocation(spank_t spank, struct allocation *allocation, berth_error *error)
{
    bool is_batch = number_of(spank, S_JOB_STEPID) == SLURM_BATCH_SCRIPT;
    const char *gpus = job_variable(spank, is_batch ? "SLURM_JOB_GPUS" : "SLURM_STEP_GPUS");
    uint64_t mebibytes = 0;

    spank_get_item(spank, S_JOB_UID, &allocation->uid);
    spank_get_item(spank, S_JOB_ALLOC_MEM, &mebibytes);
    allocation->mem = (int64_t)MIN(mebibytes, (uint64_t)(MAX_SIZE / MIB)) * MIB;
    allocation->has_options = has_options();
    if (!(allocation->name = grant_name(spank)))
        return fail_memory(error);
    if (!cores_of(spank, S_JOB_ALLOC_CORES, &allocation->cores) ||
        (gpus && !idset_parse(gpus, &allocation->gpus)))
        return fail(error, BERTH_FAILED, "Slurm does not tell the job's cores and GPUs");
    return plugin_options_read(step.values, allocation->request, error);
}

/* ---- Before the job ---- */

static int take_option(int option, const char *value, int remote)
{
    const char *earlier = step.values[option];

    if (!remote && earlier && strcmp(earlier, value) != 0 && option != OPTION_REQUEST)
        slurm_spank_log("berth: warning: Slurm keeps only the last --%s; list several values with commas",
                        plugin_option_names[option]);
    step.values[option] = arena_string(&step.arena, value);
    return step.values[option] || remote ? 0 : -1;
}

static berth_status mark_host(const struct arguments *arguments, berth_error *error)
{
    const char *dir;

    TRY(load_config(arguments, &dir, error));
    return slurm_host_mark(dir, error);
}

/* A job's options reach its steps through the environment, and must not reach the jobs that it submits. */
static void forget_inherited_options(void)
{
    for (int i = 0; i < PLUGIN_OPTIONS; i++) {
        const char *name =
            arena_printf(&step.arena, "SLURM_SPANK_" OPTION_VARIABLE "%s", plugin_option_key(i));

        if (name) {
            unsetenv(name);
            unsetenv(name + strlen("SLURM_SPANK_"));
        }
    }
}

int slurm_spank_init(spank_t spank, int count, char **arguments)
{
    static char help[PLUGIN_OPTIONS][2][80] = {
        [OPTION_POLICY] = {"[RESOURCE=]POLICY,...", "affinity of the job's share of each host"},
        [OPTION_HUGEPAGES] = {"PAGE=AMOUNT,...", "huge pages on each host, such as 1Gi=32Gi"},
        [OPTION_DEVICE] = {"KIND[:NAME]=N,...", "devices on each host, as near as the policy asks"},
        [OPTION_REQUEST] = {"JSON", "a whole request for each host, as berth submit writes it"},
    };

    if (spank_context() == S_CTX_SLURMD) {
        berth_error error;

        if (mark_host(&(struct arguments){count, arguments}, &error) != BERTH_OK)
            slurm_error("berth: %s", error.message);
        return ESPANK_SUCCESS;
    }
    if (spank_context() == S_CTX_ALLOCATOR)
        forget_inherited_options();
    for (int i = 0; i < PLUGIN_OPTIONS; i++) {
        struct spank_option option = {
            (char *)plugin_option_names[i], help[i][0], help[i][1], 1, i, take_option};

        spank_option_register(spank, &option);
    }
    return ESPANK_SUCCESS;
}

static berth_status check_options(const struct arguments *arguments, berth_error *error)
{
    CLEANUP(request_clear) berth_request request = {0};
    const char *dir;

    TRY(load_config(arguments, &dir, error));
    TRY(plugin_options_read(step.values, &request, error));
    return step.values[OPTION_REQUEST] ? BERTH_OK : plugin_options_check(&request, step.config, error);
}

static berth_status place_job_here(spank_t spank, const struct arguments *arguments, berth_error *error)
{
    CLEANUP(request_clear) berth_request request = {0};
    CLEANUP(berth_ledger_closep) berth_ledger *ledger = NULL;
    struct allocation allocation = {.request = &request};

    TRY(open_ledger(arguments, &ledger, error));
    TRY(read_allocation(spank, &allocation, error));
    TRY(allocation_adopt(ledger, step.machine, &allocation, &step.answer, error));
    if (berth_answer_status(step.answer) != BERTH_OK)
        return fail(error, berth_answer_status(step.answer), "on the cores that Slurm gave, %s",
                    berth_answer_reason(step.answer));
    return BERTH_OK;
}

int slurm_spank_init_post_opt(spank_t spank, int count, char **items)
{
    const struct arguments arguments = {count, items};

    if (spank_context() == S_CTX_LOCAL || spank_context() == S_CTX_ALLOCATOR) {
        if (!has_options() || check_options(&arguments, &step.error) == BERTH_OK)
            return ESPANK_SUCCESS;
        slurm_error("berth: %s", step.error.message);
        return -1;
    }
    /* The extern step has none of the job's options, and runs none of its tasks. */
    if (spank_context() != S_CTX_REMOTE || number_of(spank, S_JOB_STEPID) == SLURM_EXTERN_CONT)
        return ESPANK_SUCCESS;
    step.status = place_job_here(spank, &arguments, &step.error);
    if (step.status != BERTH_OK)
        slurm_info("berth: job %" PRIu32 ": %s", number_of(spank, S_JOB_ID), step.error.message);
    return ESPANK_SUCCESS;
}

/* ---- In each task ---- */

/* A batch step is told 0 for S_SLURM_RESTART_COUNT, so the controller has to say. False if it does not. */
static bool count_restarts(uint32_t job, uint32_t *restarts)
{
    job_info_msg_t *jobs = NULL;
    bool found = false;

    if (slurm_load_job(&jobs, job, SHOW_ALL) != SLURM_SUCCESS)
        return false;
    for (uint32_t i = 0; i < jobs->record_count && !found; i++) {
        found = jobs->job_array[i].job_id == job;
        *restarts = jobs->job_array[i].restart_cnt;
    }
    slurm_free_job_info_msg(jobs);
    return found;
}

/* Slurm starts the output anew for each try, so the reason also goes into the job's comment. */
static void requeue(spank_t spank)
{
    uint32_t tries = 0;
    job_desc_msg_t update;

    slurm_init_job_desc_msg(&update);
    update.job_id = number_of(spank, S_JOB_ID);
    update.comment = arena_printf(&step.arena, "berth: %s", step.error.message);
    slurm_update_job(&update);
    if (!count_restarts(update.job_id, &tries) || tries >= step.max_requeues)
        fprintf(stderr, "berth: giving up after %" PRIu32 " tr%s\n", tries + 1, tries ? "ies" : "y");
    else if (slurm_requeue(update.job_id, 0) == SLURM_SUCCESS)
        fprintf(stderr, "berth: the job goes back to the queue, for try %" PRIu32 " of %" PRId64 "\n",
                tries + 2, step.max_requeues + 1);
}

/* A fault of berth's own must not stop a job that asked nothing of it. */
static int report_failure(spank_t spank, bool is_batch, int task)
{
    bool refused = step.status == BERTH_BUSY || step.status == BERTH_NEVER || step.status == BERTH_UNDECIDED;
    bool runs = !refused && !has_options() && !(step.config && step.config->policies.count);

    if (task == 0)
        fprintf(stderr,
                runs ? "berth: warning: the job runs as Slurm placed it: %s\n"
                     : "berth: cannot place the job here: %s\n",
                step.error.message);
    /* A later step would throw away what the job has done. */
    if (task == 0 && !runs && step.status != BERTH_INVALID &&
        (is_batch || job_variable(spank, "BERTH_MAY_REQUEUE")))
        requeue(spank);
    return runs ? ESPANK_SUCCESS : -1;
}

/* Slurm has set the variables for GPUs, and those for OpenMP are the user's. */
static void export_environment(spank_t spank, const struct task_alloc *alloc, int rank)
{
    struct strings variables = {0};

    spank_unsetenv(spank, "BERTH_RANK");
    environment_describe(&step.answer->grant, alloc, rank, &step.arena, &variables);
    spank_setenv(spank, TOKEN_VARIABLE, step.answer->grant.token, true);
    for (int i = 0; i < variables.count; i++) {
        char *value = arena_string(&step.arena, variables.item[i]);
        const char *name = strsep(&value, "=");

        if (name)
            spank_setenv(spank, name, value, true);
    }
}

static berth_status enter_grant(spank_t spank, bool is_batch, int index, berth_error *error)
{
    struct step_task task = {.index = index,
                             .count = is_batch ? 0 : (int)number_of(spank, S_JOB_LOCAL_TASK_COUNT)};
    bool live = step.machine->origin == ORIGIN_LIVE;
    struct task_alloc alloc;
    int rank;

    if (!is_batch && !cores_of(spank, S_STEP_ALLOC_CORES, &task.cores))
        return fail(error, BERTH_FAILED, "Slurm does not tell the step's cores");
    if (!live || !thread_affinity(0, &task.bound))
        task.bound = step.machine->cpus;
    TRY(step_task_alloc(&step.answer->grant.placement, &task, &step.arena, &alloc, &rank, error));
    export_environment(spank, &alloc, rank);
    for (size_t i = 0; is_batch && has_options() && berth_answer_note(step.answer, i); i++)
        fprintf(stderr, "berth: note: %s\n", berth_answer_note(step.answer, i));
    return live ? affinity_bind(step.machine, &alloc, error) : BERTH_OK;
}

int slurm_spank_task_init(spank_t spank, int count, char **arguments)
{
    bool is_batch = number_of(spank, S_JOB_STEPID) == SLURM_BATCH_SCRIPT;
    int task = 0;

    (void)count, (void)arguments;
    spank_get_item(spank, S_TASK_ID, &task);
    if (step.status == BERTH_OK && step.answer)
        step.status = enter_grant(spank, is_batch, task, &step.error);
    return step.status == BERTH_OK ? ESPANK_SUCCESS : report_failure(spank, is_batch, task);
}

/* ---- After the job ---- */

static berth_status release_job(spank_t spank, const struct arguments *arguments, berth_error *error)
{
    CLEANUP(berth_ledger_closep) berth_ledger *ledger = NULL;
    const char *name = grant_name(spank);

    if (!name)
        return fail_memory(error);
    TRY(open_ledger(arguments, &ledger, error));
    return berth_ledger_release(ledger, name, NULL, error);
}

int slurm_spank_job_epilog(spank_t spank, int count, char **arguments)
{
    if (release_job(spank, &(struct arguments){count, arguments}, &step.error) != BERTH_OK)
        slurm_error("berth: %s", step.error.message);
    return ESPANK_SUCCESS;
}
