/* What a job says beside its resources, as options of sbatch. */
#include <inttypes.h>
#include <string.h>

#include "compat/batch/convert.h"
#include "util/duration.h"

static void add_text(struct conversion *conversion, const char *option, const char *value)
{
    if (value)
        conversion_add_option(conversion, "%s=%s", option, value);
}

/*
 * In a file's name, % is sbatch's. Torque puts its own variables there, a host before it, or only a
 * folder.
 */
static void add_file(struct conversion *conversion, const char *option, const char *path, char letter)
{
    static const char *const variables[][2] = {{"${PBS_JOBID}", "%j"},   {"$PBS_JOBID", "%j"},
                                               {"${PBS_JOBNAME}", "%x"}, {"$PBS_JOBNAME", "%x"},
                                               {"${PBS_ARRAYID}", "%a"}, {"$PBS_ARRAYID", "%a"}};
    berth_dialect dialect = conversion->batch->dialect;
    bool pbs = dialect == BERTH_DIALECT_PBS;
    struct strbuf name = {0};

    if (pbs && path && path[strcspn(path, ":/")] == ':') {
        conversion_lose(conversion, "the host in %s", path);
        path = strchr(path, ':') + 1;
    }
    if (path && dialect != BERTH_DIALECT_SLURM && strchr(path, '\\'))
        conversion_lose(conversion, "the backslash in %s", path);
    for (const char *at = path; at && *at;) {
        size_t known = 0;

        while (known < LENGTH(variables) &&
               !(pbs && strncmp(at, variables[known][0], strlen(variables[known][0])) == 0))
            known++;
        if (known < LENGTH(variables))
            strbuf_add(&name, variables[known][1]);
        else
            strbuf_append(&name, *at == '%' ? "%%" : at,
                          *at == '%' && dialect != BERTH_DIALECT_SLURM ? 2 : 1);
        at += known < LENGTH(variables) ? strlen(variables[known][0]) : 1;
    }
    if (pbs && letter && (!name.length || name.data[name.length - 1] == '/'))
        strbuf_printf(&name, "%%x.%c%s", letter, conversion->batch->array ? "%A-%a" : "%j");
    conversion_add_text(conversion, option, &name);
}

static void add_files(struct conversion *conversion)
{
    const struct batch *batch = conversion->batch;

    add_text(conversion, "--chdir", batch->dir);
    add_file(conversion, "--input", batch->input, '\0');
    if (batch->join == JOIN_TO_ERRORS)
        add_file(conversion, "--output", batch->errors, 'e');
    else
        add_file(conversion, "--output", batch->output, 'o');
    if (batch->join == JOIN_NONE)
        add_file(conversion, "--error", batch->errors, 'e');
}

static void add_mail(struct conversion *conversion)
{
    static const char *const events[][2] = {{"a", "FAIL"}, {"f", "FAIL"}, {"b", "BEGIN"}, {"e", "END"}};
    const char *when = conversion->batch->mail_when;
    struct strbuf list = {0};

    add_text(conversion, "--mail-user", conversion->batch->mail_to);
    for (size_t i = 0; when && i < LENGTH(events); i++) {
        if (strstr(when, events[i][0]) && !strstr(strbuf_string(&list), events[i][1])) {
            strbuf_separate(&list, 0, ",");
            strbuf_add(&list, events[i][1]);
        }
    }
    conversion_add_text(conversion, "--mail-type", &list);
}

void sbatch_add_time(struct conversion *conversion, int64_t limit)
{
    int64_t seconds = limit == FOREVER ? 0 : divide_up(limit, 1000);

    conversion_add_option(conversion, "--time=%" PRId64 ":%02d:%02d", seconds / 3600,
                          (int)(seconds / 60 % 60), (int)(seconds % 60));
}

/* PBS sites charge a job to whichever of these three they use. */
static void add_account(struct conversion *conversion)
{
    const struct batch *batch = conversion->batch;

    add_text(conversion, "--account",
             batch->account   ? batch->account
             : batch->project ? batch->project
                              : batch->group);
    if (batch->account)
        add_text(conversion, "--wckey", batch->project);
    if (batch->group && (batch->account || batch->project))
        conversion_lose(conversion, "-W group_list beside an account or a project");
}

void sbatch_add_running(struct conversion *conversion)
{
    const struct batch *batch = conversion->batch;
    const struct job_spec *spec = &conversion->spec;

    if (spec->time_stated)
        sbatch_add_time(conversion, spec->time);
    add_text(conversion, "--job-name", batch->name);
    add_files(conversion);
    add_account(conversion);
    add_text(conversion, "--qos", batch->qos);
    add_text(conversion, "--array", batch->array);
    add_mail(conversion);
    if (batch->hold)
        conversion_add_option(conversion, "--hold");
    if (batch->no_rerun)
        conversion_add_option(conversion, "--no-requeue");
    for (int i = 0; i < batch->sbatch_options.count; i++)
        conversion_add_option(conversion, "%s", batch->sbatch_options.item[i]);
    if (batch->depend)
        conversion_lose(conversion, "-W depend, which names jobs of PBS");
    if (batch->start_time)
        conversion_lose(conversion, "-a; give sbatch --begin");
    if (batch->priority)
        conversion_lose(conversion, "-p; give sbatch --nice");
    if (spec->prefer_for)
        conversion_lose(conversion, "prefer-for");
}
