/* Whether a grant's cores are still isolated, and have the power settings that it asked for. */
#include "host/cgroup/isolation.h"

#include "host/cgroup/cgroup.h"
#include "host/irq/interrupts.h"
#include "host/power.h"
#include "ledger/audit/audit.h"

static struct finding *about(struct finding *finding, const struct idset *cpus)
{
    if (finding)
        finding->cpus = *cpus;
    return finding;
}

static void audit_power(struct audit *audit, const struct grant *grant, bool repair)
{
    const struct idset changed = power_find_changed(grant);

    if (idset_is_empty(&changed))
        return;
    struct finding *finding =
        about(audit_report(audit, "power", grant, "the latency or the governor of %s has changed",
                           idset_named("CPU", &changed).text),
              &changed);
    if (finding && repair)
        finding->repaired = power_apply(grant, NULL) == BERTH_OK;
}

/* Each container is a partition, and crun keeps the processes one level below that. */
static bool pod_is_unbalanced(const struct members *members)
{
    for (int i = 0; i < members->count; i++) {
        const struct cgroup_path cgroup = cgroup_of((pid_t)members->item[i].pid);

        if (!cgroup_is_unbalanced(cgroup.text) && !cgroup_is_unbalanced(cgroup_parent(cgroup.text).text))
            return false;
    }
    return true;
}

static void audit_partition(struct audit *audit, const struct grant *grant, const struct members *members,
                            bool repair)
{
    const struct idset held = placement_held_cpus(&grant->placement);
    bool is_pod = grant->kind == BERTH_GRANT_POD;
    const char *fault = NULL;

    if (!is_pod && !isolation_holds(grant))
        fault = "other processes may run on";
    else if (grant->unbalanced &&
             !(is_pod ? pod_is_unbalanced(members) : cgroup_is_unbalanced(isolation_partition(grant).text)))
        fault = "the kernel balances load over";
    if (!fault)
        return;
    struct finding *finding =
        about(audit_report(audit, "isolation", grant, "%s %s", fault, idset_named("CPU", &held).text), &held);
    if (finding && repair)
        finding->repaired = isolation_start(grant, NULL) == BERTH_OK &&
                            (!grant->unbalanced || cgroup_is_unbalanced(isolation_partition(grant).text));
}

static struct strings interrupts_on(struct audit *audit, const struct idset *cpus)
{
    struct strings numbers = {0};

    interrupts_find_on(cpus, &audit->arena, &numbers);
    return numbers;
}

static void audit_interrupts(struct audit *audit, const struct grant *grant, bool repair)
{
    const struct idset quiet = grant_quiet_cpus(grant);
    const struct strings found = interrupts_on(audit, &quiet);

    if (!found.count)
        return;
    struct finding *finding =
        about(audit_report(audit, "interrupts", grant, "%d movable interrupt%s, such as %s, may run on %s",
                           found.count, plural(found.count), found.item[0], idset_named("CPU", &quiet).text),
              &quiet);
    if (finding && repair)
        finding->repaired = interrupts_steer(NULL) == BERTH_OK && !interrupts_on(audit, &quiet).count;
}

void audit_isolation(struct audit *audit, int grant_index)
{
    const struct grant *grant = &audit->snapshot->grants[grant_index];
    bool is_pod = grant->kind == BERTH_GRANT_POD;
    /* A pod's agent puts everything back by itself. */
    bool repair = audit->repair && !is_pod && caller_commands(audit->caller, grant->uid);

    audit_power(audit, grant, repair);
    if (!(grant->isolated || grant->unbalanced) || !(is_pod || enforcement_is_occupied(grant)))
        return;
    audit_partition(audit, grant, &audit->members[grant_index], repair);
    audit_interrupts(audit, grant, repair);
}
