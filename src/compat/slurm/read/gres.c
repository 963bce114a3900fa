/* The GPUs and other generic resources that a job asks for. */
#include <string.h>

#include "compat/slurm/read/demand.h"

enum scope { PER_HOST, PER_SOCKET, PER_TASK, TOTAL };

/* NULL if there are too many. */
static struct gres_demand *entry_for(struct demand *demand, const char *kind, const char *type)
{
    for (struct gres_demand *gres = demand->gres; gres < demand->gres + demand->gres_count; gres++)
        if (word_is(gres->kind, kind) && word_is(gres->type ? gres->type : "", type ? type : ""))
            return gres;
    if (demand->gres_count == MAX_GRES_KINDS)
        return NULL;
    demand->gres[demand->gres_count] = (struct gres_demand){.kind = kind, .type = type};
    return &demand->gres[demand->gres_count++];
}

static bool is_kind_of_device(const berth_machine *machine, const char *kind)
{
    for (int i = 0; i < machine->model_count; i++)
        if (is_kind_of_device(machine->models[i], kind))
            return true;
    return strings_find(&machine->kinds, kind) != NONE;
}

/* `text` is [TYPE:]COUNT, or TYPE for one, or NULL. */
static berth_status add_entry(const struct batch_reader *reader, const struct setting *setting,
                              enum scope scope, const char *kind, char *text, struct demand *demand)
{
    bool typed = text && (strchr(text, ':') || text[strspn(text, "0123456789")]);
    const char *type = typed ? strsep(&text, ":") : NULL;
    int count = 1;

    if (!word_is_name(kind) || (type && !word_is_name(type)))
        return reader_expected(reader, setting, "KIND[:TYPE][:COUNT]");
    /* Sites count licences, scratch space and shares of a GPU in this way too. */
    if (!word_is(kind, "gpu") && !(reader->machine && is_kind_of_device(reader->machine, kind))) {
        sbatch_not_modelled(reader, &(struct setting){"--", "gres", kind, 0});
        return BERTH_OK;
    }
    TRY(setting_count(reader, text ? &(struct setting){"--", setting->name, text, setting->line} : NULL, 0,
                      &count));
    struct gres_demand *gres = count ? entry_for(demand, kind, type) : NULL;
    if (count && !gres)
        return reader_fail(reader, setting, "more than %d kinds of resource", MAX_GRES_KINDS);
    if (gres)
        *(scope == TOTAL      ? &gres->total
          : scope == PER_TASK ? &gres->per_task
                              : &gres->per_host) =
            (int)MIN((int64_t)count * (scope == PER_SOCKET ? demand->sockets : 1), MAX_COUNT);
    return BERTH_OK;
}

static berth_status read_list(const struct batch_reader *reader, const struct setting *setting,
                              enum scope scope, struct demand *demand)
{
    if (!setting || word_is(setting->value, "none"))
        return BERTH_OK;
    if (scope == PER_SOCKET && !demand->sockets)
        return reader_fail(reader, setting, "needs --sockets-per-node");
    for (char *rest = arena_string(reader->arena, setting->value); rest;) {
        char *entry = strsep(&rest, ",");

        if (strncmp(entry, "gres/", strlen("gres/")) == 0 || strncmp(entry, "gres:", strlen("gres:")) == 0)
            entry += strlen("gres/");
        const char *kind = word_is(setting->name, "gres") ? strsep(&entry, ":") : "gpu";
        TRY(add_entry(reader, setting, scope, kind, entry, demand));
    }
    return BERTH_OK;
}

/* Either of the counts of tasks and of GPUs may follow from the other. */
static berth_status relate_to_tasks(const struct batch_reader *reader, const struct settings *options,
                                    struct demand *demand)
{
    const struct setting *per_gpu = settings_find(options, "ntasks-per-gpu");
    struct gres_demand *gpus = NULL;
    int each = 0;

    for (int i = 0; i < demand->gres_count; i++)
        gpus = gres_is_gpu(&demand->gres[i]) ? &demand->gres[i] : gpus;
    TRY(setting_count(reader, per_gpu, 1, &each));
    if (each && gpus && gpus->per_task)
        return reader_fail(reader, per_gpu, "--gpus-per-task is given too; expected one of them");
    if (each && gpus && demand->tasks)
        sbatch_not_modelled(reader, per_gpu);
    if (each && !gpus && demand->tasks && (gpus = entry_for(demand, "gpu", NULL)))
        gpus->total = (int)divide_up(demand->tasks, each);
    if (!gpus) {
        const struct setting *needy = per_gpu ? per_gpu : settings_find(options, "cpus-per-gpu");

        needy = demand->mem_per_gpu ? settings_find(options, "mem-per-gpu") : needy;
        return needy ? reader_fail(reader, needy, "needs GPUs") : BERTH_OK;
    }
    int64_t total = gpus->total ? gpus->total : (int64_t)gpus->per_host * MAX(demand->least_hosts, 1);
    if (!demand->tasks && (each || (gpus->per_task && total)))
        demand->tasks = (int)MIN(each ? total * each : divide_up(total, gpus->per_task), MAX_COUNT);
    if (gpus->per_task && gpus->total && gpus->total != (int64_t)gpus->per_task * demand->tasks)
        return reader_fail(reader, settings_find(options, "gpus"),
                           "%d is not --gpus-per-task for %d task%s; give --ntasks to match", gpus->total,
                           demand->tasks, plural(demand->tasks));
    if (gpus->per_task)
        gpus->total = 0;
    if (gpus->per_host && gpus->total) {
        demand->least_hosts = demand->most_hosts = (int)divide_up(gpus->total, gpus->per_host);
        gpus->total = 0;
    }
    return BERTH_OK;
}

berth_status demand_read_gres(const struct batch_reader *reader, const struct settings *options,
                              struct demand *demand)
{
    static const char *const names[] = {[PER_HOST] = "gpus-per-node",
                                        [PER_SOCKET] = "gpus-per-socket",
                                        [PER_TASK] = "gpus-per-task",
                                        [TOTAL] = "gpus"};

    TRY(read_list(reader, settings_find(options, "gres"), PER_HOST, demand));
    for (int scope = PER_HOST; scope <= TOTAL; scope++)
        TRY(read_list(reader, settings_find(options, names[scope]), (enum scope)scope, demand));
    return relate_to_tasks(reader, options, demand);
}
