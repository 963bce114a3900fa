#include "model/machine/discover/isolated.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "util/dir.h"
#include "util/file.h"

bool isolated_cpus_of(const char *cgroup, struct idset *cpus)
{
    char line[MAX_ID_LIST];
    struct idset own;

    if (!file_read_line(line, sizeof line, "%s/cpuset.cpus.partition", cgroup) ||
        (strcmp(line, "root") != 0 && strcmp(line, "isolated") != 0) ||
        !file_read_line(line, sizeof line, "%s/cpuset.cpus", cgroup) || !idset_parse(line, &own))
        return false;
    idset_unite(cpus, &own);
    return true;
}

void isolated_cpus_find(struct idset *cpus)
{
    struct dir root = dir_open(CGROUP_ROOT);
    char subtree[PATH_MAX];

    for (const char *name; (name = dir_next(&root, JOB_PREFIX "*"));) {
        snprintf(subtree, sizeof subtree, CGROUP_ROOT "/%s", name);
        if (isolated_cpus_of(subtree, cpus))
            continue;
        char job[2 * PATH_MAX];
        for (struct dir jobs = dir_open(subtree); (name = dir_next(&jobs, "job-*"));) {
            snprintf(job, sizeof job, "%s/%s", subtree, name);
            isolated_cpus_of(job, cpus);
        }
    }
}
