#include "ledger/snapshot.h"

#include <string.h>

berth_snapshot *snapshot_new(const berth_machine *machine)
{
    CLEANUP(berth_state_freep) berth_state *state = berth_state_new(machine);
    berth_snapshot *snapshot = state ? calloc(1, sizeof *snapshot) : NULL;

    if (!snapshot)
        return NULL;
    snapshot->state = TAKE(state);
    snapshot->machine = machine;
    snapshot->usage = snapshot->state->hosts;
    snapshot->place.folder = "";
    return snapshot;
}

void berth_snapshot_free(berth_snapshot *snapshot)
{
    if (!snapshot)
        return;
    for (int i = 0; i < snapshot->count; i++)
        grant_free(&snapshot->grants[i]);
    for (int i = 0; i < snapshot->step_count; i++)
        grant_free(&snapshot->steps[i]);
    for (int i = 0; i < snapshot->replaced_count; i++)
        grant_free(&snapshot->replaced[i]);
    berth_state_free(snapshot->state);
    arena_free(&snapshot->arena);
    free(snapshot);
}

static bool move_grant(struct arena *arena, struct grant **list, int *count, struct grant *grant)
{
    struct grant *grown = arena_grow(arena, *list, *count, sizeof *grant);

    if (!grown)
        return false;
    *list = grown;
    grown[(*count)++] = *grant;
    *grant = (struct grant){0};
    return true;
}

bool snapshot_add_grant(berth_snapshot *snapshot, struct grant *grant)
{
    if (grant->step_of)
        return move_grant(&snapshot->arena, &snapshot->steps, &snapshot->step_count, grant);
    if (!move_grant(&snapshot->arena, &snapshot->grants, &snapshot->count, grant))
        return false;
    usage_book(snapshot->usage, &snapshot->grants[snapshot->count - 1].placement);
    return true;
}

void snapshot_forget_grants(berth_snapshot *snapshot)
{
    while (snapshot->count)
        grant_free(&snapshot->grants[--snapshot->count]);
    snapshot->usage->held_cpus = (struct idset){0};
}

bool snapshot_add_waiter(berth_snapshot *snapshot, const struct waiter *waiter)
{
    struct waiter *waiters =
        arena_grow(&snapshot->arena, snapshot->waiters, snapshot->waiter_count, sizeof *waiters);

    if (snapshot->arena.failed)
        return false;
    snapshot->waiters = waiters;
    waiters[snapshot->waiter_count++] = *waiter;
    return true;
}

struct grant *snapshot_at(const berth_snapshot *snapshot, int index)
{
    if (index < snapshot->count)
        return &snapshot->grants[index];
    return index < snapshot->count + snapshot->step_count ? &snapshot->steps[index - snapshot->count] : NULL;
}

struct grant *snapshot_find(const berth_snapshot *snapshot, const char *name)
{
    struct grant *grant;

    for (int i = 0; name && (grant = snapshot_at(snapshot, i)); i++)
        if (!grant->foreign && strcmp(grant->name, name) == 0)
            return grant;
    return NULL;
}

struct grant *snapshot_find_token(const berth_snapshot *snapshot, const char *token)
{
    struct grant *grant;

    for (int i = 0; token && (grant = snapshot_at(snapshot, i)); i++)
        if (grant->token && strcmp(grant->token, token) == 0)
            return grant;
    return NULL;
}

bool snapshot_is_within(const berth_snapshot *snapshot, const struct grant *step, const struct grant *grant)
{
    for (int depth = 0; step && depth < snapshot->step_count; depth++)
        if ((step = snapshot_find_token(snapshot, step->parent)) == grant)
            return true;
    return false;
}

bool snapshot_has_steps(const berth_snapshot *snapshot, const struct grant *grant)
{
    for (int i = 0; i < snapshot->step_count; i++)
        if (snapshot->steps[i].parent && strcmp(snapshot->steps[i].parent, grant->token) == 0)
            return true;
    return false;
}

struct waiter *snapshot_find_waiter(const berth_snapshot *snapshot, const char *name)
{
    for (int i = 0; name && i < snapshot->waiter_count; i++)
        if (!snapshot->waiters[i].foreign_ledger && strcmp(snapshot->waiters[i].name, name) == 0)
            return &snapshot->waiters[i];
    return NULL;
}

bool snapshot_has_name(const berth_snapshot *snapshot, const char *name)
{
    return name && (snapshot_find(snapshot, name) || snapshot_find_waiter(snapshot, name) ||
                    strings_find(&snapshot->summed_names, name) != NONE);
}

const berth_machine *berth_snapshot_machine(const berth_snapshot *snapshot)
{
    return snapshot->machine;
}

const berth_state *berth_snapshot_state(const berth_snapshot *snapshot)
{
    return snapshot->state;
}

size_t berth_snapshot_grants(const berth_snapshot *snapshot)
{
    return (size_t)snapshot->count;
}

static berth_status check_index(const berth_snapshot *snapshot, size_t index, berth_error *error)
{
    if (index < (size_t)snapshot->count)
        return BERTH_OK;
    return fail(error, BERTH_INVALID, "the snapshot has %d grant%s, and none at index %zu", snapshot->count,
                plural(snapshot->count), index);
}

berth_status berth_snapshot_grant(const berth_snapshot *snapshot, size_t index, berth_answer **grant,
                                  berth_error *error)
{
    *grant = NULL;
    TRY(check_index(snapshot, index, error));
    return answer_from_grant(&snapshot->grants[index], grant, error);
}

berth_status berth_snapshot_replace(berth_snapshot *snapshot, size_t index, berth_error *error)
{
    TRY(check_index(snapshot, index, error));
    struct grant *grant = &snapshot->grants[index];
    if (grant->foreign)
        return fail(error, BERTH_INVALID, "%s is in another ledger", grant->name);
    if (!move_grant(&snapshot->arena, &snapshot->replaced, &snapshot->replaced_count, grant))
        return fail_memory(error);
    usage_unbook(snapshot->usage, &snapshot->replaced[snapshot->replaced_count - 1].placement);
    memmove(grant, grant + 1, ((size_t)--snapshot->count - index) * sizeof *grant);
    return BERTH_OK;
}

size_t berth_snapshot_waiters(const berth_snapshot *snapshot)
{
    return (size_t)snapshot->waiter_count;
}

static const struct waiter *waiter_at(const berth_snapshot *snapshot, size_t index)
{
    static const struct waiter none = {.uid = (uid_t)-1};

    return index < (size_t)snapshot->waiter_count ? &snapshot->waiters[index] : &none;
}

const char *berth_snapshot_waiter_name(const berth_snapshot *snapshot, size_t waiter)
{
    return waiter_at(snapshot, waiter)->name;
}

const char *berth_snapshot_waiter_reason(const berth_snapshot *snapshot, size_t waiter)
{
    return waiter_at(snapshot, waiter)->reason;
}

const char *berth_snapshot_waiter_command(const berth_snapshot *snapshot, size_t waiter)
{
    return waiter_at(snapshot, waiter)->command;
}

uid_t berth_snapshot_waiter_owner(const berth_snapshot *snapshot, size_t waiter)
{
    return waiter_at(snapshot, waiter)->uid;
}

int64_t berth_snapshot_waiter_since(const berth_snapshot *snapshot, size_t waiter)
{
    return waiter_at(snapshot, waiter)->created;
}
