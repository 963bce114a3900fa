/* A treap, in which each entry also knows the most that any host below it has free. */
#include "model/alloc/host_index.h"

#include "util/hash.h"

struct host_entry {
    int child[2];
    uint32_t priority;
    int held, cpus;
    struct host_room own, most;
};

static bool comes_after(const struct host_index *index, int host, int other)
{
    const struct host_entry *left = &index->entries[host];
    const struct host_entry *right = &index->entries[other];
    int order = compare(index->hosts[host].machine->weight, index->hosts[other].machine->weight);

    if (!order)
        order = compare((int64_t)right->held * left->cpus, (int64_t)left->held * right->cpus);
    return order ? order > 0 : host > other;
}

static int sum_up(const struct host_index *index, int host)
{
    struct host_entry *entry = &index->entries[host];

    entry->most = entry->own;
    for (int side = 0; side < 2; side++) {
        if (entry->child[side] == NONE)
            continue;
        const struct host_room *below = &index->entries[entry->child[side]].most;
        entry->most = (struct host_room){
            MAX(entry->most.cpus, below->cpus), MAX(entry->most.memory, below->memory),
            MAX(entry->most.huge_memory, below->huge_memory), MAX(entry->most.gpus, below->gpus)};
    }
    return host;
}

/* These three return the new root of the subtree. */
static int insert(const struct host_index *index, int root, int host)
{
    struct host_entry *entries = index->entries;

    if (root == NONE)
        return sum_up(index, host);
    int side = comes_after(index, host, root);
    int child = entries[root].child[side] = insert(index, entries[root].child[side], host);
    if (entries[child].priority <= entries[root].priority)
        return sum_up(index, root);
    entries[root].child[side] = entries[child].child[!side];
    entries[child].child[!side] = sum_up(index, root);
    return sum_up(index, child);
}

static int join(const struct host_index *index, int left, int right)
{
    struct host_entry *entries = index->entries;

    if (left == NONE || right == NONE)
        return left == NONE ? right : left;
    if (entries[left].priority > entries[right].priority) {
        entries[left].child[1] = join(index, entries[left].child[1], right);
        return sum_up(index, left);
    }
    entries[right].child[0] = join(index, left, entries[right].child[0]);
    return sum_up(index, right);
}

static int take_out(const struct host_index *index, int root, int host)
{
    int *child = index->entries[root].child;

    if (root == host)
        return join(index, child[0], child[1]);
    int side = comes_after(index, host, root);
    child[side] = take_out(index, child[side], host);
    return sum_up(index, root);
}

static struct host_room room_of(const struct host_usage *usage)
{
    const berth_machine *machine = usage->machine;
    struct host_room room = {.cpus = usage_count_free(usage, &machine->cpus)};

    for (int node = 0; node < machine->node_count; node++)
        for (int pool = 0; pool < machine->pool_count; pool++)
            *(pool == ORDINARY ? &room.memory : &room.huge_memory) +=
                usage_free_pages(usage, node, pool) * machine->page_size[pool];
    for (int i = 0; i < machine->device_count; i++)
        room.gpus += machine->devices[i].kind == KIND_GPU && usage_device_is_free(usage, i);
    return room;
}

static void add(struct host_index *index, int host)
{
    const struct host_usage *usage = &index->hosts[host];
    uint64_t hash = hash_bytes(HASH_START, &host, sizeof host);

    index->entries[host] =
        (struct host_entry){.child = {NONE, NONE},
                            .priority = (uint32_t)(hash_bytes(hash, &hash, sizeof hash) >> 32),
                            .held = idset_count(&usage->held_cpus),
                            .cpus = idset_count(&usage->machine->cpus),
                            .own = room_of(usage)};
    index->root = insert(index, index->root, host);
}

bool host_index_init(struct host_index *index, const struct host_usage *hosts, int count, struct arena *arena)
{
    *index = (struct host_index){hosts, arena_array(arena, struct host_entry, count), NONE};
    for (int host = 0; host < count && index->entries; host++)
        add(index, host);
    return index->entries != NULL;
}

void host_index_update(struct host_index *index, int host)
{
    index->root = take_out(index, index->root, host);
    add(index, host);
}

static bool covers(const struct host_room *room, const struct host_room *wanted)
{
    return room->cpus >= wanted->cpus && room->memory >= wanted->memory &&
           room->huge_memory >= wanted->huge_memory && room->gpus >= wanted->gpus;
}

static bool walk(const struct host_index *index, int root, const struct host_room *wanted,
                 host_visitor *visit, void *context)
{
    if (root == NONE || !covers(&index->entries[root].most, wanted))
        return true;
    const struct host_entry *entry = &index->entries[root];
    return walk(index, entry->child[0], wanted, visit, context) &&
           (!covers(&entry->own, wanted) || visit(context, root)) &&
           walk(index, entry->child[1], wanted, visit, context);
}

void host_index_walk(const struct host_index *index, struct host_room wanted, host_visitor *visit,
                     void *context)
{
    walk(index, index->root, &wanted, visit, context);
}
