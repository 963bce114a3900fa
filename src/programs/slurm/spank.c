/*
 * The SPANK plugin. A step places its job before it forks, and each task then binds itself.
 *
 * On a compute host only task_init ever fails. After a failure in any other hook Slurm drains the host, and
 * may show the job as complete though it has not run.
 */
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <slurm/slurm.h>
#include <slurm/slurm_errno.h>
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
#include "programs/slurm/controller.h"
#include "programs/slurm/options.h"
#include "solver/place.h"
#include "util/process.h"

SPANK_PLUGIN(berth, 1)

enum { MAX_VARIABLE = 4096, SECONDS_BETWEEN_TRIES = 2 };

/* For a job that this host can never take, or that meets a fault of berth's. Another host may do better. */
enum { REQUEUES_AFTER_FAILURE = 3 };

#define GRANT_PREFIX "slurm-"

/* Slurm gives a hook no context of its own. */
static struct {
    struct arena arena;
    const char *values[PLUGIN_OPTIONS];
    berth_config *config;
    berth_machine *machine;
    berth_answer *answer;
    berth_status status; /* of placing; BERTH_OK too if there was nothing to place */
    berth_error error;
    enum obstacle obstacle;
    const char *host; /* as Slurm calls it; may be NULL */
    const char *fate; /* of a job that was not placed, for its user; may be NULL */
    int64_t max_requeues;
} step = {.max_requeues = INT64_MAX};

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
    if (!step.machine)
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
    return arena_printf(&step.arena, GRANT_PREFIX "%" PRIu32, number_of(spank, S_JOB_ID));
}

static bool is_alive(const char *name)
{
    int64_t job;

    return strncmp(name, GRANT_PREFIX, strlen(GRANT_PREFIX)) == 0 &&
           scan_whole(name + strlen(GRANT_PREFIX), number_scan, &job) && job && job <= UINT32_MAX &&
           controller_has_job((uint32_t)job, step.host);
}

/* The script of a batch job, or the shell of an interactive one. It runs on all of the job's share of the
 * host. */
static bool is_main_step(spank_t spank)
{
    return number_of(spank, S_JOB_STEPID) == SLURM_BATCH_SCRIPT ||
           number_of(spank, S_JOB_STEPID) == SLURM_INTERACTIVE_STEP;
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
    const char *gpus = job_variable(spank, is_main_step(spank) ? "SLURM_JOB_GPUS" : "SLURM_STEP_GPUS");
    uint64_t mebibytes = 0;

    spank_get_item(spank, S_JOB_UID, &allocation->uid);
    spank_get_item(spank, S_JOB_ALLOC_MEM, &mebibytes);
    allocation->mem = (int64_t)MIN(mebibytes, (uint64_t)(MAX_SIZE / MIB)) * MIB;
    allocation->has_options = has_options();
    allocation->is_alive = is_alive;
    step.host = job_variable(spank, "SLURMD_NODENAME");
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
    berth_answer_free(TAKE(step.answer));
    TRY(allocation_adopt(ledger, step.machine, &allocation, &step.answer, &step.obstacle, error));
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

static bool has_rules(void)
{
    return has_options() || (step.config && step.config->policies.count);
}

/* Neither a fault of berth's own nor Slurm's sharing of cores may stop a job that asked nothing of berth. */
static bool runs_unplaced(void)
{
    bool refused = step.status == BERTH_BUSY || step.status == BERTH_NEVER || step.status == BERTH_UNDECIDED;

    return !has_rules() && (!refused || step.obstacle == OBSTACLE_SHARED);
}

/* A later step would throw away what the job has done, so only its first may send it back to the queue. */
static bool try_requeue(spank_t spank)
{
    uint32_t job = number_of(spank, S_JOB_ID);
    bool is_batch = number_of(spank, S_JOB_STEPID) == SLURM_BATCH_SCRIPT;
    bool is_busy = step.status == BERTH_BUSY || step.status == BERTH_UNDECIDED;
    uint32_t restarts;

    /* A batch step is told 0 for S_SLURM_RESTART_COUNT, so the controller has to say. */
    if (!(is_batch || job_variable(spank, "BERTH_MAY_REQUEUE")) ||
        !controller_count_restarts(job, &restarts) ||
        restarts >= MIN(step.max_requeues, is_busy ? INT64_MAX : REQUEUES_AFTER_FAILURE))
        return false;
    bool requeued = controller_requeue(job, is_busy);
    step.fate = requeued
                    ? "the job goes back to the queue"
                    : arena_printf(&step.arena, "Slurm did not requeue the job: %s", slurm_strerror(errno));
    return requeued;
}

/* slurmstepd blocks these signals until the task starts. */
static void wait_for_room(spank_t spank, const struct arguments *arguments)
{
    sigset_t ends;

    sigemptyset(&ends);
    sigaddset(&ends, SIGTERM);
    sigaddset(&ends, SIGINT);
    while (step.status == BERTH_BUSY && step.obstacle != OBSTACLE_CORES &&
           sigtimedwait(&ends, NULL, &(struct timespec){.tv_sec = SECONDS_BETWEEN_TRIES}) < 0)
        step.status = place_job_here(spank, arguments, &step.error);
}

/* This is a task's last hook as root, which the ledger and the controller both need. */
int slurm_spank_task_init_privileged(spank_t spank, int count, char **items)
{
    uint32_t job = number_of(spank, S_JOB_ID);
    int task = 0;

    if (step.status == BERTH_OK && is_main_step(spank))
        controller_set_reason(job, "");
    if (step.status == BERTH_OK || step.status == BERTH_INVALID || runs_unplaced())
        return ESPANK_SUCCESS;
    spank_get_item(spank, S_TASK_ID, &task);
    /* Slurm starts the output anew for each try, so the reason has to be kept elsewhere. */
    if (task == 0)
        controller_set_reason(job, step.error.message);
    if ((task == 0 && try_requeue(spank)) || step.status != BERTH_BUSY || step.obstacle == OBSTACLE_CORES)
        return ESPANK_SUCCESS;
    if (task == 0)
        slurm_spank_log("berth: the job waits for room: %s", step.error.message);
    wait_for_room(spank, &(struct arguments){count, items});
    if (task == 0 && step.status == BERTH_OK)
        controller_set_reason(job, "");
    return ESPANK_SUCCESS;
}

static int report_failure(int task)
{
    bool runs = runs_unplaced();

    if (task == 0 && !(runs && step.obstacle == OBSTACLE_SHARED))
        fprintf(stderr,
                runs ? "berth: warning: the job runs as Slurm placed it: %s\n"
                     : "berth: cannot place the job here: %s\n",
                step.error.message);
    if (step.fate)
        fprintf(stderr, "berth: %s\n", step.fate);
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
    int task = 0;

    (void)count, (void)arguments;
    spank_get_item(spank, S_TASK_ID, &task);
    if (step.status == BERTH_OK && step.answer)
        step.status = enter_grant(spank, is_main_step(spank), task, &step.error);
    return step.status == BERTH_OK ? ESPANK_SUCCESS : report_failure(task);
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
