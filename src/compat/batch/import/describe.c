/* A site's hosts as the description of a cluster. */
#include <string.h>

#include "compat/batch/import/import.h"
#include "util/doc/json.h"
#include "util/hostlist.h"
#include "util/size.h"

static json_t *nodes_to_json(const struct site_host *host)
{
    json_t *nodes = json_array();

    for (int i = 0; i < host->nodes; i++) {
        int id = host->node_ids ? host->node_ids[i] : i;
        int cores = host->cores_by_node ? host->cores_by_node[i] : host->cores / host->nodes;
        json_t *node = json_pack("{sisisi}", "id", id, "socket", id, "cores", cores);

        if (host->threads > 1)
            json_put(&node, "threads", json_integer(host->threads));
        /* The first nodes take what is over, so that the sum is exact. */
        json_put(
            &node, "memory",
            json_string(size_exact((host->memory / MIB + host->nodes - 1 - i) / host->nodes * MIB).text));
        json_push(&nodes, node);
    }
    return nodes;
}

/* Devices are named after their kind, and numbered within it. */
static json_t *devices_to_json(const struct site_host *host)
{
    json_auto_t *counts = json_object();
    json_t *devices = json_array();
    const json_t *group;
    size_t index;

    json_array_foreach (host->devices, index, group) {
        const char *kind = json_string_value(json_object_get(group, "kind"));
        json_int_t first = json_integer_value(json_object_get(counts, kind));
        json_int_t end = first + json_integer_value(json_object_get(group, "count"));

        for (json_int_t i = first; i < end; i++)
            json_push(&devices, json_pack("{sosssO*sO*}", "name", json_sprintf("%s%d", kind, (int)i), "kind",
                                          kind, "model", json_object_get(group, "model"), "numa",
                                          json_object_get(group, "numa")));
        json_put(&counts, kind, json_integer(end));
    }
    if (!counts)
        json_push(&devices, NULL);
    return devices;
}

static json_t *machine_to_json(const struct site_host *host)
{
    json_t *machine = json_pack("{so}", "numa", nodes_to_json(host));
    json_auto_t *devices = devices_to_json(host);

    if (!devices || json_array_size(devices))
        json_put(&machine, "devices", TAKE(devices));
    if (host->reserve)
        json_put_in(&machine, "reserved", "memory",
                    json_string(size_exact(host->reserve / BASE_PAGE / host->nodes * BASE_PAGE).text));
    return machine;
}

static json_t *entry_to_json(const struct site_host *host, const struct strings *names)
{
    struct strbuf list = {0};

    strbuf_add_hostlist(&list, names);
    json_t *entry = json_pack("{so}", "name", json_take_text(&list));
    if (host->partitions.count)
        json_put(&entry, "partitions", json_strings(&host->partitions));
    if (host->properties.count)
        json_put(&entry, "properties", json_strings(&host->properties));
    if (host->weight != NONE)
        json_put(&entry, "weight", json_integer(host->weight));
    if (host->state)
        json_put(&entry, "state", json_string(host->state));
    if (host->counts_cores)
        json_put(&entry, "counts", json_string("cores"));
    if (host->groups)
        json_put(&entry, "groups", json_incref(host->groups));
    json_put(&entry, "machine", machine_to_json(host));
    return entry;
}

static bool same_numbers(const int *one, const int *other, int count)
{
    return one && other ? memcmp(one, other, (size_t)count * sizeof *one) == 0 : one == other;
}

static bool same_words(const struct strings *one, const struct strings *other)
{
    for (int i = 0; one->item != other->item && i < MIN(one->count, other->count); i++)
        if (strcmp(one->item[i], other->item[i]) != 0)
            return false;
    return one->count == other->count;
}

static bool is_like_next(const struct site_host *host)
{
    const struct site_host *next = host + 1;

    return host->cores == next->cores && host->threads == next->threads && host->nodes == next->nodes &&
           host->memory == next->memory && host->reserve == next->reserve && host->weight == next->weight &&
           host->state == next->state && host->counts_cores == next->counts_cores &&
           same_numbers(host->cores_by_node, next->cores_by_node, host->nodes) &&
           same_numbers(host->node_ids, next->node_ids, host->nodes) &&
           (host->devices == next->devices || json_equal(host->devices, next->devices)) &&
           (host->groups == next->groups || json_equal(host->groups, next->groups)) &&
           same_words(&host->partitions, &next->partitions) &&
           same_words(&host->properties, &next->properties);
}

/* Neighbours that are alike share an entry. */
static bool ends_entry(const struct site *site, int index)
{
    return index + 1 == site->host_count || !is_like_next(&site->hosts[index]);
}

static int64_t count_written_items(const struct site_host *host)
{
    int64_t items = 1 + host->nodes + host->partitions.count + host->properties.count;
    const json_t *group;
    size_t index;

    json_array_foreach (host->devices, index, group)
        items += json_integer_value(json_object_get(group, "count"));
    return items;
}

berth_status site_to_json(struct site *site, json_t **json)
{
    struct strings names = {0};
    int64_t items = 0;

    for (int i = 0; i < site->host_count; i++)
        if (ends_entry(site, i) && (items += count_written_items(&site->hosts[i])) > MAX_WRITTEN_ITEMS)
            return fail(site->error, BERTH_INVALID,
                        "%s: its unlike hosts have more than %d nodes, devices and words in all",
                        site->source, MAX_WRITTEN_ITEMS);
    json_t *entries = json_array();
    for (int i = 0; i < site->host_count; i++) {
        strings_add(&site->arena, &names, site->hosts[i].name);
        if (ends_entry(site, i)) {
            json_push(&entries, entry_to_json(&site->hosts[i], &names));
            names = (struct strings){0};
        }
    }
    *json = json_pack("{so}", "hosts", entries);
    if (json_object_size(site->partitions))
        json_put(json, "partitions", json_incref(site->partitions));
    return *json ? BERTH_OK : fail_memory(site->error);
}
