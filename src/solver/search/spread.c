#include "solver/search/spread.h"

#include <limits.h>

int spread_domain_count(const berth_machine *machine, enum domain_level level)
{
    if (level == DOMAIN_L3)
        return machine->l3_count + 1;
    return level == DOMAIN_NUMA ? machine->node_count : machine->socket_count;
}

static int domain_count(const struct inventory *inventory)
{
    return spread_domain_count(inventory->machine, inventory->spec->spread_level);
}

static int domain_of_entry(const struct inventory *inventory, const struct split_entry *entry)
{
    return entry->units ? inventory_domain(inventory, &inventory->core_classes[entry->core_class]) : NONE;
}

int64_t spread_count(struct inventory *inventory, const struct choice *choice, int sign)
{
    int64_t pairs = 0;

    for (int i = 0; i < choice->split_length && inventory->loads; i++) {
        int domain = domain_of_entry(inventory, &choice->split[i]);
        int first = 0;

        while (domain_of_entry(inventory, &choice->split[first]) != domain)
            first++;
        if (domain == NONE || first < i)
            continue;
        pairs += inventory->loads[domain];
        inventory->loads[domain] += sign;
    }
    return pairs;
}

/* By domain. NULL on failure. */
static int *count_free(const struct inventory *inventory, bool cpus)
{
    int *free = arena_array(inventory->arena, int, domain_count(inventory));

    for (int i = 0; i < inventory->core_class_count && free; i++) {
        const struct core_class *core_class = &inventory->core_classes[i];

        free[inventory_domain(inventory, core_class)] += cpus ? core_class->cpus : core_class->cores;
    }
    return free;
}

/*
 * A task is in at least as many domains as it would be in if all were like the largest. Each time, it takes
 * a core or a CPU there. The fewest pairs come of always adding to the least load that has room.
 */
int64_t spread_bound(const struct multi_task *multi, int first, int end)
{
    const struct inventory *inventory = multi->inventory;
    const struct task *tasks = inventory->spec->tasks;
    SCRATCH_SCOPE(inventory->arena);
    bool cpus = false;
    int64_t visits = 0;
    int64_t pairs = 0;
    int largest = 1;

    for (int i = first; i < end; i++)
        cpus |= task_counts_cpus(&tasks[multi->instances[i].task_index]) &&
                (inventory->machine->uneven || tasks[multi->instances[i].task_index].smt == SMT_SHARE ||
                 tasks[multi->instances[i].task_index].cpu_list);
    const int *free = inventory->loads ? count_free(inventory, cpus) : NULL;
    if (!free)
        return 0;
    for (int domain = 0; domain < domain_count(inventory); domain++)
        largest = MAX(largest, free[domain]);
    for (int i = first; i < end; i++) {
        const struct task *task = &tasks[multi->instances[i].task_index];
        int64_t count = task_least_count(task);

        visits += divide_up(count, (int64_t)largest *
                                       (!cpus && task_counts_cpus(task) ? inventory->machine->threads : 1));
    }
    for (int load = 0;
         visits && load < multi->count && inventory_spend(inventory, domain_count(inventory) / 4); load++) {
        for (int domain = 0; domain < domain_count(inventory) && visits; domain++) {
            bool has_room =
                load >= inventory->loads[domain] && load < inventory->loads[domain] + free[domain];

            visits -= has_room;
            pairs += has_room ? load : 0;
        }
    }
    return pairs;
}

/* Of equally good domains, the one in the emptiest nodes is best, so that L3s are dealt over the nodes too.
 */
static int free_on_home(const struct inventory *inventory, const struct single_task_result *result)
{
    int cpus = 0;

    for (int slot = 0; slot < result->width; slot++)
        for (int i = inventory->first_class[result->home[slot]];
             i < inventory->first_class[result->home[slot] + 1]; i++)
            cpus += inventory->core_classes[i].cpus;
    return cpus;
}

/* Tries each domain with this load on its own, and leaves the best one open. */
static bool search_one_domain(struct inventory *inventory, struct single_task_query query, int load,
                              bool *open, struct single_task_result *best)
{
    int chosen = NONE;

    for (int domain = 0; domain < domain_count(inventory); domain++) {
        struct single_task_result result;

        if (inventory->loads[domain] != load)
            continue;
        open[domain] = true;
        bool found = single_task_search(inventory, query, &result);
        open[domain] = false;
        int order = found && chosen != NONE ? score_compare(&result.score, &best->score, STEPS) : -1;
        if (found &&
            (order < 0 || (!order && free_on_home(inventory, &result) > free_on_home(inventory, best)))) {
            *best = result;
            chosen = domain;
        }
    }
    if (chosen != NONE)
        open[chosen] = true;
    return chosen != NONE;
}

static bool search_up_to(struct inventory *inventory, struct single_task_query query, int load, bool *open,
                         struct single_task_result *best)
{
    for (int domain = 0; domain < domain_count(inventory); domain++)
        open[domain] = inventory->loads[domain] <= load;
    return single_task_search(inventory, query, best);
}

/* The least load above this one, or INT_MAX. */
static int next_load(const struct inventory *inventory, int load)
{
    int next = INT_MAX;

    for (int domain = 0; domain < domain_count(inventory); domain++)
        if (inventory->loads[domain] > load)
            next = MIN(next, inventory->loads[domain]);
    return next;
}

/* A range takes its count first, since that ranks higher. */
bool spread_choose(struct inventory *inventory, struct single_task_query query,
                   struct single_task_result *best, struct arena *arena, struct choice *choice)
{
    bool found = false;

    if (!single_task_search(inventory, query, best))
        return false;
    int rank = best->sized.rank;
    for (int load = next_load(inventory, NONE); load != INT_MAX && !found;
         load = next_load(inventory, load)) {
        bool *open = arena_array(inventory->arena, bool, domain_count(inventory));

        if (!(inventory->open_domains = open))
            break;
        found = (search_one_domain(inventory, query, load, open, best) && best->sized.rank <= rank) ||
                (search_up_to(inventory, query, load, open, best) && best->sized.rank <= rank);
    }
    found = found && single_task_choose(inventory, best, arena, choice);
    inventory->open_domains = NULL;
    return found;
}
