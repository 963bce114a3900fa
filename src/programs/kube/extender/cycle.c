/* Tries one pod on many hosts, and caches the results. */
#include <stdlib.h>
#include <string.h>

#include "programs/kube/extender/scheduler.h"
#include "util/duration.h"
#include "util/hash.h"

void cycle_init(struct cycle_state *cycle, json_t *trimmed)
{
    *cycle = (struct cycle_state){.trimmed = trimmed, .uid = object_string(trimmed, "metadata", "uid", NULL)};
    cycle->priority = json_integer_value(json_object_get(trimmed, "priority"));
    cycle->status = pod_object_request(trimmed, &cycle->request, &cycle->pod, &cycle->error);
    if (cycle->status == BERTH_OK && !*cycle->uid)
        cycle->status = fail(&cycle->error, BERTH_INVALID, "the pod has no UID");
    if (cycle->status == BERTH_OK)
        cycle->shape = pod_object_shape(trimmed);
}

void cycle_free(struct cycle_state *cycle)
{
    json_decref(cycle->trimmed);
    json_decref(cycle->outcome);
    berth_job_free(cycle->job);
    arena_free(&cycle->request.arena);
}

berth_status cycle_fetch_claims(struct scheduler *scheduler, struct cycle_state *cycle, berth_error *error)
{
    enum { FETCH_MS = 5000 };

    return cycle->status == BERTH_OK && pod_needs_grant(cycle->pod)
               ? claims_fetch(scheduler->api, cycle->trimmed, milliseconds_steady() + FETCH_MS, error)
               : BERTH_OK;
}

void cycle_lock(struct scheduler *scheduler, struct cycle_state *cycle)
{
    const struct dra_cache *dra = &scheduler->cluster.dra;

    pthread_mutex_lock(&scheduler->cluster.lock);
    nominations_view_as(&scheduler->cluster, cycle->uid, cycle->priority);
    cycle->dra = cycle->status == BERTH_OK && pod_needs_grant(cycle->pod) &&
                         dra_concerns(dra, cycle->trimmed, cycle->pod)
                     ? dra
                     : NULL;
}

static berth_status place_once(struct cycle_state *cycle, const struct host_info *host,
                               const berth_state *state, const berth_answer *plan, berth_answer **answer,
                               berth_error *error)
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

static json_t *outcomes_on(const struct cycle_state *cycle, const struct host_info *host)
{
    return cycle->outcome
               ? json_pack("[O]", cycle->outcome)
               : dra_outcomes(cycle->dra, host->name, host->model->machine, cycle->trimmed, cycle->pod);
}

berth_status cycle_place(struct cycle_state *cycle, const struct host_info *host, const berth_state *state,
                         const berth_answer *plan, berth_answer **answer, berth_error *error)
{
    json_auto_t *outcomes = cycle->dra ? outcomes_on(cycle, host) : NULL;
    CLEANUP(berth_answer_freep) berth_answer *worst = NULL;

    if (!json_array_size(outcomes))
        return place_once(cycle, host, state, plan, answer, error);
    *answer = NULL;
    for (size_t i = 0; i < json_array_size(outcomes) && (!worst || worst->status == BERTH_OK); i++) {
        CLEANUP(berth_answer_freep) berth_answer *one = NULL;

        outcome_apply(json_array_get(outcomes, i), cycle->pod, &cycle->request.arena);
        berth_job_free(TAKE(cycle->job));
        TRY(cycle->request.arena.failed ? fail_memory(error)
                                        : place_once(cycle, host, state, plan, &one, error));
        if (!worst || one->status != BERTH_OK ||
            score_compare(&one->grant.placement.score, &worst->grant.placement.score, STEPS) > 0)
            answer_replace(&worst, TAKE(one));
    }
    if (!worst)
        return fail_memory(error);
    if (worst->status != BERTH_OK && json_array_size(outcomes) > 1)
        worst->refusal.reason = arena_printf(
            &worst->refusal.arena, "with some of the devices that DRA may pick, %s", worst->refusal.reason);
    if (worst->refusal.arena.failed)
        return fail_memory(error);
    *answer = TAKE(worst);
    return BERTH_OK;
}

/* The devices' labels have their host's name, and do not bear on where the pod fits. */
static uint64_t hash_outcomes(uint64_t hash, const struct cycle_state *cycle, const struct host_info *host)
{
    json_auto_t *outcomes = outcomes_on(cycle, host);
    json_t *outcome;
    json_t *entry;
    size_t index;
    size_t inner;

    json_array_foreach (outcomes, index, outcome)
        json_array_foreach (outcome, inner, entry)
            json_object_del(entry, "label");
    CLEANUP(freep) char *text = json_dumps(outcomes, JSON_COMPACT);
    return text ? hash_bytes(hash, text, strlen(text)) : 0;
}

const struct fit_result *cycle_evaluate(struct scheduler *scheduler, struct cycle_state *cycle,
                                        const struct host_info *host, const struct hashed_state *view)
{
    uint64_t key = hash_bytes(view->hash, &cycle->shape, sizeof cycle->shape);

    if (cycle->dra)
        key = hash_outcomes(key, cycle, host);
    struct fit_result *fit = &scheduler->fit_cache[(key ^ key >> 32) % FIT_CACHE_SIZE];
    CLEANUP(berth_answer_freep) berth_answer *answer = NULL;
    berth_error error;

    if (key && fit->key == key)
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
