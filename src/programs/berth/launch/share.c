/*
 * Shares the free machine out among ranks that ask for nothing. It only puts requests to the ledger, so it
 * holds as well for a step, behind waiters and through berthd.
 */
#include <inttypes.h>

#include "ledger/ledger.h"
#include "programs/berth/launch/launch.h"
#include "solver/relation.h"
#include "util/doc/json.h"
#include "util/duration.h"

struct share {
    int gpus;     /* of the whole job */
    int count;    /* of each rank's cores, or with `threads` its CPUs */
    bool threads; /* for more ranks than there are cores */
    bool local;   /* whether each rank has to lie on as few nodes as can be, beside its GPUs */
    bool or_fewer;
};

struct sharer {
    struct invocation *invocation;
    int ranks;
    berth_state *idle; /* NULL while the ledger is asked */
};

static void sharer_free(struct sharer *sharer)
{
    berth_state_free(sharer->idle);
}

static json_t *describe_ranks(const json_t *task, struct share share, int ranks, int gpus_each)
{
    json_t *json = json_deep_copy(task);
    const char *cpu_policy = json_string_value(json_object_get(json_object_get(task, "policy"), "cpu"));

    json_put(&json, "tasks", json_integer(ranks));
    json_put(&json, share.threads ? "cpus" : "cores",
             json_sprintf("%s%d", share.or_fewer ? "1-" : "", share.count));
    if (share.threads)
        json_put(&json, "smt", json_string("share"));
    if (gpus_each)
        json_put_in(&json, "devices", "gpu", json_integer(gpus_each));
    else if (share.gpus && !json_object_get(task, "near"))
        json_put(&json, "near", json_string("gpu"));
    if (share.local && word_is(cpu_policy, "best-effort"))
        json_put_in(&json, "policy", "cpu", json_string("restricted"));
    if (share.local && share.gpus)
        json_put_in(&json, "policy", gpus_each ? "gpu" : "near", json_string("restricted"));
    return json;
}

static void put_duration(json_t **json, const char *key, int64_t milliseconds)
{
    json_put(json, key,
             milliseconds == FOREVER
                 ? json_string("forever")
                 : json_sprintf("%" PRId64 ".%03ds", milliseconds / 1000, (int)(milliseconds % 1000)));
}

/* With fewer GPUs than ranks, the first ranks hold one each, and the others are placed near them. */
static berth_status make_request(const struct sharer *sharer, struct share share, berth_request *request)
{
    const berth_job *job = sharer->invocation->job;
    berth_error *error = &sharer->invocation->error;
    json_auto_t *json = job_canonical(job);
    const json_t *task = json_array_get(json_object_get(json, "tasks"), 0);
    int holders = MIN(share.gpus, sharer->ranks);

    if (!task)
        return fail_memory(error);
    json_t *tasks = json_array();
    if (holders)
        json_push(&tasks, describe_ranks(task, share, holders, share.gpus / holders));
    if (holders < sharer->ranks)
        json_push(&tasks, describe_ranks(task, share, sharer->ranks - holders, 0));
    json_put(&json, "tasks", tasks);
    put_duration(&json, "wait", job->spec.wait);
    put_duration(&json, "prefer-for", job->spec.prefer_for);
    return json ? doc_from_json(&request->arena, "--launch", 0, json, &request->document, error)
                : fail_memory(error);
}

static berth_status try_share(const struct sharer *sharer, struct share share, bool *fits)
{
    struct invocation *invocation = sharer->invocation;
    berth_error *error = &invocation->error;
    CLEANUP(request_clear) berth_request request = {0};
    CLEANUP(berth_answer_freep) berth_answer *answer = NULL;
    berth_job job;

    TRY(make_request(sharer, share, &request));
    TRY(job_compile(&request, invocation->machine, &request.arena, &job, error));
    const berth_job *alone = job_without_relations(&job, &request.arena);
    if (!alone)
        return fail_memory(error);
    TRY(sharer->idle ? berth_state_place(sharer->idle, alone, NULL, 0, &answer, error)
                     : berth_ledger_plan_job(invocation->ledger, &job,
                                             invocation->enforcement & BERTH_WAS_QUEUED, &answer, error));
    *fits = answer->status == BERTH_OK;
    return BERTH_OK;
}

static berth_status choose_unit(const struct sharer *sharer, struct share *share, bool *fits)
{
    const struct invocation *invocation = sharer->invocation;

    *share = (struct share){.count = 1};
    TRY(try_share(sharer, *share, fits));
    share->threads = !*fits && invocation->machine->threads > 1 && invocation->job->spec.tasks->smt == SMT_ON;
    return share->threads ? try_share(sharer, *share, fits) : BERTH_OK;
}

static berth_status choose_gpus(const struct sharer *sharer, struct share *share)
{
    bool fits = false;

    for (share->gpus = sharer->invocation->machine->gpu_count; share->gpus; share->gpus--) {
        if (share->gpus < sharer->ranks || share->gpus % sharer->ranks == 0)
            TRY(try_share(sharer, *share, &fits));
        if (fits)
            break;
    }
    return BERTH_OK;
}

/* Idle cores are better than ranks that straddle nodes, since the slowest rank sets the pace of all. */
static berth_status choose_count(const struct sharer *sharer, struct share *share)
{
    const berth_machine *machine = sharer->invocation->machine;
    int most = (share->threads ? idset_count(&machine->cpus) : machine->core_count) / sharer->ranks;
    struct share trial = *share;

    trial.local = true;
    TRY(try_share(sharer, trial, &trial.local));
    for (trial.count = most; share->count < most; trial.count = (share->count + most + 1) / 2) {
        bool fits;

        TRY(try_share(sharer, trial, &fits));
        if (fits)
            share->count = trial.count;
        else
            most = trial.count - 1;
    }
    return BERTH_OK;
}

static bool asks_for_nothing(const berth_job *job)
{
    const struct task *task = job->spec.tasks;

    return job->spec.has_tasks && job->spec.task_count == 1 && task_is_unsized(task) &&
           !task_wants_gpus(task) && !job->request->ops && !job->machine->host_count;
}

berth_status share_free_machine(struct invocation *invocation)
{
    CLEANUP(sharer_free) struct sharer sharer = {invocation, invocation->job->spec.total, NULL};
    CLEANUP(berth_request_freep) berth_request *request = NULL;
    struct share share;
    bool fits;

    if (!invocation->launcher || !asks_for_nothing(invocation->job))
        return BERTH_OK;
    TRY(choose_unit(&sharer, &share, &fits));
    /* A job that has to wait does so for its share of the GPUs, and takes the cores that are free by then. */
    if (!fits && !getenv(TOKEN_VARIABLE)) {
        if (!(sharer.idle = berth_state_new(invocation->machine)))
            return fail_memory(&invocation->error);
        TRY(choose_unit(&sharer, &share, &fits));
    }
    if (!fits)
        return BERTH_OK;
    TRY(choose_gpus(&sharer, &share));
    TRY(choose_count(&sharer, &share));
    if (!share.gpus && invocation->machine->gpu_count && !invocation->quiet)
        fputs("berth: note: no GPU is free, so the ranks get none\n", stderr);
    share.or_fewer = share.count > 1;
    if (!(request = berth_request_new()))
        return fail_memory(&invocation->error);
    TRY(make_request(&sharer, share, request));
    berth_request_free(invocation->request);
    invocation->request = TAKE(request);
    return compile_request(invocation);
}
