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
#include "host/irq/interrupts.h"
#include "programs/kube/agent/agent.h"
#include "util/duration.h"
#include "util/file.h"

/* New interrupts appear, and irqbalance moves others back, so they are moved again this often. */
enum { MOVE_IRQS_MS = 10 * 1000 };

struct nri_change desired_state(const struct agent *agent, const struct container *container,
                                struct arena *arena)
{
    const berth_machine *machine = agent->hardware.machine;
    const struct container_alloc *alloc = container_alloc_find(agent, container, NULL);
    struct nri_change change = {.container_id = arena_string(arena, container->id)};
    struct idset pool = machine->cpus;

    if (!alloc && container->awaits_pod)
        return change;
    idset_subtract(&pool, &agent->snapshot->usage->held_cpus);
    if (idset_is_empty(&pool))
        pool = machine->reserved_cpus;
    change.unthrottled = alloc && *alloc->cpus;
    change.cpus = change.unthrottled ? arena_string(arena, alloc->cpus) : idset_string(arena, &pool);
    change.mems = alloc && *alloc->nodes ? arena_string(arena, alloc->nodes) : NULL;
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
    container->unthrottled = change->unthrottled;
}

void reconcile_by_reply(struct agent *agent, const struct container *except, struct nri_reply *reply)
{
    for (struct container *container = agent->containers; container; container = container->next) {
        struct nri_change change = desired_state(agent, container, &reply->arena);

        if (container == except ||
            (!differs(container->cpus, change.cpus) && !differs(container->mems, change.mems) &&
             (!change.unthrottled || container->unthrottled)))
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

berth_status reconcile_interrupts(struct agent *agent, berth_error *error)
{
    struct idset isolated = {0};

    for (int i = 0; i < agent->snapshot->count; i++) {
        const struct grant *grant = &agent->snapshot->grants[i];
        struct idset held = placement_held_cpus(&grant->placement);

        if (grant->kind == BERTH_GRANT_POD && grant->isolated)
            idset_unite(&isolated, &held);
    }
    bool unchanged = agent->irqs_moved_at && idset_equal(&isolated, &agent->isolated);
    bool is_due = !idset_is_empty(&isolated) && milliseconds_steady() >= agent->irqs_moved_at + MOVE_IRQS_MS;
    if (agent->hardware.machine->origin != ORIGIN_LIVE || (unchanged && !is_due))
        return BERTH_OK;
    TRY(interrupts_keep_off(&isolated, error));
    agent->isolated = isolated;
    agent->irqs_moved_at = milliseconds_steady();
    return BERTH_OK;
}
