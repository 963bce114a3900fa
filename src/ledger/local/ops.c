/* The local back end's table, and its operations that need no file of their own. */
#include <limits.h>
#include <stdio.h>
#include <sys/inotify.h>

#include "ledger/local/local.h"
#include "ledger/notify.h"
#include "ledger/slurm_host.h"
#include "ledger/store/store.h"
#include "util/duration.h"
#include "util/user.h"

/* Opens the database if there is one, and checks that it is this machine's. */
static berth_status local_open(berth_ledger *ledger, berth_error *error)
{
    berth_status status = store_connect(ledger, ledger->caller.served, error);
    /* Such a ledger is root's, and this says more than that it cannot be opened. */
    const char *slurm_host =
        status == BERTH_FAILED && geteuid() ? slurm_host_reason(ledger, &ledger->arena) : NULL;

    TRY(slurm_host ? fail(error, BERTH_NEVER, "%s", slurm_host) : status);
    if (ledger->caller.served)
        TRY(store_open_writer_lock(ledger, error));
    return ledger->db ? store_check_machine(ledger, false, error) : BERTH_OK;
}

berth_status local_create(berth_ledger *ledger, berth_error *error)
{
    return store_connect(ledger, true, error);
}

berth_status local_take_over(berth_ledger *ledger, berth_error *error)
{
    CLEANUP(store_rollback) struct transaction transaction = {0};

    TRY(store_check_pages(ledger, error));
    TRY(store_begin(ledger, TRANSACTION_WRITE, &transaction, error));
    TRY(store_touch_served_waiters(ledger, milliseconds_now(), error));
    return store_commit(&transaction, error);
}

static berth_status report_unknown(berth_snapshot *snapshot, const char *name, berth_error *error)
{
    const char **names = arena_array(&snapshot->arena, const char *, snapshot->count);
    int count = 0;

    if (snapshot_find_waiter(snapshot, name))
        return fail(error, BERTH_INVALID, "\"%s\" is still waiting, and has no grant yet", name);
    for (int i = 0; names && i < snapshot->count; i++) {
        const struct grant *grant = &snapshot->grants[i];

        if (!grant->foreign)
            names[count++] = grant->name;
        else if (strcmp(grant->name, name) == 0)
            return fail(error, BERTH_FAILED, "\"%s\" is in a ledger of %s, and not in this one", name,
                        user_name(grant->uid).text);
    }
    const char *nearest = names ? word_nearest(name, names, count) : NULL;
    if (nearest)
        return fail(error, BERTH_INVALID, "there is no grant called \"%s\"; did you mean \"%s\"?", name,
                    nearest);
    return fail(error, BERTH_INVALID, "there is no grant called \"%s\"", name);
}

static berth_status local_find(berth_ledger *ledger, const char *name, berth_answer **answer,
                               berth_error *error)
{
    CLEANUP(berth_snapshot_freep) berth_snapshot *snapshot = NULL;

    TRY(local_snapshot(ledger, &snapshot, error));
    const struct grant *grant = snapshot_find(snapshot, name);
    return grant ? answer_from_grant(grant, answer, error) : report_unknown(snapshot, name, error);
}

berth_status local_find_own(berth_ledger *ledger, const char *name, berth_answer **answer, berth_error *error)
{
    CLEANUP(berth_answer_freep) berth_answer *found = NULL;

    TRY(local_find(ledger, name, &found, error));
    TRY(caller_check_owner(&ledger->caller, berth_answer_owner(found), name, error));
    *answer = TAKE(found);
    return BERTH_OK;
}

static berth_status local_history(berth_ledger *ledger, const char *name, history_visitor *visit,
                                  void *context, berth_error *error)
{
    CLEANUP(store_rollback) struct transaction transaction = {0};

    TRY(local_catch_up(ledger, error));
    if (!ledger->db)
        return BERTH_OK;
    TRY(store_begin(ledger, TRANSACTION_READ, &transaction, error));
    TRY(store_read_history(ledger, name, visit, context, error));
    return store_commit(&transaction, error);
}

static berth_status local_drain(berth_ledger *ledger, enum drain_action action, const char *target,
                                berth_error *error)
{
    const char *admins = ledger->machine->config->service.admins;
    CLEANUP(store_rollback) struct transaction transaction = {0};
    CLEANUP(berth_snapshot_freep) berth_snapshot *snapshot = NULL;
    CLEANUP(drains_free) struct drains trial = {0};

    if (!ledger->caller.admin)
        return fail(error, BERTH_FAILED, "only root%s%s may drain or resume this host",
                    admins ? " and the group " : "", admins ? admins : "");
    TRY(store_connect(ledger, false, error));
    /* A bad target must not leave a new ledger behind. */
    if (!ledger->db)
        TRY(drains_change(&trial, ledger->machine, action, target, error));
    if (!ledger->db && action == RESUME)
        return BERTH_OK;
    TRY(store_begin(ledger, TRANSACTION_DURABLE, &transaction, error));
    TRY(local_load(ledger, true, &snapshot, error));
    TRY(drains_change(snapshot->state->drains, ledger->machine, action, target, error));
    TRY(store_write_drains(ledger, snapshot->state->drains, error));
    TRY(store_commit(&transaction, error));
    local_announce(ledger);
    if (ledger->caller.log)
        ledger->caller.log("user %u %s %s", ledger->caller.uid, action == DRAIN ? "drained" : "resumed",
                           target);
    return BERTH_OK;
}

static berth_status local_take_number(berth_ledger *ledger, int64_t *number, berth_error *error)
{
    CLEANUP(store_rollback) struct transaction transaction = {0};

    TRY(store_begin(ledger, TRANSACTION_WRITE, &transaction, error));
    TRY(store_skip_number(ledger, error));
    TRY(store_count_ever(ledger, true, number, error));
    return store_commit(&transaction, error);
}

void local_announce(const berth_ledger *ledger)
{
    int leases = store_open_leases(ledger);

    closep(&leases);
}

static int local_listen(const berth_ledger *ledger)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "/proc/self/fd/%d", ledger->leases);
    CLEANUP(closep) int listener = notify_listen(path, IN_CLOSE_NOWRITE);
    return listener >= 0 && peers_listen(&ledger->peers, listener) ? take_descriptor(&listener) : -1;
}

const struct ledger_ops local_ops = {
    .open = local_open,
    .snapshot = local_snapshot,
    .find = local_find,
    .history = local_history,
    .audit = local_audit,
    .plan = local_plan,
    .allocate = local_allocate,
    .release = local_release,
    .resize = local_resize,
    .rebalance = local_rebalance,
    .drain = local_drain,
    .take_number = local_take_number,
    .join = local_join,
    .confine = local_confine,
    .check_adoptable = local_check_adoptable,
    .adopt = local_adopt,
    .finish = local_finish,
    .pass_on = local_pass_on,
    .cancel = local_cancel,
    .leave = local_leave,
    .listen = local_listen,
    /* The kernel tells of a closed lease a moment before it lifts the lock. */
    .settle_ms = 100,
};
