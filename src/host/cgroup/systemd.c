/* libsystemd is loaded on demand: linking it would slow every start of berth, and most need none of it. */
#include "host/cgroup/systemd.h"

#include <dlfcn.h>
#include <string.h>
#include <systemd/sd-bus.h>

#include "util/numbers.h"

#define FUNCTIONS(each)                                                                                      \
    each(open_system) each(open_user) each(flush_close_unref) each(call) each(error_free)                    \
        each(message_new_method_call) each(message_append) each(message_append_array)                        \
            each(message_open_container) each(message_close_container) each(message_unref)

struct call {
#define DECLARE(name) __typeof__(&sd_bus_##name) bus_##name;
    FUNCTIONS(DECLARE)
    sd_bus *bus;
    sd_bus_message *message;
    uint64_t timeout; /* in microseconds; 0 for the usual */
    int result;       /* the first failure, as a negative errno */
};

static void note(struct call *call, int result)
{
    call->result = call->result < 0 ? call->result : result;
}

enum manager { SYSTEM_MANAGER, USER_MANAGER };

static berth_status begin(struct call *call, enum manager manager, const char *method, berth_error *error)
{
    void *library = dlopen("libsystemd.so.0", RTLD_NOW | RTLD_NODELETE);
    bool complete = library != NULL;

    *call = (struct call){0};
#define LOOK_UP(name) complete = complete && (call->bus_##name = dlsym(library, "sd_bus_" #name));
    FUNCTIONS(LOOK_UP)
    if (!complete)
        return fail(error, BERTH_FAILED, "cannot talk to systemd: %s", dlerror());
    dlclose(library);
    note(call, (manager == USER_MANAGER ? call->bus_open_user : call->bus_open_system)(&call->bus));
    if (call->result >= 0)
        note(call, call->bus_message_new_method_call(call->bus, &call->message, "org.freedesktop.systemd1",
                                                     "/org/freedesktop/systemd1",
                                                     "org.freedesktop.systemd1.Manager", method));
    if (call->result >= 0)
        return BERTH_OK;
    call->bus_flush_close_unref(call->bus);
    return fail(error, BERTH_FAILED, "cannot reach systemd on the %s bus: %s",
                manager == USER_MANAGER ? "user's" : "system", strerror(-call->result));
}

static berth_status send_and_end(struct call *call, const char *unit, berth_error *error)
{
    sd_bus_error refusal = SD_BUS_ERROR_NULL;

    if (call->result >= 0)
        note(call, call->bus_call(call->bus, call->message, call->timeout, &refusal, NULL));
    berth_status status = call->result >= 0
                              ? BERTH_OK
                              : fail(error, BERTH_FAILED, "systemd did not set up %s: %s", unit,
                                     refusal.message ? refusal.message : strerror(-call->result));
    call->bus_error_free(&refusal);
    call->bus_message_unref(call->message);
    call->bus_flush_close_unref(call->bus);
    return status;
}

/* Leaves the array of properties open. */
static void describe_scope(struct call *call, const char *unit, const pid_t *pids, size_t count)
{
    enum { CONTAINERS = 2 };

    note(call, call->bus_message_append(call->message, "ss", unit, "fail"));
    note(call, call->bus_message_open_container(call->message, 'a', "(sv)"));
    note(call, call->bus_message_append(call->message, "(sv)", "Description", "s", "A job of berth"));
    note(call, call->bus_message_append(call->message, "(sv)", "CollectMode", "s", "inactive-or-failed"));
    note(call, call->bus_message_open_container(call->message, 'r', "sv"));
    note(call, call->bus_message_append(call->message, "s", "PIDs"));
    note(call, call->bus_message_open_container(call->message, 'v', "au"));
    note(call, call->bus_message_append_array(call->message, 'u', pids, count * sizeof *pids));
    for (int i = 0; i < CONTAINERS; i++)
        note(call, call->bus_message_close_container(call->message));
}

static berth_status send_scope(struct call *call, const char *unit, berth_error *error)
{
    note(call, call->bus_message_close_container(call->message));
    note(call, call->bus_message_append(call->message, "a(sa(sv))", 0));
    return send_and_end(call, unit, error);
}

berth_status systemd_start_scope(const char *unit, pid_t pid, berth_error *error)
{
    struct call call;

    TRY(begin(&call, SYSTEM_MANAGER, "StartTransientUnit", error));
    describe_scope(&call, unit, &pid, 1);
    note(&call, call.bus_message_append(call.message, "(sv)", "Slice", "s", "-.slice"));
    note(&call, call.bus_message_append(call.message, "(sv)", "Delegate", "b", 1));
    return send_scope(&call, unit, error);
}

berth_status systemd_start_user_scope(const char *unit, const pid_t *pids, size_t count, int64_t memory,
                                      berth_error *error)
{
    struct call call;

    TRY(begin(&call, USER_MANAGER, "StartTransientUnit", error));
    call.timeout = USER_MANAGER_PATIENCE_MS * UINT64_C(1000);
    describe_scope(&call, unit, pids, count);
    if (memory) {
        note(&call, call.bus_message_append(call.message, "(sv)", "MemoryMax", "t", (uint64_t)memory));
        note(&call, call.bus_message_append(call.message, "(sv)", "MemorySwapMax", "t", UINT64_C(0)));
    }
    return send_scope(&call, unit, error);
}

berth_status systemd_limit_user_scope(const char *unit, int64_t memory, berth_error *error)
{
    struct call call;

    TRY(begin(&call, USER_MANAGER, "SetUnitProperties", error));
    call.timeout = USER_MANAGER_PATIENCE_MS * UINT64_C(1000);
    note(&call, call.bus_message_append(call.message, "sba(sv)", unit, 1, 1, "MemoryMax", "t",
                                        memory ? (uint64_t)memory : UINT64_MAX));
    return send_and_end(&call, unit, error);
}

berth_status systemd_allow_cpus(const char *unit, const struct idset *cpus, berth_error *error)
{
    enum { CONTAINERS = 3 };
    uint8_t mask[MAX_IDS / 8] = {0};
    size_t length = 0;
    struct call call;

    idset_foreach (cpu, cpus) {
        mask[cpu / 8] |= (uint8_t)(1 << cpu % 8);
        length = (size_t)cpu / 8 + 1;
    }
    TRY(begin(&call, SYSTEM_MANAGER, "SetUnitProperties", error));
    note(&call, call.bus_message_append(call.message, "sb", unit, 1));
    note(&call, call.bus_message_open_container(call.message, 'a', "(sv)"));
    note(&call, call.bus_message_open_container(call.message, 'r', "sv"));
    note(&call, call.bus_message_append(call.message, "s", "AllowedCPUs"));
    note(&call, call.bus_message_open_container(call.message, 'v', "ay"));
    note(&call, call.bus_message_append_array(call.message, 'y', mask, length));
    for (int i = 0; i < CONTAINERS; i++)
        note(&call, call.bus_message_close_container(call.message));
    return send_and_end(&call, unit, error);
}
