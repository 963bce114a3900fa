/* Reads a machine's description: its nodes, cores and distances. */
#include "model/machine/builder.h"

enum { MAX_THREADS = 64 };

/* How the cores of one node are laid out. */
struct layout {
    int node_id, socket_id;
    int threads;
    int cores_per_l3;
    int kind;
    int cores_added;
};

static berth_status lay_out(struct machine_builder *builder, struct layout *layout, struct builder_core *core,
                            berth_error *error)
{
    if (!core)
        return fail_memory(error);
    if (layout->cores_added++ % layout->cores_per_l3 == 0)
        builder->machine->l3_count++;
    core->node_id = layout->node_id;
    core->socket_id = layout->socket_id;
    core->l3 = builder->machine->l3_count - 1;
    core->kind = (enum core_kind)layout->kind;
    return BERTH_OK;
}

static berth_status check_unused(const struct machine_builder *builder, struct idset cpus,
                                 const struct doc *origin, berth_error *error)
{
    idset_intersect(&cpus, &builder->machine->cpus);
    if (!idset_is_empty(&cpus))
        return doc_fail(origin, error, "%s: already in another core", idset_named("CPU", &cpus).text);
    return BERTH_OK;
}

static berth_status add_listed_cores(struct machine_builder *builder, struct layout *layout,
                                     const struct doc *list, berth_error *error)
{
    const struct doc *threads = doc_get(list->parent, "threads");

    doc_foreach (entry, list) {
        struct idset cpus;

        TRY(field_idset(entry, &cpus, error));
        if (threads && idset_count(&cpus) != layout->threads)
            return doc_fail(entry, error, "expected a core of %d CPUs, as threads says", layout->threads);
        TRY(check_unused(builder, cpus, entry, error));
        if (idset_is_empty(&cpus) || idset_count(&cpus) > MAX_THREADS)
            return doc_expected(entry, error, "the 1 to 64 CPUs of one core");
        TRY(lay_out(builder, layout, builder_add_core(builder, &cpus), error));
    }
    return BERTH_OK;
}

static berth_status add_counted_cores(struct machine_builder *builder, struct layout *layout,
                                      const struct doc *doc, berth_error *error)
{
    int next_cpu = idset_count(&builder->machine->cpus);
    struct idset cpus = {0};
    int count = 0;

    TRY(field_int(doc, 0, MAX_IDS, &count, error));
    if (next_cpu + count * layout->threads > MAX_IDS)
        return doc_fail(doc, error, "a machine has at most %d CPUs", MAX_IDS);
    for (int i = 0; i < count * layout->threads; i++)
        idset_add(&cpus, next_cpu + i);
    TRY(check_unused(builder, cpus, doc, error));
    for (; count--; next_cpu += layout->threads)
        TRY(lay_out(builder, layout, builder_add_numbered_core(builder, next_cpu, layout->threads), error));
    return BERTH_OK;
}

static berth_status read_cores(struct machine_builder *builder, const struct builder_node *node,
                               const struct doc *doc, berth_error *error)
{
    struct layout layout = {
        .node_id = node->id, .socket_id = MAX(node->socket_id, 0), .threads = 1, .cores_per_l3 = MAX_IDS};
    const struct doc *cores = doc_get(doc, "cores");

    TRY(field_int(doc_get(doc, "threads"), 1, MAX_THREADS, &layout.threads, error));
    TRY(field_int(doc_get(doc, "cores-per-l3"), 1, MAX_IDS, &layout.cores_per_l3, error));
    TRY(field_choice(doc_get(doc, "core-kind"), core_kind_names, &layout.kind, error));
    if (cores && cores->type == DOC_LIST)
        TRY(add_listed_cores(builder, &layout, cores, error));
    else
        TRY(add_counted_cores(builder, &layout, cores, error));
    if (layout.cores_added && doc_get(doc, "kind") && node->kind != MEMORY_DRAM)
        return doc_fail(doc_get(doc, "kind"), error,
                        "a node with CPUs has dram; describe its %s as a node without",
                        memory_kind_names[node->kind]);
    if (layout.cores_added && node->near)
        return doc_fail(doc_get(doc, "near"), error, "only a node without CPUs is near others");
    return BERTH_OK;
}

static berth_status read_huge_pages(struct machine_builder *builder, struct builder_node *node,
                                    const struct doc *doc, berth_error *error)
{
    TRY(field_pairs(&builder->arena, doc, &doc, error));
    doc_foreach (entry, doc) {
        struct huge_pages pages;

        TRY(field_huge_pages(entry, &pages, error));
        for (int i = 0; i < node->huge_count; i++)
            if (node->huge[i].page_size == pages.page_size)
                return doc_fail(entry, error, "this page size is given twice");
        if (node->huge_count == (int)LENGTH(node->huge))
            return doc_fail(entry, error, "more than %zu sizes of huge page", LENGTH(node->huge));
        node->huge[node->huge_count++] = pages;
    }
    return BERTH_OK;
}

static berth_status read_memory(struct machine_builder *builder, struct builder_node *node,
                                const struct doc *doc, berth_error *error)
{
    int kind = MEMORY_OTHER;

    TRY(field_required(doc, "memory", error));
    TRY(field_size(doc_get(doc, "memory"), &node->bytes, error));
    if (node->bytes && node->bytes < BASE_PAGE)
        return doc_expected(doc_get(doc, "memory"), error,
                            "0 or at least 4K (a size without a unit counts bytes)");
    TRY(read_huge_pages(builder, node, doc_get(doc, "hugepages"), error));
    TRY(field_choice(doc_get(doc, "kind"), memory_kind_names, &kind, error));
    node->kind = (enum memory_kind)kind;
    if (!doc_get(doc, "near"))
        return BERTH_OK;
    struct idset *near = arena_new(&builder->arena, struct idset);
    node->near = near;
    return near ? field_idset(doc_get(doc, "near"), near, error) : fail_memory(error);
}

static berth_status read_node(struct machine_builder *builder, const struct doc *doc, berth_error *error)
{
    static const char *const keys[] = {"id",           "socket",    "cores",  "threads",
                                       "cores-per-l3", "core-kind", "memory", "hugepages",
                                       "kind",         "near",      NULL};
    int id = builder->node_count;

    TRY(field_map(doc, keys, error));
    TRY(field_int(doc_get(doc, "id"), 0, MAX_IDS - 1, &id, error));
    if (idset_has(&builder->allowed_nodes, id))
        return doc_fail(doc, error, "node %d is described twice", id);
    struct builder_node *node = builder_add_node(builder, id);
    if (!node)
        return fail_memory(error);
    idset_add(&builder->allowed_nodes, id);
    TRY(field_int(doc_get(doc, "socket"), 0, MAX_IDS - 1, &node->socket_id, error));
    TRY(read_memory(builder, node, doc, error));
    if (!doc_get(doc, "kind"))
        TRY(field_required(doc, "cores", error));
    return read_cores(builder, node, doc, error);
}

static berth_status read_nodes(struct machine_builder *builder, const struct doc *list, berth_error *error)
{
    int index = 0;

    TRY(field_list(list, MAX_NODES, error));
    doc_foreach (entry, list)
        TRY(read_node(builder, entry, error));
    if (!builder->core_count)
        return doc_fail(list, error, "expected at least one node with cores");
    doc_foreach (entry, list) {
        const struct idset *near = builder->nodes[index++].near;

        if (near && (idset_is_empty(near) || !idset_within(near, &builder->allowed_nodes)))
            return doc_fail(doc_get(entry, "near"), error, "expected some of %s",
                            idset_named("node", &builder->allowed_nodes).text);
    }
    return BERTH_OK;
}

/* Sets of whole cores, of which no two overlap. */
struct cpu_partition {
    struct machine_builder *builder;
    int *core_of; /* by CPU id */
    struct idset left;
};

static berth_status start_partition(struct machine_builder *builder, struct cpu_partition *partition,
                                    berth_error *error)
{
    *partition =
        (struct cpu_partition){builder, arena_array(&builder->arena, int, MAX_IDS), builder->machine->cpus};
    if (!partition->core_of)
        return fail_memory(error);
    for (int i = 0; i < builder->core_count; i++)
        for (int j = 0; j < builder->cores[i].cpu_count; j++)
            partition->core_of[builder->cores[i].cpus[j]] = i;
    return BERTH_OK;
}

static struct builder_core *core_of(const struct cpu_partition *partition, int cpu)
{
    return &partition->builder->cores[partition->core_of[cpu]];
}

static berth_status read_partition_set(struct cpu_partition *partition, const struct doc *doc,
                                       struct idset *cpus, berth_error *error)
{
    const struct idset *all = &partition->builder->machine->cpus;

    TRY(field_idset(doc, cpus, error));
    if (idset_is_empty(cpus) || !idset_within(cpus, all))
        return doc_fail(doc, error, "expected some of %s", idset_named("CPU", all).text);
    idset_foreach (cpu, cpus) {
        const struct builder_core *core = core_of(partition, cpu);

        for (int i = 1; i < core->cpu_count; i++)
            if (idset_has(cpus, core->cpus[i]) != idset_has(cpus, core->cpus[0]))
                return doc_fail(doc, error, "parts CPU %d from its sibling %d", core->cpus[i], core->cpus[0]);
    }
    if (!idset_within(cpus, &partition->left))
        return doc_fail(doc, error, "overlaps an earlier entry");
    idset_subtract(&partition->left, cpus);
    return BERTH_OK;
}

enum level { LEVEL_SOCKET, LEVEL_L3 };

/* Sockets and L3 caches as sets of CPUs, for machines where they do not nest with the nodes. */
static berth_status read_level(struct machine_builder *builder, const struct doc *list, enum level level,
                               berth_error *error)
{
    struct cpu_partition partition;
    int number = 0;

    TRY(field_list(list, MAX_IDS, error));
    TRY(start_partition(builder, &partition, error));
    for (int i = 0; level == LEVEL_L3 && i < builder->core_count; i++)
        builder->cores[i].l3 = NONE;
    doc_foreach (entry, list) {
        struct idset cpus;

        TRY(read_partition_set(&partition, entry, &cpus, error));
        idset_foreach (cpu, &cpus)
            *(level == LEVEL_L3 ? &core_of(&partition, cpu)->l3 : &core_of(&partition, cpu)->socket_id) =
                number;
        number++;
    }
    if (level == LEVEL_L3)
        builder->machine->l3_count = number;
    else if (!idset_is_empty(&partition.left))
        return doc_fail(list, error, "leaves out %s", idset_named("CPU", &partition.left).text);
    return BERTH_OK;
}

static berth_status read_core_kinds(struct machine_builder *builder, const struct doc *map,
                                    berth_error *error)
{
    struct cpu_partition partition;

    TRY(field_map(map, core_kind_names, error));
    TRY(start_partition(builder, &partition, error));
    doc_foreach (entry, map) {
        enum core_kind kind = (enum core_kind)word_index(entry->key, core_kind_names);
        struct idset cpus;

        TRY(read_partition_set(&partition, entry, &cpus, error));
        idset_foreach (cpu, &cpus)
            core_of(&partition, cpu)->kind = kind;
    }
    return BERTH_OK;
}

static berth_status read_distance_row(const struct doc *row, int count, int own, int *distances,
                                      berth_error *error)
{
    int column = 0;

    if (row->type != DOC_LIST || row->count != count)
        return doc_fail(row, error, "expected a row of %d distances, one for each node", count);
    doc_foreach (entry, row)
        TRY(field_int(entry, 1, MAX_DISTANCE, &distances[column++], error));
    for (column = 0; column < count; column++)
        if (distances[column] < distances[own])
            return doc_fail(row, error, "no node can be nearer to a node than it is to itself (%d)",
                            distances[own]);
    return BERTH_OK;
}

static berth_status read_distances(struct machine_builder *builder, const struct doc *rows,
                                   berth_error *error)
{
    int count = builder->node_count;
    int own = 0;

    if (rows->type != DOC_LIST || rows->count != count)
        return doc_fail(rows, error, "expected %d rows, one for each node", count);
    builder->distances = arena_array(&builder->arena, int, (ptrdiff_t)count *count);
    if (!builder->distances)
        return fail_memory(error);
    doc_foreach (row, rows) {
        TRY(read_distance_row(row, count, own, &builder->distances[(ptrdiff_t)own * count], error));
        own++;
    }
    return BERTH_OK;
}

berth_status builder_from_description(struct machine_builder *builder, const struct doc *doc,
                                      berth_error *error)
{
    static const char *const keys[] = {"name",   "arch",       "numa",      "distances",  "sockets",
                                       "l3",     "core-kinds", "devices",   "links",      "reserved",
                                       "groups", "partitions", "resources", "properties", NULL};
    berth_machine *machine = builder->machine;

    if (doc_get(doc, "hosts") && !builder->is_member)
        return builder_from_cluster(builder, doc, error);
    if (doc_get(doc, "hosts"))
        return doc_fail(doc_get(doc, "hosts"), error, "this file describes a cluster; expected one machine");
    TRY(field_map(doc, keys, error));
    TRY(field_name(doc_get(doc, "name"), &machine->name, error));
    TRY(field_name(doc_get(doc, "arch"), &machine->arch, error));
    TRY(field_required(doc, "numa", error));
    TRY(read_nodes(builder, doc_get(doc, "numa"), error));
    machine->allowed_cpus = machine->cpus;
    if (doc_get(doc, "sockets"))
        TRY(read_level(builder, doc_get(doc, "sockets"), LEVEL_SOCKET, error));
    if (doc_get(doc, "l3"))
        TRY(read_level(builder, doc_get(doc, "l3"), LEVEL_L3, error));
    if (doc_get(doc, "core-kinds"))
        TRY(read_core_kinds(builder, doc_get(doc, "core-kinds"), error));
    if (doc_get(doc, "distances"))
        TRY(read_distances(builder, doc_get(doc, "distances"), error));
    TRY(builder_read_devices(builder, doc, error));
    builder->resources = doc_get(doc, "resources");
    TRY(reserve_read(doc_get(doc, "reserved"), &builder->reserve, error));
    TRY(node_groups_read(&machine->arena, doc_get(doc, "groups"), &machine->groups, error));
    TRY(field_names(&machine->arena, doc_get(doc, "properties"), &machine->properties, error));
    return field_names(&machine->arena, doc_get(doc, "partitions"), &machine->partitions, error);
}
