#include "ledger/slurm_host.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define MARK "%s/slurm-host"

berth_status slurm_host_mark(const char *folder, berth_error *error)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, MARK, folder);
    if ((mkdir(folder, 0755) != 0 && errno != EEXIST) ||
        (mknod(path, S_IFREG | 0644, 0) != 0 && errno != EEXIST))
        return fail_errno(error, BERTH_FAILED, "cannot make %s", path);
    return BERTH_OK;
}

const char *slurm_host_reason(const berth_ledger *ledger, struct arena *arena)
{
    char path[PATH_MAX];

    if (!ledger->place.folder || snprintf(path, sizeof path, MARK, ledger->place.folder) < 0 ||
        access(path, F_OK) != 0)
        return NULL;
    return arena_shown(
        arena,
        arena_printf(arena, "Slurm hands out this host's cores, as %s says; use srun or berth submit", path));
}
