/*
 * Puts containers where they belong: on their own CPUs, or in the shared pool of the CPUs that no grant
 * holds.
 *
 * The agent sends updates only in its replies to the runtime, because a call from a plugin can deadlock with
 * a call from the runtime. Between calls, and where an update fails, it writes the cgroups itself.
 */
#include <stdlib.h>
#include <string.h>

#include "host/cgroup/cgroup.h"
#include "programs/kube/agent/agent.h"
#include "programs/kube/host/handover.h"
#include "util/file.h"

struct idset shared_pool(const struct agent *agent)
{
    const berth_machine *machine = agent->hardware.machine;
    struct idset pool = machine->cpus;

    idset_subtract(&pool, &agent->snapshot->usage->held_cpus);
    return idset_is_empty(&pool) ? machine->reserved_cpus : pool;
}

static const char *open_nodes(const berth_machine *machine, const struct container *container,
                              struct arena *arena)
{
    struct idset nodes = {0};

    if (!container->has_mems_set && idset_is_empty(&container->closed_nodes))
        return NULL;
    for (int node = 0; node < machine->node_count; node++)
        if (machine->nodes[node].installed[ORDINARY] &&
            !idset_has(&container->closed_nodes, machine->nodes[node].id))
            idset_add(&nodes, machine->nodes[node].id);
    return idset_is_empty(&nodes) ? NULL : idset_string(arena, &nodes);
}

struct nri_change desired_state(const struct agent *agent, const struct container *container,
                                struct arena *arena)
{
    const berth_machine *machine = agent->hardware.machine;
    const struct container_alloc *alloc = container_alloc_find(agent, container, NULL);
    struct nri_change change = {.container_id = arena_string(arena, container->id)};
    struct idset cpus = shared_pool(agent);

    if (!alloc && container->awaits_pod)
        return change;
    if (alloc && *alloc->cpus && idset_parse(alloc->cpus, &cpus)) {
        /* A container that shares the CPUs of a pod which is sized as a whole keeps a fractional limit. */
        change.unthrottled = container->quota % 1000 == 0;
        if (container->shares_reserved)
            idset_unite(&cpus, &machine->reserved_cpus);
    } else {
        cpus = pool_cpus_for(&cpus, container->initial_cpus);
    }
    change.cpus = idset_string(arena, &cpus);
    change.mems =
        alloc && *alloc->nodes ? arena_string(arena, alloc->nodes) : open_nodes(machine, container, arena);
    /* It was restarted during a resize that did not fit then. */
    int64_t granted = alloc && container->memory_limit ? granted_memory_limit(agent, container) : 0;
    change.memory_limit = granted > container->memory_limit ? granted : 0;
    return change;
}

static bool differs(const char *actual, const char *desired)
{
    return desired && strcmp(actual, desired) != 0;
}

static void record_list(char **actual, const char *desired)
{
    char *copy = differs(*actual, desired) ? strdup(desired) : NULL;

    if (copy) {
        free(*actual);
        *actual = copy;
    }
}

void container_record_state(struct container *container, const struct nri_change *change)
{
    record_list(&container->cpus, change->cpus);
    record_list(&container->mems, change->mems);
    container->has_mems_set |= change->mems && *change->mems;
    container->unthrottled = change->unthrottled;
    if (change->memory_limit)
        container->memory_limit = change->memory_limit;
}

void reconcile_by_reply(struct agent *agent, const struct container *except, struct nri_reply *reply)
{
    for (struct container *container = agent->containers; container; container = container->next) {
        struct nri_change change = desired_state(agent, container, &reply->arena);

        if (container == except ||
            (!differs(container->cpus, change.cpus) && !differs(container->mems, change.mems) &&
             (!change.unthrottled || container->unthrottled) && !change.memory_limit))
            continue;
        struct nri_change *updates =
            arena_grow(&reply->arena, reply->updates, reply->update_count, sizeof change);
        if (reply->arena.failed)
            return;
        reply->updates = updates;
        updates[reply->update_count++] = change;
        container_record_state(container, &change);
    }
}

/* Sets the file to `value`, and returns whether it differed. A cgroup that does not exist is passed over. */
static bool enforce_file(struct agent *agent, const char *cgroup, const char *file, const char *value)
{
    char line[MAX_ID_LIST];
    berth_error error;

    if (!value || !file_read_line(line, sizeof line, "%s/%s", cgroup, file))
        return false;
    /* cpu.max has its period after the quota. */
    line[strcspn(line, " ")] = '\0';
    if (strcmp(line, value) == 0)
        return false;
    if (cgroup_write(cgroup, file, value, &error) != BERTH_OK)
        agent_log_once(agent, error.message);
    return true;
}

static void enforce_cgroup(struct agent *agent, struct container *container, const char *cgroup,
                           const struct nri_change *change)
{
    /*
     * The runtime's record may be wrong too, and systemd would restore that at a reload. Forgetting the state
     * has the next reply correct the record.
     */
    if (enforce_file(agent, cgroup, "cpuset.cpus", change->cpus))
        container->cpus[0] = '\0';
    if (enforce_file(agent, cgroup, "cpuset.mems", change->mems))
        container->mems[0] = '\0';
    if (change->unthrottled)
        enforce_file(agent, cgroup, "cpu.max", "max");
    if (change->memory_limit)
        enforce_file(agent, cgroup, "memory.max", number_text(change->memory_limit).text);
    container->has_mems_set |= change->mems != NULL;
}

void reconcile_cgroups(struct agent *agent)
{
    CLEANUP(arena_free) struct arena arena = {0};

    for (struct container *container = agent->containers; container; container = container->next) {
        struct nri_change change = desired_state(agent, container, &arena);

        if (!container->cgroup)
            continue;
        enforce_cgroup(agent, container, container->cgroup, &change);
        /* Under systemd, crun keeps the processes one level further down. */
        const char *inner = arena_printf(&arena, "%s/container", container->cgroup);
        if (inner)
            enforce_cgroup(agent, container, inner, &change);
        /* The kubelet gives the pod a quota too, which NRI cannot reach. */
        if (change.unthrottled)
            enforce_file(agent, cgroup_parent(container->cgroup).text, "cpu.max", "max");
    }
}
