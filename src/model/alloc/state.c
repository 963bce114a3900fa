#include "model/alloc/state.h"

#include <string.h>

#include "model/alloc/answer.h"
#include "util/hostlist.h"

/* Without its order. */
static berth_state *state_new(const berth_machine *machine)
{
    CLEANUP(berth_state_freep) berth_state *state = calloc(1, sizeof *state);
    int count = MAX(machine->host_count, 1);

    if (!state)
        return NULL;
    state->machine = machine;
    state->hosts = arena_array(&state->arena, struct host_usage, count);
    state->drains = arena_array(&state->arena, struct drains, count);
    for (; state->count < count && !state->arena.failed; state->count++)
        usage_init(&state->hosts[state->count], machine->host_count ? machine->hosts[state->count] : machine,
                   &state->drains[state->count], &state->arena);
    return state->arena.failed ? NULL : TAKE(state);
}

/* Takes the state over. NULL on failure. */
static berth_state *put_in_order(berth_state *state)
{
    if (!state || !state->machine->host_count ||
        host_index_init(&state->order, state->hosts, state->count, &state->arena))
        return state;
    berth_state_free(state);
    return NULL;
}

static void reorder(berth_state *state, int host)
{
    if (state->machine->host_count)
        host_index_update(&state->order, host);
}

berth_state *state_in_service(const berth_machine *machine)
{
    return put_in_order(state_new(machine));
}

berth_state *berth_state_new(const berth_machine *machine)
{
    CLEANUP(berth_state_freep) berth_state *state = state_new(machine);

    for (int i = 0; state && i < machine->host_count; i++)
        if (machine->hosts[i]->down &&
            drains_change(&state->drains[i], machine->hosts[i], DRAIN, "host", NULL) != BERTH_OK)
            return NULL;
    return put_in_order(TAKE(state));
}

berth_state *berth_state_copy(const berth_state *state)
{
    CLEANUP(berth_state_freep) berth_state *copy = state_new(state->machine);

    for (int i = 0; copy && i < state->count; i++) {
        if (!drains_copy(&copy->drains[i], &state->drains[i]))
            return NULL;
        usage_assign(&copy->hosts[i], &state->hosts[i]);
    }
    return put_in_order(TAKE(copy));
}

void berth_state_free(berth_state *state)
{
    if (!state)
        return;
    for (int i = 0; i < state->count; i++)
        drains_free(&state->drains[i]);
    arena_free(&state->arena);
    free(state);
}

bool state_has_partition(const berth_state *state, const char *name)
{
    for (int i = 0; i < state->count; i++)
        if (strings_find(&state->hosts[i].machine->partitions, name) != NONE)
            return true;
    return false;
}

/* The index of a host of this state; NONE for another machine. */
static int index_of_host(const berth_state *state, const berth_machine *host)
{
    int index = state->machine->host_count ? host->index : 0;

    return index < state->count && state->hosts[index].machine == host ? index : NONE;
}

static void count_placement(berth_state *state, const struct placement *placement,
                            void (*count)(struct host_usage *, const struct placement *))
{
    if (!placement->host_count) {
        int host = index_of_host(state, placement->machine);

        count(&state->hosts[host], placement);
        reorder(state, host);
    }
    for (int i = 0; i < placement->host_count; i++)
        count_placement(state, &placement->hosts[i], count);
}

void state_book(berth_state *state, const struct placement *placement)
{
    count_placement(state, placement, usage_book);
}

void state_unbook(berth_state *state, const struct placement *placement)
{
    count_placement(state, placement, usage_unbook);
}

/* Each placement on one host, of which a placement over several hosts is made. */
static const struct placement *on_host(const struct placement *placement, int index)
{
    return placement->host_count ? &placement->hosts[index] : placement;
}

static berth_status check_answer(const berth_state *state, const berth_answer *answer, berth_error *error)
{
    const struct placement *placement = &answer->grant.placement;

    if (answer->status != BERTH_OK)
        return fail(error, BERTH_INVALID, "this answer is a refusal, and holds nothing");
    for (int i = 0; i < MAX(placement->host_count, 1); i++)
        if (index_of_host(state, on_host(placement, i)->machine) == NONE)
            return fail(error, BERTH_INVALID, "this answer is for another machine than %s",
                        state->machine->name);
    return BERTH_OK;
}

berth_status berth_state_book(berth_state *state, const berth_answer *answer, berth_error *error)
{
    TRY(check_answer(state, answer, error));
    state_book(state, &answer->grant.placement);
    return BERTH_OK;
}

berth_status berth_state_release(berth_state *state, const berth_answer *answer, berth_error *error)
{
    const struct placement *placement = &answer->grant.placement;

    TRY(check_answer(state, answer, error));
    for (int i = 0; i < MAX(placement->host_count, 1); i++)
        if (!usage_includes(&state->hosts[index_of_host(state, on_host(placement, i)->machine)],
                            on_host(placement, i)))
            return fail(error, BERTH_INVALID, "this answer is not booked in the state");
    state_unbook(state, placement);
    return BERTH_OK;
}

/* With `trial`, only checks that each host has the target. */
static berth_status change_hosts(berth_state *state, enum drain_action action, const struct strings *names,
                                 const char *target, bool trial, berth_error *error)
{
    for (int i = 0; i < names->count; i++) {
        int host = machine_find_host(state->machine, names->item[i]);
        CLEANUP(drains_free) struct drains scratch = {0};

        if (host == NONE)
            return fail(error, BERTH_INVALID,
                        "%s has no host \"%s\"; expected HOST or HOST/TARGET, such as %s/socket:0",
                        state->machine->name, names->item[i], state->machine->hosts[0]->name);
        TRY(drains_change(trial ? &scratch : &state->drains[host], state->hosts[host].machine, action, target,
                          error));
        reorder(state, host);
    }
    return BERTH_OK;
}

berth_status state_change_drains(berth_state *state, enum drain_action action, const char *target,
                                 berth_error *error)
{
    CLEANUP(arena_free) struct arena arena = {0};
    size_t length = strcspn(target, "/");
    struct strings names = {0};

    if (!state->machine->host_count) {
        bool own = target[length] && strlen(state->machine->name) == length &&
                   strncmp(target, state->machine->name, length) == 0;

        return drains_change(state->drains, state->machine, action, own ? target + length + 1 : target,
                             error);
    }
    const char *list = arena_substring(&arena, target, length);
    bool read = list && hostlist_expand(&arena, list, &names);
    if (arena.failed)
        return fail_memory(error);
    if (!read)
        return fail(error, BERTH_INVALID, "expected HOST or HOST/TARGET, found \"%s\"", target);
    const char *on_host = target[length] ? target + length + 1 : "host";
    TRY(change_hosts(state, action, &names, on_host, true, error));
    return change_hosts(state, action, &names, on_host, false, error);
}

berth_status berth_state_drain(berth_state *state, const char *target, berth_error *error)
{
    return state_change_drains(state, DRAIN, target, error);
}

berth_status berth_state_resume(berth_state *state, const char *target, berth_error *error)
{
    return state_change_drains(state, RESUME, target, error);
}

/* NULL past the last host. */
static const struct host_usage *host_at(const berth_state *state, size_t host)
{
    return host < (size_t)state->count ? &state->hosts[host] : NULL;
}

size_t berth_state_cpus(const berth_state *state, size_t host, berth_use use, int *cpus, size_t room)
{
    const struct host_usage *usage = host_at(state, host);
    struct idset blocked;

    if (!usage)
        return 0;
    struct idset chosen = usage->machine->cpus;
    if (use == BERTH_USE_FREE) {
        usage_blocked_cpus(usage, &blocked);
        idset_subtract(&chosen, &blocked);
        idset_intersect(&chosen, &usage->machine->allowed_cpus);
    } else if (use == BERTH_USE_DRAINED) {
        idset_intersect(&chosen, &usage->drains->cpus);
    } else if (!usage->host_holders) {
        idset_intersect(&chosen, &usage->held_cpus);
    }
    return idset_to_array(&chosen, cpus, room);
}

uint64_t berth_state_memory(const berth_state *state, size_t host, berth_use use, int node_id,
                            uint64_t page_size)
{
    const struct host_usage *usage = host_at(state, host);
    int node = usage ? machine_find_node(usage->machine, node_id) : NONE;
    int pool = usage ? machine_find_pool(usage->machine, (int64_t)page_size) : NONE;

    if (node == NONE || pool == NONE)
        return 0;
    bool held_whole = usage->host_holders || usage->nodes[node].exclusive_holders;
    int64_t pages = held_whole ? usage->machine->nodes[node].capacity[pool] : usage->nodes[node].booked[pool];
    if (use == BERTH_USE_FREE)
        pages = usage_free_pages(usage, node, pool);
    if (use == BERTH_USE_DRAINED)
        pages = idset_has(&usage->drains->nodes, node_id) ? usage->machine->nodes[node].capacity[pool] : 0;
    return (uint64_t)(pages * usage->machine->page_size[pool]);
}

bool berth_state_device(const berth_state *state, size_t host, berth_use use, size_t device)
{
    const struct host_usage *usage = host_at(state, host);

    if (!usage || device >= (size_t)usage->machine->device_count)
        return false;
    if (use == BERTH_USE_DRAINED)
        return strings_find(&usage->drains->devices, device_key(&usage->machine->devices[device])) != NONE;
    return use == BERTH_USE_FREE ? usage_device_is_free(usage, (int)device)
                                 : usage->held_devices[device] || usage->host_holders;
}
