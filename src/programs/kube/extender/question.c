/* Trying one pod on many hosts. */
#include <stdlib.h>
#include <string.h>

#include "programs/kube/extender/scheduler.h"
#include "util/hash.h"

void question_init(struct question *question, json_t *trimmed)
{
    *question = (struct question){.trimmed = trimmed, .uid = object_string(trimmed, "metadata", "uid", NULL)};
    question->status = pod_object_request(trimmed, &question->request, NULL, &question->error);
    if (question->status == BERTH_OK && !*question->uid)
        question->status = fail(&question->error, BERTH_INVALID, "the pod has no UID");
    if (question->status == BERTH_OK)
        question->shape = pod_object_shape(trimmed);
}

void question_free(struct question *question)
{
    json_decref(question->trimmed);
    berth_job_free(question->job);
    arena_free(&question->request.arena);
}

berth_status question_place(struct question *question, const struct host *host, const berth_state *state,
                            const berth_answer *plan, berth_answer **answer, berth_error *error)
{
    *answer = NULL;
    if (!question->job || question->job_model != host->model->serial) {
        berth_job_free(TAKE(question->job));
        question->job_model = host->model->serial;
        TRY(berth_job_compile(&question->request, host->model->machine, &question->job, error));
    }
    return plan ? plan_follow(state, question->job, plan, true, BERTH_KUBELET_PICKS_DEVICES, answer, error)
                : berth_state_place(state, question->job, NULL, BERTH_KUBELET_PICKS_DEVICES, answer, error);
}

const struct verdict_on_host *question_put(struct scheduler *scheduler, struct question *question,
                                           const struct host *host, const struct room *room)
{
    uint64_t key = hash_bytes(room->hash, &question->shape, sizeof question->shape);
    struct verdict_on_host *verdict = &scheduler->verdicts[(key ^ key >> 32) % VERDICTS];
    CLEANUP(berth_answer_freep) berth_answer *answer = NULL;
    berth_error error;

    if (verdict->key == key)
        return verdict;
    free(verdict->reason);
    free(verdict->resource);
    berth_status status = question_place(question, host, room->state, NULL, &answer, &error);
    const char *reason = status == BERTH_OK ? berth_answer_reason(answer) : error.message;
    *verdict = (struct verdict_on_host){
        .key = status == BERTH_NO_MEMORY ? 0 : key,
        .status = status == BERTH_OK ? berth_answer_status(answer) : status,
        .score = answer ? answer->grant.placement.score : (struct score){.step = {0}},
        .reason = reason ? strdup(reason) : NULL,
        .resource = answer && berth_answer_resource(answer) ? strdup(berth_answer_resource(answer)) : NULL,
    };
    return verdict;
}

void verdicts_free(struct verdict_on_host *verdicts)
{
    for (int i = 0; verdicts && i < VERDICTS; i++) {
        free(verdicts[i].reason);
        free(verdicts[i].resource);
    }
    free(verdicts);
}

void question_offer(struct scheduler *scheduler, struct question *question, struct host *host)
{
    CLEANUP(berth_answer_freep) berth_answer *answer = NULL;

    if (!booking_find(&scheduler->cluster, question->uid) &&
        question_place(question, host, host->hopeful.state, NULL, &answer, NULL) == BERTH_OK &&
        berth_answer_status(answer) == BERTH_OK)
        booking_make(&scheduler->cluster, host, answer, OFFERED);
}
