/* Trying one pod on many hosts. */
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "kube/scheduler/scheduler.h"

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
    arena_free(&question->request.arena);
}

const struct verdict_on_host *question_put(struct scheduler *scheduler, const struct question *question,
                                           const struct room *room)
{
    uint64_t key = hash_bytes(room->hash, &question->shape, sizeof question->shape);
    struct verdict_on_host *verdict = &scheduler->verdicts[(key ^ key >> 32) % VERDICTS];
    berth_answer *answer;
    berth_error error;

    if (verdict->key == key)
        return verdict;
    free(verdict->reason);
    free(verdict->resource);
    berth_status status =
        place_pod(&room->vacancy, &question->request, NULL, NULL, POD_KUBELET_PICKS, &answer, &error);
    const char *reason = status == BERTH_OK ? answer->reason : error.message;
    *verdict = (struct verdict_on_host){
        .key = status == BERTH_NO_MEMORY ? 0 : key,
        .status = status == BERTH_OK ? answer->status : status,
        .score = answer ? answer->score : (struct score){.step = {0}},
        .reason = reason ? strdup(reason) : NULL,
        .resource = answer && answer->resource ? strdup(answer->resource) : NULL,
    };
    berth_answer_free(answer);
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

void question_offer(struct scheduler *scheduler, const struct question *question, struct host *host)
{
    berth_answer *grant;

    if (booking_find(&scheduler->cluster, question->uid))
        return;
    if (place_pod(&host->hopeful.vacancy, &question->request, NULL, NULL, POD_KUBELET_PICKS, &grant, NULL) ==
            BERTH_OK &&
        grant->status == BERTH_OK)
        booking_make(&scheduler->cluster, host, grant, OFFERED);
    berth_answer_free(grant);
}
