/* The exact score of one home. */
#include "solver/assign/devices.h"
#include "solver/search/split.h"

int64_t sum_nearest(const struct reach *reaches, int count, int wanted)
{
    int64_t sum = 0;

    /* There are few distinct distances, so a pass for each beats sorting. */
    for (int passed = NONE; wanted;) {
        int nearest = UNREACHABLE;
        int devices = 0;

        for (int i = 0; i < count; i++) {
            if (reaches[i].distance <= passed || reaches[i].distance > nearest)
                continue;
            devices = reaches[i].count + (reaches[i].distance == nearest ? devices : 0);
            nearest = reaches[i].distance;
        }
        if (nearest == UNREACHABLE)
            return NONE;
        sum += (int64_t)nearest * MIN(devices, wanted);
        wanted -= MIN(devices, wanted);
        passed = nearest;
    }
    return sum;
}

int locality_reach(const struct locality *locality, const int *home, int width, bool must_be_local)
{
    int distance = UNREACHABLE;
    bool local = false;

    for (int i = 0; i < width; i++) {
        distance = MIN(distance, locality->distance[home[i]]);
        local |= locality->local[home[i]];
    }
    return local || !must_be_local ? distance : UNREACHABLE;
}

struct score view_base_score(const struct view *view, int width)
{
    struct score score = {0};

    score.step[STEP_COUNT] = view->goal->rank;
    score.step[STEP_UNALIGNED] = !view->aligned && goal_may_misalign(view->goal);
    score.step[STEP_WIDTH] = view->goal->task->cpu_policy == POLICY_SPREAD ? -width : width;
    return score;
}

static bool score_devices(const struct view *view, const int *home, int width, struct score *score)
{
    struct reach *reaches = arena_array(view->stock->arena, struct reach, view->most_offers);

    if (!reaches)
        return false;
    for (int i = 0; i < view->demand_count; i++) {
        const struct demand *demand = &view->demands[i];

        for (int j = 0; j < demand->offer_count; j++)
            reaches[j] =
                (struct reach){locality_reach(demand->offers[j].locality, home, width, demand->on_home),
                               demand->offers[j].count};
        int64_t sum = sum_nearest(reaches, demand->offer_count, demand->count);
        if (sum == NONE)
            return false;
        if (demand->step != NONE)
            score->step[demand->step] += sum;
    }
    struct choice choice = view_choice(view, home, width);
    return !view->rival_wants || devices_share_out(view->stock, &choice, 1, NULL, score);
}

static int64_t pages_beside_home(const struct view *view, int need, const int *home, int width)
{
    const struct stock *stock = view->stock;
    const struct need *wanted = &view->goal->needs[need];
    int64_t pages = 0;

    for (int i = 0; i < width && !view->shared_sources; i++)
        pages += view->beside[need][home[i]];
    for (int source = 0; view->shared_sources && source < stock->machine->node_count; source++)
        if (serves_home(stock->machine, source, home, width) &&
            scope_admits_source(stock, view->goal, &view->scope, wanted, source))
            pages += stock->pages[source][wanted->pool];
    return pages;
}

static bool score_memory(const struct view *view, const int *home, int width, struct score *score)
{
    for (int i = 0; i < view->goal->need_count; i++) {
        const struct need *need = &view->goal->needs[i];
        int64_t missing = MAX(need->pages - pages_beside_home(view, i, home, width), 0);

        if (missing && need_is_aligned(need, view->aligned))
            return false;
        if (view_counts_off_home(view, need))
            score->step[STEP_OFF_HOME] += missing * (need->page_size / BASE_PAGE);
    }
    return true;
}

static bool score_home(const struct view *view, const int *home, int width, struct score *score)
{
    int most = 0;
    int least = 0;

    for (int i = 0; i < width; i++) {
        most += view->limit[home[i]];
        least += view->least[home[i]];
    }
    if (most < view->goal->units || least > view->goal->units)
        return false;
    *score = view_base_score(view, width);
    for (int i = 0; i < width; i++)
        for (int j = 0; j < width; j++)
            score->step[STEP_SPREAD] += machine_distance(view->stock->machine, home[i], home[j]);
    return score_memory(view, home, width, score) &&
           (!view->demand_count || score_devices(view, home, width, score)) &&
           (view->plain || split_exists(view, home, width));
}

bool view_score(const struct view *view, const int *home, int width, struct score *score)
{
    struct arena_mark mark = arena_mark(view->stock->arena);
    bool valid = stock_spend(view->stock, 1 + (int64_t)width * (width + view->most_offers) / 4) &&
                 score_home(view, home, width, score);

    arena_rewind(view->stock->arena, mark);
    return valid;
}
