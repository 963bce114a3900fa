/* The exact score of one home. */
#include "solver/assign/devices.h"
#include "solver/search/split.h"

int64_t sum_nearest(const struct distance_count *distances, int count, int wanted)
{
    int64_t sum = 0;

    /* There are few distinct distances, so a pass for each beats sorting. */
    for (int passed = NONE; wanted;) {
        int nearest = UNREACHABLE;
        int devices = 0;

        for (int i = 0; i < count; i++) {
            if (distances[i].distance <= passed || distances[i].distance > nearest)
                continue;
            devices = distances[i].count + (distances[i].distance == nearest ? devices : 0);
            nearest = distances[i].distance;
        }
        if (nearest == UNREACHABLE)
            return NONE;
        sum += (int64_t)nearest * MIN(devices, wanted);
        wanted -= MIN(devices, wanted);
        passed = nearest;
    }
    return sum;
}

int locality_distance(const struct locality *locality, const int *home, int width, bool must_be_local)
{
    int distance = UNREACHABLE;
    bool local = false;

    for (int i = 0; i < width; i++) {
        distance = MIN(distance, locality->distance[home[i]]);
        local |= locality->local[home[i]];
    }
    return local || !must_be_local ? distance : UNREACHABLE;
}

struct score size_score(const struct sized_task *sized, bool aligned, int width)
{
    struct score score = {0};

    score.step[STEP_COUNT] = sized->rank;
    score.step[STEP_UNALIGNED] = !aligned && sized_task_may_misalign(sized);
    score.step[STEP_WIDTH] = width_rank(sized->task, width);
    return score;
}

int64_t home_distance_sum(const berth_machine *machine, const int *home, int width)
{
    int64_t sum = 0;

    for (int i = 0; i < width; i++)
        for (int j = 0; j < width; j++)
            sum += machine_distance(machine, home[i], home[j]);
    return sum;
}

static bool score_devices(const struct node_limits *limits, const int *home, int width, struct score *score)
{
    struct distance_count *distances =
        arena_array(limits->inventory->arena, struct distance_count, limits->max_supplies);

    if (!distances)
        return false;
    for (int i = 0; i < limits->demand_count; i++) {
        const struct device_demand *demand = &limits->demands[i];

        for (int j = 0; j < demand->supply_count; j++)
            distances[j] = (struct distance_count){
                locality_distance(demand->supplies[j].locality, home, width, demand->on_home),
                demand->supplies[j].count};
        int64_t sum = sum_nearest(distances, demand->supply_count, demand->count);
        if (sum == NONE)
            return false;
        if (demand->step != NONE)
            score->step[demand->step] += sum;
    }
    struct choice choice = choice_for_home(limits, home, width);
    return !limits->overlapping_reqs || devices_distribute(limits->inventory, &choice, 1, NULL, score);
}

static int64_t pages_local_to_home(const struct node_limits *limits, int index, const int *home, int width)
{
    const struct inventory *inventory = limits->inventory;
    const struct mem_req *mem_req = &limits->sized->mem_reqs[index];
    int64_t pages = 0;

    for (int i = 0; i < width && !limits->shared_sources; i++)
        pages += limits->local_pages[index][home[i]];
    for (int source = 0; limits->shared_sources && source < inventory->machine->node_count; source++)
        if (serves_home(inventory->machine, source, home, width) &&
            scope_admits_memory(inventory, limits->sized, &limits->scope, mem_req, source))
            pages += inventory->pages[source][mem_req->pool];
    return pages;
}

static bool score_memory(const struct node_limits *limits, const int *home, int width, struct score *score)
{
    for (int i = 0; i < limits->sized->mem_req_count; i++) {
        const struct mem_req *mem_req = &limits->sized->mem_reqs[i];
        int64_t missing = MAX(mem_req->pages - pages_local_to_home(limits, i, home, width), 0);

        if (missing && mem_req_is_aligned(mem_req, limits->aligned))
            return false;
        if (counts_off_home(limits, mem_req))
            score->step[STEP_OFF_HOME] += missing * (mem_req->page_size / BASE_PAGE);
    }
    return true;
}

bool home_score(const struct node_limits *limits, const int *home, int width, struct score *score)
{
    SCRATCH_SCOPE(limits->inventory->arena);
    int max_units = 0;
    int min_units = 0;
    int required = 0;

    if (!inventory_spend(limits->inventory, 1 + (int64_t)width * (width + limits->max_supplies) / 4))
        return false;
    for (int i = 0; i < width; i++) {
        max_units += limits->max_units[home[i]];
        min_units += limits->min_units[home[i]];
        required += node_is_required(limits, home[i]);
    }
    if (max_units < limits->sized->units || min_units > limits->sized->units ||
        required < limits->required_count)
        return false;
    *score = home_base_score(limits, width);
    score->step[STEP_DISTANCE_SUM] = home_distance_sum(limits->inventory->machine, home, width);
    return score_memory(limits, home, width, score) &&
           (!limits->demand_count || score_devices(limits, home, width, score)) &&
           (limits->sum_suffices || split_exists(limits, home, width));
}
