#include "compat/slurm/read/demand.h"

#include <string.h>

#include "compat/slurm/read/values.h"
#include "util/hostlist.h"

static berth_status read_names(const struct batch_reader *reader, const struct setting *list,
                               struct strings *names)
{
    if (list && strchr(list->value, '/'))
        sbatch_not_modelled(reader, list);
    else if (list && *list->value && !hostlist_expand(reader->arena, list->value, names))
        return reader_expected(reader, list, "names of hosts, such as node[01-04]");
    return BERTH_OK;
}

static berth_status read_hosts(const struct batch_reader *reader, const struct settings *options,
                               struct demand *demand)
{
    const struct setting *nodes = settings_find(options, "nodes");
    const struct setting *partition = settings_find(options, "partition");
    const struct setting *constraint = settings_find(options, "constraint");
    const char *cursor = nodes ? nodes->value : NULL;
    struct span span = {0};

    /* sbatch reads "-4" as "1-4". */
    if (nodes && *cursor == '-' && !(cursor = arena_printf(reader->arena, "1%s", cursor)))
        return fail_memory(reader->error);
    if (nodes && (!span_scan(&cursor, number_scan, &span) || !strchr(",:", *cursor) || span.low < 1 ||
                  span.high > MAX_HOSTS))
        return reader_expected(reader, nodes, "a number, or LEAST-MOST");
    if (nodes && *cursor)
        sbatch_not_modelled(reader, nodes);
    TRY(read_names(reader, settings_find(options, "nodelist"), &demand->required));
    TRY(read_names(reader, settings_find(options, "exclude"), &demand->excluded));
    if (nodes && span.high < demand->required.count)
        return reader_fail(reader, nodes, "--nodelist names %d hosts", demand->required.count);
    demand->least_hosts = MAX((int)span.low, demand->required.count);
    demand->most_hosts = (int)span.high;
    for (char *rest = arena_string(reader->arena, partition && *partition->value ? partition->value : NULL);
         rest;)
        strings_add(reader->arena, &demand->partitions, strsep(&rest, ","));
    if (constraint && constraint_choices(constraint->value))
        demand->constraint = constraint->value;
    else if (constraint && *constraint->value)
        sbatch_not_modelled(reader, constraint);
    return BERTH_OK;
}

static berth_status read_minimums(const struct batch_reader *reader, const struct settings *options,
                                  struct demand *demand)
{
    static const char *const flags[] = {"sockets-per-node", "cores-per-socket", "threads-per-core"};
    int *counts[] = {&demand->sockets, &demand->cores, &demand->threads};
    const struct setting *all = settings_find(options, "extra-node-info");
    char *rest = arena_string(reader->arena, all ? all->value : NULL);

    for (size_t i = 0; i < LENGTH(flags); i++) {
        const struct setting *own = settings_find(options, flags[i]);
        struct setting item = {"--", "extra-node-info", strsep(&rest, ":"), all ? all->line : 0};
        const struct setting *setting = own ? own : item.value ? &item : NULL;

        TRY(setting_count(reader, setting && !word_is(setting->value, "*") ? setting : NULL, 1, counts[i]));
    }
    if (all && rest)
        return reader_expected(reader, all, "SOCKETS[:CORES[:THREADS]]");
    /* Slurm holds hosts to it, but beside most other counts does not allocate so many. */
    if (settings_find(options, "mincpus"))
        reader_warn_for_machine(reader, "the plan takes --mincpus only as a minimum for the hosts");
    return setting_count(reader, settings_find(options, "mincpus"), 1, &demand->least_cpus);
}

/* sbatch heeds a hint only where no other option speaks of threads. */
static berth_status read_hint(const struct batch_reader *reader, const struct setting *hint,
                              struct demand *demand)
{
    enum { NO_SMT, COMPUTE, MEMORY, SMT };
    static const char *const hints[] = {"nomultithread", "compute_bound", "memory_bound", "multithread",
                                        NULL};
    int index = hint ? word_index(hint->value, hints) : SMT;

    if (index == NONE)
        return reader_fail(reader, hint, "found \"%s\"; %s", hint->value,
                           word_advice(hint->value, hints, word_count(hints)).text);
    /* Releases differ in which of a hint and these minimums cancels the other. */
    if (index == MEMORY || (hint && (demand->sockets || demand->cores)))
        sbatch_not_modelled(reader, hint);
    if (index != SMT && !demand->threads && !demand->tasks_per_core)
        demand->threads = 1;
    return BERTH_OK;
}

/* Where --ntasks is left out, sbatch works it out from the other counts, if the number of hosts is fixed. */
static berth_status imply_tasks(const struct batch_reader *reader, const struct settings *options,
                                struct demand *demand)
{
    bool fixed = !demand->most_hosts || demand->most_hosts == demand->least_hosts;
    bool shaped = (demand->least_hosts || settings_find(options, "extra-node-info")) &&
                  (demand->sockets || demand->cores || demand->threads);
    int64_t each = demand->tasks_per_host;

    if (!each && shaped)
        each = (int64_t)MAX(demand->sockets, 1) * MAX(demand->cores, 1) * MAX(demand->threads, 1);
    if (demand->tasks || !fixed || !each)
        return BERTH_OK;
    if (each > MAX_COUNT / MAX(demand->least_hosts, 1))
        return reader_fail(reader, options->item, "more than %d tasks in all", MAX_COUNT);
    demand->tasks = (int)each * MAX(demand->least_hosts, 1);
    return BERTH_OK;
}

static berth_status read_counts(const struct batch_reader *reader, const struct settings *options,
                                struct demand *demand)
{
    const struct {
        const char *name;
        int *count;
    } counts[] = {{"ntasks", &demand->tasks},
                  {"ntasks-per-node", &demand->tasks_per_host},
                  {"ntasks-per-socket", &demand->tasks_per_socket},
                  {"ntasks-per-core", &demand->tasks_per_core},
                  {"cpus-per-task", &demand->cpus_per_task},
                  {"cpus-per-gpu", &demand->cpus_per_gpu}};

    for (size_t i = 0; i < LENGTH(counts); i++)
        TRY(setting_count(reader, settings_find(options, counts[i].name), 1, counts[i].count));
    if (demand->cpus_per_gpu && demand->cpus_per_task)
        return reader_fail(reader, settings_find(options, "cpus-per-gpu"),
                           "--cpus-per-task is given too; expected one of them");
    TRY(read_minimums(reader, options, demand));
    TRY(read_hint(reader, settings_find(options, "hint"), demand));
    return imply_tasks(reader, options, demand);
}

static berth_status read_memory(const struct batch_reader *reader, const struct settings *options,
                                struct demand *demand)
{
    static const char *const names[] = {"mem", "mem-per-cpu", "mem-per-gpu"};
    int64_t *sizes[] = {&demand->mem_per_host, &demand->mem_per_cpu, &demand->mem_per_gpu};
    const struct setting *chosen = NULL;
    int64_t *size = NULL;

    for (size_t i = 0; i < LENGTH(names); i++) {
        const struct setting *setting = settings_find(options, names[i]);

        /* The command line's way of saying it replaces the script's. */
        if (!setting || (chosen && !chosen->line && setting->line))
            continue;
        if (chosen && !chosen->line == !setting->line)
            return reader_fail(reader, setting, "--%s is given too; expected one of them", chosen->name);
        chosen = setting;
        size = sizes[i];
    }
    if (!size)
        return BERTH_OK;
    TRY(slurm_read_size(reader, chosen, size));
    demand->mem_stated = true;
    demand->whole_memory = !*size;
    return BERTH_OK;
}

berth_status demand_read(const struct batch_reader *reader, const struct settings *options,
                         struct demand *demand)
{
    const struct setting *exclusive = settings_find(options, "exclusive");

    *demand = (struct demand){.exclusive = exclusive && !exclusive->value};
    if (exclusive && exclusive->value)
        sbatch_not_modelled(reader, exclusive);
    TRY(read_hosts(reader, options, demand));
    TRY(read_counts(reader, options, demand));
    TRY(read_memory(reader, options, demand));
    TRY(demand_read_gres(reader, options, demand));
    if (!demand->tasks)
        return BERTH_OK;
    if (demand->tasks < demand->least_hosts)
        reader_warn_for_machine(reader,
                                "there are fewer tasks than nodes, so the job gets a node for each task");
    demand->least_hosts = MIN(demand->least_hosts, demand->tasks);
    demand->most_hosts = MIN(demand->most_hosts, demand->tasks);
    demand->required.count = MIN(demand->required.count, demand->tasks);
    return BERTH_OK;
}
