/* Finds the pod in a file of Kubernetes objects. */
#include <string.h>

#include "compat/pod/pod.h"

struct search {
    const struct doc *workload, *template;
    int count;
};

bool pod_is_manifest(const struct doc *doc)
{
    return doc->type == DOC_MAP &&
           (doc_get(doc, "kind") || doc_get(doc, "apiVersion") || doc_get(doc, "spec"));
}

static bool is_kind(const struct doc *object, const char *kind)
{
    const struct doc *doc = doc_get(object, "kind");

    return doc && doc->text && strcmp(doc->text, kind) == 0;
}

/* Any kind will do that keeps its template where Deployments or CronJobs do. */
static const struct doc *template_of(const struct doc *object)
{
    const struct doc *spec = doc_get(object, "spec");
    const struct doc *job = doc_get(doc_get(spec, "jobTemplate"), "spec");
    const struct doc *holder = job ? job : spec;
    const struct doc *template = doc_get(is_kind(object, "PodTemplate") ? object : holder, "template");

    if (is_kind(object, "Pod") || (!doc_get(object, "kind") && doc_get(spec, "containers")))
        return object;
    return doc_get(doc_get(template, "spec"), "containers") ? template : NULL;
}

static void find_workloads(const struct doc *first, struct search *search)
{
    for (const struct doc *object = first; object; object = object->next) {
        const struct doc *items = doc_get(object, "items");

        if (items && items->type == DOC_LIST) {
            find_workloads(items->first, search);
        } else if (template_of(object) && search->count++ < 2) {
            search->workload = object;
            search->template = template_of(object);
        }
    }
}

/* Only the pod's own annotations count, so a rule that stands anywhere else alone would be lost. */
static berth_status check_misplaced(const struct doc *doc, const struct doc *annotations, berth_error *error)
{
    doc_foreach (entry, doc == annotations ? NULL : doc) {
        const struct doc *counterpart = entry->key ? doc_get(annotations, entry->key) : NULL;
        bool repeated =
            counterpart && counterpart->text && entry->text && strcmp(counterpart->text, entry->text) == 0;

        if (entry->key && annotation_is_users(entry->key) && !repeated)
            return doc_fail(
                entry, error,
                "this has no effect here; move it to metadata.annotations of the pod or its template");
        TRY(check_misplaced(entry, annotations, error));
    }
    return BERTH_OK;
}

berth_status pod_from_manifests(struct arena *arena, const struct doc *first, struct pod **pod,
                                const struct doc **workload, berth_error *error)
{
    struct search search = {0};

    find_workloads(first, &search);
    if (!search.count && doc_get(doc_get(first, "spec"), "containers"))
        return doc_expected(doc_get(first, "kind") ? doc_get(first, "kind") : first, error, "Pod");
    if (!search.count)
        return doc_fail(first, error, "expected a Pod, or a workload with a pod template");
    if (search.count > 1)
        return doc_fail(search.workload, error, "a second workload; expected one of the %d in a file",
                        search.count);
    *workload = search.workload;
    TRY(pod_read(arena, search.template, pod, error));
    return check_misplaced(search.workload, doc_get(doc_get(search.template, "metadata"), "annotations"),
                           error);
}
