#include "solver/assign/cores.h"

#include <limits.h>

struct taker {
    struct stock *stock;
    const struct choice *choice;
    struct task_alloc *part;
    int node;
    int bin; /* NONE for any that the scope admits */
    int units_left;
    int cpus_left;
};

/* The cores of a node that share a socket and an L3. They lie side by side in the machine. */
struct cluster {
    int first, end;
    int room, fast_room;
};

static int core_room(const struct taker *taker, int index)
{
    const struct stock *stock = taker->stock;
    const struct core *core = &stock->machine->cores[index];
    enum measure measure = taker->choice->goal->measure;
    int bin = stock->bin_of_core[index];

    if (bin == NONE || (taker->bin != NONE && bin != taker->bin) ||
        !scope_admits_bin(stock, taker->choice->goal, &taker->choice->scope, &stock->bins[bin]))
        return 0;
    if (measure == BY_THREAD)
        return stock_free_threads(stock, core);
    return core_overlaps(core, &stock->blocked) ? 0 : measure == BY_FILL ? core->usable : 1;
}

static struct cluster cluster_at(const struct taker *taker, int first)
{
    const berth_machine *machine = taker->stock->machine;
    const struct core *cores = machine->cores;
    struct cluster cluster = {.first = first, .end = first};

    for (; cluster.end < machine->core_count; cluster.end++) {
        const struct core *core = &cores[cluster.end];

        if (core->node != taker->node || core->socket != cores[first].socket || core->l3 != cores[first].l3)
            break;
        int room = core_room(taker, cluster.end);
        cluster.room += room;
        cluster.fast_room += core->kind == CORE_PERFORMANCE ? room : 0;
    }
    return cluster;
}

/* Lower is better: the tightest fit on fast cores, then on any, and failing both the most room. */
static int cluster_cost(const struct cluster *cluster, int units)
{
    if (cluster->room < units)
        return 4 * MAX_IDS - cluster->room;
    return cluster->room + (cluster->fast_room < units ? MAX_IDS : 0);
}

static struct cluster best_cluster(const struct taker *taker)
{
    const struct node *node = &taker->stock->machine->nodes[taker->node];
    struct cluster best = {0};

    for (int first = node->first_core; first < node->first_core + node->core_count;) {
        struct cluster cluster = cluster_at(taker, first);

        if (cluster_cost(&cluster, taker->units_left) < cluster_cost(&best, taker->units_left))
            best = cluster;
        first = cluster.end;
    }
    return best;
}

static void take_core(struct taker *taker, int index)
{
    struct stock *stock = taker->stock;
    const struct goal *goal = taker->choice->goal;
    const struct core *core = &stock->machine->cores[index];
    struct bin *bin = &stock->bins[stock->bin_of_core[index]];
    bool by_cpu = goal->measure == BY_THREAD || goal->measure == BY_FILL;
    int wanted = goal->task->smt == SMT_OFF ? 1 : by_cpu ? taker->units_left : taker->cpus_left;
    int granted = 0;

    bin->cores -= !core_overlaps(core, &stock->blocked);
    bin->cpus -= stock_free_threads(stock, core);
    for (int i = 0; i < core->cpu_count; i++) {
        int cpu = core->cpus[i];
        bool grant = granted < wanted && idset_has(&stock->machine->allowed_cpus, cpu) &&
                     !idset_has(&stock->blocked, cpu);

        if (grant)
            idset_add(&taker->part->cpus, cpu);
        if (grant || goal->measure != BY_THREAD) {
            idset_add(&taker->part->held, cpu);
            idset_add(&stock->blocked, cpu);
        }
        granted += grant;
    }
    bin->cpus += stock_free_threads(stock, core);
    taker->units_left -= by_cpu ? granted : 1;
    taker->cpus_left -= granted;
}

/* Cores that are already shared are filled first, so that whole ones stay whole. Then the fast and large. */
static int core_cost(const struct taker *taker, int index)
{
    const struct core *core = &taker->stock->machine->cores[index];
    int whole = !core_overlaps(core, &taker->stock->blocked);

    return ((whole * 2 + (int)core->kind) * 256 + MAX(255 - core->usable, 0)) * MAX_IDS + index;
}

static void take_from_cluster(struct taker *taker, const struct cluster *cluster, int *costs)
{
    int count = 0;

    for (int index = cluster->first; index < cluster->end; index++)
        if (core_room(taker, index))
            costs[count++] = core_cost(taker, index);
    sort_ascending(costs, count);
    for (int i = 0; i < count && taker->units_left; i++)
        take_core(taker, costs[i] % MAX_IDS);
}

static void take_units(struct taker *taker, int node, int bin, int units)
{
    struct arena *arena = taker->stock->arena;
    struct arena_mark mark = arena_mark(arena);
    int *costs = arena_array(arena, int, taker->stock->machine->nodes[node].core_count);

    taker->node = node;
    taker->bin = bin;
    taker->units_left = units;
    while (costs && taker->units_left) {
        struct cluster cluster = best_cluster(taker);

        if (!cluster.room)
            break; /* the verifier will say so */
        take_from_cluster(taker, &cluster, costs);
    }
    arena_rewind(arena, mark);
}

void cores_take(struct stock *stock, const struct choice *choice, bool alone, struct task_alloc *part)
{
    const struct goal *goal = choice->goal;
    struct taker taker = {.stock = stock,
                          .choice = choice,
                          .part = part,
                          .cpus_left = goal->task->unit == COUNT_CPUS ? goal->count : INT_MAX};

    for (int slot = 0; slot < choice->width; slot++)
        idset_add(&part->home, stock->machine->nodes[choice->home[slot]].id);
    if (goal->task->cpu_list) {
        part->cpus = part->held = *goal->task->cpu_list;
    } else if (alone && choice->width == 1 && !goal->per_socket) {
        take_units(&taker, choice->home[0], NONE, goal->units);
    } else {
        for (int i = 0; i < choice->draw_count; i++)
            take_units(&taker, stock->bins[choice->draws[i].bin].node, choice->draws[i].bin,
                       choice->draws[i].units);
    }
}
