#include "programs/kube/agent/pod_resources.h"
#include "programs/kube/extender/cluster.h"
#include "programs/kube/publication.h"
#include "util/duration.h"

static struct dra_cache *lock(void *cluster)
{
    pthread_mutex_lock(&((struct cluster *)cluster)->lock);
    return &((struct cluster *)cluster)->dra;
}

/* With `frees`, a pod that was refused may fit now. */
static void unlock(struct cluster *cluster, bool frees)
{
    if (frees)
        cluster_invalidate_refusals(cluster, 0);
    pthread_mutex_unlock(&cluster->lock);
}

static void renew(json_t **object)
{
    json_decref(*object);
    *object = json_object();
}

static void begin_list(void *cluster, enum dra_collection collection)
{
    struct dra_cache *cache = lock(cluster);
    json_t **objects[] = {&cache->classes, &cache->slices, &cache->claims};

    cache->is_listing[collection] = true;
    renew(objects[collection]);
    if (collection == DRA_CLAIMS)
        renew(&cache->allocated);
    unlock(cluster, false);
}

static void end_list(void *cluster, enum dra_collection collection)
{
    lock(cluster)->is_listing[collection] = false;
    unlock(cluster, true);
}

#define LIST_HOOKS(name, collection)                                                                         \
    static void begin_##name(void *cluster)                                                                  \
    {                                                                                                        \
        begin_list(cluster, collection);                                                                     \
    }                                                                                                        \
    static void end_##name(void *cluster)                                                                    \
    {                                                                                                        \
        end_list(cluster, collection);                                                                       \
    }

LIST_HOOKS(classes, DRA_CLASSES)
LIST_HOOKS(slices, DRA_SLICES)
LIST_HOOKS(claims, DRA_CLAIMS)

static const char *name_of(const json_t *object)
{
    return object_string(object, "metadata", "name", NULL);
}

static void put_class(void *cluster, json_t *class)
{
    json_object_set_new(lock(cluster)->classes, name_of(class),
                        json_deep_copy(json_object_get(class, "spec")));
    unlock(cluster, true);
}

static void remove_class(void *cluster, json_t *class)
{
    json_object_del(lock(cluster)->classes, name_of(class));
    unlock(cluster, true);
}

static void put_slice(void *cluster, json_t *slice)
{
    const char *host = object_string(slice, "spec", "nodeName", NULL);
    json_t *devices = json_array();

    slice_add_devices(devices, slice);
    json_object_set_new(object_within(lock(cluster)->slices, host), name_of(slice), json_as_string(devices));
    unlock(cluster, true);
}

static void remove_slice(void *cluster, json_t *slice)
{
    const char *host = object_string(slice, "spec", "nodeName", NULL);
    json_t *slices = lock(cluster)->slices;

    json_object_del(json_object_get(slices, host), name_of(slice));
    if (!json_object_size(json_object_get(slices, host)))
        json_object_del(slices, host);
    unlock(cluster, true);
}

/* Takes `labels`, which may be NULL. A device that is taken narrows the outcomes, so that too may let a pod
 * fit. */
static void set_labels(struct cluster *cluster, const char *uid, json_t *labels)
{
    struct dra_cache *cache = lock(cluster);
    const json_t *before = json_object_get(cache->claims, uid);
    bool changes = (before || labels) && !json_equal(before, labels);
    const json_t *label;
    size_t index;

    json_array_foreach (before, index, label)
        if (strcmp(object_string(cache->allocated, json_string_value(label), NULL), uid) == 0)
            json_object_del(cache->allocated, json_string_value(label));
    json_array_foreach (labels, index, label)
        json_object_set_new(cache->allocated, json_string_value(label), json_string(uid));
    if (labels)
        json_object_set_new(cache->claims, uid, labels);
    else
        json_object_del(cache->claims, uid);
    if (changes)
        cluster_invalidate_refusals(cluster, milliseconds_steady() - WATCH_LAG_MS);
    unlock(cluster, false);
}

static void put_claim(void *cluster, json_t *object)
{
    json_auto_t *claim = json_object();
    json_auto_t *labels = json_array();
    const json_t *result;
    size_t index;

    claim_complete(claim, object);
    json_array_foreach (json_object_get(claim, "results"), index, result)
        if (!json_is_true(json_object_get(result, "adminAccess")))
            json_array_append_new(labels, device_label(result));
    set_labels(cluster, object_string(object, "metadata", "uid", NULL),
               json_array_size(labels) ? TAKE(labels) : NULL);
}

static void remove_claim(void *cluster, json_t *object)
{
    set_labels(cluster, object_string(object, "metadata", "uid", NULL), NULL);
}

const struct watch_target dra_targets[DRA_COLLECTIONS] = {
    {DRA_API "/deviceclasses", NULL, false},
    {DRA_API "/resourceslices", NULL, false},
    {DRA_API "/resourceclaims", NULL, false},
};

const struct watch_hooks dra_hooks[DRA_COLLECTIONS] = {
    {begin_classes, end_classes, put_class, remove_class},
    {begin_slices, end_slices, put_slice, remove_slice},
    {begin_claims, end_claims, put_claim, remove_claim},
};

void dra_cache_free(struct dra_cache *cache)
{
    json_decref(cache->classes);
    json_decref(cache->slices);
    json_decref(cache->claims);
    json_decref(cache->allocated);
}

bool dra_concerns(const struct dra_cache *cache, const json_t *trimmed, const struct pod *pod)
{
    for (int i = POD_OTHERS; i < pod->resource_count && cache->classes; i++)
        if (class_of_resource(cache->classes, pod->resources[i].name))
            return true;
    return json_object_get(trimmed, "claims");
}

json_t *dra_outcomes(const struct dra_cache *cache, const char *host, const berth_machine *machine,
                     const json_t *trimmed, const struct pod *pod)
{
    json_t *slices = json_object_get(cache->slices, host);
    json_auto_t *devices = json_array();
    const json_t *text;
    const char *name;

    json_object_foreach (slices, name, text) {
        json_auto_t *more = json_loads(json_string_value(text), 0, NULL);

        json_array_extend(devices, more);
    }
    return claims_outcomes(&(struct dra_view){machine, devices, cache->classes, cache->allocated},
                           json_object_get(trimmed, "claims"), pod);
}
