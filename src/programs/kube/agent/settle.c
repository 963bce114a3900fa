/*
 * Putting containers where they belong. The runtime is told in the reply to its own next call, since a call
 * of the plugin's can deadlock with one of the runtime's. In between, and where an update fails, the cgroups
 * are written.
 */
#include <stdlib.h>
#include <string.h>

#include "host/cgroup/cgroup.h"
#include "host/irq/interrupts.h"
#include "programs/kube/agent/agent.h"
#include "util/duration.h"
#include "util/file.h"

/* For interrupts that come, or that irqbalance moves back. */
enum { STEER_MS = 10 * 1000 };

struct nri_change settle_wanted(const struct agent *agent, const struct resident *resident,
                                struct arena *arena)
{
    const berth_machine *machine = agent->hardware.machine;
    const struct container_alloc *seat = container_alloc_find(agent, resident, NULL);
    struct nri_change change = {.container_id = arena_string(arena, resident->id)};
    struct idset pool = machine->cpus;

    if (!seat && resident->left_alone)
        return change;
    idset_subtract(&pool, &agent->snapshot->usage->held_cpus);
    if (idset_is_empty(&pool))
        pool = machine->reserved_cpus;
    change.unthrottled = seat && *seat->cpus;
    change.cpus = change.unthrottled ? arena_string(arena, seat->cpus) : idset_string(arena, &pool);
    change.mems = seat && *seat->nodes ? arena_string(arena, seat->nodes) : NULL;
    return change;
}

static bool differs(const char *has, const char *wanted)
{
    return wanted && strcmp(has, wanted) != 0;
}

static void note_list(char **has, const char *wanted)
{
    char *copy = differs(*has, wanted) ? strdup(wanted) : NULL;

    if (copy) {
        free(*has);
        *has = copy;
    }
}

void settle_note(struct resident *resident, const struct nri_change *change)
{
    note_list(&resident->cpus, change->cpus);
    note_list(&resident->mems, change->mems);
    resident->unthrottled = change->unthrottled;
}

void settle_by_reply(struct agent *agent, const struct resident *except, struct nri_reply *reply)
{
    for (struct resident *resident = agent->residents; resident; resident = resident->next) {
        struct nri_change change = settle_wanted(agent, resident, &reply->arena);

        if (resident == except ||
            (!differs(resident->cpus, change.cpus) && !differs(resident->mems, change.mems) &&
             (!change.unthrottled || resident->unthrottled)))
            continue;
        struct nri_change *updates =
            arena_grow(&reply->arena, reply->updates, reply->update_count, sizeof change);
        if (reply->arena.failed)
            return;
        reply->updates = updates;
        updates[reply->update_count++] = change;
        settle_note(resident, &change);
    }
}

/* Returns whether it had to be written. A cgroup that is not there, yet or any more, is passed over. */
static bool hold(struct agent *agent, const char *cgroup, const char *file, const char *value)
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
        agent_complain(agent, error.message);
    return true;
}

static void hold_all(struct agent *agent, struct resident *resident, const char *cgroup,
                     const struct nri_change *change)
{
    /* The runtime's own record may be as wrong, and systemd would bring that back at a reload. */
    if (hold(agent, cgroup, "cpuset.cpus", change->cpus))
        resident->cpus[0] = '\0';
    if (hold(agent, cgroup, "cpuset.mems", change->mems))
        resident->mems[0] = '\0';
    if (change->unthrottled)
        hold(agent, cgroup, "cpu.max", "max");
}

void settle_cgroups(struct agent *agent)
{
    struct arena arena = {0};

    for (struct resident *resident = agent->residents; resident; resident = resident->next) {
        struct nri_change change = settle_wanted(agent, resident, &arena);

        if (!resident->cgroup)
            continue;
        hold_all(agent, resident, resident->cgroup, &change);
        /* Under systemd, crun keeps the processes one level further down. */
        const char *inner = arena_printf(&arena, "%s/container", resident->cgroup);
        if (inner)
            hold_all(agent, resident, inner, &change);
        /* The kubelet gives the pod a quota too, which NRI cannot reach. */
        if (change.unthrottled)
            hold(agent, cgroup_parent(resident->cgroup).text, "cpu.max", "max");
    }
    arena_free(&arena);
}

berth_status settle_interrupts(struct agent *agent, berth_error *error)
{
    struct idset isolated = {0};

    for (int i = 0; i < agent->snapshot->count; i++) {
        const struct grant *grant = &agent->snapshot->grants[i];
        struct idset held = placement_held_cpus(&grant->placement);

        if (grant->kind == BERTH_GRANT_POD && grant->isolated)
            idset_unite(&isolated, &held);
    }
    if (agent->hardware.machine->origin != ORIGIN_LIVE ||
        (agent->steered && idset_equal(&isolated, &agent->isolated) &&
         (idset_is_empty(&isolated) || milliseconds_steady() < agent->steered + STEER_MS)))
        return BERTH_OK;
    TRY(interrupts_keep_off(&isolated, error));
    agent->isolated = isolated;
    agent->steered = milliseconds_steady();
    return BERTH_OK;
}
