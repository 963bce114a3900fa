/*
 * Finds the fewest pods whose end makes another fit on a host.
 *
 * The search starts with all lesser pods gone, and takes them one by one, the most urgent first. It keeps a
 * pod if the newcomer still fits beside it, and then also tries without that pod, unless that cannot beat the
 * best choice so far. It runs first among the pods of each node alone, where a strict pod's victims are, so
 * that a search which runs out of steps has those answers already.
 */
#include <string.h>

#include "programs/kube/extender/preemption.h"
#include "util/doc/json.h"

enum { STEPS_PER_RUN = 2000, STEPS_IN_ALL = 40 * 1000 };

struct candidate {
    const struct bound_pod *pod;
    berth_answer *holding;
    int budget;
    bool is_evicted;
};

struct host_search {
    struct victim_search *search;
    struct arena arena;
    struct host_info *host;
    const json_t *given;
    int64_t cpu, memory; /* the requests that the victims have to free, where they replace kube-scheduler's */
    json_t *leaving;
    struct candidate *candidates;
    int count;
    int *allowed; /* by budget */
    int node_id;  /* only pods on this node may go; NONE for all */
    int last_step;
};

static void host_search_free(struct host_search *local)
{
    for (int i = 0; i < local->count; i++)
        berth_answer_free(local->candidates[i].holding);
    json_decref(local->leaving);
    arena_free(&local->arena);
}

void victim_search_free(struct victim_search *search)
{
    json_decref(search->best.victims);
    json_decref(search->best.leaving);
    berth_answer_free(search->best.answer);
    search->best = (struct preemption){0};
}

/* NULL unless the pod fits. */
static berth_answer *place_in(struct host_search *local, const berth_state *state)
{
    CLEANUP(berth_answer_freep) berth_answer *answer = NULL;

    local->search->steps++;
    return state && cycle_place(local->search->cycle, local->host, state, NULL, &answer, NULL) == BERTH_OK &&
                   berth_answer_status(answer) == BERTH_OK
               ? TAKE(answer)
               : NULL;
}

static bool fits(struct host_search *local, const berth_state *state)
{
    CLEANUP(berth_answer_freep) berth_answer *answer = place_in(local, state);

    return answer != NULL;
}

/* Of equal numbers, the less urgent victims are the better. */
static bool would_beat(const struct preemption *best, size_t count, int64_t top_priority)
{
    return !best->host || count < json_array_size(best->victims) ||
           (count == json_array_size(best->victims) && top_priority < best->top_priority);
}

static void record(struct host_search *local, const berth_state *state, int64_t top_priority)
{
    json_auto_t *victims = local->given ? json_deep_copy(local->given) : json_array();
    int64_t cpu = 0;
    int64_t memory = 0;

    for (const struct candidate *one = local->candidates; one < local->candidates + local->count; one++) {
        if (!one->is_evicted)
            continue;
        json_push(&victims, json_string(one->pod->uid));
        cpu += one->pod->cpu;
        memory += one->pod->memory;
    }
    berth_answer *answer =
        victims && cpu >= local->cpu && memory >= local->memory ? place_in(local, state) : NULL;
    if (!answer)
        return;
    victim_search_free(local->search);
    local->search->best =
        (struct preemption){local->host, TAKE(victims), json_incref(local->leaving), top_priority, answer};
}

static bool may_evict(const struct host_search *local, const struct candidate *candidate)
{
    const struct placement *placement = &candidate->holding->grant.placement;
    bool is_on_node = local->node_id == NONE;

    for (int i = 0; i < placement->task_count; i++)
        is_on_node = is_on_node || idset_has(&placement->tasks[i].home, local->node_id) ||
                     idset_has(&placement->tasks[i].bound, local->node_id);
    return is_on_node && (candidate->budget == NO_BUDGET || local->allowed[candidate->budget] > 0);
}

/* The pod fits in `state`, which lacks the candidates from `index` on, and `count` victims before those. */
static void descend(struct host_search *local, int index, const berth_state *state, size_t count,
                    int64_t top_priority)
{
    if (!would_beat(&local->search->best, count, top_priority) || local->search->steps > local->last_step)
        return;
    if (index == local->count) {
        record(local, state, top_priority);
        return;
    }
    struct candidate *candidate = &local->candidates[index];
    CLEANUP(berth_state_freep) berth_state *beside = berth_state_copy(state);
    if (beside && berth_state_book(beside, candidate->holding, NULL) == BERTH_OK && fits(local, beside))
        descend(local, index + 1, beside, count, top_priority);
    if (!may_evict(local, candidate))
        return;
    int unlimited = 0;
    int *allowed = candidate->budget == NO_BUDGET ? &unlimited : &local->allowed[candidate->budget];
    candidate->is_evicted = true;
    --*allowed;
    descend(local, index + 1, state, count + 1, MAX(top_priority, candidate->pod->priority));
    ++*allowed;
    candidate->is_evicted = false;
}

/* Keeping small pods first leaves the large ones to go, and so fewer. */
static int by_claim_to_stay(const void *first, const void *second)
{
    const struct bound_pod *one = ((const struct candidate *)first)->pod;
    const struct bound_pod *other = ((const struct candidate *)second)->pod;

    if (one->priority != other->priority)
        return compare(other->priority, one->priority);
    return one->cpu != other->cpu ? compare(one->cpu, other->cpu) : strcmp(one->uid, other->uid);
}

/* Adds to `absent` the pods that are leaving or may have to. */
static void gather(struct host_search *local, struct strings *absent)
{
    const struct victim_search *search = local->search;
    json_auto_t *holdings = host_holdings(local->host);
    const json_t *holding;
    size_t index;

    local->candidates = arena_array(&local->arena, struct candidate, json_array_size(holdings));
    json_array_foreach (local->candidates ? holdings : NULL, index, holding) {
        const struct bound_pod *pod =
            map_find(&search->cluster->bound_pods, object_string(holding, "pod", NULL));
        struct candidate candidate = {.pod = pod};

        if (!pod || strings_find(absent, pod->uid) != NONE)
            continue;
        if (pod->is_terminating)
            json_push(&local->leaving, json_string(pod->uid));
        else if (search->budgets && pod->labels && pod->priority < search->cycle->priority &&
                 (candidate.budget = budget_of(search->budgets, pod)) != SEVERAL_BUDGETS &&
                 answer_from_json(local->host->model->machine, holding, &candidate.holding, NULL) == BERTH_OK)
            local->candidates[local->count++] = candidate;
        else
            continue;
        strings_add(&local->arena, absent, pod->uid);
    }
    if (local->count)
        qsort(local->candidates, (size_t)local->count, sizeof *local->candidates, by_claim_to_stay);
}

/* Counts the given victims against their budgets. Returns their highest priority. */
static int64_t take_given(struct host_search *local, struct strings *absent)
{
    int64_t top_priority = INT64_MIN;
    const json_t *uid;
    size_t index;

    json_array_foreach (local->given, index, uid) {
        const struct bound_pod *pod = map_find(&local->search->cluster->bound_pods, json_string_value(uid));
        int budget = pod ? budget_of(local->search->budgets, pod) : NO_BUDGET;

        strings_add(&local->arena, absent, json_string_value(uid));
        top_priority = pod ? MAX(top_priority, pod->priority) : top_priority;
        if (budget >= 0)
            local->allowed[budget]--;
    }
    return top_priority;
}

static void search_host(struct host_search *local, const char *name)
{
    struct victim_search *search = local->search;
    struct strings absent = {0};

    local->host = host_find(search->cluster, name, false);
    if (search->steps >= STEPS_IN_ALL || host_refresh(local->host, NULL) != BERTH_OK ||
        local->host->drained_whole || host_check_agent(search->cluster, local->host, NULL) != BERTH_OK)
        return;
    const berth_machine *machine = local->host->model->machine;
    local->leaving = json_array();
    local->allowed = arena_array(&local->arena, int, json_array_size(search->budgets));
    if (local->arena.failed)
        return;
    for (size_t i = 0; i < json_array_size(search->budgets); i++)
        local->allowed[i] = budget_allows(search->budgets, (int)i);
    int64_t top_priority = take_given(local, &absent);
    gather(local, &absent);
    CLEANUP(berth_state_freep) berth_state *state = host_state_without(local->host, &absent);
    if (local->arena.failed || !fits(local, state))
        return;
    for (int node = 0; node <= machine->node_count && search->steps < STEPS_IN_ALL; node++) {
        local->node_id = node < machine->node_count ? machine->nodes[node].id : NONE;
        local->last_step = search->steps + STEPS_PER_RUN;
        descend(local, 0, state, json_array_size(local->given), top_priority);
    }
}

/* Other victims satisfy kube-scheduler's counts if they free as much as its own, or all that the pod asks
 * for. */
void victim_search_instead(struct victim_search *search, const char *name, const json_t *given)
{
    CLEANUP(host_search_free) struct host_search local = {.search = search};
    CLEANUP(freep) void *block = bound_pod_new(search->cycle->trimmed);
    const struct bound_pod *own = block;
    const json_t *uid;
    size_t index;

    json_array_foreach (given, index, uid) {
        const struct bound_pod *pod = map_find(&search->cluster->bound_pods, json_string_value(uid));

        if (!pod || !own)
            return;
        local.cpu = MIN(local.cpu + pod->cpu, own->cpu);
        local.memory = MIN(local.memory + pod->memory, own->memory);
    }
    search_host(&local, name);
}

void victim_search_host(struct victim_search *search, const char *name, const json_t *given)
{
    CLEANUP(host_search_free) struct host_search local = {.search = search, .given = given};

    search_host(&local, name);
}

void victim_search_nominate(const struct victim_search *search)
{
    json_t *awaited = json_copy(search->best.victims);

    json_array_extend(awaited, search->best.leaving);
    nomination_add(search->cluster, search->best.host, search->best.answer, search->cycle->priority, awaited);
}
