#include "host/irq/irqbalance.h"

#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "host/irq/records.h"
#include "util/dir.h"
#include "util/file.h"
#include "util/size.h"

/* The host's, also from a container. A mount would go stale, since each start makes the folder anew. */
#define SOCKETS "/proc/1/root/run/irqbalance"

/* A socket's name has its daemon's process id. The record of the same name has that daemon's own ban. */
#define NAMES "irqbalance*.sock"

/* It takes one command from each connection. */
static bool call(const char *name, const char *command, struct strbuf *reply)
{
    const struct timeval patience = {.tv_usec = 300L * 1000};
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    CLEANUP(closep) int daemon = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    snprintf(address.sun_path, sizeof address.sun_path, SOCKETS "/%.40s", name);
    return daemon >= 0 && setsockopt(daemon, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) == 0 &&
           setsockopt(daemon, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) == 0 &&
           connect(daemon, (struct sockaddr *)&address, sizeof address) == 0 &&
           socket_send_all(daemon, command, strlen(command)) && (!reply || file_drain(daemon, reply, MIB));
}

static bool ask_ban(const char *name, struct idset *banned)
{
    static const char key[] = "BANNED ";
    CLEANUP(strbuf_free) struct strbuf reply = {0};
    char *mask = call(name, "setup", &reply) && reply.length ? strstr(reply.data, key) : NULL;

    if (mask)
        *banned = interrupt_parse_mask(mask + strlen(key));
    return mask != NULL;
}

static bool send_ban(const char *name, const struct idset *cpus)
{
    CLEANUP(strbuf_free) struct strbuf command = {0};

    strbuf_add(&command, idset_is_empty(cpus) ? "settings cpus NULL" : "settings cpus ");
    strbuf_add_idset(&command, cpus);
    return !command.failed && call(name, command.data, NULL);
}

static void ban(struct arena *arena, const char *name, const struct idset *cpus)
{
    const char *record = arena_printf(arena, RECORDS_FOLDER "/%s", name);
    char line[MAX_ID_LIST];
    struct idset banned;
    struct idset wanted;

    if (!record || !ask_ban(name, &banned))
        return;
    if (!file_read_line(line, sizeof line, "%s", record) || !idset_parse(line, &wanted)) {
        const char *own = arena_printf(arena, "%s\n", idset_string(arena, &banned));

        if (idset_is_empty(cpus) || arena->failed || !file_replace(record, own))
            return;
        wanted = banned;
    }
    idset_unite(&wanted, cpus);
    /* What it reports lags behind what it was told, so the last ban is sent in any case. */
    if ((idset_is_empty(cpus) || !idset_equal(&wanted, &banned)) && send_ban(name, &wanted) &&
        idset_is_empty(cpus))
        unlink(record);
}

void irqbalance_ban(const struct idset *cpus)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const struct strings sockets = dir_match(&arena, SOCKETS, NAMES);
    const struct strings records = dir_match(&arena, RECORDS_FOLDER, NAMES);

    for (int i = 0; i < sockets.count; i++)
        ban(&arena, basename(sockets.item[i]), cpus);
    for (int i = 0; i < records.count; i++) {
        const char *socket = arena_printf(&arena, SOCKETS "/%s", basename(records.item[i]));

        if (socket && access(socket, F_OK) != 0 && errno == ENOENT)
            unlink(records.item[i]);
    }
}

bool irqbalance_has_ban(void)
{
    CLEANUP(arena_free) struct arena arena = {0};

    return dir_match(&arena, RECORDS_FOLDER, NAMES).count > 0;
}
