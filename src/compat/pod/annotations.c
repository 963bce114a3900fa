/*
 * Reads a pod's berth/ annotations. A malformed one is an error, since passing it over would weaken a rule.
 */
#include <stdio.h>
#include <string.h>

#include "compat/pod/pod.h"
#include "model/request/job.h"
#include "util/numbers.h"

enum key { POLICY, NEAR, SMT, SCOPE, ISOLATE, LATENCY, GOVERNOR, FIRST_OWN };

static const char *const keys[] = {ANNOTATION_PREFIX "policy",
                                   ANNOTATION_PREFIX "near",
                                   ANNOTATION_PREFIX "smt",
                                   ANNOTATION_PREFIX "scope",
                                   ANNOTATION_PREFIX "isolate",
                                   ANNOTATION_PREFIX "latency",
                                   ANNOTATION_PREFIX "governor",
                                   PLAN_ANNOTATION,
                                   PLACEMENT_ANNOTATION,
                                   RETRY_ANNOTATION,
                                   NULL};

bool annotation_is_users(const char *key)
{
    size_t length = strcspn(key, ".");

    for (int i = 0; i < FIRST_OWN; i++)
        if (length == strlen(keys[i]) && strncasecmp(key, keys[i], length) == 0)
            return true;
    return false;
}

static berth_status find_container_annotations(struct pod *pod, const struct doc *entry, const char *name,
                                               struct pod_annotations **target, berth_error *error)
{
    const char *names[MAX_CONTAINERS];

    for (int i = 0; i < pod->container_count; i++) {
        names[i] = pod->containers[i].name;
        *target = &pod->containers[i].annotations;
        if (strcmp(names[i], name) == 0)
            return BERTH_OK;
    }
    return doc_fail(entry, error, "the pod has no container \"%s\"; %s", name,
                    word_advice(name, names, pod->container_count).text);
}

static berth_status read_entry(struct arena *arena, const struct doc *entry, struct pod *pod,
                               berth_error *error)
{
    static const char *const scopes[] = {"pod", "container", NULL};
    const char *dot = strchr(entry->key, '.');
    struct pod_annotations *target = &pod->annotations;
    struct strings near = {0};
    char stem[64];
    int scope = 0;

    snprintf(stem, sizeof stem, "%.*s", (int)strcspn(entry->key, "."), entry->key);
    int key = word_index(stem, keys);
    if (key == NONE || strcmp(stem, keys[key]) != 0)
        return doc_fail(entry, error, "unknown annotation; %s", word_advice(stem, keys, FIRST_OWN).text);
    if (dot && key >= SCOPE)
        return doc_fail(entry, error, "%s is for the whole pod", stem);
    if (key >= FIRST_OWN)
        return BERTH_OK;
    if (!entry->text || !entry->text[strspn(entry->text, " ,\t\r\n")])
        return doc_expected(entry, error, "a value, as one string");
    if (dot)
        TRY(find_container_annotations(pod, entry, dot + 1, &target, error));
    switch (key) {
    case POLICY:
        return policy_table_read(arena, entry, &target->policies, error);
    case NEAR:
        return field_names(arena, target->near = entry, &near, error);
    case SMT:
        return field_smt(target->smt = entry, &target->smt_choice, error);
    case SCOPE:
        TRY(field_choice(entry, scopes, &scope, error));
        pod->container_scope = scope;
        return BERTH_OK;
    case LATENCY:
        return field_latency(entry, &pod->power, error);
    case GOVERNOR:
        return field_governor(entry, &pod->power, error);
    default:
        TRY(field_bool(entry, &pod->moves_interrupts, error));
        pod->unbalanced = pod->moves_interrupts;
        return BERTH_OK;
    }
}

static berth_status reject_without_cpus(const struct pod *pod, const struct doc *origin, const char *subject,
                                        berth_error *error)
{
    return doc_fail(origin, error, "%s has no CPUs of its own to hold to this: %s", subject,
                    pod->guaranteed
                        ? "that takes a whole number of CPUs"
                        : "that takes a Guaranteed pod, with equal requests and limits of cpu and "
                          "memory in every container or in the pod's own resources");
}

static berth_status check_has_cpus(const struct pod *pod, const struct pod_annotations *target, int64_t cpus,
                                   const char *subject, berth_error *error)
{
    if (cpus || !policy_is_hard(policy_lookup(&target->policies, "cpu", NULL, POLICY_NONE)))
        return BERTH_OK;
    return reject_without_cpus(pod, target->policies.entries->origin->parent, subject, error);
}

static bool names_cpus(const struct pod_annotations *annotations)
{
    return annotations->smt || annotations->near ||
           policy_lookup(&annotations->policies, "cpu", NULL, POLICY_NONE) != POLICY_NONE;
}

/* The first of the pod's annotations that only CPUs of its own can satisfy, or NULL. */
static const struct doc *find_tuning(const struct doc *annotations, const struct pod *pod)
{
    if (pod->moves_interrupts)
        return doc_get(annotations, keys[ISOLATE]);
    return doc_get(annotations, keys[pod->power.has_latency ? LATENCY : GOVERNOR]);
}

/* A pod that is sized as a whole runs in the shared pool, as with the kubelet, unless it asks for more. */
static berth_status claim_whole_cpus(const struct doc *annotations, struct pod *pod, berth_error *error)
{
    bool asks = names_cpus(&pod->annotations) || find_tuning(annotations, pod);
    int64_t left = pod->whole_cpus;

    for (int i = 0; i < pod->container_count; i++) {
        asks |= names_cpus(&pod->containers[i].annotations);
        left -= pod->containers[i].role == ROLE_INIT ? 0 : pod->containers[i].whole_cpus;
    }
    if (!asks || !pod->whole_cpus)
        return BERTH_OK;
    pod->pod_level.of[POD_CPUS] = pod->whole_cpus;
    for (struct container_spec *container = pod->containers;
         container < pod->containers + pod->container_count; container++) {
        container->needs.of[POD_CPUS] = container->whole_cpus;
        container->shares_pod_cpus = !container->whole_cpus;
        if (container->shares_pod_cpus && container->role != ROLE_INIT && left < 1)
            return doc_fail(annotations, error, "the other containers leave none of the pod's CPUs to %s",
                            container->name);
    }
    return BERTH_OK;
}

berth_status pod_read_annotations(struct arena *arena, const struct doc *annotations, struct pod *pod,
                                  berth_error *error)
{
    TRY(field_map(annotations, NULL, error));
    doc_foreach (entry, annotations)
        if (strncasecmp(entry->key, ANNOTATION_PREFIX, strlen(ANNOTATION_PREFIX)) == 0)
            TRY(read_entry(arena, entry, pod, error));
    TRY(claim_whole_cpus(annotations, pod, error));
    int64_t cpus = pod_peak(pod).of[POD_CPUS];
    TRY(check_has_cpus(pod, &pod->annotations, cpus, "the pod", error));
    for (int i = 0; i < pod->container_count; i++)
        TRY(check_has_cpus(pod, &pod->containers[i].annotations, container_has_cpus(&pod->containers[i]),
                           "the container", error));
    if (!cpus && find_tuning(annotations, pod))
        return reject_without_cpus(pod, find_tuning(annotations, pod), "the pod", error);
    if (cpus)
        TRY(pod_read_crio_annotations(annotations, pod, error));
    for (int i = 0; i < pod->resource_count && pod->container_scope; i++)
        if (pod->pod_level.of[i])
            return doc_fail(doc_get(annotations, keys[SCOPE]), error,
                            "a pod with resources as a whole has one home; expected pod");
    return BERTH_OK;
}
