#include "compat/slurm/read/tasks.h"

#include <string.h>

#include "util/doc/json.h"

static bool is_whole(const struct layout *layout)
{
    return layout->demand->exclusive || layout->partition->unit == ALLOCATES_HOSTS;
}

static bool are_alike(const struct share *one, const struct share *other)
{
    return one->tasks == other->tasks && one->cpus == other->cpus && one->cores == other->cores &&
           one->mem == other->mem && memcmp(one->devices, other->devices, sizeof one->devices) == 0;
}

static int total_tasks(const struct layout *layout)
{
    int64_t total = 0;

    for (int i = 0; i < layout->count; i++)
        total += layout->shares[i].tasks;
    return (int)MIN(total, MAX_COUNT);
}

bool layout_is_loose(const struct layout *layout)
{
    const struct demand *demand = layout->demand;

    for (int i = 0; i < demand->gres_count; i++)
        if (!demand->gres[i].per_task || demand->gres[i].per_host)
            return false;
    return demand->tasks && demand->tasks <= MAX_TASKS && !demand->tasks_per_socket &&
           !demand->mem_per_host && !demand->whole_memory && !demand->required.count && !is_whole(layout) &&
           demand->tasks != (int64_t)demand->tasks_per_host * MAX(demand->least_hosts, 1) &&
           (demand->mem_stated || (!layout->partition->whole_memory && !layout->partition->mem_per_host));
}

static int cpus_per_rank(const struct layout *layout)
{
    const struct share *share = layout->shares;
    int64_t gpus = 0;

    for (int i = 0; i < layout->demand->gres_count; i++)
        gpus += gres_is_gpu(&layout->demand->gres[i]) ? share->devices[i] : 0;
    return (int)MIN(
        MAX(MAX(layout->demand->cpus_per_task, 1), layout->demand->cpus_per_gpu * gpus / share->tasks),
        MAX_COUNT);
}

bool layout_divides(const struct layout *layout, bool exact)
{
    const struct demand *demand = layout->demand;
    const struct share *share = layout->shares;

    for (int i = 1; i < layout->count; i++)
        if (!are_alike(share, &layout->shares[i]))
            return false;
    for (int i = 0; i < demand->gres_count; i++)
        if (share->devices[i] % share->tasks)
            return false;
    if (total_tasks(layout) > MAX_TASKS || share->sockets)
        return false;
    if (is_whole(layout))
        return !exact && (demand->tasks || demand->cpus_per_task);
    int threads = share_threads(layout, share->host);
    return !exact || (!(share->mem / BASE_PAGE % share->tasks) && !(cpus_per_rank(layout) % threads) &&
                      share->cores == (int64_t)share->tasks * cpus_per_rank(layout) / threads);
}

static bool uses_one_thread(const struct layout *layout, const berth_machine *host)
{
    return layout->demand->threads == 1 || (host && host->threads > 1 && share_threads(layout, host) == 1);
}

static void put_devices(const struct layout *layout, const struct share *share, int parts, json_t **task)
{
    const berth_machine *host = share->host;
    /* Slurm gives a job that has a host to itself all the GPUs, whichever it asked for. */
    bool all_gpus = host && host->gpu_count && is_whole(layout) && parts == 1;
    char selector[2 * (MAX_NAME_LENGTH + 1)];

    if (all_gpus)
        json_put_in(task, "devices", "gpu",
                    json_integer(share_devices(&(struct gres_demand){.kind = "gpu"}, host)));
    for (int i = 0; i < layout->demand->gres_count; i++) {
        const struct gres_demand *gres = &layout->demand->gres[i];
        bool by_property =
            gres->type &&
            (!host || (!host_has_gpu_models(host) && strings_find(&host->properties, gres->type) != NONE));
        bool typed = gres->type && !by_property;

        snprintf(selector, sizeof selector, "%s%s%s", gres->kind, typed ? ":" : "", typed ? gres->type : "");
        if (!all_gpus || !gres_is_gpu(gres))
            json_put_in(task, "devices", selector, json_integer(share->devices[i] / parts));
        if (by_property)
            json_add_property(task, gres->type);
    }
}

/* One of `parts` equal parts of a share, but for its CPUs. */
static json_t *entry_for(const struct layout *layout, const struct share *share, int parts)
{
    json_t *task = json_pack("{si}", "ranks", share->tasks / parts);

    if (share->mem)
        json_put(&task, "mem", json_integer(MAX(share->mem / parts / BASE_PAGE, 1) * BASE_PAGE));
    if (is_whole(layout))
        json_put(&task, "exclusive", json_string("host"));
    put_devices(layout, share, parts, &task);
    return task;
}

json_t *layout_rank_entry(const struct layout *layout)
{
    const struct share *share = layout->shares;
    const berth_machine *host = share->host;
    json_t *task = entry_for(layout, share, share->tasks);
    int cpus = cpus_per_rank(layout);
    bool one_thread = uses_one_thread(layout, host);

    json_put(&task, "tasks", json_integer(total_tasks(layout)));
    json_put(&task, one_thread ? "cores" : "cpus", json_integer(cpus));
    if (layout->demand->mem_per_cpu && cpus % share_threads(layout, host))
        json_put(&task, "mem", json_integer(MIN(layout->demand->mem_per_cpu, MAX_SIZE / cpus) * cpus));
    /* Each task has cores of its own, unless they fit only as Slurm packs them. */
    if (one_thread)
        json_put(&task, "smt", json_string("off"));
    else if (host && share->tasks * divide_up(cpus, host->threads) > host->core_count)
        json_put(&task, "smt", json_string("share"));
    return task;
}

static json_t *host_entry(const struct layout *layout, const struct share *share)
{
    json_t *task = entry_for(layout, share, 1);
    bool one_thread = uses_one_thread(layout, share->host);
    int count = one_thread ? share->cores : share->cpus;

    json_put(&task, one_thread ? "cores" : "cpus", json_integer(count));
    if (one_thread)
        json_put(&task, "smt", json_string("off"));
    else if (share->host && count != share->cores * share->host->threads)
        json_put(&task, "smt", json_string("share"));
    if (share->sockets && !(count % share->sockets) &&
        (count != share->cores * share_threads(layout, share->host) || !(share->cores % share->sockets)) &&
        !is_whole(layout))
        json_put(&task, "sockets", json_integer(share->sockets));
    return task;
}

static bool is_required(const struct layout *layout, const struct share *share)
{
    return share - layout->shares < layout->demand->required.count;
}

static bool share_an_entry(const struct layout *layout, const struct share *one, const struct share *other)
{
    return are_alike(one, other) && is_required(layout, one) == is_required(layout, other) &&
           (!one->host || one->host->model == other->host->model);
}

void layout_add_host_entries(const struct batch_reader *reader, const struct layout *layout, bool names_hosts,
                             json_t **entries)
{
    const struct share *end = layout->shares + layout->count;

    for (const struct share *share = layout->shares, *next; share < end; share = next) {
        json_t *task = host_entry(layout, share);
        struct strings names = {0};

        for (next = share; next < end && share_an_entry(layout, share, next); next++)
            if (next->host)
                strings_add(reader->arena, &names, next->host->name);
        json_put(&task, "tasks", json_integer(next - share));
        if (names.count && (names_hosts || is_required(layout, share)))
            json_put_in(&task, "host-has", "name", json_strings(&names));
        json_push(entries, task);
    }
}

static void put_minimum(json_t **json, const char *key, int least)
{
    if (least > 1)
        json_put_in(json, "host-has", key, json_sprintf("%d-", least));
}

void layout_put_hosts(const struct batch_reader *reader, const struct layout *layout,
                      const berth_machine *like, json_t **json)
{
    const struct demand *demand = layout->demand;
    bool has_choice = demand->constraint && strpbrk(demand->constraint, "|([");
    struct strings names = {0};

    put_minimum(json, "sockets", demand->sockets);
    put_minimum(json, "cores-per-socket", demand->cores);
    put_minimum(json, "threads-per-core", demand->threads);
    put_minimum(json, "cpus", demand->least_cpus);
    for (char *rest = arena_string(reader->arena, has_choice ? NULL : demand->constraint); rest;)
        json_add_property(json, strsep(&rest, "&,"));
    if (demand->partitions.count)
        json_put(json, "partition",
                 reader->exact && !layout->refusal ? json_word(layout->partition_name)
                                                   : json_strings(&demand->partitions));
    for (int i = 0; layout->eligible && i < cluster_size(reader->machine); i++)
        if (layout->eligible[i] && (!like || cluster_host(reader->machine, i)->model == like->model))
            strings_add(reader->arena, &names, cluster_host(reader->machine, i)->name);
    if (demand->required.count >= layout->count)
        json_put_in(json, "host-has", "name", json_strings(&demand->required));
    else if (names.count && (like || has_choice || demand->excluded.count))
        json_put_in(json, "host-has", "name", json_strings(&names));
}
