#include "solver/assign/devices.h"

#include <stdlib.h>

#include "solver/search/transport.h"

/* Each weight outweighs any sum of those below it. */
#define WEIGHT_LOCAL_FIRST (INT64_C(1) << 42)
#define WEIGHT_STEERING (INT64_C(1) << 21)

/* Beyond this many equally near devices, only the first is tried as the start of a linked set. */
enum { MAX_SEEDS = 32 };

struct candidate {
    int device, distance;
};

struct picks picks_new(const struct inventory *inventory, const struct task *task)
{
    int count = 0;

    for (int i = 0; i < task->device_req_count; i++)
        count += task->device_reqs[i].near ? 0 : task->device_reqs[i].count;
    return (struct picks){
        .item = arena_array(inventory->arena, struct pick, MIN(count, inventory->machine->device_count))};
}

/* A direct link counts above one inner switch, and that above one outer switch. */
static int64_t closeness(const berth_machine *machine, int one, int other)
{
    const struct device *left = &machine->devices[one];
    const struct device *right = &machine->devices[other];

    if (left->gpu == NONE && right->gpu == NONE)
        return 0;
    bool switched = left->inner_switch != NONE;
    return (int64_t)machine_link(machine, one, other) << 16 |
           (switched && left->inner_switch == right->inner_switch) << 8 |
           (switched && left->fabric == right->fabric);
}

static int64_t closeness_to(const berth_machine *machine, int device, const struct picks *picks, int count)
{
    int64_t sum = 0;

    for (int i = 0; i < count; i++)
        sum += closeness(machine, device, picks->item[i].device);
    return sum;
}

int64_t picks_closeness(const berth_machine *machine, const struct picks *picks)
{
    int64_t sum = 0;

    for (int i = 0; i < picks->count; i++)
        sum += closeness_to(machine, picks->item[i].device, picks, i);
    return sum;
}

static bool is_picked(const struct picks *picks, int device)
{
    for (int i = 0; i < picks->count; i++)
        if (picks->item[i].device == device)
            return true;
    return false;
}

/* Some equally near devices, of which `wanted` are to be picked. */
struct tie {
    const berth_machine *machine;
    const struct device_req *req;
    const struct candidate *candidates;
    int count, wanted;
};

/* Picks `seed`, and then each time the device that is closest to those picked. */
static void grow_from(const struct tie *tie, int seed, struct picks *picks)
{
    int next = tie->candidates[seed].device;

    for (int left = tie->wanted; left > 0; left--) {
        int64_t best = NONE;

        picks->item[picks->count++] = (struct pick){next, tie->req};
        for (int i = 0; i < tie->count && left > 1; i++) {
            int device = tie->candidates[i].device;
            int64_t close =
                is_picked(picks, device) ? NONE : closeness_to(tie->machine, device, picks, picks->count);

            if (close > best) {
                best = close;
                next = device;
            }
        }
    }
}

/*
 * How closely the picks are linked to the devices that are left, whose linked sets the picks would break up.
 */
static int64_t links_broken(const struct tie *tie, const struct picks *picks)
{
    int64_t sum = 0;

    for (int i = 0; i < tie->count; i++)
        if (!is_picked(picks, tie->candidates[i].device))
            sum += closeness_to(tie->machine, tie->candidates[i].device, picks, picks->count);
    return sum;
}

/*
 * Picks the set that is best linked within itself, and of those the one that breaks the fewest other links.
 */
static void break_tie(const struct tie *tie, struct picks *picks)
{
    int before = picks->count;
    int64_t best_closeness = NONE;
    int64_t best_broken = 0;
    int best_seed = 0;

    if (tie->count == tie->wanted || !tie->machine->gpu_count || tie->wanted > MAX_SEEDS) {
        for (int i = 0; i < tie->wanted; i++)
            picks->item[picks->count++] = (struct pick){tie->candidates[i].device, tie->req};
        return;
    }
    for (int seed = 0; seed < MIN(tie->count, MAX_SEEDS); seed++) {
        grow_from(tie, seed, picks);
        int64_t linked = picks_closeness(tie->machine, picks);
        int64_t broken = links_broken(tie, picks);
        if (linked > best_closeness || (linked == best_closeness && broken < best_broken)) {
            best_closeness = linked;
            best_broken = broken;
            best_seed = seed;
        }
        picks->count = before;
    }
    grow_from(tie, best_seed, picks);
}

static int by_distance(const void *one, const void *other)
{
    const struct candidate *left = one;
    const struct candidate *right = other;

    return left->distance != right->distance ? compare(left->distance, right->distance)
                                             : compare(left->device, right->device);
}

static void pick_nearest(const berth_machine *machine, const struct device_req *req,
                         struct candidate *candidates, int count, int wanted, struct picks *picks)
{
    int first = 0;

    qsort(candidates, (size_t)count, sizeof *candidates, by_distance);
    while (wanted && first < count) {
        struct tie tie = {machine, req, &candidates[first], 1, 0};

        while (first + tie.count < count && tie.candidates[tie.count].distance == tie.candidates[0].distance)
            tie.count++;
        tie.wanted = MIN(wanted, tie.count);
        break_tie(&tie, picks);
        wanted -= tie.wanted;
        first += tie.count;
    }
}

int device_class_distance(const struct inventory *inventory, const struct choice *choice,
                          const struct device_req *req, int device_class)
{
    if (!scope_admits_devices(inventory, choice->sized, &choice->scope, req, device_class))
        return UNREACHABLE;
    return locality_distance(
        machine_locality(inventory->machine, inventory->device_classes[device_class].first), choice->home,
        choice->width, policy_is_on_home(req->policy));
}

/*
 * Lists the free devices of a class. Only GPUs differ within a class, by their links. Of other devices the
 * first `wanted` will do.
 */
static int list_free(const struct inventory *inventory, const bool *free, int device_class, int distance,
                     int wanted, const struct picks *picks, struct candidate *candidates)
{
    int most = device_class_first(inventory, device_class)->gpu != NONE
                   ? inventory->device_classes[device_class].count
                   : wanted;
    int count = 0;

    for (int i = 0; i < inventory->device_classes[device_class].count && count < most; i++) {
        int device = inventory->device_classes[device_class].first + i;

        if (free[device] && !is_picked(picks, device))
            candidates[count++] = (struct candidate){device, distance};
    }
    return count;
}

void devices_pick(const struct inventory *inventory, const struct choice *choice, struct picks *picks)
{
    const struct task *task = choice->sized->task;
    SCRATCH_SCOPE(inventory->arena);
    struct candidate *candidates =
        arena_array(inventory->arena, struct candidate, inventory->machine->device_count);

    /* Two passes over the requests, the first for GPUs, so that a NIC can be one that shares their switch. */
    for (int i = 0; i < 2 * task->device_req_count && candidates; i++) {
        const struct device_req *req = &task->device_reqs[i % task->device_req_count];
        int count = 0;

        if (req->near || (req->kind == KIND_GPU) != (i < task->device_req_count))
            continue;
        for (int device_class = 0; device_class < inventory->device_class_count; device_class++) {
            int distance = device_class_distance(inventory, choice, req, device_class);

            if (distance != UNREACHABLE)
                count += list_free(inventory, inventory->device_free, device_class, distance, req->count,
                                   picks, &candidates[count]);
        }
        pick_nearest(inventory->machine, req, candidates, count, req->count, picks);
    }
}

int near_distance(const struct inventory *inventory, const struct choice *choice,
                  const struct device_req *req, int *device)
{
    int nearest = UNREACHABLE;

    for (int device_class = 0; device_class < inventory->device_class_count; device_class++) {
        int distance = device_class_distance(inventory, choice, req, device_class);

        if (distance < nearest) {
            nearest = distance;
            *device = inventory->device_classes[device_class].first;
        }
    }
    return nearest;
}

static void score_distance(const struct device_req *req, int64_t distance, struct score *score)
{
    if (req->policy != POLICY_NONE)
        score->step[req->policy == POLICY_LOCAL_FIRST ? STEP_FIRST_DEVICES : STEP_DEVICES] += distance;
}

/*
 * A row of the transportation problem: one device request of one choice. The columns are the device classes.
 */
struct row {
    int choice;
    const struct device_req *req;
};

static int64_t weight_of(const struct device_req *req)
{
    if (req->policy == POLICY_NONE)
        return 1;
    return req->policy == POLICY_LOCAL_FIRST ? WEIGHT_LOCAL_FIRST : WEIGHT_STEERING;
}

static void fill_problem(const struct inventory *inventory, const struct choice *choices,
                         const struct row *rows, const struct transport *transport)
{
    for (int device_class = 0; device_class < inventory->device_class_count; device_class++)
        transport->supply[device_class] = inventory->device_classes[device_class].free;
    for (int i = 0; i < transport->rows; i++) {
        transport->demand[i] = rows[i].req->count;
        for (int device_class = 0; device_class < inventory->device_class_count; device_class++) {
            int distance =
                device_class_distance(inventory, &choices[rows[i].choice], rows[i].req, device_class);

            transport_costs(transport, i)[device_class] =
                distance == UNREACHABLE ? FORBIDDEN : distance * weight_of(rows[i].req);
        }
    }
}

static bool pick_as_routed(const struct inventory *inventory, const struct row *rows,
                           const struct transport *transport, struct picks *picks)
{
    size_t devices = (size_t)inventory->machine->device_count;
    bool *free = arena_copy(inventory->arena, inventory->device_free, devices, sizeof(bool));
    struct candidate *candidates = arena_array(inventory->arena, struct candidate, devices);

    for (int i = 0; i < transport->rows && free && candidates; i++) {
        struct picks *own = &picks[rows[i].choice];

        for (int device_class = 0; device_class < inventory->device_class_count; device_class++) {
            int wanted = (int)transport_flows(transport, i)[device_class];

            if (wanted)
                pick_nearest(inventory->machine, rows[i].req, candidates,
                             list_free(inventory, free, device_class, 0, wanted, own, candidates), wanted,
                             own);
        }
        for (int j = 0; j < own->count; j++)
            free[own->item[j].device] = false;
    }
    return free && candidates;
}

bool devices_distribute(const struct inventory *inventory, const struct choice *choices, int count,
                        struct picks *picks, struct score *score)
{
    struct transport transport;
    int req_count = 0;
    int row_count = 0;
    int device;

    score->step[STEP_FIRST_DEVICES] = score->step[STEP_DEVICES] = 0;
    for (int i = 0; i < count; i++)
        req_count += choices[i].sized->task->device_req_count;
    if (!req_count)
        return true;
    SCRATCH_SCOPE(inventory->arena);
    struct row *rows = arena_array(inventory->arena, struct row, req_count);
    if (!rows)
        return false;
    for (int i = 0; i < count; i++) {
        for (int j = 0; j < choices[i].sized->task->device_req_count; j++) {
            const struct device_req *req = &choices[i].sized->task->device_reqs[j];

            if (req->near)
                score_distance(req, near_distance(inventory, &choices[i], req, &device), score);
            else
                rows[row_count++] = (struct row){i, req};
        }
    }
    if (!transport_init(&transport, inventory, row_count, inventory->device_class_count))
        return false;
    fill_problem(inventory, choices, rows, &transport);
    if (!transport_solve(&transport, inventory))
        return false;
    for (int i = 0; i < row_count; i++) {
        for (int device_class = 0; device_class < inventory->device_class_count; device_class++) {
            int64_t distance = transport_costs(&transport, i)[device_class] / weight_of(rows[i].req);

            score_distance(rows[i].req, transport_flows(&transport, i)[device_class] * distance, score);
        }
    }
    return !picks || pick_as_routed(inventory, rows, &transport, picks);
}
