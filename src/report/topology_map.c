/* The machine as a map: a line for each node, a character for each core, a letter for each grant. */
#include <inttypes.h>
#include <string.h>

#include "report/report.h"
#include "report/table.h"

enum { CORES_PER_LINE = 32, LINE_WIDTH = 100, MAX_MATRIX = 8, MAX_LIST = 20 };

enum mark {
    MARK_FREE,
    MARK_EFFICIENCY,
    MARK_SHARED,
    MARK_RESERVED,
    MARK_DRAINED,
    MARK_DISALLOWED,
    MARK_OTHER_JOB,
    MARKS
};

static const struct {
    char symbol;
    const char *meaning;
} marks[MARKS] = {
    {'.', "free core"},
    {',', "free efficiency core"},
    {'+', "partly held, or by several"},
    {'#', "reserved"},
    {'!', "drained"},
    {'-', "outside the cpuset"},
    {'*', "another grant"},
};

struct map {
    const berth_machine *machine;
    const berth_snapshot *snapshot;
    struct holders holders;
    bool color;
    bool used[MARKS];
    struct strbuf *text;
};

static void add_mark(struct map *map, struct strbuf *text, enum mark mark)
{
    map->used[mark] = true;
    strbuf_append(text, &marks[mark].symbol, 1);
}

static void add_holder(struct map *map, struct strbuf *text, int holder)
{
    enum { RED = 31, COLORS = 6 };

    if (holder >= (int)strlen(grant_letters))
        add_mark(map, text, MARK_OTHER_JOB);
    else if (map->color)
        strbuf_printf(text, "\033[1;%dm%c\033[0m", RED + (holder + 1) % COLORS, grant_letters[holder]);
    else
        strbuf_append(text, &grant_letters[holder], 1);
}

/* Returns whether the core is free. */
static bool add_core(struct map *map, struct strbuf *text, const struct core *core)
{
    int holder = map->holders.of_cpu[core->cpus[0]];
    bool mixed = false;

    for (int i = 1; i < core->cpu_count; i++)
        mixed |= map->holders.of_cpu[core->cpus[i]] != holder;
    if (!mixed && holder != NONE) {
        add_holder(map, text, holder);
        return false;
    }
    enum mark mark = mixed                                                      ? MARK_SHARED
                     : !core->usable                                            ? MARK_DISALLOWED
                     : core_overlaps(core, &map->machine->reserved_cpus)        ? MARK_RESERVED
                     : core_overlaps(core, &map->snapshot->usage->drains->cpus) ? MARK_DRAINED
                     : core->kind == CORE_EFFICIENCY                            ? MARK_EFFICIENCY
                                                                                : MARK_FREE;
    add_mark(map, text, mark);
    return mark == MARK_FREE || mark == MARK_EFFICIENCY;
}

static bool starts_group(const struct core *core)
{
    return core->l3 != core[-1].l3 || core->socket != core[-1].socket;
}

/* A blank separates L3 caches and sockets, and lines break there if they can. Counts the free cores. */
static int draw_cores(struct map *map, const struct node *node, struct arena *arena, struct strings *lines)
{
    const struct core *cores = &map->machine->cores[node->first_core];
    CLEANUP(strbuf_free) struct strbuf line = {0};
    int on_line = 0;
    int free = 0;

    for (int i = 0; i < node->core_count; i++) {
        bool starts = i && starts_group(&cores[i]);
        int group_size = 1;

        while (starts && i + group_size < node->core_count && !starts_group(&cores[i + group_size]))
            group_size++;
        if (on_line + group_size > CORES_PER_LINE) {
            strings_add(arena, lines, strbuf_string(&line));
            strbuf_clear(&line);
            on_line = 0;
        }
        strbuf_add(&line, starts && on_line ? " " : "");
        free += add_core(map, &line, &cores[i]);
        on_line++;
    }
    strings_add(arena, lines,
                node->core_count ? strbuf_string(&line)
                                 : arena_printf(arena, "(%s)", memory_kind_names[node->kind]));
    arena->failed |= line.failed;
    return free;
}

static void put_short_list(struct table *table, const struct idset *ids)
{
    struct shortstr list = idset_shortstr(ids);
    const char *comma = strlen(list.text) > MAX_LIST ? memrchr(list.text, ',', MAX_LIST - 3) : NULL;

    if (!idset_is_empty(ids))
        strbuf_printf(&table->cell, "%.*s%s", comma ? (int)(comma - list.text) : MAX_LIST, list.text,
                      comma ? ",..." : "");
    table_next(table);
}

static void put_pools(const struct map *map, struct table *table, int node)
{
    const berth_machine *machine = map->machine;
    const struct node *hardware = &machine->nodes[node];
    const struct host_usage *usage = map->snapshot->usage;

    if (hardware->installed[ORDINARY])
        strbuf_printf(&table->cell, "%s/%s",
                      size_rounded(usage_free_pages(usage, node, ORDINARY) * BASE_PAGE).text,
                      size_rounded(hardware->installed[ORDINARY] * BASE_PAGE).text);
    table_next(table);
    for (int pool = ORDINARY + 1; pool < machine->pool_count; pool++) {
        if (!hardware->installed[pool])
            continue;
        strbuf_separate(&table->cell, 0, ", ");
        strbuf_printf(&table->cell, "%" PRId64 "/%" PRId64 " x %s", usage_free_pages(usage, node, pool),
                      hardware->installed[pool], size_exact(machine->page_size[pool]).text);
    }
    table_next(table);
}

static void put_node(struct map *map, struct table *table, int node)
{
    enum { MAP_COLUMN = 3 };
    const berth_machine *machine = map->machine;
    const struct node *hardware = &machine->nodes[node];
    struct strings lines = {0};
    struct idset ids = node_sockets(machine, node);
    int free = draw_cores(map, hardware, &table->arena, &lines);

    strbuf_printf(&table->cell, "%d", hardware->id);
    table_next(table);
    put_short_list(table, &ids);
    machine_node_cpus(machine, node, &ids);
    put_short_list(table, &ids);
    table_put(table, lines.count ? lines.item[0] : "");
    if (hardware->core_count)
        strbuf_printf(&table->cell, "%d/%d", free, hardware->core_count);
    table_next(table);
    put_pools(map, table, node);
    for (int i = 1; i < lines.count; i++)
        for (int column = 0; column < table->columns; column++)
            table_put(table, column == MAP_COLUMN ? lines.item[i] : "");
}

static void add_nodes(struct map *map)
{
    static const char *const headings[] = {"NODE",        "SOCKET",          "CPUS", "CORES", "FREE",
                                           "MEMORY FREE", "HUGE PAGES FREE", NULL};
    struct table table = {0};

    table_head(&table, headings);
    for (int node = 0; node < map->machine->node_count; node++)
        put_node(map, &table, node);
    table_finish(&table, map->text);
}

/* One device, or all the VFs of its parent. Returns the index after them. */
static int add_device(struct map *map, struct strbuf *item, int first)
{
    const berth_machine *machine = map->machine;
    const struct device *device = &machine->devices[first];
    int free = 0;
    int end = vf_group_end(machine, first);

    for (int i = first; i < end; i++)
        free += usage_device_is_free(map->snapshot->usage, i);
    if (end - first > 1) {
        strbuf_printf(item, "%d/%d free %s %s", free, end - first, device->parent ? "of" : "from",
                      device->parent ? device->parent : device->name);
        return end;
    }
    strbuf_add(item, device->name);
    if (!usage_device_is_free(map->snapshot->usage, first)) {
        strbuf_add(item, "[");
        if (map->holders.of_device[first] == NONE)
            add_mark(map, item, MARK_DRAINED);
        else
            add_holder(map, item, map->holders.of_device[first]);
        strbuf_add(item, "]");
    }
    return first + 1;
}

static void put_devices(struct map *map, struct table *table, int locality, int kind)
{
    enum { MAX_PER_LINE = 5 };
    const berth_machine *machine = map->machine;
    const struct locality *where = &machine->localities[locality];
    int items = 0;

    for (int i = 0; i < machine->device_count;) {
        if (machine->devices[i].locality != locality || machine->devices[i].kind != kind) {
            i++;
            continue;
        }
        if (items % MAX_PER_LINE == 0) {
            if (items)
                table_next(table);
            table_put(table, items ? "" : where->known ? idset_shortstr(&where->nodes).text : "unknown");
            table_put(table, items ? "" : machine->kinds.item[kind]);
        }
        strbuf_add(&table->cell, items++ % MAX_PER_LINE ? ", " : "");
        i = add_device(map, &table->cell, i);
    }
    if (items)
        table_next(table);
}

static bool are_alike(const struct device *one, const struct device *other)
{
    return other->gpu != NONE && one->memory == other->memory && one->has_mig == other->has_mig &&
           strcmp(one->model ? one->model : "", other->model ? other->model : "") == 0;
}

/* "gpu0 to gpu3, gpu6": those from `gpu` on that are like it. */
static void add_alike(struct strbuf *text, const struct device *gpu, const struct device *end)
{
    for (const struct device *first = gpu, *last; first < end; first = last + 1) {
        last = first;
        if (!are_alike(gpu, first))
            continue;
        while (last + 1 < end && are_alike(gpu, last + 1))
            last++;
        strbuf_printf(text, "%s%s", first == gpu ? "" : ", ", first->name);
        if (last > first)
            strbuf_printf(text, "%s%s", last > first + 1 ? " to " : ", ", last->name);
    }
}

/* A row for each kind of GPU of which anything is known. */
static void add_gpu_models(struct map *map)
{
    static const char *const headings[] = {"MODEL", "MEMORY", "GPUS", NULL};
    const struct device *first = map->machine->devices;
    const struct device *end = first + map->machine->device_count;
    struct table table = {0};

    for (const struct device *gpu = first; gpu < end; gpu++) {
        const struct device *other = first;

        if (gpu->gpu == NONE || !(gpu->model || gpu->memory || gpu->has_mig))
            continue;
        while (!are_alike(gpu, other))
            other++;
        if (other != gpu)
            continue;
        if (!table.columns)
            table_head(&table, headings);
        table_put(&table, gpu->model ? gpu->model : "unknown");
        table_put(&table, gpu->memory ? size_rounded(gpu->memory).text : "unknown");
        add_alike(&table.cell, gpu, end);
        strbuf_add(&table.cell, gpu->has_mig ? " (split by MIG, and not granted)" : "");
        table_next(&table);
    }
    if (table.columns) {
        strbuf_add(map->text, "\n");
        table_finish(&table, map->text);
    }
}

static void add_devices(struct map *map)
{
    static const char *const headings[] = {"NODE", "KIND", "DEVICES", NULL};
    const berth_machine *machine = map->machine;
    struct table table = {0};

    strbuf_add(map->text, "\n");
    table_head(&table, headings);
    for (int node = 0; node < machine->node_count; node++)
        for (int i = 0; i < machine->locality_count; i++)
            if (idset_next(&machine->localities[i].nodes, 0) == machine->nodes[node].id)
                for (int kind = 0; kind < machine->kinds.count; kind++)
                    put_devices(map, &table, i, kind);
    table_finish(&table, map->text);
    add_gpu_models(map);
}

static void add_distances(const struct map *map)
{
    const berth_machine *machine = map->machine;

    strbuf_add(map->text, "\nDISTANCE");
    for (int to = 0; to < machine->node_count; to++)
        strbuf_printf(map->text, "%5d", machine->nodes[to].id);
    for (int from = 0; from < machine->node_count; from++) {
        strbuf_printf(map->text, "\n%-8d", machine->nodes[from].id);
        for (int to = 0; to < machine->node_count; to++)
            strbuf_printf(map->text, "%5d", machine_distance(machine, from, to));
    }
    strbuf_add(map->text, "\n");
}

static void add_legend(struct map *map)
{
    int grants = MIN(map->snapshot->count, (int)strlen(grant_letters));
    int width = 0;

    strbuf_add(map->text, "\n");
    /* The marks come first, as negative indexes, and then the grants. */
    for (int i = -MARKS; i < grants; i++) {
        if (i < 0 && !map->used[i + MARKS])
            continue;
        const char *meaning = i < 0 ? marks[i + MARKS].meaning : map->snapshot->grants[i].name;
        int length = (int)strlen(meaning) + 5;
        strbuf_add(map->text, !width ? "" : width + length > LINE_WIDTH ? "\n" : "   ");
        width = width + length > LINE_WIDTH ? length : width + length;
        if (i < 0)
            add_mark(map, map->text, (enum mark)(i + MARKS));
        else
            add_holder(map, map->text, i);
        strbuf_printf(map->text, " %s", meaning);
    }
    strbuf_add(map->text, "\n");
}

static void add_heading(const struct map *map, const berth_snapshot *snapshot)
{
    const berth_machine *machine = map->machine;

    strbuf_printf(map->text, "%s%s: ", machine->name,
                  machine->origin == ORIGIN_LIVE ? "" : " (not this host)");
    strbuf_add_hardware_summary(map->text, machine);
    strbuf_printf(map->text, "\nledger: %s\n", snapshot->place.description);
    for (int i = 0; i < machine->groups.count; i++)
        strbuf_printf(map->text, "group %s: %s\n", machine->groups.item[i].name,
                      idset_named("node", &machine->groups.item[i].nodes).text);
    if (drains_matter(map->snapshot->usage->drains, machine)) {
        strbuf_add(map->text, "drained: ");
        strbuf_add_drains(map->text, map->snapshot->usage->drains, machine);
        strbuf_add(map->text, "\n");
    }
    strbuf_add(map->text, "\n");
}

void strbuf_add_topology(struct strbuf *text, const berth_snapshot *snapshot, bool color)
{
    struct map map = {.machine = snapshot->machine, .snapshot = snapshot, .color = color, .text = text};
    CLEANUP(arena_free) struct arena arena = {0};

    if (holders_find(snapshot, &arena, &map.holders)) {
        add_heading(&map, snapshot);
        add_nodes(&map);
        if (map.machine->device_count)
            add_devices(&map);
        if (map.machine->node_count > 1 && map.machine->node_count <= MAX_MATRIX)
            add_distances(&map);
        add_legend(&map);
    }
    text->failed |= arena.failed;
}
