/* Tries one pod on many hosts, and caches the results. */
#include <stdlib.h>
#include <string.h>

#include "programs/kube/extender/scheduler.h"
#include "util/hash.h"

void cycle_init(struct cycle_state *cycle, json_t *trimmed)
{
    *cycle = (struct cycle_state){.trimmed = trimmed, .uid = object_string(trimmed, "metadata", "uid", NULL)};
    cycle->priority = json_integer_value(json_object_get(trimmed, "priority"));
    cycle->status = pod_object_request(trimmed, &cycle->request, NULL, &cycle->error);
    if (cycle->status == BERTH_OK && !*cycle->uid)
        cycle->status = fail(&cycle->error, BERTH_INVALID, "the pod has no UID");
    if (cycle->status == BERTH_OK)
        cycle->shape = pod_object_shape(trimmed);
}

void cycle_free(struct cycle_state *cycle)
{
    json_decref(cycle->trimmed);
    berth_job_free(cycle->job);
    arena_free(&cycle->request.arena);
}

void cycle_lock(struct scheduler *scheduler, const struct cycle_state *cycle)
{
    pthread_mutex_lock(&scheduler->cluster.lock);
    nominations_view_as(&scheduler->cluster, cycle->uid, cycle->priority);
}

berth_status cycle_place(struct cycle_state *cycle, const struct host_info *host, const berth_state *state,
                         const berth_answer *plan, berth_answer **answer, berth_error *error)
{
    *answer = NULL;
    if (!cycle->job || cycle->job_model != host->model->serial) {
        berth_job_free(TAKE(cycle->job));
        cycle->job_model = host->model->serial;
        TRY(berth_job_compile(&cycle->request, host->model->machine, &cycle->job, error));
    }
    return plan ? plan_follow(state, cycle->job, plan, true, BERTH_KUBELET_PICKS_DEVICES, answer, error)
                : berth_state_place(state, cycle->job, NULL, BERTH_KUBELET_PICKS_DEVICES, answer, error);
}

const struct fit_result *cycle_evaluate(struct scheduler *scheduler, struct cycle_state *cycle,
                                        const struct host_info *host, const struct hashed_state *view)
{
    uint64_t key = hash_bytes(view->hash, &cycle->shape, sizeof cycle->shape);
    struct fit_result *fit = &scheduler->fit_cache[(key ^ key >> 32) % FIT_CACHE_SIZE];
    CLEANUP(berth_answer_freep) berth_answer *answer = NULL;
    berth_error error;

    if (fit->key == key)
        return fit;
    free(fit->reason);
    free(fit->resource);
    berth_status status = cycle_place(cycle, host, view->state, NULL, &answer, &error);
    const char *reason = status == BERTH_OK ? berth_answer_reason(answer) : error.message;
    *fit = (struct fit_result){
        .key = status == BERTH_NO_MEMORY ? 0 : key,
        .status = status == BERTH_OK ? berth_answer_status(answer) : status,
        .score = answer ? answer->grant.placement.score : (struct score){.step = {0}},
        .reason = reason ? strdup(reason) : NULL,
        .resource = answer && berth_answer_resource(answer) ? strdup(berth_answer_resource(answer)) : NULL,
    };
    return fit;
}

void fit_cache_free(struct fit_result *fit_cache)
{
    for (int i = 0; fit_cache && i < FIT_CACHE_SIZE; i++) {
        free(fit_cache[i].reason);
        free(fit_cache[i].resource);
    }
    free(fit_cache);
}

void cycle_assume_tentative(struct scheduler *scheduler, struct cycle_state *cycle, struct host_info *host)
{
    CLEANUP(berth_answer_freep) berth_answer *answer = NULL;

    if (!assumed_pod_find(&scheduler->cluster, cycle->uid) &&
        cycle_place(cycle, host, host->tentative.state, NULL, &answer, NULL) == BERTH_OK &&
        berth_answer_status(answer) == BERTH_OK)
        assumed_pod_add(&scheduler->cluster, host, answer, BIND_TENTATIVE);
}
