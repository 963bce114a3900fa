/* Who is calling. */
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "programs/berthd/daemon.h"

struct caller peer_self(void)
{
    return (struct caller){.uid = geteuid(), .pid = getpid(), .served = true, .admin = true};
}

berth_status peer_admin_group(const berth_config *config, gid_t *group, berth_error *error)
{
    const char *name = config->service.admins;
    const struct group *record = getgrnam(name);
    int64_t number = 0;

    if (!record && !(scan_whole(name, number_scan, &number) && number < UINT32_MAX))
        return fail(error, BERTH_INVALID,
                    "the config's berthd.admins names \"%s\", and there is no such group", name);
    *group = record ? record->gr_gid : (gid_t)number;
    return BERTH_OK;
}

static bool is_admin(const berth_config *config, int client, const struct ucred *peer)
{
    static gid_t groups[NGROUPS_MAX];
    socklen_t size = sizeof groups;
    gid_t admins;

    if (peer->uid == 0 || peer->uid == geteuid())
        return true;
    if (!config->service.admins || peer_admin_group(config, &admins, NULL) != BERTH_OK)
        return false;
    if (getsockopt(client, SOL_SOCKET, SO_PEERGROUPS, groups, &size) != 0)
        size = 0;
    for (size_t i = 0; i < size / sizeof *groups; i++)
        if (groups[i] == admins)
            return true;
    return peer->gid == admins;
}

/* Root has no caps, unless the site names it. */
static const struct caps *caps_of(const struct service_config *service, uid_t uid)
{
    const struct passwd *record = service->user_count ? getpwuid(uid) : NULL;

    for (int i = 0; i < service->user_count; i++) {
        const char *user = service->users[i].user;
        int64_t number;

        if ((record && strcmp(record->pw_name, user) == 0) ||
            (scan_whole(user, number_scan, &number) && number == uid))
            return &service->users[i];
    }
    return uid ? &service->everyone : NULL;
}

berth_status peer_identify(const berth_config *config, int client, struct caller *caller, berth_error *error)
{
    struct ucred peer;
    socklen_t size = sizeof peer;

    if (getsockopt(client, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0)
        return fail_errno(error, BERTH_FAILED, "berthd cannot tell who is calling");
    if (peer.pid <= 0)
        return fail(error, BERTH_FAILED, "the caller is outside berthd's PID namespace");
    if (is_subordinate_id(peer.uid) && !getpwuid(peer.uid))
        return fail(error, BERTH_FAILED, "berthd serves accounts, and %u is a subordinate id", peer.uid);
    *caller = (struct caller){
        .start_scope_holder = scope_holder_start,
        .uid = peer.uid,
        .pid = peer.pid,
        .served = true,
        .admin = is_admin(config, client, &peer),
        .caps = caps_of(&config->service, peer.uid),
    };
    return BERTH_OK;
}
