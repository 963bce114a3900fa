/* The waiters' rows, and waking them. */
#include "ledger/queue.h"

#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "base/duration.h"
#include "ledger/liveness.h"
#include "ledger/remote.h"
#include "ledger/sql.h"

/* The end of a job that has dropped its lease and lost its keeper makes no sound. */
enum { RECHECK_MS = 30 * 1000, DEAF_RECHECK_MS = 1000 };

/* A waiter that has not looked for this long is stopped, and would keep room from others for nothing. */
enum { ASLEEP_MS = 4 * RECHECK_MS };

enum column {
    NAME,
    UID,
    CREATED,
    REQUEST,
    COMMAND,
    TOKEN,
    CPUS,
    PREFER_UNTIL,
    REASON,
    CLAIM,
    FREE_BY,
    GIVE_UP_AT,
    BOOT,
    HOLDER,
    CAPPED,
    LOOKED_AT
};

struct loader {
    berth_ledger *ledger;
    struct snapshot *snapshot;
    struct strings gone;
};

static bool still_waits(const berth_ledger *ledger, sqlite3_stmt *row)
{
    return sql_text(row, TOKEN) && !ledger_has_rebooted(ledger, sql_text(row, BOOT)) &&
           (lease_is_held(ledger->leases, sql_text(row, TOKEN)) || roll_survivor(sql_text(row, HOLDER)));
}

static berth_status read_waiter(void *context, sqlite3_stmt *row, berth_error *error)
{
    struct loader *loader = context;
    struct snapshot *snapshot = loader->snapshot;
    struct arena *arena = &snapshot->arena;
    struct idset cpus;

    if (!sql_text(row, NAME) || !sql_text(row, REQUEST))
        return ledger_damage(loader->ledger, "cannot read a waiter", error);
    if (!still_waits(loader->ledger, row)) {
        strings_add(arena, &loader->gone, sql_text(row, NAME));
        return BERTH_OK;
    }
    struct waiter *waiters = arena_grow(arena, snapshot->waiters, snapshot->waiter_count, sizeof *waiters);
    if (!waiters)
        return fail_memory(error);
    snapshot->waiters = waiters;
    waiters[snapshot->waiter_count++] = (struct waiter){
        .name = sql_shown(arena, row, NAME),
        .uid = (uid_t)sqlite3_column_int64(row, UID),
        .created = sqlite3_column_int64(row, CREATED),
        .request = arena_string(arena, sql_text(row, REQUEST)),
        .command = sql_shown(arena, row, COMMAND),
        .token = sql_shown(arena, row, TOKEN),
        .same_cpuset = sql_text(row, CPUS) && idset_parse(sql_text(row, CPUS), &cpus) &&
                       idset_equal(&cpus, &loader->ledger->machine->allowed_cpus),
        .prefer_until = sqlite3_column_int64(row, PREFER_UNTIL),
        .reason = sql_shown(arena, row, REASON),
        .claim = arena_string(arena, sql_text(row, CLAIM)),
        .give_up_at = sqlite3_column_int64(row, GIVE_UP_AT),
        .free_by = sqlite3_column_int64(row, FREE_BY),
        .holder = arena_string(arena, sql_text(row, HOLDER)),
        .passive = sqlite3_column_int(row, CAPPED) ||
                   sqlite3_column_int64(row, LOOKED_AT) < milliseconds_now() - ASLEEP_MS,
    };
    return arena->failed ? fail_memory(error) : BERTH_OK;
}

berth_status queue_load(berth_ledger *ledger, bool reclaim, struct snapshot *snapshot, berth_error *error)
{
    struct loader loader = {.ledger = ledger, .snapshot = snapshot};

    TRY(sql_run(
        ledger,
        "SELECT name, uid, created, request, command, token, cpus, prefer_until, reason, claim, free_by,"
        " give_up_at, boot, holder, capped, looked_at FROM waiters ORDER BY id",
        NULL, read_waiter, &loader, error));
    for (int i = 0; i < loader.gone.count && reclaim; i++)
        TRY(sql_run(ledger, "DELETE FROM waiters WHERE name = ?", &loader.gone.item[i], NULL, NULL, error));
    return BERTH_OK;
}

berth_status queue_excuse_absence(berth_ledger *ledger, berth_error *error)
{
    const char *const values[] = {sql_decimal(milliseconds_now())};

    TRY(sql_begin(ledger, TRANSACTION_WRITE, error));
    berth_status status = sql_run(ledger, "UPDATE waiters SET looked_at = ? WHERE holder IS NOT NULL", values,
                                  NULL, NULL, error);
    return sql_end(ledger, status, error);
}

struct waiter *queue_find(const struct snapshot *snapshot, const char *name)
{
    for (int i = 0; name && i < snapshot->waiter_count; i++)
        if (strcmp(snapshot->waiters[i].name, name) == 0)
            return &snapshot->waiters[i];
    return NULL;
}

int queue_position(const struct snapshot *snapshot, uid_t uid, const struct waiter *waiter)
{
    int position = 0;

    for (int i = 0; i < snapshot->waiter_count && &snapshot->waiters[i] != waiter; i++)
        position += snapshot->waiters[i].uid == uid && !snapshot->waiters[i].passive;
    return position;
}

void queue_announce(const berth_ledger *ledger)
{
    int leases = ledger->socket ? -1 : ledger_open_leases(ledger);

    if (leases >= 0)
        close(leases);
}

int queue_listen(const berth_ledger *ledger)
{
    int listener = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    char path[PATH_MAX];

    if (ledger->socket)
        snprintf(path, sizeof path, "%s" BELL_SUFFIX, ledger->socket);
    else
        snprintf(path, sizeof path, "/proc/self/fd/%d", ledger->leases);
    if (listener < 0 ||
        inotify_add_watch(listener, path, ledger->socket ? IN_CLOSE_WRITE : IN_CLOSE_NOWRITE) >= 0)
        return listener;
    close(listener);
    return -1;
}

bool queue_sleep(int listener, int64_t until)
{
    int64_t longest = listener < 0 ? DEAF_RECHECK_MS : RECHECK_MS;
    int64_t left = until - milliseconds_now();
    char events[4096];
    bool announced = false;

    poll(&(struct pollfd){.fd = listener, .events = POLLIN}, 1, (int)MAX(MIN(left, longest), 0));
    while (listener >= 0 && read(listener, events, sizeof events) > 0)
        announced = true;
    return announced;
}
