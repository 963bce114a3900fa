/* Completes the options of a job in Slurm's terms, so that Slurm waits until berth's rules can hold. */
#include <inttypes.h>
#include <string.h>

#include "compat/slurm/submit/component.h"

static bool has_any(const struct written_job *written, const char *const *keys)
{
    for (; *keys; keys++)
        if (request_flag(written->request, *keys))
            return true;
    return false;
}

static bool has_own_count(const struct written_job *written)
{
    return has_any(written, (const char *const[]){"cores", "cpus", "slots", "cpu-list", "sockets",
                                                  "cores-per-socket", "smt", "ranks", NULL});
}

bool written_is_resized(const struct written_job *written)
{
    return has_own_count(written) ||
           has_any(written,
                   (const char *const[]){"tasks", "hosts", "tasks-per-host", "mem", "devices", NULL});
}

static void add_tasks(const struct component *component, const struct shape_query *shaping)
{
    const struct written_job *written = component->submission->written;
    const struct demand *demand = &written->demand;
    struct conversion *conversion = component->conversion;
    int hosts = component->host_count;

    if (!shaping->open_hosts && (demand->least_hosts != hosts || demand->most_hosts != hosts))
        conversion_add_option(conversion, "--nodes=%d", hosts);
    /* sbatch would otherwise work it out from the sockets and cores. */
    if (!settings_find(written->options.components, "ntasks") || demand->tasks != hosts * shaping->ranks)
        conversion_add_option(conversion, "--ntasks=%d", hosts * shaping->ranks);
    if (!shaping->open_hosts && demand->tasks_per_host != shaping->ranks)
        conversion_add_option(conversion, "--ntasks-per-node=%d", shaping->ranks);
}

static void add_cores(const struct component *component, const struct shape_query *shaping)
{
    const struct written_job *written = component->submission->written;
    const struct demand *demand = &written->demand;
    const struct slurm_shape *shape = &shaping->shape;
    struct conversion *conversion = component->conversion;
    int sockets = MAX(shape->sockets, 1);
    int cpus = sockets * shape->cores * MAX(shape->threads, 1);
    bool even = shape->tasks * sockets == shaping->ranks;
    int each = MAX(demand->cpus_per_task, 1);
    int needed = even ? slurm_shape_cpus_per_task(shape) : cpus / shaping->ranks;

    /* Slurm does not heed --mincpus beside a number of tasks, so only this option can ask for more cores. */
    if (needed > each && !has_own_count(written))
        submission_warn(
            component->submission,
            "its rules need %d cores on each host, so --cpus-per-task becomes %d; each task still runs on %d",
            slurm_shape_cores(shape), needed, each);
    if (needed > each || has_own_count(written))
        conversion_add_option(conversion, "--cpus-per-task=%d", needed);
    /* Also beside a --hint, which --cores-per-socket cancels from Slurm 25.11. */
    if (!shape->threads && !settings_find(written->options.components, "threads-per-core"))
        conversion_add_option(conversion, "--threads-per-core=1");
    if (sockets > MAX(demand->sockets, 1))
        conversion_add_option(conversion, "--sockets-per-node=%d", sockets);
    if (sockets > 1 && even && !demand->tasks_per_socket)
        conversion_add_option(conversion, "--ntasks-per-socket=%d", shape->tasks);
    if (shape->sockets && shape->cores > demand->cores)
        conversion_add_option(conversion, "--cores-per-socket=%d", shape->cores);
    if (shape->mem && (request_flag(written->request, "mem") || (!demand->mem_per_host && needed > each)))
        conversion_add_option(conversion, "--mem=%" PRId64 "M", divide_up(shape->mem, MIB));
}

/* sbatch keeps only the last --gres, so berth's has to repeat the job's own. */
static void add_devices(const struct component *component, const struct shape_query *shaping,
                        const struct job_spec *host_spec)
{
    const struct written_job *written = component->submission->written;
    const struct setting *own = settings_find(written->options.components, "gres");
    const struct doc *flags[] = {doc_get(written->request->directives, "devices"),
                                 doc_get(written->request->flags, "devices")};
    bool with_gpus = false;
    struct strbuf gres = {0};

    for (size_t i = 0; i < LENGTH(flags); i++)
        doc_foreach (item, flags[i])
            with_gpus |= strcasestr(item->text, "gpu") != NULL;
    if (strbuf_add_gres(&gres, "", shaping, host_spec, with_gpus))
        conversion_add_option(component->conversion, "--gres-flags=enforce-binding");
    const char *added = arena_printf(component->arena, ",%s", strbuf_string(&gres));
    for (char *rest = arena_string(component->arena, own && gres.length ? own->value : NULL);
         rest && added;) {
        const char *entry = strsep(&rest, ",");
        const char *kind = arena_printf(component->arena, ",%.*s:", (int)strcspn(entry, ":"), entry);

        if (kind && !strstr(added, kind))
            strbuf_printf(&gres, ",%s", entry);
    }
    conversion_add_text(component->conversion, "--gres", &gres);
}

void written_add_shape(const struct component *component, const struct shape_query *shaping,
                       const struct job_spec *host_spec)
{
    const struct written_job *written = component->submission->written;
    const struct setting *distribution = settings_find(written->options.components, "distribution");

    add_tasks(component, shaping);
    if (!shaping->shape.whole_host)
        add_cores(component, shaping);
    else if (!written->demand.exclusive)
        conversion_add_option(component->conversion, "--exclusive");
    /* Its first part deals tasks out to hosts, and stays. The second picks their cores. */
    if (!distribution || !strchr(distribution->value, ':'))
        conversion_add_option(component->conversion, "--distribution=%.*s:block%s",
                              distribution ? (int)strcspn(distribution->value, ",") : (int)strlen("block"),
                              distribution ? distribution->value : "block",
                              distribution ? strchrnul(distribution->value, ',') : "");
    add_devices(component, shaping, host_spec);
}
