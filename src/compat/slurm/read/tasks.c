/*
 * Slurm's counts. berth books everything per task, so what Slurm counts per node is divided among a
 * node's tasks.
 */
#include <string.h>

#include "compat/slurm/read/slurm.h"
#include "util/doc/json.h"
#include "util/hostlist.h"

struct counts {
    struct batch_reader *reader;
    const struct settings *options;
    int tasks, cpus;
    int least_hosts, most_hosts; /* 0 if unstated */
    int per_host;                /* 0 if unstated */
    bool per_host_is_exact;
    int ranks; /* in one of berth's tasks */

    int gpus;             /* for each task */
    json_t *host_devices; /* by kind, for each host */
    int64_t memory;       /* for each task */
};

static const struct setting *flag(const struct counts *counts, const char *name)
{
    return settings_find(counts->options, name);
}

static berth_status read_nodes(struct counts *counts)
{
    const struct setting *nodes = flag(counts, "nodes");
    const struct setting *list = flag(counts, "nodelist");
    struct batch_reader *reader = counts->reader;
    const char *cursor = nodes ? nodes->value : NULL;
    struct strings names = {0};
    struct span span = {0};

    if (nodes &&
        (!span_scan(&cursor, number_scan, &span) || *cursor || span.low < 1 || span.high > MAX_HOSTS))
        return reader_expected(reader, nodes, "a number, or LEAST-MOST");
    if (list && !hostlist_expand(reader->arena, list->value, &names))
        return reader_expected(reader, list, "names of hosts, such as node[01-04]");
    if (list && span.high > names.count)
        return reader_fail(reader, list, "naming only some of a job's hosts is not supported");
    if (list)
        json_put_in(&reader->document, "host-has", "name", json_strings(&names));
    counts->least_hosts = nodes ? (int)span.low : names.count;
    counts->most_hosts = nodes ? (int)span.high : names.count;
    return BERTH_OK;
}

static berth_status read_tasks(struct counts *counts)
{
    const struct setting *tasks = flag(counts, "ntasks");
    int per_core = 1;

    TRY(read_nodes(counts));
    TRY(setting_count(counts->reader, flag(counts, "ntasks-per-node"), 1, &counts->per_host));
    TRY(setting_count(counts->reader, flag(counts, "cpus-per-task"), 1, &counts->cpus));
    TRY(setting_count(counts->reader, flag(counts, "ntasks-per-core"), 1, &per_core));
    if (per_core > 1)
        reader_ignore(counts->reader, flag(counts, "ntasks-per-core"));
    int64_t implied = (int64_t)MAX(counts->least_hosts, 1) * MAX(counts->per_host, 1);
    if (!tasks && implied > MAX_COUNT)
        return reader_fail(counts->reader, flag(counts, "ntasks-per-node"), "more than %d tasks in all",
                           MAX_COUNT);
    counts->tasks = (int)MIN(implied, MAX_COUNT);
    TRY(setting_count(counts->reader, tasks, 1, &counts->tasks));
    /* As Slurm does, with fewer tasks than nodes. */
    if (counts->tasks < counts->least_hosts)
        reader_warn(counts->reader, "there are fewer tasks than nodes, so the job gets a node for each task");
    counts->least_hosts = MIN(counts->least_hosts, counts->tasks);
    counts->most_hosts = tasks ? MIN(counts->most_hosts, counts->tasks) : counts->least_hosts;
    counts->per_host_is_exact = counts->per_host && !tasks;
    return BERTH_OK;
}

/* [TYPE:]COUNT. A type of GPU is a property of the host. */
static berth_status read_typed_count(struct counts *counts, const struct setting *setting, const char *text,
                                     int *count)
{
    const char *colon = strrchr(text, ':');
    bool counted = colon || !text[strspn(text, "0123456789")];
    struct setting number = {setting->option, setting->name,
                             !counted ? "1"
                             : colon  ? colon + 1
                                      : text,
                             setting->line};

    if (colon || !counted) {
        const char *type =
            arena_substring(counts->reader->arena, text, colon ? (size_t)(colon - text) : strlen(text));

        json_add_property(&counts->reader->document, type ? type : "");
    }
    return setting_count(counts->reader, &number, 0, count);
}

static berth_status read_devices(struct counts *counts)
{
    const struct setting *gres = flag(counts, "gres");
    const struct setting *per_node = flag(counts, "gpus-per-node");
    const struct setting *per_task = flag(counts, "gpus-per-task");
    const struct setting *total = flag(counts, "gpus");
    int count = 0;

    for (char *rest =
             arena_string(counts->reader->arena, gres && !word_is(gres->value, "none") ? gres->value : NULL);
         gres && rest;) {
        char *amount = strsep(&rest, ",");
        const char *kind = strsep(&amount, ":");

        TRY(read_typed_count(counts, gres, amount ? amount : "1", &count));
        if (!word_is_name(kind))
            return reader_expected(counts->reader, gres, "KIND[:TYPE][:COUNT]");
        json_int_t earlier = json_integer_value(json_object_get(counts->host_devices, kind));
        json_put(&counts->host_devices, kind, json_integer(MIN(earlier + count, MAX_COUNT)));
    }
    if (per_node) {
        TRY(read_typed_count(counts, per_node, per_node->value, &count));
        json_put(&counts->host_devices, "gpu", json_integer(count));
    }
    if (per_task)
        TRY(read_typed_count(counts, per_task, per_task->value, &counts->gpus));
    if (!total)
        return BERTH_OK;
    TRY(read_typed_count(counts, total, total->value, &count));
    if (per_task && count != (int64_t)counts->gpus * counts->tasks)
        return reader_fail(counts->reader, total,
                           "%d is not --gpus-per-task for %d task%s; give --ntasks to match", count,
                           counts->tasks, plural(counts->tasks));
    int hosts = MAX(counts->most_hosts, 1);
    if (count % counts->tasks == 0)
        counts->gpus = count / counts->tasks;
    else if (counts->least_hosts == counts->most_hosts && count % hosts == 0)
        json_put(&counts->host_devices, "gpu", json_integer(count / hosts));
    else
        return reader_fail(counts->reader, total, "%d cannot be shared evenly by the tasks or the nodes",
                           count);
    return BERTH_OK;
}

/* What is counted per node needs the same number of tasks on each. */
static berth_status even_out(struct counts *counts, const struct setting *cause)
{
    if (!counts->least_hosts && !counts->per_host && counts->tasks > 1)
        reader_warn(counts->reader,
                    arena_printf(counts->reader->arena,
                                 "--%s is for each node, so without --nodes the job gets one", cause->name));
    int hosts = counts->least_hosts ? counts->least_hosts
                : counts->per_host  ? (int)divide_up(counts->tasks, counts->per_host)
                                    : 1;
    if (counts->tasks % hosts || (counts->per_host && counts->tasks / hosts > counts->per_host))
        return reader_fail(counts->reader, cause, "is for each node, and %d tasks do not lie evenly on %d",
                           counts->tasks, hosts);
    counts->least_hosts = counts->most_hosts = hosts;
    counts->per_host = counts->tasks / hosts;
    counts->per_host_is_exact = true;
    return BERTH_OK;
}

/* Where a node's devices cannot be dealt out to its tasks, those become one task with several ranks. */
static void share_devices(struct counts *counts)
{
    json_t **document = &counts->reader->document;
    int per_host = MAX(counts->per_host, 1);
    const json_t *amount;
    const char *kind;

    json_object_foreach (counts->host_devices, kind, amount)
        if (json_integer_value(amount) % per_host)
            counts->ranks = per_host;
    counts->tasks /= counts->ranks;
    counts->per_host /= counts->ranks;
    counts->gpus = (int)MIN((int64_t)counts->gpus * counts->ranks, MAX_COUNT);
    json_object_foreach (counts->host_devices, kind, amount) {
        int each = (int)(json_integer_value(amount) * counts->ranks / per_host);

        if (word_is(kind, "gpu"))
            counts->gpus = MAX(counts->gpus, each);
        else
            json_put_in(document, "devices", kind, json_integer(each));
    }
    if (counts->gpus)
        json_put_in(document, "devices", "gpu", json_integer(counts->gpus));
}

static berth_status read_memory(struct counts *counts)
{
    const struct setting *settings[] = {flag(counts, "mem"), flag(counts, "mem-per-cpu"),
                                        flag(counts, "mem-per-gpu")};
    const int64_t times[] = {1, counts->cpus, counts->gpus};
    const struct setting *chosen = NULL;

    for (size_t i = 0; i < LENGTH(settings); i++) {
        int64_t bytes = 0;

        /* The command line's way of saying it replaces the script's. */
        if (!settings[i] || (chosen && !chosen->line && settings[i]->line))
            continue;
        if (chosen && !chosen->line == !settings[i]->line)
            return reader_fail(counts->reader, settings[i], "--%s is given too; expected one of them",
                               chosen->name);
        TRY(slurm_read_size(counts->reader, chosen = settings[i], &bytes));
        if (!times[i] || bytes > MAX_SIZE / times[i])
            return reader_fail(counts->reader, chosen, times[i] ? "more than 1P for a task" : "needs GPUs");
        counts->memory = i ? bytes * times[i] : divide_up(bytes, MAX(counts->per_host, 1));
    }
    return BERTH_OK;
}

static berth_status resolve_cpus(struct counts *counts)
{
    const struct setting *per_gpu = flag(counts, "cpus-per-gpu");
    const struct setting *per_socket = flag(counts, "ntasks-per-socket");
    int each = counts->cpus;
    int most = MAX_COUNT;

    TRY(setting_count(counts->reader, per_gpu, 1, &each));
    if (per_gpu && (!counts->gpus || flag(counts, "cpus-per-task")))
        return reader_fail(counts->reader, per_gpu, "needs GPUs, and no --cpus-per-task");
    counts->cpus = (int)MIN((int64_t)each * (per_gpu ? counts->gpus : counts->ranks), MAX_COUNT);
    TRY(setting_count(counts->reader, per_socket, 1, &most));
    if (per_socket && most < (counts->per_host ? counts->per_host : counts->tasks) * counts->ranks)
        return reader_fail(counts->reader, per_socket, "a limit below the tasks of a node is not supported");
    return BERTH_OK;
}

/* Slurm would give such a job one CPU. Without a script, nothing was written for Slurm that expects that. */
static bool takes_gpus_share(const struct counts *counts)
{
    static const char *const sizing[] = {"ntasks", "ntasks-per-node", "cpus-per-task", "cpus-per-gpu",
                                         "mem-per-cpu"};

    for (size_t i = 0; i < LENGTH(sizing); i++)
        if (flag(counts, sizing[i]))
            return false;
    return !counts->reader->batch->path && flag(counts, "gpus") && counts->gpus;
}

static void put_counts(const struct counts *counts, bool one_thread)
{
    json_t **document = &counts->reader->document;

    if (!takes_gpus_share(counts))
        json_put(document, one_thread ? "cores" : "cpus", json_integer(counts->cpus));
    if (one_thread)
        json_put(document, "smt", json_string("off"));
    json_put(document, "ranks", json_integer(counts->ranks));
    if (counts->memory)
        json_put(document, "mem", json_integer(counts->memory));
    if (counts->tasks == 1)
        return;
    json_put(document, "tasks", json_integer(counts->tasks));
    if (counts->most_hosts == 1 && counts->per_host_is_exact)
        return;
    json_put(document, "hosts",
             counts->least_hosts ? json_sprintf("%d-%d", counts->least_hosts, counts->most_hosts)
                                 : json_string("any"));
    if (counts->per_host)
        json_put(document, "tasks-per-host",
                 json_sprintf("%d-%d", counts->per_host_is_exact ? counts->per_host : 1, counts->per_host));
}

static void counts_free(struct counts *counts)
{
    json_decref(counts->host_devices);
}

berth_status read_slurm_resources(struct batch_reader *reader, const struct settings *options)
{
    static const char *const per_node[] = {"gres", "gpus-per-node", "gpus"};
    CLEANUP(counts_free)
    struct counts counts = {
        .reader = reader, .options = options, .cpus = 1, .ranks = 1, .host_devices = json_object()};
    const struct setting *cause = flag(&counts, "mem");
    bool one_thread = false;

    TRY(slurm_read_hosts(reader, options, &one_thread));
    TRY(slurm_read_rules(reader, options));
    TRY(read_tasks(&counts));
    TRY(read_devices(&counts));
    for (size_t i = 0; i < LENGTH(per_node) && !cause && json_object_size(counts.host_devices); i++)
        cause = flag(&counts, per_node[i]);
    if (cause)
        TRY(even_out(&counts, cause));
    share_devices(&counts);
    TRY(resolve_cpus(&counts));
    TRY(read_memory(&counts));
    put_counts(&counts, one_thread);
    return counts.host_devices ? BERTH_OK : fail_memory(reader->error);
}
