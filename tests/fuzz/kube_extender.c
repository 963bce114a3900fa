/* What kube-scheduler asks, in a cluster of one node whose annotations and bound pod the input may give too.
 */
#include <string.h>

#include "fuzz.h"
#include "programs/kube/extender/scheduler.h"
#include "programs/kube/message.h"
#include "programs/kube/publication.h"

static void observe_node(struct cluster *cluster)
{
    static const char *const keys[] = {MACHINE_ANNOTATION, GRANTS_ANNOTATION};
    CLEANUP(berth_snapshot_freep) berth_snapshot *idle = snapshot_new(fixture_host);

    expect(idle, "out of memory");
    json_t *annotations = publication_make(fixture_host, publication_state(idle, (struct agent_health){0}));
    for (size_t i = 0; i < LENGTH(keys); i++) {
        char *text = sandbox_text(keys[i]);

        json_object_set_new(annotations, keys[i], json_string(text));
        free(text);
    }
    json_t *node = json_pack("{s{ssso}}", "metadata", "name", "n1", "annotations", annotations);
    host_observe(cluster, node);
    json_decref(node);
}

static json_t *load(const char *name)
{
    char *text = sandbox_text(name);
    json_t *json = text ? message_parse(text, strlen(text), NULL) : NULL;

    free(text);
    return json;
}

/* Binding is left out, since it calls the API server. */
bool fuzz_extender(char *input, size_t length)
{
    static verb *const verbs[] = {verb_filter, verb_prioritize, verb_preempt};
    struct scheduler scheduler = {.cluster.lock = PTHREAD_MUTEX_INITIALIZER,
                                  .fit_cache = calloc(FIT_CACHE_SIZE, sizeof *scheduler.fit_cache)};
    json_t *call = load(INPUT_FILE);
    json_t *bound = load("bound");
    bool any = false;

    (void)input, (void)length;
    expect(scheduler.fit_cache, "out of memory");
    if (call)
        observe_node(&scheduler.cluster);
    if (json_is_object(bound))
        assumed_pod_observe(&scheduler.cluster, bound);
    for (size_t i = 0; call && i < LENGTH(verbs); i++) {
        berth_error error = {""};
        json_t *reply = verbs[i](&scheduler, call, &error);

        any |= taken(reply ? BERTH_OK : BERTH_INVALID, &error);
        json_decref(reply);
    }
    pending_pods_sweep(&scheduler, true);
    cluster_free(&scheduler.cluster);
    fit_cache_free(scheduler.fit_cache);
    json_decref(bound);
    json_decref(call);
    return any;
}
