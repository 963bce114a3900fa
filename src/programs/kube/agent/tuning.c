/*
 * The low-latency settings of pods: interrupts, power, and load balancing.
 *
 * A container leaves load balancing by becoming a cpuset partition. Its cgroup lies deep in the tree, so each
 * cgroup above it has to pass the CPUs down in cpuset.cpus.exclusive, which Linux has from 6.7.
 */
#include "host/cgroup/cgroup.h"
#include "host/cgroup/isolation.h"
#include "host/irq/interrupts.h"
#include "host/power.h"
#include "programs/kube/agent/agent.h"
#include "util/duration.h"
#include "util/file.h"

#define EXCLUSIVE "cpuset.cpus.exclusive"
#define PARTITION "cpuset.cpus.partition"

berth_status reconcile_tuning(struct agent *agent, berth_error *error)
{
    const berth_snapshot *snapshot = agent->snapshot;
    bool is_due = milliseconds_steady() >= agent->tuned_at + STEER_INTERVAL_MS;
    struct idset quiet = {0};
    berth_error why;

    for (const struct grant *grant = snapshot->grants; grant < snapshot->grants + snapshot->count; grant++) {
        const struct idset own = grant_quiet_cpus(grant);

        if (grant->kind != BERTH_GRANT_POD)
            continue;
        idset_unite(&quiet, &own);
        if (is_due && power_apply(grant, &why) != BERTH_OK)
            agent_log_once(agent, why.message);
    }
    if (agent->hardware.machine->origin != ORIGIN_LIVE ||
        (!is_due && idset_equal(&quiet, &agent->quiet_cpus)))
        return BERTH_OK;
    TRY(interrupts_steer_for_pods(&quiet, error));
    agent->quiet_cpus = quiet;
    agent->tuned_at = milliseconds_steady();
    return BERTH_OK;
}

/* Empty for a container that stays in load balancing. */
static struct idset unbalanced_cpus(const struct agent *agent, const struct container *container)
{
    const struct grant *grant;
    const struct container_alloc *alloc = container_alloc_find(agent, container, &grant);
    struct idset cpus;

    return alloc && grant->unbalanced && container->cgroup && idset_parse(alloc->cpus, &cpus)
               ? cpus
               : (struct idset){0};
}

static struct idset read_cpus(const char *cgroup, const char *file)
{
    char line[MAX_ID_LIST];
    struct idset cpus;

    return file_read_line(line, sizeof line, "%s/%s", cgroup, file) && idset_parse(line, &cpus)
               ? cpus
               : (struct idset){0};
}

static berth_status set_exclusive(const char *cgroup, const struct idset *cpus, berth_error *error)
{
    const struct idset present = read_cpus(cgroup, EXCLUSIVE);
    CLEANUP(strbuf_free) struct strbuf list = {0};

    if (idset_equal(&present, cpus))
        return BERTH_OK;
    strbuf_add_idset(&list, cpus);
    strbuf_add(&list, "\n");
    return list.failed ? fail_memory(error) : cgroup_write(cgroup, EXCLUSIVE, list.data, error);
}

struct partition {
    struct container *container;
    struct idset cpus;
};

struct partitions {
    struct partition *item;
    int count;
    struct strings passed; /* the cgroups above containers that have been set in this round */
    struct arena arena;
};

static void partitions_free(struct partitions *partitions)
{
    arena_free(&partitions->arena);
}

/* From the top down, gives each cgroup above this one the CPUs of the partitions below it. */
static void pass_down(struct partitions *partitions, const char *root, const char *cgroup)
{
    for (const char *end = cgroup + strlen(root) + 1; (end = strchr(end, '/')); end++) {
        size_t length = (size_t)(end - cgroup);
        const char *above = arena_printf(&partitions->arena, "%.*s", (int)length, cgroup);
        struct idset cpus = {0};

        if (!above || strings_find(&partitions->passed, above) != NONE)
            continue;
        strings_add(&partitions->arena, &partitions->passed, above);
        for (int i = 0; i < partitions->count; i++)
            if (strncmp(partitions->item[i].container->cgroup, cgroup, length + 1) == 0)
                idset_unite(&cpus, &partitions->item[i].cpus);
        set_exclusive(above, &cpus, NULL);
    }
}

static berth_status start(const struct partitions *partitions, const struct partition *partition,
                          berth_error *error)
{
    const char *cgroup = partition->container->cgroup;
    char state[256] = "";

    for (const struct partition *other = partitions->item; other < partitions->item + partitions->count;
         other++)
        if (other != partition && idset_overlaps(&other->cpus, &partition->cpus))
            return fail(error, BERTH_FAILED, "it shares its CPUs with %s", other->container->name);
    if (partition->container->shares_reserved)
        return fail(error, BERTH_FAILED, "it also runs on the reserved CPUs");
    if (!file_read_line(state, sizeof state, "%s/" EXCLUSIVE, cgroup) && errno == ENOENT)
        return fail(error, BERTH_FAILED, "the kernel has no " EXCLUSIVE);
    TRY(set_exclusive(cgroup, &partition->cpus, error));
    TRY(cgroup_write(cgroup, PARTITION, "isolated", error));
    if (cgroup_is_unbalanced(cgroup))
        return BERTH_OK;
    file_read_line(state, sizeof state, "%s/" PARTITION, cgroup);
    return fail(error, BERTH_FAILED, "the kernel calls its partition \"%s\"", state);
}

static void start_or_warn(struct agent *agent, const struct partitions *partitions,
                          const struct partition *partition)
{
    struct container *container = partition->container;
    berth_error why;
    berth_error message;

    /* Its cgroup exists only once it starts. */
    if (cgroup_is_unbalanced(container->cgroup) || !cgroup_is_populated(container->cgroup) ||
        start(partitions, partition, &why) == BERTH_OK || container->is_balanced_wrongly)
        return;
    container->is_balanced_wrongly = true;
    error_write(&message, "container %s stays in load balancing: %s", container->name, why.message);
    announce_warning(agent, container, "NotIsolated", message.message);
}

/* A partition that is invalid, or has other CPUs, has to be made anew. */
static void end_if_wrong(const char *cgroup, const struct idset *cpus)
{
    const struct idset present = read_cpus(cgroup, EXCLUSIVE);

    if (idset_is_empty(&present) || (idset_equal(&present, cpus) && cgroup_is_unbalanced(cgroup)))
        return;
    cgroup_write(cgroup, PARTITION, "member", NULL);
    set_exclusive(cgroup, &(struct idset){0}, NULL);
}

void reconcile_partitions(struct agent *agent)
{
    CLEANUP(partitions_free) struct partitions partitions = {0};

    if (agent->hardware.machine->origin != ORIGIN_LIVE)
        return;
    for (struct container *container = agent->containers; container; container = container->next) {
        const struct partition partition = {container, unbalanced_cpus(agent, container)};

        if (container->cgroup)
            end_if_wrong(container->cgroup, &partition.cpus);
        if (idset_is_empty(&partition.cpus))
            continue;
        partitions.item = arena_grow(&partitions.arena, partitions.item, partitions.count, sizeof partition);
        if (!partitions.item)
            return;
        partitions.item[partitions.count++] = partition;
    }
    for (const struct container *container = agent->containers; container; container = container->next)
        if (container->cgroup)
            pass_down(&partitions, agent->options->cgroups, container->cgroup);
    for (int i = 0; i < partitions.count; i++)
        start_or_warn(agent, &partitions, &partitions.item[i]);
}
