/*
 * From JSDL's individual and total amounts to tasks. A count is the size of the allocation, never of a
 * host.
 */
#include "compat/jsdl/jsdl.h"
#include "util/doc/json.h"

static const struct range any = {1, {{1, RANGE_OPEN}}};

static const struct range *stated_or_any(const struct jsdl_size *size, enum amount amount)
{
    return size->amounts[amount].count ? &size->amounts[amount] : &any;
}

/* The least value that is at least `floor`, or NONE. */
static int64_t least_from(const struct range *range, int64_t floor)
{
    for (int i = 0; i < range->count; i++)
        if (range->span[i].high >= floor)
            return MAX(range->span[i].low, floor);
    return NONE;
}

/*
 * The least count of CPUs on `hosts` hosts that meets everything, or NONE. Individual counts are the
 * same on each.
 */
static int64_t least_total(const struct jsdl_size *size, int64_t hosts)
{
    const struct range *totals = stated_or_any(size, TOTAL_CPUS);
    int64_t threads = MAX(size->threads, 1);
    int64_t floor =
        MAX(size->processes_per_host ? hosts * size->processes_per_host : size->processes, hosts) * threads;

    if (size->processes && size->processes_per_host &&
        hosts != divide_up(size->processes, size->processes_per_host))
        return NONE;
    if (!size->amounts[EACH_CPUS].count)
        return least_from(totals, floor);
    for (int64_t total = floor; total != NONE && total <= MAX_COUNT;) {
        int64_t each = least_from(&size->amounts[EACH_CPUS], divide_up(total, hosts));

        if (each == NONE || each > MAX_COUNT || range_has(totals, each * hosts))
            return each == NONE || each > MAX_COUNT ? NONE : each * hosts;
        total = least_from(totals, each * hosts);
    }
    return NONE;
}

static int64_t memory_for_each(const struct jsdl_size *size, int64_t task_count)
{
    int64_t each = size->amounts[EACH_MEMORY].count ? range_least(&size->amounts[EACH_MEMORY]) : 0;
    int64_t total = size->amounts[TOTAL_MEMORY].count ? range_least(&size->amounts[TOTAL_MEMORY]) : 0;

    return each || total ? MAX(each, divide_up(total, task_count)) : size->memory_limit;
}

static json_t *make_task(const struct jsdl_size *size, int64_t copies, int64_t slots, int64_t task_count)
{
    json_t *task = json_pack("{sIsI}", "tasks", (json_int_t)copies, "slots", (json_int_t)slots);

    if (memory_for_each(size, task_count))
        json_put(&task, "mem", json_integer(memory_for_each(size, task_count)));
    if (size->processes || size->processes_per_host)
        json_put(&task, "ranks",
                 json_integer(size->processes_per_host       ? size->processes_per_host
                              : size->processes % task_count ? MAX(slots / MAX(size->threads, 1), 1)
                                                             : size->processes / task_count));
    return task;
}

static void put_hosts(struct batch_reader *reader, const struct jsdl_size *size, int64_t hosts, int64_t total)
{
    json_t *tasks = json_array();

    if (total % hosts)
        json_push(&tasks, make_task(size, total % hosts, total / hosts + 1, hosts));
    json_push(&tasks, make_task(size, hosts - total % hosts, total / hosts, hosts));
    reader_put_tasks(reader, tasks);
    if (hosts > 1)
        json_put(&reader->document, "tasks-per-host", json_integer(1));
}

/* Where the document does not speak of hosts, any number will do. A process's threads stay together. */
static void put_loose(struct batch_reader *reader, const struct jsdl_size *size, int64_t total)
{
    int64_t task_count =
        size->threads > 1 && total == (int64_t)size->processes * size->threads ? size->processes : 1;

    reader_put_tasks(reader, json_pack("[o]", make_task(size, task_count, total / task_count, task_count)));
    if (total > 1 && (task_count > 1 || size->threads <= 1))
        json_put(&reader->document, "hosts", json_string("any"));
}

/* Fitting is not monotonic, and a shape may skip counts, so a lone task keeps its whole range. */
static void keep_range(struct batch_reader *reader, const struct jsdl_size *size)
{
    const struct range *each = &size->amounts[EACH_CPUS];
    const struct range *total = &size->amounts[TOTAL_CPUS];
    const struct range *only = !each->count ? total : !total->count ? each : NULL;
    struct strbuf text = {0};

    if (!only || !only->count || range_is_exact(only) || size->processes || size->processes_per_host ||
        size->threads)
        return;
    strbuf_add_range(&text, only);
    json_put(&reader->document, "slots", json_take_text(&text));
    json_put(&reader->document, "range", json_string("least"));
}

berth_status jsdl_put_size(struct batch_reader *reader, const struct jsdl_size *size)
{
    const struct range *amounts = size->amounts;
    bool per_host = amounts[EACH_CPUS].count || amounts[HOSTS].count || amounts[EACH_MEMORY].count ||
                    size->processes_per_host;
    int64_t best_total = NONE;
    int64_t best_hosts = 1;

    for (int64_t hosts = 1; hosts <= (per_host ? MAX_TASKS : 1); hosts++) {
        int64_t total = range_has(stated_or_any(size, HOSTS), hosts) ? least_total(size, hosts) : NONE;

        if (total != NONE && total <= MAX_COUNT && (best_total == NONE || total < best_total)) {
            best_total = total;
            best_hosts = hosts;
        }
    }
    if (best_total == NONE)
        return reader_fail(reader, element_origin(size->origin),
                           "no number of hosts and CPUs meets all the counts of the document, up to %d CPUs",
                           MAX_COUNT);
    int64_t memory = memory_for_each(size, best_hosts);
    if ((amounts[EACH_MEMORY].count && !range_has(&amounts[EACH_MEMORY], memory) && !size->memory_limit) ||
        (amounts[TOTAL_MEMORY].count && memory > range_most(&amounts[TOTAL_MEMORY]) / best_hosts + 1))
        return reader_fail(reader, element_origin(size->origin),
                           "the individual and the total memory disagree on %d host%s", (int)best_hosts,
                           plural(best_hosts));
    if (per_host)
        put_hosts(reader, size, best_hosts, best_total);
    else
        put_loose(reader, size, best_total);
    if (best_hosts == 1)
        keep_range(reader, size);
    return BERTH_OK;
}
