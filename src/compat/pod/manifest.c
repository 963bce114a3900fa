/* Finds the pod in a file of Kubernetes objects. */
#include <string.h>

#include "compat/pod/pod.h"
#include "util/numbers.h"

enum { MAX_TEMPLATES = 64 };

struct templates {
    const struct doc *item[MAX_TEMPLATES];
    int count; /* of all that were found, which may be more */
};

struct search {
    const struct doc *workload;
    struct templates templates;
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

static bool has_containers(const struct doc *doc)
{
    return doc_get(doc_get(doc, "spec"), "containers") != NULL;
}

static void add_template(struct templates *templates, const struct doc *template)
{
    if (templates->count++ < MAX_TEMPLATES)
        templates->item[templates->count - 1] = template;
}

/* The schema of a custom resource has the same keys, but no list of containers. */
static void find_templates_below(const struct doc *doc, struct templates *templates)
{
    doc_foreach (entry, doc) {
        const struct doc *containers = doc_get(doc_get(entry, "spec"), "containers");

        if (containers &&
            (containers->type == DOC_LIST || (entry->key && strcmp(entry->key, "template") == 0)))
            add_template(templates, entry);
        else if (!entry->key || strcmp(entry->key, "status") != 0)
            find_templates_below(entry, templates);
    }
}

static void find_workloads(const struct doc *first, struct search *search)
{
    for (const struct doc *object = first; object; object = object->next) {
        const struct doc *items = doc_get(object, "items");
        struct templates templates = {0};

        if (items && items->type == DOC_LIST)
            find_workloads(items->first, search);
        else if (is_kind(object, "Pod") || (!doc_get(object, "kind") && has_containers(object)))
            add_template(&templates, object);
        else
            find_templates_below(object, &templates);
        if (templates.count && search->count++ < 2) {
            search->workload = object;
            search->templates = templates;
        }
    }
}

/* Whether some template has this annotation, or an equal one. */
static bool is_on_a_template(const struct doc *entry, const struct templates *templates)
{
    for (int i = 0; i < templates->count; i++) {
        const struct doc *own =
            doc_get(doc_get(doc_get(templates->item[i], "metadata"), "annotations"), entry->key);

        if (own == entry || (own && own->text && entry->text && strcmp(own->text, entry->text) == 0))
            return true;
    }
    return false;
}

/* Only the pod's own annotations count, so a rule that stands anywhere else alone would be lost. */
static berth_status check_misplaced(const struct doc *doc, const struct templates *templates,
                                    berth_error *error)
{
    doc_foreach (entry, doc) {
        if (entry->key && annotation_is_users(entry->key) && !is_on_a_template(entry, templates))
            return doc_fail(
                entry, error,
                "this has no effect here; move it to metadata.annotations of the pod or its template");
        TRY(check_misplaced(entry, templates, error));
    }
    return BERTH_OK;
}

/* The key above the template, or the name of its entry in a list. */
static const char *role_of(const struct doc *template)
{
    static const char *const common[] = {"template", "spec", NULL};

    for (const struct doc *doc = template; doc->parent; doc = doc->parent) {
        const struct doc *name = doc_get(doc, doc_get(doc, "name") ? "name" : "groupName");
        const char *role = doc->key ? doc->key : name ? name->text : NULL;

        if (role && word_is_name(role) && word_index(role, common) == NONE)
            return role;
    }
    return "template";
}

static bool is_larger(const struct pod *pod, const struct pod *other)
{
    const struct needs one = pod_peak(pod);
    const struct needs two = pod_peak(other);

    if (pod_needs_grant(pod) != pod_needs_grant(other))
        return pod_needs_grant(pod);
    return one.of[POD_CPUS] != two.of[POD_CPUS] ? one.of[POD_CPUS] > two.of[POD_CPUS]
                                                : one.of[POD_MEMORY] > two.of[POD_MEMORY];
}

static berth_status read_templates(struct arena *arena, const struct templates *templates,
                                   struct pod **largest, berth_error *error)
{
    struct pod *sorted[MAX_TEMPLATES] = {0};

    for (int count = 0; count < templates->count; count++) {
        struct pod *pod;
        int place = count;

        TRY(pod_read(arena, templates->item[count], &pod, error));
        pod->role = role_of(pod->doc);
        for (; place && is_larger(pod, sorted[place - 1]); place--)
            sorted[place] = sorted[place - 1];
        sorted[place] = pod;
    }
    for (int i = 1; i < templates->count && pod_needs_grant(sorted[i]); i++)
        sorted[i - 1]->next = sorted[i];
    *largest = sorted[0];
    return BERTH_OK;
}

berth_status pod_from_manifests(struct arena *arena, const struct doc *first, struct pod **pod,
                                const struct doc **workload, berth_error *error)
{
    struct search search = {0};

    find_workloads(first, &search);
    if (!search.count && has_containers(first))
        return doc_expected(doc_get(first, "kind") ? doc_get(first, "kind") : first, error, "Pod");
    if (!search.count)
        return doc_fail(first, error, "expected a Pod, or a workload with a pod template");
    if (search.count > 1)
        return doc_fail(search.workload, error, "a second workload; expected one of the %d in a file",
                        search.count);
    if (search.templates.count > MAX_TEMPLATES)
        return doc_fail(search.workload, error, "more than %d pod templates", MAX_TEMPLATES);
    *workload = search.workload;
    TRY(read_templates(arena, &search.templates, pod, error));
    return check_misplaced(search.workload, &search.templates, error);
}
