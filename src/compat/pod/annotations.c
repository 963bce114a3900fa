/*
 * Reads a pod's berth/ annotations. A malformed one is an error, since passing it over would weaken a rule.
 */
#include <stdio.h>
#include <string.h>

#include "compat/pod/pod.h"
#include "model/request/job.h"
#include "util/numbers.h"

enum key { POLICY, NEAR, SMT, SCOPE, ISOLATE, FIRST_OWN };

static const char *const keys[] = {ANNOTATION_PREFIX "policy",
                                   ANNOTATION_PREFIX "near",
                                   ANNOTATION_PREFIX "smt",
                                   ANNOTATION_PREFIX "scope",
                                   ANNOTATION_PREFIX "isolate",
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
    default:
        return field_bool(entry, &pod->isolate, error);
    }
}

static berth_status reject_without_cpus(const struct pod *pod, const struct doc *origin, const char *subject,
                                        berth_error *error)
{
    return doc_fail(origin, error, "%s has no CPUs of its own to hold to this: %s", subject,
                    pod->guaranteed
                        ? "that takes a whole number of CPUs"
                        : "that takes a Guaranteed pod, with equal requests and limits of cpu and "
                          "memory in every container");
}

static berth_status check_has_cpus(const struct pod *pod, const struct pod_annotations *target, int64_t cpus,
                                   const char *subject, berth_error *error)
{
    if (cpus || !policy_is_hard(policy_lookup(&target->policies, "cpu", NULL, POLICY_NONE)))
        return BERTH_OK;
    return reject_without_cpus(pod, target->policies.entries->origin->parent, subject, error);
}

berth_status pod_read_annotations(struct arena *arena, const struct doc *annotations, struct pod *pod,
                                  berth_error *error)
{
    int64_t cpus = pod_peak(pod).of[POD_CPUS];

    TRY(field_map(annotations, NULL, error));
    doc_foreach (entry, annotations)
        if (strncasecmp(entry->key, ANNOTATION_PREFIX, strlen(ANNOTATION_PREFIX)) == 0)
            TRY(read_entry(arena, entry, pod, error));
    TRY(check_has_cpus(pod, &pod->annotations, cpus, "the pod", error));
    for (int i = 0; i < pod->container_count; i++)
        TRY(check_has_cpus(pod, &pod->containers[i].annotations, pod->containers[i].needs.of[POD_CPUS],
                           "the container", error));
    if (pod->isolate && !cpus)
        return reject_without_cpus(pod, doc_get(annotations, keys[ISOLATE]), "the pod", error);
    for (int i = 0; i < pod->resource_count && pod->container_scope; i++)
        if (pod->pod_level.of[i])
            return doc_fail(doc_get(annotations, keys[SCOPE]), error,
                            "a pod with resources as a whole has one home; expected pod");
    return BERTH_OK;
}
