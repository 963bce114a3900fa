/* The pods that have been through filter and are not yet bound. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "programs/kube/extender/scheduler.h"
#include "util/doc/json.h"
#include "util/duration.h"

/* kube-scheduler tries every pod again within five minutes. */
enum { MEMORY_MS = 6 * 60 * 1000, NUDGE_MS = 5000, RENUDGE_MS = 1000, NUDGES_AT_ONCE = 100 };

struct applicant {
    char *uid;
    char *trimmed;
    int64_t asked;
    uint64_t doubts; /* the cluster's, at that moment */
    bool refused, due;
    int64_t not_before; /* after a nudge that failed */
};

static void drop(struct scheduler *scheduler, struct applicant *applicant)
{
    if (!applicant)
        return;
    if (applicant->uid)
        tree_remove(&scheduler->applicants, applicant);
    free(applicant->uid);
    free(applicant->trimmed);
    free(applicant);
}

void applicant_forget(struct scheduler *scheduler, const char *uid)
{
    drop(scheduler, tree_find(&scheduler->applicants, uid));
}

void applicant_note(struct scheduler *scheduler, const struct question *question, bool refused)
{
    applicant_forget(scheduler, question->uid);
    struct applicant *applicant = question->status == BERTH_OK ? malloc(sizeof *applicant) : NULL;
    if (!applicant)
        return;
    *applicant = (struct applicant){.uid = strdup(question->uid),
                                    .trimmed = json_dumps(question->trimmed, JSON_COMPACT),
                                    .asked = milliseconds_steady(),
                                    .doubts = scheduler->cluster.doubts,
                                    .refused = refused};
    if (!applicant->uid || !applicant->trimmed || !tree_add(&scheduler->applicants, applicant))
        drop(scheduler, applicant);
}

json_t *applicant_recall(struct scheduler *scheduler, const char *uid)
{
    const struct applicant *applicant = tree_find(&scheduler->applicants, uid);

    return applicant ? json_loads(applicant->trimmed, 0, NULL) : NULL;
}

/*
 * kube-scheduler retries a pod when another ends. If it hears of that before this process does, the pod is
 * refused again, and would then wait five minutes. A change to the pod is the only other thing that makes it
 * retry. False if the API server is in trouble, and it is worth another try.
 */
static bool nudge(struct scheduler *scheduler, const json_t *trimmed)
{
    const char *space = object_string(trimmed, "metadata", "namespace", NULL);
    const char *name = object_string(trimmed, "metadata", "name", NULL);
    json_t *patch =
        json_pack("{s{sss{so}}}", "metadata", "uid", object_string(trimmed, "metadata", "uid", NULL),
                  "annotations", RETRY_ANNOTATION, json_sprintf("%lld", (long long)milliseconds_now()));
    struct api_path path;

    long status = patch && api_pod_path(&path, space, name)
                      ? api_send(scheduler->api,
                                 (struct api_call){API_MERGE_PATCH, path.text, patch, NUDGE_MS}, NULL, NULL)
                      : API_NOT_FOUND;
    scheduler->tallies[TALLY_NUDGES] += api_succeeded(status);
    json_decref(patch);
    return status != API_NO_REPLY && status != API_TOO_MANY && status < 500;
}

/* The first failure puts off the rest, so that a server in trouble neither is pressed nor holds up a stop. */
static void nudge_all(struct scheduler *scheduler, const json_t *due)
{
    size_t done = 0;

    while (done < json_array_size(due) && nudge(scheduler, json_array_get(due, done)))
        done++;
    pthread_mutex_lock(&scheduler->cluster.lock);
    for (size_t i = done; i < json_array_size(due); i++) {
        const char *uid = object_string(json_array_get(due, i), "metadata", "uid", NULL);
        struct applicant *applicant = tree_find(&scheduler->applicants, uid);

        if (applicant)
            applicant->due = true;
        /* Should one pod's patch fail for ever, the others go first. */
        if (applicant && i == done)
            applicant->not_before = milliseconds_steady() + RENUDGE_MS;
    }
    pthread_mutex_unlock(&scheduler->cluster.lock);
}

void applicants_tend(struct scheduler *scheduler, bool all_forgotten)
{
    struct cluster *cluster = &scheduler->cluster;
    int64_t now = milliseconds_steady();
    json_t *due = json_array();
    struct arena arena = {0};

    pthread_mutex_lock(&cluster->lock);
    for (void **item = tree_items(scheduler->applicants, &arena); item && *item; item++) {
        struct applicant *applicant = *item;

        applicant->due |= applicant->refused && applicant->doubts != cluster->doubts &&
                          applicant->asked >= cluster->doubt_refusals_from;
        if (all_forgotten || now >= applicant->asked + MEMORY_MS) {
            drop(scheduler, applicant);
        } else if (applicant->due && now >= applicant->not_before && json_array_size(due) < NUDGES_AT_ONCE) {
            json_push(&due, json_loads(applicant->trimmed, 0, NULL));
            applicant->refused = applicant->due = false;
        }
    }
    cluster->doubt_refusals_from = FOREVER;
    pthread_mutex_unlock(&cluster->lock);
    nudge_all(scheduler, due);
    json_decref(due);
    arena_free(&arena);
}
