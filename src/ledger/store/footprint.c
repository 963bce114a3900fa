/* The form is a checksum, the home, the held CPUs, and then node, page size and amount for each pool. */
#include "ledger/store/footprint.h"

#include <inttypes.h>

#include "util/hash.h"

enum { CHECKSUM_DIGITS = 16 };

/* So that no sum overflows. A grant with more from one pool is read in full. */
#define MAX_SUMMED_BYTES (INT64_C(1) << 40)

static uint64_t checksum(const char *name, const char *token, const char *fields)
{
    uint64_t hash = hash_bytes(HASH_START, name, strlen(name) + 1);

    return hash_bytes(hash_bytes(hash, token, strlen(token) + 1), fields, strlen(fields));
}

static bool is_idle_and_lasting(const struct grant *grant)
{
    return grant->kind == BERTH_GRANT_NAMED && !grant->expires && !grant->boot && !grant->released &&
           !grant->joined && !grant->cgroup && !grant->previous && !grant->parent;
}

static bool holds_only_cpus_and_memory(const struct placement *placement)
{
    for (int i = 0; i < placement->task_count; i++)
        if (placement->tasks[i].device_count || !idset_is_empty(&placement->tasks[i].exclusive_nodes))
            return false;
    return !placement->whole_host && !placement->held_hugepages;
}

void strbuf_add_footprint(struct strbuf *text, const struct grant *grant)
{
    const struct placement *placement = &grant->placement;
    CLEANUP(strbuf_free) struct strbuf fields = {0};
    struct idset home = {0};

    if (!is_idle_and_lasting(grant) || !holds_only_cpus_and_memory(placement))
        return;
    const struct idset held = placement_held_cpus(placement);
    for (int i = 0; i < placement->task_count; i++)
        idset_unite(&home, &placement->tasks[i].home);
    strbuf_add(&fields, " ");
    strbuf_add_idset(&fields, &home);
    strbuf_add(&fields, " ");
    strbuf_add_idset(&fields, &held);
    for (const struct task_alloc *task = placement->tasks; task < placement->tasks + placement->task_count;
         task++)
        /* In whole pages, as it is booked, so that a sum books the same. */
        for (const struct mem_alloc *mem = task->mem; mem < task->mem + task->mem_count; mem++)
            strbuf_printf(&fields, " %d %" PRId64 " %" PRId64, mem->node_id, mem->page_size,
                          mem_alloc_pages(mem) * (mem->page_size ? 1 : BASE_PAGE));
    strbuf_printf(text, "%0*" PRIx64 "%s", CHECKSUM_DIGITS,
                  checksum(grant->name, grant->token, strbuf_string(&fields)), strbuf_string(&fields));
    text->failed |= fields.failed;
}

void footprint_sums_free(struct footprint_sums *sums)
{
    for (int i = 0; i < sums->count; i++)
        grant_free(&sums->sums[i]);
    arena_free(&sums->arena);
}

/* NULL if the home is no list, or memory ran out. */
static struct placement *sum_for(struct footprint_sums *sums, const berth_machine *machine, const char *home)
{
    int known = lookup_find(&sums->by_home, home);
    struct task_alloc task = {0};

    if (known != NONE)
        return &sums->sums[known].placement;
    if (!idset_parse(home, &task.home))
        return NULL;
    struct grant *grown = arena_grow(&sums->arena, sums->sums, sums->count, sizeof *grown);
    if (!grown)
        return NULL;
    sums->sums = grown;
    struct grant *sum = &grown[sums->count++];
    *sum = (struct grant){
        .name = "", .kind = BERTH_GRANT_NAMED, .placement = {.machine = machine, .task_count = 1}};
    sum->placement.tasks = arena_copy(&sum->placement.arena, &task, 1, sizeof task);
    const char *key = arena_string(&sums->arena, home);
    int *slot = key && sum->placement.tasks ? lookup_add(&sums->arena, &sums->by_home, key) : NULL;
    if (!slot) {
        sums->arena.failed = true;
        return NULL;
    }
    *slot = sums->count - 1;
    return &sum->placement;
}

/* With `sum` NULL, only checks. In a shared folder a right checksum proves nothing. */
static bool add_memory(const char *fields, struct placement *sum)
{
    while (fields) {
        int64_t field[3];

        for (size_t i = 0; i < LENGTH(field); i++)
            if ((i && *fields++ != ' ') || !number_scan(&fields, &field[i]))
                return false;
        if (field[0] >= MAX_IDS || field[2] > MAX_SUMMED_BYTES / MAX(field[1], 1))
            return false;
        if (sum)
            task_alloc_add_memory(&sum->arena, sum->tasks,
                                  (struct mem_alloc){(int)field[0], field[1], field[2]});
        fields = *fields ? fields + 1 : NULL;
    }
    return true;
}

bool footprint_sums_add(struct footprint_sums *sums, const berth_machine *machine, const char *name,
                        const char *token, const char *footprint)
{
    struct idset held;
    char copy[256];
    char *fields;

    /* There can be only few grants that have a longer one, so they may as well be read in full. */
    if (strlen(footprint) >= sizeof copy)
        return false;
    stpcpy(copy, footprint);
    uint64_t stated = strtoull(copy, &fields, 16);
    if (*fields != ' ' || stated != checksum(name, token, fields++))
        return false;
    const char *home = strsep(&fields, " ");
    const char *cpus = strsep(&fields, " ");
    struct placement *sum =
        cpus && idset_parse(cpus, &held) && add_memory(fields, NULL) ? sum_for(sums, machine, home) : NULL;
    if (!sum)
        return false;
    idset_unite(&sum->tasks->held, &held);
    sum->tasks->cpus = sum->tasks->held;
    add_memory(fields, sum);
    sums->arena.failed |= sum->arena.failed;
    return true;
}
