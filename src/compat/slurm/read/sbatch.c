/*
 * Turns the options of sbatch into a request: each component's options into a demand, that into a layout over
 * the hosts, and that into tasks.
 */
#include <string.h>

#include "compat/slurm/read/tasks.h"
#include "compat/slurm/read/values.h"
#include "util/doc/json.h"

/* Slurm only binds by these. Its counts do not change, so they become policies only where berth places. */
static berth_status read_bindings(struct batch_reader *reader, const struct settings *options)
{
    const struct setting *memory = settings_find(options, "mem-bind");
    const struct setting *gres = settings_find(options, "gres-flags");
    const struct setting *time = settings_find(options, "time");
    int64_t seconds;

    if (memory && !reader->exact && (strstr(memory->value, "local") || word_is(memory->value, "none")))
        json_put_in(&reader->document, "policy", "memory",
                    json_string(strstr(memory->value, "local") ? "restricted" : "none"));
    else if (memory && strstr(memory->value, "_mem"))
        sbatch_not_modelled(reader, memory);
    if (gres && word_is(gres->value, "disable-binding"))
        json_put_in(&reader->document, "policy", "gpu", json_string("none"));
    else if (gres && word_is(gres->value, "enforce-binding") && !reader->exact)
        json_put_in(&reader->document, "policy", "gpu", json_string("restricted"));
    else if (gres)
        sbatch_not_modelled(reader, gres);
    if (!time)
        return BERTH_OK;
    TRY(slurm_read_time(reader, time, &seconds));
    json_put(&reader->document, "time", seconds ? json_integer(seconds) : json_string("forever"));
    return BERTH_OK;
}

/* Slurm would give such a job one CPU. Without a script, nothing was written for Slurm that expects that. */
static bool takes_gpus_share(const struct batch *batch, const struct settings *options)
{
    static const char *const sizing[] = {"ntasks",       "ntasks-per-node", "ntasks-per-gpu", "cpus-per-task",
                                         "cpus-per-gpu", "mem-per-cpu",     "exclusive"};

    for (size_t i = 0; i < LENGTH(sizing); i++)
        if (settings_find(options, sizing[i]))
            return false;
    return !batch->path && settings_find(options, "gpus") &&
           !word_is(settings_find(options, "gpus")->value, "0");
}

static void put_host_counts(struct batch_reader *reader, const struct layout *layout, bool loose,
                            int per_host)
{
    const struct demand *demand = layout->demand;

    if (loose ? demand->tasks == 1 : layout->count == 1)
        return;
    json_put(&reader->document, "hosts",
             !loose               ? json_integer(layout->count)
             : demand->most_hosts ? json_sprintf("%d-%d", demand->least_hosts, demand->most_hosts)
                                  : json_string("any"));
    if (!loose || demand->tasks_per_host)
        json_put(&reader->document, "tasks-per-host",
                 loose ? json_sprintf("1-%d", demand->tasks_per_host) : json_integer(per_host));
}

static bool has_unlike_hosts(const struct batch_reader *reader, const struct layout *layout)
{
    for (int i = 0; reader->exact && !layout->refusal && i < cluster_size(reader->machine); i++)
        if (layout->eligible[i] && cluster_host(reader->machine, i)->model != layout->shares->host->model)
            return true;
    return false;
}

static bool uses_one_model(const struct layout *layout)
{
    for (int i = 1; i < layout->count; i++)
        if (layout->shares[i].host->model != layout->shares->host->model)
            return false;
    return true;
}

static void put_component(struct batch_reader *reader, const struct layout *layout)
{
    const struct demand *demand = layout->demand;
    bool by_rank = !reader->batch->rules_per_host &&
                   (!demand->required.count || demand->required.count >= layout->count);
    bool loose = by_rank && !reader->exact && layout_is_loose(layout);
    bool unlike = has_unlike_hosts(reader, layout);
    bool mixed = unlike && !uses_one_model(layout);
    json_t *entries = json_array();

    by_rank &= loose || (!mixed && layout_divides(layout, reader->exact));
    if (by_rank)
        json_push(&entries, layout_rank_entry(layout));
    else
        layout_add_host_entries(reader, layout, mixed, &entries);
    layout_put_hosts(reader, layout, unlike && !mixed ? layout->shares->host : NULL, &reader->document);
    reader_put_tasks(reader, entries);
    put_host_counts(reader, layout, loose, by_rank ? layout->shares->tasks : 1);
}

/* Slurm starts a heterogeneous job once each component can have hosts of its own. */
static void put_components(struct batch_reader *reader, const struct layout *layouts, int count)
{
    json_t *entries = json_array();
    int hosts = 0;

    for (const struct layout *layout = layouts; layout < layouts + count; layout++) {
        layout_add_host_entries(reader, layout, true, &entries);
        hosts += layout->count;
    }
    json_put(&reader->document, "tasks", entries);
    json_put(&reader->document, "hosts", json_integer(hosts));
    json_put(&reader->document, "tasks-per-host", json_integer(1));
}

/* berth's own --partition and --host-has narrow the hosts, and a cluster may have a default partition. */
static berth_status lay_out(struct batch_reader *reader, const struct settings *options, bool *taken,
                            struct layout *layout)
{
    const berth_machine *machine = reader->machine;
    struct demand *demand = arena_new(reader->arena, struct demand);
    struct host_filter *filter = NULL;

    if (!demand)
        return fail_memory(reader->error);
    TRY(demand_read(reader, options, demand));
    if (machine) {
        TRY(host_filter_read(reader->request->directives, reader->arena, &filter, reader->error));
        TRY(host_filter_read(reader->request->flags, reader->arena, &filter, reader->error));
    }
    if (filter && filter->partitions.count)
        demand->partitions = filter->partitions;
    if (machine && !demand->partitions.count && machine->settings.default_name)
        strings_add(reader->arena, &demand->partitions, machine->settings.default_name);
    layout_find(reader, demand, filter, taken, layout);
    if (!layout->refusal && layout->count > 1 && !demand->tasks_per_host && !reader->arena->failed &&
        share_is_raised(layout, &layout->shares[layout->count - 1]))
        reader_warn_for_machine(
            reader, "MaxMemPerCPU adds CPUs for its memory, and Slurm may add others than the plan");
    /* berth's own flags may have made the job smaller than its options say. */
    if (layout->refusal && !reader->resolution->refusal && !request_has_rules(reader->request)) {
        reader->resolution->refusal = arena_shown(reader->arena, layout->refusal);
        reader->resolution->status = layout->status;
    }
    return reader->arena->failed ? fail_memory(reader->error) : BERTH_OK;
}

berth_status read_sbatch(struct batch_reader *reader, const struct words *words)
{
    struct sbatch_options options;

    reader->batch->whole_environment = true;
    TRY(sbatch_options_read(reader, words, &options));
    if (!reader->batch->errors)
        reader->batch->join = JOIN_TO_OUTPUT;
    struct layout *layouts = arena_array(reader->arena, struct layout, options.count);
    bool *taken = arena_array(reader->arena, bool, reader->machine ? cluster_size(reader->machine) : 1);
    if (reader->arena->failed)
        return fail_memory(reader->error);
    reader->batch->takes_gpus_share = takes_gpus_share(reader->batch, options.components);
    reader->exact &= !reader->batch->takes_gpus_share;
    TRY(read_bindings(reader, options.components));
    for (int i = 0; i < options.count; i++)
        TRY(lay_out(reader, &options.components[i], taken, &layouts[i]));
    if (options.count > 1)
        put_components(reader, layouts, options.count);
    else
        put_component(reader, layouts);
    if (reader->batch->takes_gpus_share) {
        json_object_del(reader->document, "cpus");
        json_object_del(reader->document, "cores");
        if (!layouts->demand->mem_stated)
            json_object_del(reader->document, "mem");
    }
    return BERTH_OK;
}
