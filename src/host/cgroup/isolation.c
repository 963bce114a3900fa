#include "host/cgroup/isolation.h"

#include <stdio.h>
#include <string.h>

#include "host/cgroup/cgroup.h"
#include "host/cgroup/systemd.h"
#include "host/irq/interrupts.h"
#include "util/dir.h"
#include "util/file.h"

#define EXCLUSIVE "cpuset.cpus.exclusive"

/*
 * The kernel would refuse too, but only once there is no falling back. An ended job's subtree does not count.
 *
 * The kubelet names all CPUs for its pods, which claims none. Beside such a cgroup the kernel allows only a
 * partition further down, and `must_nest` is set.
 */
static berth_status check_other_cpusets(const struct grant *grant, bool *must_nest, berth_error *error)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const struct strings files = dir_match(&arena, CGROUP_ROOT, "*/cpuset.cpus");
    const struct idset held = placement_held_cpus(&grant->placement);
    bool can_nest = dir_match(&arena, CGROUP_ROOT, "*/" EXCLUSIVE).count > 0;

    *must_nest = false;
    if (arena.failed)
        return fail_memory(error);
    for (int i = 0; i < files.count; i++) {
        const char *file = files.item[i];
        char line[MAX_ID_LIST];
        struct idset named = {0};

        if (strncmp(file, JOB_SUBTREE, strlen(JOB_SUBTREE)) == 0 ||
            !file_read_line(line, sizeof line, "%s", file) || !idset_parse(line, &named) ||
            !idset_overlaps(&named, &held))
            continue;
        if (!can_nest || !idset_within(&grant->placement.machine->cpus, &named))
            return fail(error, BERTH_FAILED, "cannot isolate %s: %s is %s", idset_named("CPU", &held).text,
                        file, idset_shortstr(&named).text);
        *must_nest = true;
    }
    return BERTH_OK;
}

berth_status isolation_check(const struct grant *grant, const struct idset *released, berth_error *error)
{
    const struct idset held = placement_held_cpus(&grant->placement);
    struct idset isolated = {0};

    isolated_cpus_find(&isolated);
    if (released)
        idset_subtract(&isolated, released);
    idset_unite(&isolated, &held);
    if (idset_within(&grant->placement.machine->cpus, &isolated))
        return fail(error, BERTH_FAILED, "isolating the job would leave no CPU for the rest of the host");
    return check_other_cpusets(grant, &(bool){false}, error);
}

static berth_status allow_cpus(const char *subtree, const struct idset *cpus, berth_error *error)
{
    CLEANUP(strbuf_free) struct strbuf list = {0};

    if (subtree_scope(subtree))
        TRY(systemd_allow_cpus(subtree_scope(subtree), cpus, error));
    strbuf_add_idset(&list, cpus);
    strbuf_add(&list, "\n");
    return list.failed ? fail_memory(error) : cgroup_write(subtree, "cpuset.cpus", list.data, error);
}

struct cgroup_path isolation_partition(const struct grant *grant)
{
    struct cgroup_path partition = cgroup_parent(grant->cgroup);
    char line[MAX_ID_LIST];

    if (file_read_line(line, sizeof line, "%s/" EXCLUSIVE, partition.text) && *line)
        snprintf(partition.text, sizeof partition.text, "%s", grant->cgroup);
    return partition;
}

bool isolation_holds(const struct grant *grant)
{
    struct idset held = placement_held_cpus(&grant->placement);
    struct idset isolated = {0};

    return grant->cgroup && isolated_cpus_of(isolation_partition(grant).text, &isolated) &&
           idset_equal(&held, &isolated);
}

static berth_status pass_cpus_down(const struct grant *grant, const struct idset *cpus, berth_error *error)
{
    CLEANUP(strbuf_free) struct strbuf list = {0};

    strbuf_add_idset(&list, cpus);
    if (list.failed)
        return fail_memory(error);
    TRY(cgroup_write(cgroup_parent(grant->cgroup).text, EXCLUSIVE, list.data, error));
    TRY(cgroup_write(grant->cgroup, "cpuset.cpus", list.data, error));
    return cgroup_write(grant->cgroup, EXCLUSIVE, list.data, error);
}

berth_status isolation_start(const struct grant *grant, berth_error *error)
{
    struct idset held = placement_held_cpus(&grant->placement);
    char state[256] = "";
    bool must_nest = false;

    check_other_cpusets(grant, &must_nest, NULL);
    TRY(must_nest ? pass_cpus_down(grant, &held, error)
                  : allow_cpus(cgroup_parent(grant->cgroup).text, &held, error));
    const struct cgroup_path partition = isolation_partition(grant);
    /* Before Linux 6.1 a partition is always balanced. berth audit tells. */
    if (!grant->unbalanced ||
        cgroup_write(partition.text, "cpuset.cpus.partition", "isolated", NULL) != BERTH_OK)
        TRY(cgroup_write(partition.text, "cpuset.cpus.partition", "root", error));
    if (isolation_holds(grant))
        return interrupts_steer(error);
    file_read_line(state, sizeof state, "%s/cpuset.cpus.partition", partition.text);
    return fail(error, BERTH_FAILED, "cannot isolate %s: the kernel calls the partition \"%s\"",
                idset_named("CPU", &held).text, state);
}

void isolation_end(const struct grant *grant)
{
    struct cgroup_path subtree = cgroup_parent(grant->cgroup);

    /* A subtree that lingers must not name the CPUs, or no other job could be isolated on them. */
    if (cgroup_write(subtree.text, "cpuset.cpus.partition", "member", NULL) == BERTH_OK) {
        cgroup_write(subtree.text, EXCLUSIVE, "\n", NULL);
        allow_cpus(subtree.text, &(struct idset){0}, NULL);
    }
    interrupts_steer(NULL);
}

bool cgroup_is_unbalanced(const char *cgroup)
{
    char state[256];

    return file_read_line(state, sizeof state, "%s/cpuset.cpus.partition", cgroup) &&
           strcmp(state, "isolated") == 0;
}
