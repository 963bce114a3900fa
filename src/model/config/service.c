#include "model/config/service.h"

#include <limits.h>
#include <string.h>
#include <sys/un.h>

#include "util/numbers.h"

/* Each waiter adds to the work of every decision. */
enum { DEFAULT_WAITERS = 1000 };

static berth_status read_caps(struct arena *arena, const struct doc *doc, const struct strings *kinds,
                              struct caps *caps, berth_error *error)
{
    static const char *const keys[] = {"cpus", "memory", "hugepages", "devices", "waiters", NULL};
    const struct doc *devices = doc_get(doc, "devices");

    caps->devices = arena_copy(arena, caps->devices, (size_t)kinds->count, sizeof *caps->devices);
    if (!caps->devices)
        return fail_memory(error);
    TRY(field_map(doc, keys, error));
    TRY(field_int(doc_get(doc, "cpus"), 0, INT_MAX, &caps->cpus, error));
    TRY(field_int(doc_get(doc, "waiters"), 0, INT_MAX, &caps->waiters, error));
    TRY(field_size(doc_get(doc, "memory"), &caps->memory, error));
    TRY(field_size(doc_get(doc, "hugepages"), &caps->huge_memory, error));
    TRY(field_map(devices, NULL, error));
    doc_foreach (entry, devices) {
        int kind = strings_find(kinds, entry->key);

        if (kind == NONE)
            return doc_fail(entry, error, "unknown kind of device; %s",
                            word_advice(entry->key, kinds->item, kinds->count).text);
        TRY(field_int(entry, 0, INT_MAX, &caps->devices[kind], error));
    }
    return BERTH_OK;
}

static berth_status read_socket(const struct doc *doc, const char **socket, berth_error *error)
{
    struct sockaddr_un address;

    TRY(field_name(doc, socket, error));
    if (*socket && (**socket != '/' || strlen(*socket) >= sizeof address.sun_path))
        return doc_expected(doc, error, "an absolute path of at most 107 bytes");
    return BERTH_OK;
}

berth_status service_config_read(struct arena *arena, const struct doc *doc, const struct strings *kinds,
                                 struct service_config *service, berth_error *error)
{
    static const char *const keys[] = {"socket", "admins", "caps", "user-caps", "rebalance", NULL};
    const struct doc *users = doc_get(doc, "user-caps");
    int *open = arena_array(arena, int, kinds->count);

    service->users = arena_array(arena, struct caps, users ? users->count : 0);
    if (arena->failed)
        return fail_memory(error);
    for (int kind = 0; kind < kinds->count; kind++)
        open[kind] = NONE;
    service->everyone = (struct caps){NULL, NONE, DEFAULT_WAITERS, NONE, NONE, open};
    TRY(field_map(doc, keys, error));
    TRY(read_socket(doc_get(doc, "socket"), &service->socket, error));
    TRY(field_name(doc_get(doc, "admins"), &service->admins, error));
    TRY(field_bool(doc_get(doc, "rebalance"), &service->rebalances, error));
    TRY(read_caps(arena, doc_get(doc, "caps"), kinds, &service->everyone, error));
    TRY(field_map(users, NULL, error));
    doc_foreach (entry, users) {
        struct caps *caps = &service->users[service->user_count++];

        *caps = service->everyone;
        caps->user = entry->key;
        TRY(read_caps(arena, entry, kinds, caps, error));
    }
    return BERTH_OK;
}
