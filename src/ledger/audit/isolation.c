/* Whether an isolated job's cores are still its alone. */
#include "host/cgroup/isolation.h"

#include "host/irq/interrupts.h"
#include "ledger/audit/audit.h"

static int count_interrupts(struct audit *audit, const struct idset *cpus, const char **first)
{
    struct strings numbers = {0};

    interrupts_find_on(cpus, &audit->arena, &numbers);
    *first = numbers.count ? numbers.item[0] : NULL;
    return numbers.count;
}

void audit_isolation(struct audit *audit, int grant_index)
{
    const struct grant *grant = &audit->snapshot->grants[grant_index];
    bool repair = audit->repair && caller_commands(audit->caller, audit->snapshot->grants[grant_index].uid);
    struct idset held = placement_held_cpus(&grant->placement);
    struct finding *finding;
    const char *first;

    if (!grant->isolated || !(grant->kind == BERTH_GRANT_POD || enforcement_is_occupied(grant)))
        return;
    /* A pod has no partition, and its agent moves the interrupts back by itself. */
    repair &= grant->kind != BERTH_GRANT_POD;
    if (grant->kind != BERTH_GRANT_POD && !isolation_holds(grant)) {
        finding = audit_report(audit, "isolation", grant, "other processes may run on %s again",
                               idset_named("CPU", &held).text);
        if (finding)
            finding->cpus = held;
        if (finding && repair)
            finding->repaired = isolation_start(grant, NULL) == BERTH_OK;
    }
    int count = count_interrupts(audit, &held, &first);
    finding =
        count ? audit_report(audit, "interrupts", grant, "%d movable interrupt%s, such as %s, may run on %s",
                             count, plural(count), first, idset_named("CPU", &held).text)
              : NULL;
    if (finding)
        finding->cpus = held;
    if (finding && repair)
        finding->repaired =
            isolation_steer_interrupts(NULL) == BERTH_OK && !count_interrupts(audit, &held, &first);
}
