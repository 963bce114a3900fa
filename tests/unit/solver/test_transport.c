/* The transportation solver, against trying every assignment. */
#include "unit.h"

#include <stdlib.h>

#include "solver/search/transport.h"

/* Sends each unit of demand in turn to each column that could take it. */
static int64_t cheapest(const struct transport *problem, int row)
{
    int64_t best = FORBIDDEN;

    if (row == problem->rows)
        return 0;
    if (!problem->demand[row])
        return cheapest(problem, row + 1);
    problem->demand[row]--;
    for (int column = 0; column < problem->columns; column++) {
        int64_t cost = transport_costs(problem, row)[column];

        if (cost == FORBIDDEN || !problem->supply[column])
            continue;
        problem->supply[column]--;
        int64_t rest = cheapest(problem, row);
        problem->supply[column]++;
        best = rest == FORBIDDEN ? best : MIN(best, cost + rest);
    }
    problem->demand[row]++;
    return best;
}

static void fill_at_random(const struct transport *problem, unsigned *seed)
{
    for (int row = 0; row < problem->rows; row++)
        problem->demand[row] = rand_r(seed) % 3;
    for (int column = 0; column < problem->columns; column++)
        problem->supply[column] = rand_r(seed) % 4;
    for (int i = 0; i < problem->rows * problem->columns; i++)
        problem->cost[i] = rand_r(seed) % 5 ? rand_r(seed) % 9 : FORBIDDEN;
}

TEST(finds_the_cheapest_flow_or_that_there_is_none)
{
    unsigned seed = 1;
    int solved[2] = {0, 0};

    for (int round = 0; round < 4000; round++) {
        CLEANUP(arena_free) struct arena arena = {0};
        struct budget budget = {.steps_left = INT32_MAX};
        struct inventory inventory = {.arena = &arena, .budget = &budget};
        struct transport problem;
        int64_t cost = 0;

        assert_true(transport_init(&problem, &inventory, 1 + round % 4, 1 + round / 4 % 4));
        fill_at_random(&problem, &seed);
        int64_t due = cheapest(&problem, 0);
        bool possible = transport_solve(&problem, &inventory);
        for (int i = 0; i < problem.rows * problem.columns; i++)
            cost += problem.flow[i] ? problem.flow[i] * problem.cost[i] : 0;
        assert_int_equal(possible ? cost : FORBIDDEN, due);
        solved[possible]++;
    }
    assert_true(solved[false] > 500 && solved[true] > 500);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(finds_the_cheapest_flow_or_that_there_is_none)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
