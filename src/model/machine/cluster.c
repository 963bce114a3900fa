/* Reads a cluster: a list of hosts, of which many share one machine. */
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "model/machine/builder.h"
#include "util/hostlist.h"

/* Each limit on its own is not enough: 65,536 hosts of 1,024 nodes would take gigabytes to plan on. */
enum { MAX_ALL_NODES = 1024 * 1024, MAX_ALL_DEVICES = 16 * 1024 * 1024, MAX_MODELS_MIB = 128 };

/* What tells one machine from another: a file by any of its names, or else the hash of a description. */
struct model_key {
    uint64_t device, inode, hash;
};

struct cluster_reader {
    berth_machine *cluster;
    struct arena *scratch;
    struct lookup model_keys;   /* of the models */
    const struct doc **origins; /* by model */
    size_t models_size;         /* with what each entry adds to its model */
    int64_t nodes, devices;     /* of all hosts */
    berth_error *error;
};

/* A machine's file is found from the cluster's. */
static const char *resolve(const struct cluster_reader *reader, const char *path)
{
    const char *slash = strrchr(reader->cluster->source, '/');

    if (*path == '/')
        return path;
    return slash ? arena_printf(reader->scratch, "%.*s/%s", (int)(slash - reader->cluster->source),
                                reader->cluster->source, path)
                 : arena_printf(reader->scratch, "./%s", path);
}

static berth_status add_model(struct cluster_reader *reader, const char *path, const struct doc *doc)
{
    berth_machine *cluster = reader->cluster;
    int count = cluster->model_count;
    berth_machine **models = arena_grow(&cluster->arena, cluster->models, count, sizeof(berth_machine *));

    reader->origins = arena_grow(reader->scratch, reader->origins, count, sizeof(struct doc *));
    if (!models || !reader->origins)
        return fail_memory(reader->error);
    cluster->models = models;
    reader->origins[count] = doc;
    TRY(machine_load_member(path, doc, cluster->config, &models[count], reader->error));
    cluster->model_count++;
    reader->models_size += sizeof *models[count] + models[count]->arena.size;
    return BERTH_OK;
}

static berth_status find_model(struct cluster_reader *reader, const struct doc *doc, int *model)
{
    struct model_key *key = arena_new(reader->scratch, struct model_key);
    const char *path = NULL;
    struct stat file;

    TRY(field_name(doc->type == DOC_MAP ? NULL : doc, &path, reader->error));
    if (path)
        path = resolve(reader, path);
    if (reader->scratch->failed)
        return fail_memory(reader->error);
    if (path && stat(path, &file) != 0)
        return fail_errno(reader->error, BERTH_INVALID, "cannot read %s", path);
    *key = path ? (struct model_key){file.st_dev, file.st_ino, 0} : (struct model_key){.hash = doc_hash(doc)};
    int *known = lookup_add_bytes(reader->scratch, &reader->model_keys, key, sizeof *key);
    if (!known)
        return fail_memory(reader->error);
    bool is_new = *known == NONE || (!path && !doc_equal(doc, reader->origins[*known]));
    if (is_new)
        *known = reader->cluster->model_count;
    *model = *known;
    return is_new ? add_model(reader, path, doc) : BERTH_OK;
}

static berth_status add_names(struct arena *arena, const struct doc *doc, struct strings *names,
                              berth_error *error)
{
    struct strings all = {0};

    if (!doc)
        return BERTH_OK;
    TRY(field_names(arena, doc, &all, error));
    strings_unite(arena, &all, names);
    *names = all;
    return BERTH_OK;
}

static berth_status read_groups(berth_machine *cluster, const struct doc *doc, berth_machine *host,
                                berth_error *error)
{
    if (!doc)
        return BERTH_OK;
    host->groups = (struct node_groups){0};
    TRY(node_groups_read(&cluster->arena, doc, &host->groups, error));
    for (struct node_group *group = host->groups.item; group < host->groups.item + host->groups.count;
         group++) {
        idset_foreach (id, &group->nodes)
            if (machine_find_node(host, id) == NONE)
                return doc_fail(group->origin, error, "the machine has no node %d", id);
        *group = (struct node_group){arena_string(&cluster->arena, group->name), group->nodes, NULL};
    }
    return BERTH_OK;
}

static berth_status read_service(const berth_machine *cluster, const struct doc *entry, berth_machine *host,
                                 berth_error *error)
{
    static const char *const states[] = {"up", "down", "drain", NULL};
    static const char *const units[] = {"threads", "cores", NULL};
    bool reachable = !host->partitions.count;
    int state = 0;
    int unit = 0;

    TRY(field_choice(doc_get(entry, "state"), states, &state, error));
    TRY(field_choice(doc_get(entry, "counts"), units, &unit, error));
    for (int i = 0; i < host->partitions.count; i++)
        reachable |= partitions_find(&cluster->settings, host->partitions.item[i])->state == PARTITION_IS_UP;
    host->down = state || !reachable;
    host->counts_cores = unit;
    return BERTH_OK;
}

/* A host is its model with a few fields of its own, and owns no memory. */
static berth_status read_host_template(struct cluster_reader *reader, const struct doc *entry,
                                       berth_machine *host)
{
    static const char *const keys[] = {"name",   "machine", "partitions", "properties", "weight",
                                       "groups", "state",   "counts",     NULL};
    berth_machine *cluster = reader->cluster;
    int model;

    TRY(field_map(entry, keys, reader->error));
    TRY(field_required(entry, "name", reader->error));
    TRY(field_required(entry, "machine", reader->error));
    TRY(find_model(reader, doc_get(entry, "machine"), &model));
    *host = *cluster->models[model];
    host->arena = (struct arena){0};
    host->weight = host->core_count;
    host->host_class = cluster->host_count;
    host->model = model;
    TRY(field_int(doc_get(entry, "weight"), 0, INT_MAX, &host->weight, reader->error));
    TRY(add_names(&cluster->arena, doc_get(entry, "partitions"), &host->partitions, reader->error));
    TRY(add_names(&cluster->arena, doc_get(entry, "properties"), &host->properties, reader->error));
    TRY(read_service(cluster, entry, host, reader->error));
    return read_groups(cluster, doc_get(entry, "groups"), host, reader->error);
}

static berth_status check_totals(struct cluster_reader *reader, const struct doc *entry,
                                 const berth_machine *host, int count)
{
    reader->nodes += (int64_t)count * host->node_count;
    reader->devices += (int64_t)count * host->device_count;
    if (reader->nodes > MAX_ALL_NODES)
        return doc_fail(entry, reader->error, "a cluster has at most %d nodes in all its hosts",
                        MAX_ALL_NODES);
    if (reader->devices > MAX_ALL_DEVICES)
        return doc_fail(entry, reader->error, "a cluster has at most %d devices in all its hosts",
                        MAX_ALL_DEVICES);
    if (reader->models_size > (size_t)MAX_MODELS_MIB << 20)
        return doc_fail(entry, reader->error,
                        "the different machines of a cluster may take %d MiB of memory; let hosts that are "
                        "alike share one",
                        MAX_MODELS_MIB);
    return BERTH_OK;
}

static berth_status add_host(struct cluster_reader *reader, berth_machine *host, const struct doc *origin)
{
    berth_machine *cluster = reader->cluster;
    int *index = lookup_add(&cluster->arena, &cluster->host_names, host->name);
    berth_machine **hosts =
        arena_grow(&cluster->arena, cluster->hosts, cluster->host_count, sizeof(berth_machine *));

    if (!index || !hosts)
        return fail_memory(reader->error);
    if (*index != NONE)
        return doc_fail(origin, reader->error, "two hosts are called %s", host->name);
    *index = host->index = cluster->host_count++;
    cluster->hosts = hosts;
    hosts[*index] = arena_copy(&cluster->arena, host, 1, sizeof *host);
    return hosts[*index] ? BERTH_OK : fail_memory(reader->error);
}

static berth_status read_entry(struct cluster_reader *reader, const struct doc *entry)
{
    berth_machine *cluster = reader->cluster;
    const struct doc *name = doc_get(entry, "name");
    size_t size_before = cluster->arena.size;
    struct strings names = {0};
    berth_machine host;

    TRY(read_host_template(reader, entry, &host));
    reader->models_size += cluster->arena.size - size_before;
    TRY(field_check_bare(name, name->text, reader->error));
    bool read = name->text && hostlist_expand(&cluster->arena, name->text, &names);
    if (cluster->host_count + names.count + (!read && hostlist_is_full(&names)) > MAX_HOSTS)
        return doc_fail(name, reader->error, "a cluster has at most %d hosts", MAX_HOSTS);
    if (!read)
        return doc_expected(name, reader->error, "a name, or a list such as node[01-40]");
    TRY(check_totals(reader, entry, &host, names.count));
    for (int i = 0; i < names.count; i++) {
        host.name = names.item[i];
        TRY(add_host(reader, &host, name));
    }
    return cluster->arena.failed ? fail_memory(reader->error) : BERTH_OK;
}

berth_status builder_from_cluster(struct machine_builder *builder, const struct doc *doc, berth_error *error)
{
    static const char *const keys[] = {"name", "hosts", "partitions", NULL};
    berth_machine *cluster = builder->machine;
    struct cluster_reader reader = {.cluster = cluster, .scratch = &builder->arena, .error = error};
    const struct doc *list = doc_get(doc, "hosts");

    TRY(field_map(doc, keys, error));
    TRY(field_name(doc_get(doc, "name"), &cluster->name, error));
    cluster->name = arena_string(&cluster->arena, cluster->name);
    TRY(partitions_read(&cluster->arena, doc_get(doc, "partitions"), &cluster->settings, error));
    TRY(field_list(list, MAX_HOSTS, error));
    if (!list->count)
        return doc_expected(list, error, "at least one host");
    doc_foreach (entry, list)
        TRY(read_entry(&reader, entry));
    return BERTH_OK;
}
