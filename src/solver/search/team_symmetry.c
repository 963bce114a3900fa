/* Choices that only mirror another, which backtracking over tasks can skip. */
#include <string.h>

#include "solver/search/team.h"

static bool have_equal_bins(const struct stock *stock, int node, int other)
{
    const struct bin *bins = &stock->bins[stock->first_bin[node]];
    const struct bin *others = &stock->bins[stock->first_bin[other]];
    int count = stock->first_bin[node + 1] - stock->first_bin[node];

    if (count != stock->first_bin[other + 1] - stock->first_bin[other])
        return false;
    for (int i = 0; i < count; i++) {
        struct bin moved = others[i];

        moved.node = node;
        if (memcmp(&bins[i], &moved, sizeof moved) != 0)
            return false;
    }
    return true;
}

static bool are_alike(const struct stock *stock, int node, int other)
{
    const berth_machine *machine = stock->machine;

    if (machine->nodes[node].has_memory != machine->nodes[other].has_memory ||
        !have_equal_bins(stock, node, other) ||
        memcmp(stock->pages[node], stock->pages[other], sizeof *stock->pages) != 0 ||
        usage_memory_in_use(stock->usage, node) != usage_memory_in_use(stock->usage, other) ||
        (stock->idle_nodes && stock->idle_nodes[node] != stock->idle_nodes[other]))
        return false;
    for (int lot = 0; lot < stock->lot_count; lot++) {
        const bool *local = machine_locality(machine, stock->lots[lot].first)->local;

        if (local[node] != local[other])
            return false;
    }
    return true;
}

/* Groups and attached memory tell nodes apart in ways that the stock does not show. */
static bool stock_tells_all(const struct stock *stock)
{
    for (int i = 0; i < stock->job->task_count; i++)
        if (stock->job->tasks[i].mem_kind != MEMORY_DRAM ||
            task_has_policy(&stock->job->tasks[i], POLICY_SINGLE_GROUP))
            return false;
    return true;
}

/* Memory that is still to be routed would rather be on its own task's node than on a like one. */
static bool all_memory_is_fixed(const struct choice *choices, int count)
{
    for (int i = 0; i < count; i++)
        for (int j = 0; j < choices[i].goal->need_count; j++)
            if (!need_is_aligned(&choices[i].goal->needs[j], choices[i].aligned))
                return false;
    return true;
}

/* Distances count only between the nodes of one home, and to devices and memory off it. */
static bool distances_matter(const struct stock *stock)
{
    for (int i = 0; i < stock->job->task_count; i++)
        if (!task_has_policy(&stock->job->tasks[i], POLICY_SINGLE_NODE))
            return true;
    return stock->lot_count > 0;
}

bool mirrors_earlier_node(const struct stock *stock, const struct choice *choices, int count, int first_node,
                          int node)
{
    const struct node *nodes = stock->machine->nodes;

    if (!stock_spend(stock, node + count / 2) || !stock_tells_all(stock) ||
        !all_memory_is_fixed(choices, count))
        return false;
    bool twins_only = distances_matter(stock);
    for (int other = first_node; other < node; other++) {
        bool placed_alike = twins_only ? nodes[other].distance_class == nodes[node].distance_class
                                       : machine_distance(stock->machine, other, other) ==
                                             machine_distance(stock->machine, node, node);

        if (placed_alike && are_alike(stock, node, other))
            return true;
    }
    return false;
}
