/*
 * Chooses a job's hosts as Slurm does on an idle cluster: the named ones first, and then by weight. A range
 * of hosts gets the most that there are. Otherwise hosts are added until they hold all the tasks and GPUs.
 */
#include "compat/slurm/read/layout.h"

#include <stdlib.h>

#include "compat/slurm/read/values.h"
#include "solver/cluster/host.h"

struct candidate {
    const berth_machine *host;
    bool required;
    int capacity; /* in tasks */
};

struct layout_search {
    struct arena *arena;
    const berth_machine *machine;
    const struct host_filter *filter;
    const bool *taken;
    struct layout *layout;
    struct lookup required, excluded;
    struct candidate *candidates;
    int count;
    int selected;     /* hosts, whether or not they have room for a task */
    const char *lack; /* of one that has not */
};

static bool is_eligible(const struct layout_search *search, const berth_machine *host, int choice)
{
    const struct layout *layout = search->layout;

    return (!layout->partition_name || strings_find(&host->partitions, layout->partition_name) != NONE) &&
           host_matches(host, search->filter, NULL) && share_is_possible(layout, host) &&
           lookup_find(&search->excluded, host->name) == NONE &&
           (!layout->demand->constraint ||
            constraint_holds(layout->demand->constraint, choice, &host->properties));
}

/* The least that each of its hosts runs. --ntasks-per-node is only a limit beside a smaller --ntasks. */
static int least_tasks(const struct demand *demand)
{
    return demand->tasks ? 1 : MAX(demand->tasks_per_host, 1);
}

static int measure(struct layout_search *search, const berth_machine *host)
{
    const struct demand *demand = search->layout->demand;
    int low = 0;
    int high = demand->tasks_per_host ? demand->tasks_per_host : MAX(demand->tasks, 1);
    /* Slurm passes over a host that could not take as many tasks as the limit allows. */
    const char *lack = share_complete(search->layout,
                                      &(struct share){.host = host, .tasks = MAX(demand->tasks_per_host, 1)});

    if (lack) {
        search->lack = lack;
        return 0;
    }
    while (low < high) {
        int middle = (low + high + 1) / 2;

        if (share_complete(search->layout, &(struct share){.host = host, .tasks = middle}))
            high = middle - 1;
        else
            low = middle;
    }
    return low;
}

static int by_preference(const void *left, const void *right)
{
    const struct candidate *one = left;
    const struct candidate *other = right;
    int order = compare(other->required, one->required);

    if (!order)
        order = compare(one->host->down, other->host->down);
    if (!order)
        order = compare(one->host->weight, other->host->weight);
    return order ? order : compare(one->host->index, other->host->index);
}

static void find_candidates(struct layout_search *search, int choice)
{
    int known_class = NONE;
    int capacity = 0;

    search->count = search->selected = 0;
    search->lack = NULL;
    for (int i = 0; i < cluster_size(search->machine); i++) {
        const berth_machine *host = cluster_host(search->machine, i);

        search->layout->eligible[i] = is_eligible(search, host, choice);
        if (!search->layout->eligible[i] || search->taken[i])
            continue;
        search->selected++;
        if (host->host_class != known_class)
            capacity = measure(search, host);
        known_class = host->host_class;
        if (capacity)
            search->candidates[search->count++] =
                (struct candidate){host, lookup_find(&search->required, host->name) != NONE, capacity};
    }
    qsort(search->candidates, (size_t)search->count, sizeof *search->candidates, by_preference);
}

/* A range of hosts gets its most, unless the job counts its GPUs by task or in all. */
static bool takes_most_hosts(const struct demand *demand)
{
    for (int i = 0; i < demand->gres_count; i++)
        if (!demand->gres[i].per_host)
            return false;
    return demand->most_hosts;
}

/* How many of the first candidates hold the job, within its limits on hosts; 0 if none do. */
static int count_hosts(const struct layout_search *search)
{
    const struct demand *demand = search->layout->demand;
    int limit = MIN(demand->most_hosts ? demand->most_hosts
                    : demand->tasks    ? demand->tasks
                                       : MAX_COUNT,
                    search->count);
    int wanted = MAX(takes_most_hosts(demand) ? limit : 1, demand->least_hosts);
    int64_t devices[MAX_GRES_KINDS] = {0};
    int64_t tasks = 0;

    for (int i = 0; demand->most_hosts && i < demand->gres_count; i++)
        limit = demand->gres[i].total ? MIN(limit, demand->gres[i].total) : limit;
    for (int count = 1; count <= limit; count++) {
        const struct candidate *last = &search->candidates[count - 1];
        bool holds = (tasks += last->capacity) >= demand->tasks && count >= wanted;

        for (int i = 0; i < demand->gres_count; i++)
            holds &= (devices[i] += share_devices(&demand->gres[i], last->host)) >= demand->gres[i].total;
        if (holds)
            return count;
    }
    return 0;
}

static int64_t size_of(const struct demand *demand, const struct candidate *candidate)
{
    int64_t size = candidate->capacity;

    for (int i = 0; i < demand->gres_count; i++)
        size += demand->gres[i].total ? share_devices(&demand->gres[i], candidate->host) : 0;
    return size;
}

/* Where the preferred hosts are too small, Slurm tries again without the smallest. */
static int choose_hosts(struct layout_search *search)
{
    const struct demand *demand = search->layout->demand;
    int required = demand->required.count;
    int count;

    while (!(count = count_hosts(search)) && search->count > required) {
        int64_t smallest = INT64_MAX;
        int kept = required;

        for (int i = required; i < search->count; i++)
            smallest = MIN(smallest, size_of(demand, &search->candidates[i]));
        for (int i = required; i < search->count; i++)
            if (size_of(demand, &search->candidates[i]) > smallest)
                search->candidates[kept++] = search->candidates[i];
        search->count = kept;
    }
    return count;
}

/* Each host is filled in turn, but leaves a core's worth of tasks, and a device, for each host after it. */
static void fill_hosts(struct layout *layout, const struct candidate *chosen)
{
    const struct demand *demand = layout->demand;
    int tasks = demand->tasks ? demand->tasks : layout->count * least_tasks(demand);
    int devices[MAX_GRES_KINDS];

    for (int i = 0; i < demand->gres_count; i++)
        devices[i] = demand->gres[i].total;
    for (int i = 0; i < layout->count; i++) {
        struct share *share = &layout->shares[i];
        int later = layout->count - 1 - i;

        share->host = chosen[i].host;
        int cpus = MAX(demand->most_hosts > demand->least_hosts ? 1 : share_threads(layout, share->host),
                       demand->cpus_per_gpu);
        int64_t reserve = demand->tasks ? MAX(cpus / MAX(demand->cpus_per_task, 1), 1) : least_tasks(demand);
        share->tasks =
            (int)MIN(chosen[i].capacity, MAX(tasks - later * reserve, MIN(reserve, tasks - later)));
        tasks -= share->tasks;
        for (int kind = 0; kind < demand->gres_count; kind++) {
            share->devices[kind] = MIN(share_devices(&demand->gres[kind], share->host),
                                       MAX(devices[kind] - later, MIN(devices[kind], 1)));
            devices[kind] -= share->devices[kind];
        }
    }
}

/* A job with rules of berth's own is shaped for hosts that all get the same, so its tasks lie evenly. */
static void spread_evenly(struct layout *layout)
{
    const struct demand *demand = layout->demand;

    for (int i = 0; i < layout->count; i++) {
        struct share *share = &layout->shares[i];

        share->tasks =
            demand->tasks ? (demand->tasks + layout->count - 1 - i) / layout->count : least_tasks(demand);
        for (int kind = 0; kind < demand->gres_count; kind++)
            share->devices[kind] = (demand->gres[kind].total + layout->count - 1 - i) / layout->count;
    }
}

/* Returns what some host has too little of, or NULL. */
static const char *complete_shares(struct layout *layout)
{
    const char *lack = NULL;

    for (int i = 0; i < layout->count; i++) {
        const char *own = share_complete(layout, &layout->shares[i]);

        lack = lack ? lack : own;
    }
    return lack;
}

static const char *explain(const struct layout_search *search)
{
    const struct layout *layout = search->layout;
    const struct demand *demand = layout->demand;
    const char *where = layout->partition_name ? layout->partition_name : search->machine->name;
    int64_t room = 0;

    if (!search->selected)
        return arena_printf(search->arena, "its options select no host of %s", where);
    if (!search->count)
        return arena_printf(search->arena, "no host that it may use in %s has enough %s", where,
                            search->lack);
    if (search->count < demand->least_hosts)
        return arena_printf(search->arena, "it needs %d hosts, and %d of %s can take its share",
                            demand->least_hosts, search->count, where);
    for (int i = 0; i < search->count; i++)
        room += search->candidates[i].capacity;
    if (room < demand->tasks)
        return arena_printf(search->arena, "the hosts that it may use in %s have room for %d of its %d tasks",
                            where, (int)room, demand->tasks);
    return arena_printf(search->arena,
                        "the hosts that it may use in %s cannot share its tasks and devices as it asks",
                        where);
}

/* Returns the reason why it does not fit, or NULL. */
static const char *try_hosts(struct layout_search *search, int choice, bool exact)
{
    struct layout *layout = search->layout;
    const struct strings *required = &layout->demand->required;
    const struct candidate *chosen = search->candidates;

    find_candidates(search, choice);
    if (required->count &&
        (search->count < required->count || !search->candidates[required->count - 1].required))
        return "some host of its --nodelist is unknown, ruled out by its other options, or too small";
    for (int i = 0; i < layout->demand->gres_count; i++)
        if (layout->demand->gres[i].total && layout->demand->gres[i].total < layout->demand->least_hosts)
            return "it asks for fewer GPUs in all than hosts";
    const char *refusal = explain(search);
    if (!(layout->count = choose_hosts(search)))
        return refusal;
    if (!(layout->shares = arena_array(search->arena, struct share, layout->count)))
        return "";
    fill_hosts(layout, chosen);
    if (!exact) {
        spread_evenly(layout);
        if (!complete_shares(layout))
            return NULL;
        fill_hosts(layout, chosen);
    }
    const char *lack = complete_shares(layout);
    return lack ? arena_printf(search->arena, "%s has not enough %s for its share", chosen->host->name, lack)
                : NULL;
}

static bool fits_in_partition(struct layout_search *search, const char *name, bool exact)
{
    struct layout *layout = search->layout;
    int choices = layout->demand->constraint ? constraint_choices(layout->demand->constraint) : 1;

    layout->partition_name = name;
    layout->partition = partitions_find(&search->machine->settings, name);
    layout->status = BERTH_NEVER;
    for (int choice = 0; choice < choices && (!choice || layout->refusal); choice++)
        layout->refusal = try_hosts(search, choice, exact);
    if (!layout->refusal && layout->partition->state != PARTITION_IS_UP) {
        layout->refusal = arena_printf(search->arena, "the state of partition %s is %s", name,
                                       partition_state_names[layout->partition->state]);
        layout->status = layout->partition->state == PARTITION_IS_DOWN ? BERTH_BUSY : BERTH_NEVER;
    }
    return !layout->refusal;
}

static void index_names(struct arena *arena, const struct strings *names, struct lookup *lookup)
{
    for (int i = 0; i < names->count; i++) {
        int *index = lookup_add(arena, lookup, names->item[i]);

        if (index)
            *index = i;
    }
}

static void lay_out_as_asked(struct arena *arena, struct layout *layout)
{
    const struct demand *demand = layout->demand;

    layout->count = MAX(MAX(demand->least_hosts, 1),
                        demand->tasks_per_host ? (int)divide_up(demand->tasks, demand->tasks_per_host) : 1);
    if (!(layout->shares = arena_array(arena, struct share, layout->count)))
        return;
    spread_evenly(layout);
    complete_shares(layout);
}

void layout_find(const struct batch_reader *reader, const struct demand *demand,
                 const struct host_filter *filter, bool *taken, struct layout *layout)
{
    const berth_machine *machine = reader->machine;
    struct layout_search search = {
        .arena = reader->arena, .machine = machine, .filter = filter, .taken = taken, .layout = layout};
    bool fits = false;

    *layout = (struct layout){.demand = demand, .partition = partitions_find(NULL, NULL)};
    if (machine) {
        search.candidates = arena_array(reader->arena, struct candidate, cluster_size(machine));
        layout->eligible = arena_array(reader->arena, bool, cluster_size(machine));
        index_names(reader->arena, &demand->required, &search.required);
        index_names(reader->arena, &demand->excluded, &search.excluded);
    }
    for (int i = 0; machine && !fits && !reader->arena->failed && i < MAX(demand->partitions.count, 1); i++)
        fits = fits_in_partition(&search, demand->partitions.count ? demand->partitions.item[i] : NULL,
                                 reader->exact);
    if (!fits)
        lay_out_as_asked(reader->arena, layout);
    for (int i = 0; fits && !reader->arena->failed && i < layout->count; i++)
        taken[layout->shares[i].host->index] = true;
}
