/* Which ledger to use: the one chosen, the host's, or the user's own. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ledger/rpc/rpc.h"

#define HOST_LEDGER "/var/lib/berth"

const char *ledger_host_folder(const berth_config *config)
{
    return config->host_ledger ? config->host_ledger : HOST_LEDGER;
}

static const char *setting(const char *variable)
{
    const char *value = secure_getenv(variable);

    return value && *value ? value : NULL;
}

static bool is_own_folder(const char *path)
{
    struct stat folder;

    return stat(path, &folder) == 0 && S_ISDIR(folder.st_mode) && folder.st_uid == geteuid();
}

const char *ledger_own_folder(const berth_ledger *ledger, struct arena *arena, const char **claimed)
{
    const berth_machine *machine = ledger->machine;
    const char *state = setting("XDG_STATE_HOME");
    const char *home = setting("HOME");
    /* Homes are often shared between hosts, so each machine has a folder of its own. */
    char *own =
        arena_printf(arena, "%s-%.200s", machine->origin == ORIGIN_LIVE ? "host" : "file", machine->name);
    const char *parent;

    for (char *slash = own; slash && (slash = strchr(slash, '/'));)
        *slash = '_';
    if (state && *state == '/') {
        parent = arena_printf(arena, "%s/berth", state);
    } else if (home && is_own_folder(home)) {
        parent = arena_printf(arena, "%s/.local/state/berth", home);
    } else {
        /* Service accounts have no home. */
        parent = *claimed = arena_printf(arena, "/var/tmp/berth-%u", geteuid());
    }
    return parent && own ? arena_printf(arena, "%s/%s", parent, own) : NULL;
}

static bool may_exist(const char *path)
{
    struct stat found;

    return lstat(path, &found) == 0 || errno != ENOENT;
}

/* A berthd that is restarting has no socket, but its notify file stays. A caller who can open the
 * ledger itself then does so. */
static bool is_served(berth_ledger *ledger, const char *folder, const char *socket)
{
    const char *notify_file = arena_printf(&ledger->arena, "%s" NOTIFY_SUFFIX, socket);

    return may_exist(socket) || (notify_file && access(notify_file, F_OK) == 0 &&
                                 eaccess(folder, R_OK | X_OK) != 0 && errno == EACCES);
}

static berth_status locate(berth_ledger *ledger, const char *chosen, berth_error *error)
{
    const char *configured = ledger->machine->config->host_ledger;
    const char *host = ledger_host_folder(ledger->machine->config);
    struct sockaddr_un address = rpc_address(ledger->machine->config);

    if (ledger->caller.served) {
        ledger->place.scope = LEDGER_HOST;
        ledger->place.folder = host;
        return BERTH_OK;
    }
    chosen = chosen ? chosen : setting("BERTH_STATE");
    if (chosen) {
        ledger->place.scope = LEDGER_CHOSEN;
        ledger->place.folder = arena_string(&ledger->arena, chosen);
        return *chosen ? BERTH_OK : fail(error, BERTH_INVALID, "the ledger's folder has an empty name");
    }
    if (ledger->machine->origin == ORIGIN_LIVE && is_served(ledger, host, address.sun_path))
        ledger->socket = arena_string(&ledger->arena, address.sun_path);
    if (ledger->machine->origin != ORIGIN_LIVE || (!configured && !ledger->socket && !may_exist(host))) {
        ledger->place.scope = LEDGER_USER;
        ledger->place.folder = ledger_own_folder(ledger, &ledger->arena, &ledger->claimed);
        return BERTH_OK;
    }
    ledger->place.scope = LEDGER_HOST;
    ledger->place.folder = host;
    if (!ledger->socket && eaccess(host, R_OK | X_OK) != 0)
        return fail_errno(error, BERTH_FAILED, "cannot reach the host's ledger in %s", host);
    return BERTH_OK;
}

berth_status ledger_locate(berth_ledger *ledger, const char *chosen, berth_error *error)
{
    static const char *const meanings[] = {
        [LEDGER_CHOSEN] = "chosen; it keeps apart those who use it",
        [LEDGER_HOST] = "the host's",
        [LEDGER_USER] = "your own",
    };
    berth_error shown;

    TRY(locate(ledger, chosen, error));
    if (ledger->arena.failed)
        return fail_memory(error);
    ledger->ops = ledger->socket ? &rpc_ops : &local_ops;
    error_write(&shown, "%s (%s%s)", ledger->place.folder, meanings[ledger->place.scope],
                ledger->socket || ledger->caller.served ? ", through berthd" : "");
    ledger->place.description = arena_string(&ledger->arena, shown.message);
    return ledger->place.description ? BERTH_OK : fail_memory(error);
}
