/*
 * Lists what a pod's claims could get on a host. kube-scheduler picks the devices after berth has passed the
 * host, so the pod has to fit beside any that it may pick.
 *
 * Devices of one kind and place, which agree in the attributes that a claim has to match, are of one type. A
 * request could get any set of types that is no larger than its count and has enough devices. The invariant:
 * each allocation that kube-scheduler could make has the places of some outcome. There may be more outcomes
 * than that.
 */
#include <string.h>

#include "compat/pod/place.h"
#include "programs/kube/dra/dra.h"
#include "programs/kube/pod_object.h"
#include "util/doc/json.h"

#define IMPLICIT_RESOURCE "deviceclass.resource.kubernetes.io/"

enum { MAX_OUTCOMES = 256, MAX_STEPS = 16 * MAX_OUTCOMES };

/* A partial outcome is {outcome, matched}. The second has, by constraint, the value that its claim has met.
 */
struct expansion {
    const struct dra_view *view;
    bool counts_switches;
    const json_t *claim;
    json_t *partials;
    json_t *everything; /* the outcome with every type */
    int steps;
    bool has_overflowed;
};

static bool constrains(const json_t *constraint, const char *request)
{
    const json_t *names = json_object_get(constraint, "requests");
    size_t length = strcspn(request, "/");
    const json_t *name;
    size_t index;

    json_array_foreach (names, index, name) {
        const char *text = object_string(name, NULL);

        if (strcmp(text, request) == 0 || (strlen(text) == length && strncmp(text, request, length) == 0))
            return true;
    }
    return !json_array_size(names);
}

/* By the number of each constraint on the request, the device's value. NULL if it lacks one. */
static json_t *values_to_match(const json_t *claim, const char *request, const json_t *device)
{
    json_auto_t *values = json_object();
    const json_t *constraint;
    size_t index;

    json_array_foreach (json_object_get(json_object_get(claim, "devices"), "constraints"), index,
                        constraint) {
        const char *name = object_string(constraint, "matchAttribute", NULL);
        json_t *value = json_object_get(json_object_get(device, "attributes"), name);

        if (!*name || !constrains(constraint, request))
            continue;
        if (!value)
            return NULL;
        /* Lists match if they overlap, which need not make them equal. */
        if (!json_is_array(value))
            json_object_set(values, number_text((int64_t)index).text, value);
    }
    return TAKE(values);
}

static json_t *place_of(const struct expansion *expansion, const json_t *device)
{
    const berth_machine *machine = expansion->view->machine;
    CLEANUP(arena_free) struct arena arena = {0};
    json_auto_t *location = device_location(device);
    const struct claimed_device claimed = outcome_entry_read(location, &arena);
    bool is_same;
    int index = claimed_device_locate(machine, &claimed, &is_same);

    if (index == NONE)
        return json_array();
    const struct device *own = &machine->devices[index];
    return json_pack("[iii]", own->locality, is_same ? own->kind : NONE,
                     is_same && expansion->counts_switches ? own->fabric : NONE);
}

static bool is_candidate(const struct dra_view *view, const json_t *wanted, const json_t *device)
{
    const json_t *class = json_object_get(view->classes, object_string(wanted, "deviceClassName", NULL));
    json_auto_t *label = device_label(device);

    return (json_is_true(json_object_get(device, "shared")) ||
            !json_object_get(view->allocated, json_string_value(label))) &&
           selectors_may_match(json_object_get(class, "selectors"), device) &&
           selectors_may_match(json_object_get(wanted, "selectors"), device);
}

/* An array of {key, values, devices}. */
static json_t *list_types(const struct expansion *expansion, const char *request, const json_t *wanted)
{
    json_t *types = json_array();
    json_t *device;
    size_t index;

    json_array_foreach (expansion->view->devices, index, device) {
        json_t *values = is_candidate(expansion->view, wanted, device)
                             ? values_to_match(expansion->claim, request, device)
                             : NULL;
        json_auto_t *key = values ? json_pack("[oo]", place_of(expansion, device), values) : NULL;
        size_t type = 0;

        while (type < json_array_size(types) &&
               !json_equal(json_object_get(json_array_get(types, type), "key"), key))
            type++;
        if (key && type == json_array_size(types))
            json_array_append_new(types, json_pack("{sOsOs[]}", "key", key, "values", values, "devices"));
        json_array_append(json_object_get(json_array_get(types, type), "devices"), device);
    }
    return types;
}

/* False if an earlier device of the claim has another value. */
static bool add_matching(json_t *matched, json_t *values)
{
    const char *constraint;
    json_t *value;

    json_object_foreach (values, constraint, value)
        if (json_object_get(matched, constraint) && !json_equal(json_object_get(matched, constraint), value))
            return false;
    return json_object_update(matched, values) == 0;
}

/* One form of a request. */
struct wanted {
    const char *request;
    int64_t count;
    int64_t most_types;
    const json_t *types;
};

/* Adds to `next` each way to complete a partial outcome, which has `used` types with so many devices, from
 * later types. */
static void extend(struct expansion *expansion, const struct wanted *wanted, const json_t *partial,
                   size_t first, int64_t used, int64_t available, json_t *next)
{
    for (size_t i = first;
         i < json_array_size(wanted->types) && used < wanted->most_types && !expansion->has_overflowed; i++) {
        const json_t *type = json_array_get(wanted->types, i);
        const json_t *devices = json_object_get(type, "devices");
        json_auto_t *matched = json_copy(json_object_get(partial, "matched"));

        if (!add_matching(matched, json_object_get(type, "values")))
            continue;
        json_auto_t *longer = json_pack("{sosO}", "outcome", json_copy(json_object_get(partial, "outcome")),
                                        "matched", matched);
        int64_t total = available + (int64_t)json_array_size(devices);
        outcome_add(json_object_get(longer, "outcome"), expansion->claim, wanted->request,
                    json_array_get(devices, 0));
        if (total >= wanted->count)
            json_array_append(next, longer);
        expansion->has_overflowed = ++expansion->steps > MAX_STEPS || json_array_size(next) > MAX_OUTCOMES;
        extend(expansion, wanted, longer, i + 1, used + 1, total, next);
    }
}

/* Adds to `next` each partial outcome, with each set of types that one form of a request could get. */
static void add_alternative(struct expansion *expansion, const char *request, const json_t *wanted,
                            json_t *next)
{
    json_auto_t *types = list_types(expansion, request, wanted);
    bool takes_all = strcmp(object_string(wanted, "allocationMode", NULL), "All") == 0;
    int64_t count = MAX(json_integer_value(json_object_get(wanted, "count")), 1);
    const json_t *item;
    size_t index;

    json_array_foreach (types, index, item)
        outcome_add(expansion->everything, expansion->claim, request,
                    json_array_get(json_object_get(item, "devices"), 0));
    json_array_foreach (expansion->partials, index, item)
        extend(expansion, &(struct wanted){request, count, takes_all ? INT64_MAX : count, types}, item, 0, 0,
               0, next);
}

/* If the host's own slices cannot serve the request, its devices are of no host, or the host will not do. */
static void add_request(struct expansion *expansion, const json_t *request)
{
    const char *name = object_string(request, "name", NULL);
    const json_t *exactly = json_object_get(request, "exactly");
    json_auto_t *next = json_array();
    const json_t *alternative;
    size_t index;

    if (exactly && !json_is_true(json_object_get(exactly, "adminAccess")))
        add_alternative(expansion, name, exactly, next);
    json_array_foreach (json_object_get(request, "firstAvailable"), index, alternative) {
        json_auto_t *full_name = json_sprintf("%s/%s", name, object_string(alternative, "name", NULL));

        add_alternative(expansion, object_string(full_name, NULL), alternative, next);
    }
    if (!json_array_size(next))
        return;
    json_decref(expansion->partials);
    expansion->partials = TAKE(next);
}

static void add_claim(struct expansion *expansion, const json_t *claim)
{
    const json_t *devices = expansion->view->devices;
    json_t *item;
    size_t index;

    expansion->claim = claim;
    outcome_add_results(expansion->everything, claim, devices);
    json_array_foreach (expansion->partials, index, item) {
        json_object_clear(json_object_get(item, "matched"));
        outcome_add_results(json_object_get(item, "outcome"), claim, devices);
    }
    if (!json_object_get(claim, "results"))
        json_array_foreach (json_object_get(json_object_get(claim, "devices"), "requests"), index, item)
            add_request(expansion, item);
}

const char *class_of_resource(const json_t *classes, const char *resource)
{
    const json_t *spec;
    const char *name;

    if (strncmp(resource, IMPLICIT_RESOURCE, strlen(IMPLICIT_RESOURCE)) == 0)
        return resource + strlen(IMPLICIT_RESOURCE);
    json_object_foreach ((json_t *)classes, name, spec)
        if (strcmp(object_string(spec, "extendedResourceName", NULL), resource) == 0)
            return name;
    return NULL;
}

/* A device plugin on the host comes first. berth has named a pool after its resource if it came from the
 * kubelet. */
static void add_extended_resource(struct expansion *expansion, const struct pod *pod, int resource)
{
    const char *name = pod->resources[resource].name;
    const char *class = class_of_resource(expansion->view->classes, name);
    const struct resource *pool = machine_find_resource(expansion->view->machine, name);

    if (!class || (pool && selector_name(pool->selector) && word_is(selector_name(pool->selector), name)))
        return;
    for (const struct container_spec *container = pod->containers;
         container < pod->containers + pod->container_count; container++) {
        json_int_t count = container->needs.of[resource];
        json_auto_t *claim =
            json_pack("{s[{ssss}]s{s[{s{sssI}}]}}", "users", "container", container->name, "resource", name,
                      "devices", "requests", "exactly", "deviceClassName", class, "count", count);

        if (count)
            add_claim(expansion, claim);
    }
}

static bool has_switch_policy(const struct policy_table *table)
{
    for (int i = 0; i < table->count; i++)
        if (table->entries[i].policy == POLICY_SINGLE_SWITCH)
            return true;
    return false;
}

json_t *claims_outcomes(const struct dra_view *view, const json_t *claims, const struct pod *pod)
{
    struct expansion expansion = {.view = view,
                                  .counts_switches = has_switch_policy(&view->machine->config->policies) ||
                                                     has_switch_policy(&pod->annotations.policies),
                                  .partials = json_pack("[{s[]s{}}]", "outcome", "matched"),
                                  .everything = json_array()};
    json_t *outcomes = json_array();
    bool has_extended_claim = false;
    const json_t *item;
    size_t index;

    for (int i = 0; i < pod->container_count; i++)
        expansion.counts_switches |= has_switch_policy(&pod->containers[i].annotations.policies);
    json_array_foreach (claims, index, item) {
        add_claim(&expansion, item);
        has_extended_claim |= json_object_get(item, "extended") && json_object_get(item, "results");
    }
    for (int i = POD_OTHERS; i < pod->resource_count && !has_extended_claim; i++)
        add_extended_resource(&expansion, pod, i);
    json_array_foreach (expansion.has_overflowed ? NULL : expansion.partials, index, item)
        json_array_append(outcomes, json_object_get(item, "outcome"));
    if (expansion.has_overflowed)
        json_array_append(outcomes, expansion.everything);
    json_decref(expansion.partials);
    json_decref(expansion.everything);
    return outcomes;
}
