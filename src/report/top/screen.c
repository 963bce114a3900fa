/* A sample, as a screen of 80 columns and as JSON. */
#include <math.h>
#include <stdio.h>

#include "host/pages/pages.h"
#include "report/cpu_use.h"
#include "report/top/top.h"
#include "util/doc/json.h"

enum { CORES_PER_ROW = 32 };

static char letter_of(int grant)
{
    return (char)(grant < (int)strlen(grant_letters) ? grant_letters[grant] : '*');
}

/* Pads or cuts it to so many columns. A character beyond ASCII is taken for two, which it may be. */
static void add_cell(struct strbuf *text, const char *string, int width)
{
    const char *end = string;
    int used = 0;

    for (int next; *end && (next = used + ((*end & 0xf0) >= 0xe0 ? 2 : 1)) <= width; used = next)
        for (end++; (*end & 0xc0) == 0x80;)
            end++;
    strbuf_printf(text, "%.*s%*s", (int)(end - string), string, width - used, "");
}

static bool has_stranger(const struct top_sample *sample, int grant, const struct core *core)
{
    for (int i = 0; i < sample->jobs[grant].stranger_count; i++)
        for (int j = 0; j < core->cpu_count; j++)
            if (sample->jobs[grant].strangers[i].cpu == core->cpus[j])
                return true;
    return false;
}

static char holder_of(const struct top_sample *sample, const struct holders *holders, const struct core *core)
{
    for (int i = 0; i < core->cpu_count; i++) {
        int holder = holders->of_cpu[core->cpus[i]];

        if (holder != NONE)
            return (char)(has_stranger(sample, holder, core) ? '!' : letter_of(holder));
    }
    return core_is_grantable(sample->snapshot->machine, core) &&
                   !core_overlaps(core, &sample->snapshot->usage->drains->cpus)
               ? '.'
               : '-';
}

/* Of its busiest thread, in tenths. */
static char load_of(const struct top_sample *sample, const struct core *core)
{
    double busy = 0;

    for (int i = 0; i < core->cpu_count; i++)
        busy = MAX(busy, sample->busy[core->cpus[i]]);
    return ".123456789#"[lround(busy * 10)];
}

static int add_nodes(struct strbuf *text, const struct top_sample *sample, const struct holders *holders,
                     int rows)
{
    const berth_machine *machine = sample->snapshot->machine;
    int width = (int)strlen("HOLDER");
    int used = 1;

    for (int node = 0; node < machine->node_count; node++)
        width = MAX(width, MIN(machine->nodes[node].core_count, CORES_PER_ROW));
    strbuf_printf(text, "NODE %-*s  %-*s  %7s\n", width, "HOLDER", width, "LOAD", "FREE");
    for (int index = 0; index < machine->node_count; index++) {
        const struct node *node = &machine->nodes[index];
        int64_t available = node_available_bytes(machine, index, ORDINARY);

        for (int first = 0; first < node->core_count; first += CORES_PER_ROW, used++) {
            char held[CORES_PER_ROW + 1] = "";
            char load[CORES_PER_ROW + 1] = "";

            if (rows && used >= rows) {
                strbuf_printf(text, "and %d more cores\n", machine->core_count - node->first_core - first);
                return used + 1;
            }
            for (int i = 0; i < MIN(node->core_count - first, CORES_PER_ROW); i++) {
                held[i] = holder_of(sample, holders, &machine->cores[node->first_core + first + i]);
                load[i] = load_of(sample, &machine->cores[node->first_core + first + i]);
            }
            strbuf_printf(text, "%-4s %-*s  %-*s", first ? "" : number_text(node->id).text, width, held,
                          first ? 0 : width, load);
            if (!first)
                strbuf_printf(text, "  %7s", available == NONE ? "?" : size_rounded(available).text);
            strbuf_add(text, "\n");
        }
    }
    return used;
}

static void add_job(struct strbuf *text, const struct top_sample *sample, int index)
{
    const struct grant *grant = &sample->snapshot->grants[index];
    const struct job_use *use = &sample->jobs[index];
    const struct idset cpus = grant_cpus(grant);
    char gpu[16] = "";

    if (use->gpu_percent != NONE)
        snprintf(gpu, sizeof gpu, "%d%%", use->gpu_percent);
    strbuf_printf(text, "%c ", letter_of(index));
    add_cell(text, grant->name, 16);
    strbuf_add(text, " ");
    add_cell(text, user_name(grant->uid).text, 8);
    strbuf_printf(text, " %4d %6s %8s %8s %4s ", idset_count(&cpus), decimal_text(use->cpus, 1).text,
                  use->on_home == NONE ? "?" : size_rounded(use->on_home).text,
                  use->off_home == NONE ? "?" : size_rounded(use->off_home).text, gpu);
    if (use->is_idle)
        strbuf_add(text, use->stranger_count ? "idle, " : "idle");
    if (use->stranger_count)
        strbuf_printf(text, "stranger%s", plural(use->stranger_count));
    while (text->length && text->data[text->length - 1] == ' ')
        text->data[--text->length] = '\0';
    strbuf_add(text, "\n");
}

static void add_jobs(struct strbuf *text, const struct top_sample *sample, int rows)
{
    const berth_snapshot *snapshot = sample->snapshot;
    int shown = rows && snapshot->count > rows ? rows - 1 : snapshot->count;
    int used = shown + (shown < snapshot->count);

    strbuf_printf(text, "\n  %-16s %-8s %4s %6s %8s %8s %4s NOTE\n", "NAME", "USER", "CPUS", "USED",
                  "ON-HOME", "OFF-HOME", "GPU");
    for (int i = 0; i < shown; i++)
        add_job(text, sample, i);
    if (shown < snapshot->count)
        strbuf_printf(text, "and %d more grants\n", snapshot->count - shown);
    for (int i = 0; i < snapshot->count; i++) {
        for (int j = 0; j < sample->jobs[i].stranger_count && (!rows || used < rows); j++, used++) {
            const struct stranger *stranger = &sample->jobs[i].strangers[j];

            strbuf_printf(text, "! process %d runs on CPU %d, which is %c's: ", (int)stranger->pid,
                          stranger->cpu, letter_of(i));
            add_cell(text, stranger->name, (int)MIN(strlen(stranger->name), 24));
            strbuf_add(text, "\n");
        }
    }
}

void strbuf_add_top(struct strbuf *text, const struct top_sample *sample, int rows)
{
    enum { OTHER_ROWS = 4, FEWEST_JOBS = 3 };
    const berth_snapshot *snapshot = sample->snapshot;
    const berth_machine *machine = snapshot->machine;
    CLEANUP(arena_free) struct arena arena = {0};
    struct holders holders;
    double busy = 0;

    text->failed |= !holders_find(snapshot, &arena, &holders);
    if (text->failed)
        return;
    idset_foreach (cpu, &machine->cpus)
        busy += sample->busy[cpu];
    add_cell(text, machine->name, (int)MIN(strlen(machine->name), 20));
    strbuf_printf(text, ": %d CPUs, %d held, %s busy; %d waiting\n\n", idset_count(&machine->cpus),
                  idset_count(&snapshot->usage->held_cpus), decimal_text(busy, 1).text,
                  snapshot->waiter_count);
    int left = rows ? MAX(rows - OTHER_ROWS, FEWEST_JOBS + 3) : 0;
    int used = add_nodes(text, sample, &holders, rows ? left - FEWEST_JOBS - 1 : 0);
    if (snapshot->count)
        add_jobs(text, sample, rows ? left - used : 0);
    else
        strbuf_add(text, "\nno grants\n");
}

static json_t *number_or_null(int64_t number)
{
    return number == NONE ? json_null() : json_integer(number);
}

json_t *top_to_json(const struct top_sample *sample)
{
    json_t *jobs = json_array();

    for (int i = 0; i < sample->snapshot->count; i++) {
        const struct grant *grant = &sample->snapshot->grants[i];
        const struct job_use *use = &sample->jobs[i];
        json_t *json = grant_to_json(grant);
        json_t *strangers = json_array();

        for (int j = 0; j < use->stranger_count; j++)
            json_push(&strangers, json_pack("{sIsssi}", "pid", (json_int_t)use->strangers[j].pid, "name",
                                            use->strangers[j].name, "cpu", use->strangers[j].cpu));
        put_owner(&json, grant->uid, grant->created, grant->command);
        json_put(&json, "cpu_use", json_real(round(use->cpus * 100) / 100));
        json_put(&json, "memory_on_home", number_or_null(use->on_home));
        json_put(&json, "memory_off_home", number_or_null(use->off_home));
        json_put(&json, "gpu_percent", number_or_null(use->gpu_percent));
        json_put(&json, "idle", json_boolean(use->is_idle));
        json_put(&json, "strangers", strangers);
        json_push(&jobs, json);
    }
    return jobs;
}
