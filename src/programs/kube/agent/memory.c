/*
 * Keeps booked memory free for the pods that booked it.
 *
 * No cgroup limits a container node by node. So the shared pool, or a pod that spans nodes, can use up what
 * another pod has booked, and the kernel then kills one of them though it is within its limit. Two things
 * prevent that:
 *
 *   - A node is closed to a container in the pool that could exhaust it, if the other nodes can hold that
 *     container. It opens again when they no longer can.
 *   - When a node has less available than is booked and unused, pages beyond their pod's booking move away.
 *
 * A node's slack is what it has available beyond its unused bookings and a margin.
 */
#include <fcntl.h>
#include <stdio.h>

#include "host/pages/pages.h"
#include "programs/kube/agent/agent.h"
#include "util/duration.h"
#include "util/file.h"

/* The runtime waits two seconds for the agent, so pages move a piece at a time. */
#define PIECE (128 * MIB)
enum { BUDGET_MS = 400 };

/* In bytes. */
struct node_room {
    int64_t booked, unbooked, margin, slack;
};

struct tenant {
    struct container *container;
    const struct task_alloc *booking; /* of its pod; NULL in the pool */
    struct idset bound;               /* by its grant; empty if it is not bound */
    int64_t *used;                    /* by node */
};

struct guard {
    struct arena arena;
    struct agent *agent;
    const berth_machine *machine;
    struct node_room *nodes;
    struct tenant *tenants;
    int count;
    int64_t deadline;
};

static void guard_free(struct guard *guard)
{
    arena_free(&guard->arena);
}

static struct node_room room_of(const struct agent *agent, int node)
{
    const struct node *hardware = &agent->hardware.machine->nodes[node];
    int64_t booked = agent->snapshot->usage->nodes[node].booked[ORDINARY];

    return (struct node_room){.booked = booked * BASE_PAGE,
                              .unbooked = (hardware->capacity[ORDINARY] - booked) * BASE_PAGE,
                              .margin = MIN(hardware->installed[ORDINARY] * BASE_PAGE / 16, 2 * KIB * MIB)};
}

static bool is_fully_booked(const struct node_room *room)
{
    return room->booked && room->unbooked < 2 * room->margin;
}

struct idset nodes_with_room(const struct agent *agent)
{
    const berth_machine *machine = agent->hardware.machine;
    struct idset nodes = {0};
    bool is_any_full = false;

    for (int node = 0; node < machine->node_count; node++) {
        const struct node_room room = room_of(agent, node);

        is_any_full |= is_fully_booked(&room);
        if (machine->nodes[node].installed[ORDINARY] && !is_fully_booked(&room))
            idset_add(&nodes, machine->nodes[node].id);
    }
    return is_any_full ? nodes : (struct idset){0};
}

/* ---- Measuring ---- */

static const char *read_cgroup_file(struct guard *guard, const char *cgroup, const char *file)
{
    const char *path = arena_printf(&guard->arena, "%s/%s", cgroup, file);
    CLEANUP(closep) int descriptor = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    CLEANUP(strbuf_free) struct strbuf content = {0};

    if (descriptor >= 0)
        file_drain(descriptor, &content, 16 * MIB);
    return arena_take(&guard->arena, &content);
}

/* Its lines are like "anon N0=4096 N1=0". File cache does not count, since the kernel can drop it. */
static void read_usage(struct guard *guard, struct tenant *tenant)
{
    const char *line = read_cgroup_file(guard, tenant->container->cgroup, "memory.numa_stat");
    int64_t id;
    int64_t bytes;

    for (; *line; line += strcspn(line, "\n"), line += *line == '\n') {
        if (strncmp(line, "anon ", strlen("anon ")) != 0 && strncmp(line, "shmem ", strlen("shmem ")) != 0)
            continue;
        line += strcspn(line, " ");
        while (strncmp(line, " N", 2) == 0 && (line += 2, number_scan(&line, &id)) && *line++ == '=' &&
               number_scan(&line, &bytes))
            if (machine_find_node(guard->machine, (int)id) != NONE)
                tenant->used[machine_find_node(guard->machine, (int)id)] += bytes;
    }
}

static bool add_tenant(struct guard *guard, struct container *container)
{
    const struct grant *grant;
    const struct container_alloc *alloc = container_alloc_find(guard->agent, container, &grant);
    struct tenant tenant = {.container = container,
                            .booking = alloc ? placement_total(&grant->placement, &guard->arena) : NULL,
                            .used = arena_array(&guard->arena, int64_t, guard->machine->node_count)};

    guard->tenants = arena_grow(&guard->arena, guard->tenants, guard->count, sizeof tenant);
    if (guard->arena.failed)
        return false;
    if (alloc)
        idset_parse(alloc->nodes, &tenant.bound);
    read_usage(guard, &tenant);
    guard->tenants[guard->count++] = tenant;
    return true;
}

/* What the tenant's pod uses on the node beyond its booking. Negative while a part of that is unused. */
static int64_t surplus(const struct guard *guard, const struct tenant *tenant, int node)
{
    int64_t used = 0;

    if (!tenant->booking)
        return tenant->used[node];
    for (const struct tenant *other = guard->tenants; other < guard->tenants + guard->count; other++)
        if (other->booking && strcmp(other->container->pod_uid, tenant->container->pod_uid) == 0)
            used += other->used[node];
    return used - task_alloc_bytes(tenant->booking, guard->machine->nodes[node].id, 0);
}

static void compute_slack(struct guard *guard, int node)
{
    struct node_room *room = &guard->nodes[node];
    int64_t unused = room->booked;

    for (const struct tenant *tenant = guard->tenants; tenant < guard->tenants + guard->count; tenant++)
        if (tenant->booking)
            unused -= tenant->used[node] - MIN(MAX(surplus(guard, tenant, node), 0), tenant->used[node]);
    room->slack = node_available_bytes(guard->machine, node, ORDINARY) - MAX(unused, 0) - room->margin;
}

/* ---- Moving ---- */

static bool may_use(const struct guard *guard, const struct tenant *tenant, int node)
{
    const struct node *hardware = &guard->machine->nodes[node];

    if (!idset_is_empty(&tenant->bound))
        return idset_has(&tenant->bound, hardware->id);
    return hardware->kind == MEMORY_DRAM && !idset_has(&tenant->container->closed_nodes, hardware->id);
}

static int64_t move_piece(struct guard *guard, const struct tenant *tenant, struct page_move move)
{
    /* Under systemd, crun keeps the processes one level further down. */
    static const char *const files[] = {"cgroup.procs", "container/cgroup.procs"};
    int64_t wanted = move.bytes;
    int64_t pid;

    for (size_t i = 0; i < LENGTH(files); i++) {
        const char *cursor = read_cgroup_file(guard, tenant->container->cgroup, files[i]);

        /* A process outside the agent's PID namespace shows as 0. */
        for (; move.bytes > 0 && number_scan(&cursor, &pid); cursor += *cursor == '\n')
            move.bytes -= pid ? pages_move(guard->machine, pid, move) : 0;
    }
    return wanted - move.bytes;
}

static void move_to(struct guard *guard, struct tenant *tenant, int node, int target)
{
    struct node_room *from = &guard->nodes[node];
    struct node_room *to = &guard->nodes[target];

    for (int64_t moved = 1; moved > 0 && from->slack < 0 && !guard->agent->moves_pages;) {
        int64_t own_room = MAX(-surplus(guard, tenant, target), 0);
        int64_t bytes =
            MIN(MIN(surplus(guard, tenant, node), tenant->used[node]),
                MIN(from->margin / 2 - from->slack, own_room + MAX(to->slack - to->margin / 2, 0)));

        moved = bytes > MIB
                    ? move_piece(guard, tenant, (struct page_move){ORDINARY, node, target, MIN(bytes, PIECE)})
                    : 0;
        tenant->used[node] -= moved;
        tenant->used[target] += moved;
        from->slack += moved;
        to->slack -= MAX(moved - own_room, 0);
        guard->agent->moves_pages = moved > 0 && from->slack < 0 && milliseconds_steady() >= guard->deadline;
    }
}

static void make_room(struct guard *guard, int node)
{
    for (int step = 0; step < guard->machine->node_count; step++) {
        int target = machine_neighbours(guard->machine, node)[step];

        for (struct tenant *tenant = guard->tenants; tenant < guard->tenants + guard->count; tenant++)
            if (target != node && may_use(guard, tenant, target))
                move_to(guard, tenant, node, target);
    }
}

/* ---- Closing ---- */

static int64_t slack_elsewhere(const struct guard *guard, const struct tenant *tenant, int node)
{
    int64_t slack = 0;

    for (int other = 0; other < guard->machine->node_count; other++)
        if (other != node && may_use(guard, tenant, other))
            slack += MAX(guard->nodes[other].slack, 0);
    return slack;
}

/* The most that it may yet bring to other nodes if this one is closed. Without a limit, that is a guess. */
static int64_t demand(const struct guard *guard, const struct tenant *tenant, int node)
{
    int64_t bytes = tenant->container->memory_limit;

    for (int other = 0; other < guard->machine->node_count; other++)
        bytes -= other == node ? 0 : tenant->used[other];
    return MAX(bytes, tenant->used[node]) + guard->nodes[node].margin;
}

static bool should_close(const struct guard *guard, const struct tenant *tenant, int node)
{
    const struct node_room *room = &guard->nodes[node];
    bool is_closed = idset_has(&tenant->container->closed_nodes, guard->machine->nodes[node].id);
    int64_t elsewhere = slack_elsewhere(guard, tenant, node);
    /* A closed node needs more slack to open than it took to close, so that it does not go back and forth. */
    int64_t growth =
        MAX(tenant->container->memory_limit - tenant->used[node], 0) + (is_closed ? room->margin : 0);

    if (!room->booked || !elsewhere || (!is_fully_booked(room) && room->slack >= growth))
        return false;
    if (is_closed)
        return true;
    /* Closing a node migrates what the container has there, and the agent waits for that. */
    return tenant->used[node] <= PIECE && (is_fully_booked(room) || elsewhere >= demand(guard, tenant, node));
}

static void choose_nodes(const struct guard *guard, const struct tenant *tenant)
{
    for (int node = 0; node < guard->machine->node_count; node++) {
        if (!tenant->booking && should_close(guard, tenant, node))
            idset_add(&tenant->container->closed_nodes, guard->machine->nodes[node].id);
        else
            idset_remove(&tenant->container->closed_nodes, guard->machine->nodes[node].id);
    }
}

void guard_memory(struct agent *agent)
{
    const berth_machine *machine = agent->hardware.machine;
    CLEANUP(guard_free)
    struct guard guard = {.agent = agent, .machine = machine, .deadline = milliseconds_steady() + BUDGET_MS};

    agent->moves_pages = false;
    if (machine->origin != ORIGIN_LIVE || machine->node_count == 1 ||
        !(guard.nodes = arena_array(&guard.arena, struct node_room, machine->node_count)))
        return;
    for (struct container *container = agent->containers; container; container = container->next)
        if (container->cgroup && !add_tenant(&guard, container))
            return;
    for (int node = 0; node < machine->node_count; node++) {
        guard.nodes[node] = room_of(agent, node);
        compute_slack(&guard, node);
    }
    for (int node = 0; node < machine->node_count; node++)
        if (guard.nodes[node].booked)
            make_room(&guard, node);
    for (int i = 0; i < guard.count; i++)
        choose_nodes(&guard, &guard.tenants[i]);
}
