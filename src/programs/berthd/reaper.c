/* The reaper keeps the ledger true between calls. It sleeps until a job, a waiter or the ledger changes. */
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "host/irq/interrupts.h"
#include "ledger/local/local.h"
#include "ledger/notify.h"
#include "ledger/rpc/rpc.h"
#include "programs/berthd/daemon.h"
#include "programs/common/log.h"
#include "util/duration.h"
#include "util/hash.h"

enum {
    REST_MS = 10,       /* between rounds, so that a burst of calls is one round */
    POLLING_MS = 1000,  /* while there is something that no descriptor tells of */
    RETRY_MS = 1000,    /* after a failure */
    REMIND_MS = 600000, /* between lines in the log about the same failure */
};

struct round {
    berth_ledger *ledger;
    berth_snapshot *snapshot;
    struct pollfd *sources;
    int source_count;
    int64_t until;
    bool isolates;
    bool has_movable;
};

static void wake_by(struct round *round, int64_t moment)
{
    round->until = MIN(round->until, moment);
}

static void watch(struct round *round, int descriptor, short events)
{
    struct pollfd *sources =
        arena_grow(&round->snapshot->arena, round->sources, round->source_count, sizeof *sources);

    if (descriptor >= 0 && sources) {
        round->sources = sources;
        sources[round->source_count++] = (struct pollfd){descriptor, events, 0};
        return;
    }
    if (descriptor >= 0)
        close(descriptor);
    wake_by(round, milliseconds_now() + POLLING_MS);
}

static void watch_process(struct round *round, pid_t pid)
{
    watch(round, pid ? (int)syscall(SYS_pidfd_open, pid, 0) : -1, POLLIN);
}

/* The file signals each change after it has been read. False if the cgroup is empty. */
static bool watch_cgroup(struct round *round, const struct grant *grant)
{
    char text[PATH_MAX];

    if (!enforcement_is_occupied(grant))
        return false;
    snprintf(text, sizeof text, "%s/cgroup.events", grant->cgroup);
    int events = open(text, O_RDONLY | O_CLOEXEC);
    if (events < 0 || read(events, text, sizeof text) < 0 || !enforcement_is_occupied(grant))
        wake_by(round, 0);
    watch(round, events, POLLPRI);
    return true;
}

static void supervise_grant(struct round *round, const struct grant *grant)
{
    int64_t now = milliseconds_now();
    int64_t end = grant->expires ? grant->expires * 1000 : FOREVER;
    int64_t last = moment_after(OVERTIME_MS, end);
    pid_t holder = pidref_list_first_alive(grant->holder);

    /* Loading the ledger lets a named grant expire, and kills what is overdue. */
    wake_by(round, now < end && !grant_is_job(grant) ? end : now < last ? last : now + POLLING_MS);
    round->isolates |= grant->isolated;
    round->has_movable |= grant->movable;
    /* Loading the ledger also finishes a move whose mover has died. */
    if (grant->previous)
        wake_by(round, now + POLLING_MS);
    if (grant->isolated)
        wake_by(round, now + STEER_INTERVAL_MS);
    if (!watch_cgroup(round, grant) && (grant_is_job(grant) || grant->joined))
        watch_process(
            round, holder ? holder
                          : pidref_list_first_alive(grant_is_job(grant) ? grant->processes : grant->joined));
}

/* A resize changes what is free without any grant coming or going. */
static uint64_t hash_grants(const berth_snapshot *snapshot)
{
    const struct host_usage *usage = snapshot->usage;
    uint64_t hash = hash_bytes(HASH_START, &usage->held_cpus, sizeof usage->held_cpus);

    for (int node = 0; node < snapshot->machine->node_count; node++)
        hash = hash_bytes(hash, usage->nodes[node].booked, sizeof usage->nodes[node].booked);
    for (const struct grant *grant = snapshot->grants; grant < snapshot->grants + snapshot->count; grant++) {
        const int64_t facts[] = {grant->expires, grant->movable, grant->movable && grant_is_unsettled(grant)};

        hash = hash_bytes(hash, facts, sizeof facts);
    }
    return hash_bytes(hash, usage->held_devices, (size_t)snapshot->machine->device_count);
}

/* All that a waiter's next try depends on. The count of rows ever made shows what came and went unseen. */
static void summarize(const berth_snapshot *snapshot, int64_t rows_made, struct strbuf *summary)
{
    strbuf_printf(summary, "%" PRId64 " %d %" PRIx64 " ", rows_made, snapshot->count + snapshot->step_count,
                  hash_grants(snapshot));
    strbuf_add_drains(summary, snapshot->usage->drains, snapshot->usage->machine);
    for (int i = 0; i < snapshot->waiter_count; i++) {
        const struct waiter *waiter = &snapshot->waiters[i];

        strbuf_printf(summary, "\n%s %d %" PRId64 " %s", waiter->token, waiter->passive,
                      waiter->reserved_from, waiter->reserved ? waiter->reserved : "");
    }
}

static void wake_waiters(const berth_ledger *ledger)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s" NOTIFY_SUFFIX, rpc_address(ledger->machine->config).sun_path);
    int notify_file = open(path, O_WRONLY | O_CLOEXEC | O_NOFOLLOW);
    if (notify_file >= 0)
        close(notify_file);
    local_announce(ledger);
}

static berth_status reap(struct round *round, struct strbuf *summary, berth_error *error)
{
    int64_t rows_made;

    TRY(local_reclaim(round->ledger, &round->snapshot, &rows_made, error));
    const berth_snapshot *snapshot = round->snapshot;
    summarize(snapshot, rows_made, summary);
    for (int i = 0; snapshot_at(snapshot, i); i++)
        supervise_grant(round, snapshot_at(snapshot, i));
    for (int i = 0; i < snapshot->waiter_count; i++)
        watch_process(round, pidref_list_first_alive(snapshot->waiters[i].holder));
    return BERTH_OK;
}

static void sleep_until_event(struct round *round, int listener)
{
    watch(round, listener < 0 ? -1 : fcntl(listener, F_DUPFD_CLOEXEC, 0), POLLIN);
    milliseconds_sleep(REST_MS);
    poll(round->sources, (nfds_t)round->source_count, poll_timeout(round->until));
    notify_drain(listener);
    for (int i = 0; i < round->source_count; i++)
        close(round->sources[i].fd);
}

/* It waits a little after each change, so that a burst of them leads to one plan. */
static void rebalance_when_due(struct round *round, bool has_changed, int64_t *due)
{
    enum { DELAY_MS = 1000 };
    json_auto_t *moves = NULL;
    const json_t *move;
    berth_error error;
    size_t index;

    if (!round->ledger->machine->config->service.rebalances || !round->has_movable)
        return;
    if (has_changed)
        *due = MIN(*due, milliseconds_now() + DELAY_MS);
    wake_by(round, *due);
    if (milliseconds_now() < *due)
        return;
    *due = FOREVER;
    if (local_rebalance(round->ledger, false, &moves, &error) != BERTH_OK)
        log_line("cannot rebalance: %s", error.message);
    json_array_foreach (moves, index, move)
        log_line("moved %s to CPUs %s", json_string_value(json_object_get(move, "name")),
                 json_string_value(json_object_get(json_object_get(move, "to"), "cpus")));
}

static void round_free(struct round *round)
{
    berth_snapshot_free(round->snapshot);
}

static berth_status reap_until_failure(const berth_config *config, berth_error *error)
{
    struct caller self = peer_self();
    CLEANUP(berth_machine_freep) berth_machine *machine = NULL;
    CLEANUP(berth_ledger_closep) berth_ledger *ledger = NULL;
    CLEANUP(strbuf_free) struct strbuf earlier = {0};
    CLEANUP(closep) int listener = -1;
    /* A site that binds by affinity has its interrupts left alone, until a job asks to be isolated. */
    bool steers = !config->enforcement_stated || config->enforcement == ENFORCE_CGROUP;

    self.log = log_line;
    TRY(berth_machine_load(NULL, NULL, config, &machine, error));
    TRY(ledger_open_for(&self, machine, &ledger, error));
    listener = ledger->ops->listen(ledger);
    for (int64_t rebalance_at = FOREVER;;) {
        CLEANUP(round_free) struct round round = {.ledger = ledger, .until = FOREVER};
        struct strbuf summary = {0};
        berth_status status = reap(&round, &summary, error);

        bool has_changed = strcmp(strbuf_string(&summary), strbuf_string(&earlier)) != 0;
        /* Also after a failure, which the waiters then hear of. */
        if (has_changed)
            wake_waiters(ledger);
        strbuf_free(&earlier);
        earlier = summary;
        steers |= round.isolates;
        if (steers && geteuid() == 0)
            interrupts_steer(NULL);
        TRY(status);
        rebalance_when_due(&round, has_changed, &rebalance_at);
        sleep_until_event(&round, listener);
    }
}

void reaper_run(const berth_config *config)
{
    berth_error told = {""};
    berth_error error;

    for (int64_t remind_at = 0;; milliseconds_sleep(RETRY_MS)) {
        reap_until_failure(config, &error);
        if (strcmp(error.message, told.message) == 0 && milliseconds_steady() < remind_at)
            continue;
        log_line("%s", error.message);
        told = error;
        remind_at = milliseconds_steady() + REMIND_MS;
    }
}
