/* Reads a machine's description: its nodes, cores and distances. */
#include "model/machine/draft.h"

enum { MAX_THREADS = 64 };

/* How the cores of one node are laid out. */
struct layout {
    int node_id, socket_id;
    int threads;
    int cores_per_l3;
    int kind;
    int cores_added;
};

static berth_status lay_out(struct draft *draft, struct layout *layout, struct draft_core *core,
                            berth_error *error)
{
    if (!core)
        return fail_memory(error);
    if (layout->cores_added++ % layout->cores_per_l3 == 0)
        draft->machine->l3_count++;
    core->node_id = layout->node_id;
    core->socket_id = layout->socket_id;
    core->l3 = draft->machine->l3_count - 1;
    core->kind = (enum core_kind)layout->kind;
    return BERTH_OK;
}

static berth_status check_unused(const struct draft *draft, struct idset cpus, const struct doc *origin,
                                 berth_error *error)
{
    idset_intersect(&cpus, &draft->machine->cpus);
    if (!idset_is_empty(&cpus))
        return doc_fail(origin, error, "%s: already in another core", idset_named("CPU", &cpus).text);
    return BERTH_OK;
}

static berth_status add_listed_cores(struct draft *draft, struct layout *layout, const struct doc *list,
                                     berth_error *error)
{
    const struct doc *threads = doc_get(list->parent, "threads");

    doc_foreach (entry, list) {
        struct idset cpus;

        TRY(field_idset(entry, &cpus, error));
        if (threads && idset_count(&cpus) != layout->threads)
            return doc_fail(entry, error, "expected a core of %d CPUs, as threads says", layout->threads);
        TRY(check_unused(draft, cpus, entry, error));
        if (idset_is_empty(&cpus) || idset_count(&cpus) > MAX_THREADS)
            return doc_expected(entry, error, "the 1 to 64 CPUs of one core");
        TRY(lay_out(draft, layout, draft_add_core(draft, &cpus), error));
    }
    return BERTH_OK;
}

static berth_status add_counted_cores(struct draft *draft, struct layout *layout, const struct doc *doc,
                                      berth_error *error)
{
    int next_cpu = idset_count(&draft->machine->cpus);
    struct idset cpus = {0};
    int count = 0;

    TRY(field_int(doc, 0, MAX_IDS, &count, error));
    if (next_cpu + count * layout->threads > MAX_IDS)
        return doc_fail(doc, error, "a machine has at most %d CPUs", MAX_IDS);
    for (int i = 0; i < count * layout->threads; i++)
        idset_add(&cpus, next_cpu + i);
    TRY(check_unused(draft, cpus, doc, error));
    for (; count--; next_cpu += layout->threads)
        TRY(lay_out(draft, layout, draft_add_numbered_core(draft, next_cpu, layout->threads), error));
    return BERTH_OK;
}

static berth_status read_cores(struct draft *draft, const struct draft_node *node, const struct doc *doc,
                               berth_error *error)
{
    struct layout layout = {
        .node_id = node->id, .socket_id = MAX(node->socket_id, 0), .threads = 1, .cores_per_l3 = MAX_IDS};
    const struct doc *cores = doc_get(doc, "cores");

    TRY(field_int(doc_get(doc, "threads"), 1, MAX_THREADS, &layout.threads, error));
    TRY(field_int(doc_get(doc, "cores-per-l3"), 1, MAX_IDS, &layout.cores_per_l3, error));
    TRY(field_choice(doc_get(doc, "core-kind"), core_kind_names, &layout.kind, error));
    if (cores && cores->type == DOC_LIST)
        TRY(add_listed_cores(draft, &layout, cores, error));
    else
        TRY(add_counted_cores(draft, &layout, cores, error));
    if (layout.cores_added && doc_get(doc, "kind") && node->kind != MEMORY_DRAM)
        return doc_fail(doc_get(doc, "kind"), error,
                        "a node with CPUs has dram; describe its %s as a node without",
                        memory_kind_names[node->kind]);
    if (layout.cores_added && node->near)
        return doc_fail(doc_get(doc, "near"), error, "only a node without CPUs is near others");
    return BERTH_OK;
}

static berth_status read_huge_pages(struct draft *draft, struct draft_node *node, const struct doc *doc,
                                    berth_error *error)
{
    TRY(field_pairs(&draft->arena, doc, &doc, error));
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

static berth_status read_memory(struct draft *draft, struct draft_node *node, const struct doc *doc,
                                berth_error *error)
{
    int kind = MEMORY_OTHER;

    TRY(field_required(doc, "memory", error));
    TRY(field_size(doc_get(doc, "memory"), &node->bytes, error));
    if (node->bytes && node->bytes < BASE_PAGE)
        return doc_expected(doc_get(doc, "memory"), error,
                            "0 or at least 4K (a size without a unit counts bytes)");
    TRY(read_huge_pages(draft, node, doc_get(doc, "hugepages"), error));
    TRY(field_choice(doc_get(doc, "kind"), memory_kind_names, &kind, error));
    node->kind = (enum memory_kind)kind;
    if (!doc_get(doc, "near"))
        return BERTH_OK;
    struct idset *near = arena_new(&draft->arena, struct idset);
    node->near = near;
    return near ? field_idset(doc_get(doc, "near"), near, error) : fail_memory(error);
}

static berth_status read_node(struct draft *draft, const struct doc *doc, berth_error *error)
{
    static const char *const keys[] = {"id",           "socket",    "cores",  "threads",
                                       "cores-per-l3", "core-kind", "memory", "hugepages",
                                       "kind",         "near",      NULL};
    int id = draft->node_count;

    TRY(field_map(doc, keys, error));
    TRY(field_int(doc_get(doc, "id"), 0, MAX_IDS - 1, &id, error));
    if (idset_has(&draft->allowed_nodes, id))
        return doc_fail(doc, error, "node %d is described twice", id);
    struct draft_node *node = draft_add_node(draft, id);
    if (!node)
        return fail_memory(error);
    idset_add(&draft->allowed_nodes, id);
    TRY(field_int(doc_get(doc, "socket"), 0, MAX_IDS - 1, &node->socket_id, error));
    TRY(read_memory(draft, node, doc, error));
    if (!doc_get(doc, "kind"))
        TRY(field_required(doc, "cores", error));
    return read_cores(draft, node, doc, error);
}

static berth_status read_nodes(struct draft *draft, const struct doc *list, berth_error *error)
{
    int index = 0;

    TRY(field_list(list, MAX_NODES, error));
    doc_foreach (entry, list)
        TRY(read_node(draft, entry, error));
    if (!draft->core_count)
        return doc_fail(list, error, "expected at least one node with cores");
    doc_foreach (entry, list) {
        const struct idset *near = draft->nodes[index++].near;

        if (near && (idset_is_empty(near) || !idset_within(near, &draft->allowed_nodes)))
            return doc_fail(doc_get(entry, "near"), error, "expected some of %s",
                            idset_named("node", &draft->allowed_nodes).text);
    }
    return BERTH_OK;
}

/* Sets of whole cores, of which no two overlap. */
struct division {
    struct draft *draft;
    int *core_of; /* by CPU id */
    struct idset left;
};

static berth_status start_division(struct draft *draft, struct division *division, berth_error *error)
{
    *division = (struct division){draft, arena_array(&draft->arena, int, MAX_IDS), draft->machine->cpus};
    if (!division->core_of)
        return fail_memory(error);
    for (int i = 0; i < draft->core_count; i++)
        for (int j = 0; j < draft->cores[i].cpu_count; j++)
            division->core_of[draft->cores[i].cpus[j]] = i;
    return BERTH_OK;
}

static struct draft_core *core_of(const struct division *division, int cpu)
{
    return &division->draft->cores[division->core_of[cpu]];
}

static berth_status read_part(struct division *division, const struct doc *doc, struct idset *cpus,
                              berth_error *error)
{
    const struct idset *all = &division->draft->machine->cpus;

    TRY(field_idset(doc, cpus, error));
    if (idset_is_empty(cpus) || !idset_within(cpus, all))
        return doc_fail(doc, error, "expected some of %s", idset_named("CPU", all).text);
    idset_foreach (cpu, cpus) {
        const struct draft_core *core = core_of(division, cpu);

        for (int i = 1; i < core->cpu_count; i++)
            if (idset_has(cpus, core->cpus[i]) != idset_has(cpus, core->cpus[0]))
                return doc_fail(doc, error, "parts CPU %d from its sibling %d", core->cpus[i], core->cpus[0]);
    }
    if (!idset_within(cpus, &division->left))
        return doc_fail(doc, error, "overlaps an earlier entry");
    idset_subtract(&division->left, cpus);
    return BERTH_OK;
}

enum level { LEVEL_SOCKET, LEVEL_L3 };

/* Sockets and L3 caches as sets of CPUs, for machines where they do not nest with the nodes. */
static berth_status read_level(struct draft *draft, const struct doc *list, enum level level,
                               berth_error *error)
{
    struct division division;
    int number = 0;

    TRY(field_list(list, MAX_IDS, error));
    TRY(start_division(draft, &division, error));
    for (int i = 0; level == LEVEL_L3 && i < draft->core_count; i++)
        draft->cores[i].l3 = NONE;
    doc_foreach (entry, list) {
        struct idset cpus;

        TRY(read_part(&division, entry, &cpus, error));
        idset_foreach (cpu, &cpus)
            *(level == LEVEL_L3 ? &core_of(&division, cpu)->l3 : &core_of(&division, cpu)->socket_id) =
                number;
        number++;
    }
    if (level == LEVEL_L3)
        draft->machine->l3_count = number;
    else if (!idset_is_empty(&division.left))
        return doc_fail(list, error, "leaves out %s", idset_named("CPU", &division.left).text);
    return BERTH_OK;
}

static berth_status read_core_kinds(struct draft *draft, const struct doc *map, berth_error *error)
{
    struct division division;

    TRY(field_map(map, core_kind_names, error));
    TRY(start_division(draft, &division, error));
    doc_foreach (entry, map) {
        enum core_kind kind = (enum core_kind)word_index(entry->key, core_kind_names);
        struct idset cpus;

        TRY(read_part(&division, entry, &cpus, error));
        idset_foreach (cpu, &cpus)
            core_of(&division, cpu)->kind = kind;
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

static berth_status read_distances(struct draft *draft, const struct doc *rows, berth_error *error)
{
    int count = draft->node_count;
    int own = 0;

    if (rows->type != DOC_LIST || rows->count != count)
        return doc_fail(rows, error, "expected %d rows, one for each node", count);
    draft->distances = arena_array(&draft->arena, int, (ptrdiff_t)count *count);
    if (!draft->distances)
        return fail_memory(error);
    doc_foreach (row, rows) {
        TRY(read_distance_row(row, count, own, &draft->distances[(ptrdiff_t)own * count], error));
        own++;
    }
    return BERTH_OK;
}

berth_status draft_from_description(struct draft *draft, const struct doc *doc, berth_error *error)
{
    static const char *const keys[] = {"name",   "arch",       "numa",      "distances",  "sockets",
                                       "l3",     "core-kinds", "devices",   "links",      "reserved",
                                       "groups", "partitions", "resources", "properties", NULL};
    berth_machine *machine = draft->machine;

    if (doc_get(doc, "hosts") && !draft->is_member)
        return draft_from_cluster(draft, doc, error);
    if (doc_get(doc, "hosts"))
        return doc_fail(doc_get(doc, "hosts"), error, "this file describes a cluster; expected one machine");
    TRY(field_map(doc, keys, error));
    TRY(field_name(doc_get(doc, "name"), &machine->name, error));
    TRY(field_name(doc_get(doc, "arch"), &machine->arch, error));
    TRY(field_required(doc, "numa", error));
    TRY(read_nodes(draft, doc_get(doc, "numa"), error));
    machine->allowed_cpus = machine->cpus;
    if (doc_get(doc, "sockets"))
        TRY(read_level(draft, doc_get(doc, "sockets"), LEVEL_SOCKET, error));
    if (doc_get(doc, "l3"))
        TRY(read_level(draft, doc_get(doc, "l3"), LEVEL_L3, error));
    if (doc_get(doc, "core-kinds"))
        TRY(read_core_kinds(draft, doc_get(doc, "core-kinds"), error));
    if (doc_get(doc, "distances"))
        TRY(read_distances(draft, doc_get(doc, "distances"), error));
    TRY(draft_described_devices(draft, doc, error));
    draft->resources = doc_get(doc, "resources");
    TRY(reserve_read(doc_get(doc, "reserved"), &draft->reserve, error));
    TRY(node_groups_read(&machine->arena, doc_get(doc, "groups"), &machine->groups, error));
    TRY(field_names(&machine->arena, doc_get(doc, "properties"), &machine->properties, error));
    return field_names(&machine->arena, doc_get(doc, "partitions"), &machine->partitions, error);
}
