/* Reads a pod's containers as the kubelet counts them. Keys that berth has no use for are passed over. */
#include "compat/pod/pod.h"

#include <string.h>

#include "compat/pod/quantity.h"
#include "model/request/job.h"
#include "util/numbers.h"

#define HUGE_PREFIX "hugepages-"

struct reader {
    struct arena *arena;
    struct pod *pod;
    berth_error *error;
};

/* NULL too for a key that is there without a value, as templates leave them. */
static const struct doc *get(const struct doc *map, const char *key)
{
    const struct doc *doc = doc_get(map, key);

    return doc && doc->type != DOC_NULL ? doc : NULL;
}

/* Kubernetes has too many keys to list, but a typo in one of these would lose a need or a rule. */
static berth_status read_map(const struct doc *map, berth_error *error)
{
    static const char *const important[] = {"metadata", "annotations", "initContainers", "resources",
                                            "restartPolicy"};
    static const char *const alike[] = {"resizePolicy",    "restartPolicyRules", "resourceClaims",
                                        "resourceVersion", "containers",         NULL};

    TRY(field_map(map, NULL, error));
    doc_foreach (entry, map) {
        const char *meant = word_nearest(entry->key, important, LENGTH(important));

        if (meant && strcmp(meant, entry->key) != 0 && word_index(entry->key, alike) == NONE)
            return doc_fail(entry, error, "unknown key; did you mean \"%s\"?", meant);
        if (strcmp(entry->key, "limits") == 0 || strcmp(entry->key, "requests") == 0)
            return doc_fail(entry, error, "this belongs under \"resources\"");
    }
    return BERTH_OK;
}

static berth_status find_resource(const struct reader *reader, const struct doc *entry, int *index)
{
    struct pod *pod = reader->pod;
    int64_t page_size = 0;

    if (strncmp(entry->key, HUGE_PREFIX, strlen(HUGE_PREFIX)) == 0) {
        struct doc size = *entry;

        size.type = DOC_SCALAR;
        size.bare = false;
        size.text = entry->key + strlen(HUGE_PREFIX);
        TRY(field_quantity(&size, &page_size, reader->error));
        if (!is_huge_page_size(page_size))
            return doc_expected(&size, reader->error, "a huge page size such as 2Mi or 1Gi");
    }
    for (*index = POD_OTHERS; *index < pod->resource_count; ++*index)
        if (page_size ? pod->resources[*index].page_size == page_size
                      : strcmp(pod->resources[*index].name, entry->key) == 0)
            return BERTH_OK;
    if (*index == MAX_POD_RESOURCES)
        return doc_fail(entry, reader->error, "a pod may ask for up to %d resources", MAX_POD_RESOURCES);
    pod->resources[pod->resource_count++] = (struct pod_resource){entry->key, page_size};
    return BERTH_OK;
}

static berth_status read_other(const struct reader *reader, const struct doc *entry, struct needs *needs)
{
    static const char *const counted_apart[] = {"cpu", "memory", "ephemeral-storage", "storage"};
    int64_t amount = 0;
    int index;

    for (size_t i = 0; i < LENGTH(counted_apart); i++)
        if (strcmp(entry->key, counted_apart[i]) == 0)
            return BERTH_OK;
    if (!word_is_name(entry->key) ||
        (!strchr(entry->key, '/') && strncmp(entry->key, HUGE_PREFIX, strlen(HUGE_PREFIX)) != 0))
        return doc_fail(entry, reader->error, "expected cpu, memory, hugepages-SIZE or DOMAIN/NAME");
    if (entry->type == DOC_NULL)
        return BERTH_OK;
    TRY(field_quantity(entry, &amount, reader->error));
    TRY(find_resource(reader, entry, &index));
    int64_t unit = MAX(reader->pod->resources[index].page_size, 1);
    if (amount % unit)
        return doc_fail(entry, reader->error, "expected a multiple of %s, found %s; the amount is in bytes",
                        size_exact(unit).text, doc_found(entry).text);
    needs->of[index] = amount / unit;
    return BERTH_OK;
}

/* The API server refuses these, so there is no telling which of the two was meant. */
static berth_status check_requests(const struct reader *reader, const struct doc *resources,
                                   const struct needs *limits, const struct needs *needs)
{
    for (int i = 0; i < reader->pod->resource_count; i++) {
        const char *name = reader->pod->resources[i].name;
        const struct doc *request = get(get(resources, "requests"), name);

        if (request && limits->of[i] &&
            (i < POD_OTHERS ? needs->of[i] > limits->of[i] : needs->of[i] != limits->of[i]))
            return doc_expected(request, reader->error,
                                i < POD_OTHERS ? "at most its limit" : "the same as its limit");
    }
    return BERTH_OK;
}

/* A limit stands in for a request that is left out. Clears `guaranteed` unless both are there and agree. */
static berth_status read_resources(const struct reader *reader, const struct doc *resources,
                                   struct needs *needs, bool *guaranteed)
{
    static const char *const keys[] = {"limits", "requests", "claims", NULL};
    const struct doc *lists[] = {get(resources, "limits"), get(resources, "requests")};
    struct needs limits = {0};

    TRY(field_map(resources, keys, reader->error));
    for (size_t i = 0; i < LENGTH(lists); i++) {
        TRY(field_map(lists[i], NULL, reader->error));
        TRY(field_milliquantity(get(lists[i], "cpu"), &needs->of[POD_CPUS], reader->error));
        TRY(field_quantity(get(lists[i], "memory"), &needs->of[POD_MEMORY], reader->error));
        doc_foreach (entry, lists[i])
            TRY(read_other(reader, entry, needs));
        if (i == 0)
            limits = *needs;
    }
    for (int i = 0; i < POD_OTHERS; i++)
        *guaranteed &= limits.of[i] && limits.of[i] == needs->of[i];
    if (needs->of[POD_CPUS] > INT64_C(1000) * MAX_COUNT)
        return doc_fail(resources, reader->error, "more than %d CPUs", MAX_COUNT);
    return check_requests(reader, resources, &limits, needs);
}

/* While a pod is being read, its CPUs are in thousandths. 0 unless they are a whole number. */
static int64_t whole_cpus(const struct needs *needs)
{
    return needs->of[POD_CPUS] % 1000 ? 0 : needs->of[POD_CPUS] / 1000;
}

static berth_status read_pod_level(const struct reader *reader, const struct doc *resources)
{
    struct pod *pod = reader->pod;
    const struct needs containers = pod_peak(pod);
    bool guaranteed = true;

    TRY(read_resources(reader, resources, &pod->pod_level, &guaranteed));
    pod->guaranteed &= !pod->pod_level.of[POD_CPUS] && !pod->pod_level.of[POD_MEMORY];
    /* The pod's limit stands in for its request only if its containers ask for nothing. */
    for (int i = 0; i < POD_OTHERS; i++) {
        if (!containers.of[i] || !pod->pod_level.of[i] ||
            get(get(resources, "requests"), pod->resources[i].name))
            continue;
        guaranteed &= pod->pod_level.of[i] == containers.of[i];
        pod->pod_level.of[i] = containers.of[i];
    }
    pod->whole_cpus = guaranteed ? whole_cpus(&pod->pod_level) : 0;
    pod->pod_level.of[POD_CPUS] = 0;
    return BERTH_OK;
}

static berth_status read_containers(const struct reader *reader, const struct doc *list, enum role role)
{
    static const char *const restarts[] = {"Always", "OnFailure", "Never", NULL};
    struct pod *pod = reader->pod;

    doc_foreach (entry, list) {
        struct container_spec *container = &pod->containers[pod->container_count];
        int restart = NONE;

        TRY(read_map(entry, reader->error));
        TRY(field_choice(get(entry, "restartPolicy"), restarts, &restart, reader->error));
        TRY(field_required(entry, "name", reader->error));
        TRY(field_name(doc_get(entry, "name"), &container->name, reader->error));
        for (int i = 0; i < pod->container_count; i++)
            if (strcmp(pod->containers[i].name, container->name) == 0)
                return doc_fail(entry, reader->error, "two containers are called %s", container->name);
        container->role = role == ROLE_INIT && restart == 0 ? ROLE_SIDECAR : role;
        bool guaranteed = true;
        TRY(read_resources(reader, get(entry, "resources"), &container->needs, &guaranteed));
        container->whole_cpus = guaranteed ? whole_cpus(&container->needs) : 0;
        pod->guaranteed &= guaranteed;
        pod->container_count++;
    }
    return BERTH_OK;
}

static berth_status read_spec(const struct reader *reader, const struct doc *spec)
{
    const struct doc *inits = get(spec, "initContainers");
    const struct doc *apps = get(spec, "containers");
    struct pod *pod = reader->pod;

    TRY(read_map(spec, reader->error));
    TRY(field_required(spec, "containers", reader->error));
    TRY(field_list(inits, MAX_CONTAINERS / 2, reader->error));
    TRY(field_list(apps, MAX_CONTAINERS / 2, reader->error));
    if (!apps || !apps->count)
        return doc_expected(doc_get(spec, "containers"), reader->error, "at least one container");
    pod->containers =
        arena_array(reader->arena, struct container_spec, apps->count + (inits ? inits->count : 0));
    if (!pod->containers)
        return fail_memory(reader->error);
    TRY(read_containers(reader, inits, ROLE_INIT));
    TRY(read_containers(reader, apps, ROLE_APP));
    TRY(read_pod_level(reader, get(spec, "resources")));
    for (int i = 0; i < pod->container_count; i++)
        pod->containers[i].needs.of[POD_CPUS] = pod->guaranteed ? pod->containers[i].whole_cpus : 0;
    return BERTH_OK;
}

berth_status pod_read(struct arena *arena, const struct doc *doc, struct pod **pod, berth_error *error)
{
    const struct doc *metadata = get(doc, "metadata");
    struct reader reader = {arena, *pod = arena_new(arena, struct pod), error};

    if (!*pod)
        return fail_memory(error);
    **pod = (struct pod){.guaranteed = true,
                         .resources = {{"cpu", 0}, {"memory", 0}},
                         .resource_count = POD_OTHERS,
                         .doc = doc};
    TRY(read_map(doc, error));
    TRY(read_map(metadata, error));
    TRY(field_name(get(metadata, "name"), &(*pod)->name, error));
    TRY(field_name(get(metadata, "namespace"), &(*pod)->space, error));
    TRY(field_name(get(metadata, "uid"), &(*pod)->uid, error));
    TRY(field_required(doc, "spec", error));
    TRY(read_spec(&reader, doc_get(doc, "spec")));
    return pod_read_annotations(arena, get(metadata, "annotations"), *pod, error);
}

static bool has_hard_rule(const struct pod_annotations *annotations)
{
    for (int i = 0; i < annotations->policies.count; i++)
        if (policy_is_hard(annotations->policies.entries[i].policy))
            return true;
    return false;
}

bool pod_needs_grant(const struct pod *pod)
{
    struct needs peak = pod_peak(pod);

    for (int i = POD_OTHERS; i < pod->resource_count; i++)
        if (pod->resources[i].page_size && peak.of[i])
            return true;
    for (int i = 0; i < pod->container_count; i++)
        if (has_hard_rule(&pod->containers[i].annotations))
            return true;
    return peak.of[POD_CPUS] || has_hard_rule(&pod->annotations);
}

struct needs pod_peak(const struct pod *pod)
{
    struct needs peak = pod->pod_level;

    for (int resource = 0; resource < pod->resource_count; resource++) {
        int64_t running = 0;

        for (int i = 0; i < pod->container_count; i++) {
            int64_t need = pod->containers[i].needs.of[resource];

            peak.of[resource] = MAX(peak.of[resource], running + need);
            running += pod->containers[i].role == ROLE_INIT ? 0 : need;
        }
    }
    return peak;
}
