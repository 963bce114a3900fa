/* Past jobs, as a table or as JSON. */
#include <math.h>

#include "report/cpu_use.h"
#include "report/report.h"
#include "report/table.h"
#include "util/doc/json.h"

static json_t *number_or_null(int64_t number)
{
    return number == NONE ? json_null() : json_integer(number);
}

static berth_status add_json(void *array, const struct past_job *job, berth_error *error)
{
    const struct cpu_use use = cpu_use_of(job);
    double efficiency = cpu_use_efficiency(&use);
    json_t *json = past_job_to_json(job);

    put_owner(&json, job->grant.uid, job->grant.created, job->grant.command);
    json_put(&json, "ended", json_string(utc_time(job->ended).text));
    json_put(&json, "outcome", json_string(outcome_name(job->outcome)));
    json_put(&json, "exit_status", number_or_null(job->exit_status));
    json_put(&json, "peak_memory", number_or_null(job->peak_memory));
    json_put(&json, "cpu_time", job->cpu_time ? json_real(use.used) : json_null());
    json_put(&json, "efficiency", efficiency < 0 ? json_null() : json_real(round(efficiency * 1000) / 1000));
    return json_array_append_new(array, json) == 0 ? BERTH_OK : fail_memory(error);
}

struct listing {
    struct table table;
    struct cpu_use_by_user users;
};

static void put_cpu_use(struct table *table, const struct cpu_use *use)
{
    if (use->used >= 60)
        strbuf_add_age(&table->cell, llround(use->used));
    else if (use->used > 0)
        strbuf_printf(&table->cell, "%ss", decimal_text(use->used, 1).text);
    table_next(table);
    if (cpu_use_efficiency(use) >= 0)
        strbuf_printf(&table->cell, "%ld%%", lround(100 * cpu_use_efficiency(use)));
    table_next(table);
}

static void add_users(struct strbuf *text, const struct cpu_use_by_user *users)
{
    static const char *const headings[] = {"USER", "JOBS", "CPU-TIME", "EFFICIENCY", NULL};
    struct table table = {0};

    table_head(&table, headings);
    for (int i = 0; i < users->count; i++) {
        table_put(&table, user_name(users->item[i].uid).text);
        table_put(&table, number_text(users->item[i].jobs).text);
        put_cpu_use(&table, &users->item[i]);
    }
    strbuf_add(text, "\n");
    table_finish(&table, text);
}

static berth_status add_row(void *context, const struct past_job *job, berth_error *error)
{
    struct listing *listing = context;
    struct table *table = &listing->table;
    const struct cpu_use use = cpu_use_of(job);
    const struct grant *grant = &job->grant;
    static const struct task_alloc nothing;
    bool has_run = past_job_has_run(job);
    const struct task_alloc *total = has_run ? placement_total(&grant->placement, &table->arena) : &nothing;
    const char *unknown = has_run ? "?" : "";

    if (!total)
        return fail_memory(error);
    table_put(table, grant->name);
    table_put(table, user_name(grant->uid).text);
    table_put(table, utc_time(grant->created).text);
    if (has_run)
        strbuf_add_age(&table->cell, job->ended - grant->created);
    table_next(table);
    table_put(table, outcome_name(job->outcome));
    table_put(table, job->exit_status == NONE ? unknown : number_text(job->exit_status).text);
    table_put(table, idset_shortstr(&total->cpus).text);
    table_put(table, idset_shortstr(&total->home).text);
    table_put(table,
              task_alloc_bytes(total, NONE, 0) ? size_rounded(task_alloc_bytes(total, NONE, 0)).text : "");
    table_put(table, job->peak_memory == NONE ? unknown : size_rounded(job->peak_memory).text);
    put_cpu_use(table, &use);
    table_put(table, grant->command ? grant->command : "");
    return cpu_use_add(&listing->users, job, error);
}

static berth_status add_as_json(struct strbuf *text, history_source *read, void *source, berth_error *error)
{
    json_auto_t *jobs = json_array();

    TRY(read(source, add_json, jobs, error));
    strbuf_add_json(text, TAKE(jobs));
    strbuf_add(text, "\n");
    return BERTH_OK;
}

static berth_status add_as_table(struct strbuf *text, history_source *read, void *source, berth_error *error)
{
    static const char *const headings[] = {"NAME",     "USER",       "STARTED", "RAN",    "OUTCOME",
                                           "STATUS",   "CPUS",       "HOME",    "MEMORY", "PEAK",
                                           "CPU-TIME", "EFFICIENCY", "COMMAND", NULL};
    struct listing listing = {0};

    table_head(&listing.table, headings);
    berth_status status = read(source, add_row, &listing, error);
    bool empty = listing.table.cells.count == listing.table.columns;
    table_finish(&listing.table, text);
    if (listing.users.count)
        add_users(text, &listing.users);
    cpu_use_by_user_free(&listing.users);
    if (empty) {
        strbuf_clear(text);
        strbuf_add(text, "no past jobs\n");
    }
    return status;
}

berth_status report_history(history_source *read, void *source, berth_format format, char **text,
                            berth_error *error)
{
    CLEANUP(strbuf_free) struct strbuf lines = {0};

    *text = NULL;
    TRY((format == BERTH_FORMAT_JSON ? add_as_json : add_as_table)(&lines, read, source, error));
    return strbuf_take(&lines, text, error);
}

static berth_status read_ledger(void *source, history_visitor *visit, void *context, berth_error *error)
{
    berth_ledger *ledger = source;

    return ledger->ops->history(ledger, NULL, visit, context, error);
}

berth_status berth_ledger_history(berth_ledger *ledger, berth_format format, char **text, berth_error *error)
{
    return report_history(read_ledger, ledger, format, text, error);
}
