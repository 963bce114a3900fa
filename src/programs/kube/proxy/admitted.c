/*
 * Finds the container that the kubelet is asking about, which its question does not name.
 *
 * The kubelet admits one pod at a time, and lists a pod in PodResources from the start of its admission. So
 * of the listed pods, the one in admission is the only one that has fewer devices than it asks for. Its
 * containers get theirs in the order of their start. No API promises this, and a test on the real kubelet
 * holds it.
 */
#include "programs/kube/proxy/steer.h"
#include "util/duration.h"

/* How long to wait for a pod that the API server does not have, such as a static one, or has an older one of.
 */
enum { AWAIT_POD_MS = 2000, PAUSE_MS = 100 };

static int find_resource(const struct pod *pod, const char *name)
{
    for (int i = POD_OTHERS; i < pod->resource_count; i++)
        if (strcmp(pod->resources[i].name, name) == 0)
            return i;
    return NONE;
}

/* Fills the subject in. False unless the pod's next container to be served wants just what the kubelet
 * offers. */
static bool is_lacking(struct agent *agent, struct cached_pod *cached, const struct question *question,
                       struct subject *subject)
{
    struct admission *admission = &subject->admission;

    *admission = (struct admission){
        .agent = agent, .whole_pod = true, .created = cached->created, .snapshot = agent->snapshot};
    subject->cached = cached;
    if (cached->has_run ||
        pod_object_request(cached->trimmed, &admission->request, &admission->pod, NULL) != BERTH_OK ||
        (subject->resource = find_resource(admission->pod, question->resource)) == NONE)
        return false;
    kubelet_devices_apply_to_pod(&agent->hardware.devices, admission->pod, &admission->request.arena);
    for (subject->container = 0;
         subject->container < admission->pod->container_count && !admission->request.arena.failed;
         subject->container++) {
        const struct container_spec *container = &admission->pod->containers[subject->container];
        int64_t need = container->needs.of[subject->resource];

        if (need && !container->given[subject->resource].count)
            return need == (int64_t)question->count;
    }
    return false;
}

/* Leaves `subject` empty unless exactly one cached pod is the one. Returns how many could be. */
static int look_among_cached(struct agent *agent, const struct question *question, struct subject *subject)
{
    struct cached_pod *found = NULL;
    const json_t *listed;
    int count = 0;
    size_t index;

    json_array_foreach (agent->hardware.devices.listed, index, listed) {
        struct cached_pod *cached = pod_cache_find_listed(agent, listed);
        CLEANUP(subject_free) struct subject candidate = {0};

        if (cached && cached != found && is_lacking(agent, cached, question, &candidate)) {
            found = cached;
            count++;
        }
    }
    return count == 1 && !is_lacking(agent, found, question, subject) ? 0 : count;
}

static void fetch_uncached(struct agent *agent, int64_t deadline)
{
    const json_t *listed;
    size_t index;

    json_array_foreach (agent->hardware.devices.listed, index, listed) {
        const char *space = object_string(listed, "namespace", NULL);
        const char *name = object_string(listed, "name", NULL);

        if (milliseconds_steady() < deadline && !pod_cache_find_listed(agent, listed))
            pod_cache_fetch(agent, space, name);
    }
}

static void pause_unlocked(struct agent *agent)
{
    pthread_mutex_unlock(&agent->lock);
    milliseconds_sleep(PAUSE_MS);
    pthread_mutex_lock(&agent->lock);
}

/* Half of the time is left for the rest. A kubelet that has just started may not serve PodResources yet. */
bool subject_find(struct agent *agent, const struct question *question, struct subject *subject)
{
    int64_t deadline = (milliseconds_steady() + question->deadline) / 2;

    while (!kubelet_devices_list(&agent->hardware.devices, (int)MAX(deadline - milliseconds_steady(), 1))) {
        if (milliseconds_steady() >= deadline)
            return false;
        pause_unlocked(agent);
    }
    int count = look_among_cached(agent, question, subject);
    int64_t give_up_at = milliseconds_steady() + AWAIT_POD_MS;
    if (!count)
        fetch_uncached(agent, give_up_at);
    while (!count && !(count = look_among_cached(agent, question, subject)) &&
           milliseconds_steady() < give_up_at)
        pause_unlocked(agent);
    return count == 1;
}

void subject_free(struct subject *subject)
{
    admission_free(&subject->admission);
}
