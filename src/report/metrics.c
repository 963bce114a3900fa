/*
 * The ledger in Prometheus's text format. No label holds a job's name or command, so the series are few.
 */
#include <inttypes.h>
#include <time.h>

#include "report/cpu_use.h"
#include "report/report.h"
#include "util/prometheus.h"

static void add_cpus(struct strbuf *text, const struct host_usage *usage)
{
    const berth_machine *machine = usage->machine;
    const struct {
        const char *name;
        const struct idset *cpus;
    } states[] = {
        {"held", &usage->held_cpus},
        {"reserved", &machine->reserved_cpus},
        {"drained", &usage->drains->cpus},
        {"free", &machine->cpus},
    };

    strbuf_add_metric_header(
        text, "berth_cpus", "gauge",
        "CPUs of a NUMA node, each under the first of held, reserved, drained and free that applies.");
    for (int node = 0; node < machine->node_count; node++) {
        struct idset left;

        machine_node_cpus(machine, node, &left);
        for (size_t i = 0; i < LENGTH(states) && machine->nodes[node].core_count; i++) {
            int before = idset_count(&left);

            idset_subtract(&left, states[i].cpus);
            strbuf_printf(text, "berth_cpus{node=\"%d\",state=\"%s\"} %d\n", machine->nodes[node].id,
                          states[i].name, before - idset_count(&left));
        }
    }
}

static void add_memory(struct strbuf *text, const struct host_usage *usage)
{
    static const char *const states[] = {"installed", "booked", "free"};
    const berth_machine *machine = usage->machine;

    strbuf_add_metric_header(text, "berth_memory_bytes", "gauge",
                             "Memory of a NUMA node, by pool: ordinary, or a size of huge page.");
    for (int node = 0; node < machine->node_count; node++) {
        for (int pool = 0; pool < machine->pool_count; pool++) {
            int64_t pages[] = {machine->nodes[node].installed[pool], usage->nodes[node].booked[pool],
                               usage_free_pages(usage, node, pool)};

            for (size_t i = 0; i < LENGTH(states); i++)
                strbuf_printf(text, "berth_memory_bytes{node=\"%d\",pool=\"%s\",state=\"%s\"} %" PRId64 "\n",
                              machine->nodes[node].id,
                              pool == ORDINARY ? "ordinary" : size_exact(machine->page_size[pool]).text,
                              states[i], pages[i] * machine->page_size[pool]);
        }
    }
}

static void add_devices(struct strbuf *text, const struct host_usage *usage)
{
    enum { HELD, DRAINED, FREE };
    static const char *const states[] = {"held", "drained", "free"};
    const berth_machine *machine = usage->machine;

    strbuf_add_metric_header(text, "berth_devices", "gauge", "Devices, by kind.");
    for (int kind = 0; kind < machine->kinds.count; kind++) {
        int counts[LENGTH(states)] = {0};

        for (int i = 0; i < machine->device_count; i++) {
            if (machine->devices[i].kind != kind)
                continue;
            if (usage->held_devices[i] || usage->host_holders)
                counts[HELD]++;
            else
                counts[usage_device_is_free(usage, i) ? FREE : DRAINED]++;
        }
        for (size_t i = 0; i < LENGTH(states) && counts[HELD] + counts[DRAINED] + counts[FREE]; i++)
            strbuf_printf(text, "berth_devices{kind=\"%s\",state=\"%s\"} %d\n", machine->kinds.item[kind],
                          states[i], counts[i]);
    }
}

static void add_grants(struct strbuf *text, const berth_snapshot *snapshot)
{
    int jobs = 0;
    int with_notes = 0;
    int with_problems = 0;

    for (int i = 0; i < snapshot->count; i++) {
        jobs += grant_is_job(&snapshot->grants[i]);
        with_notes += snapshot->grants[i].placement.notes.count > 0;
        with_problems += snapshot->grants[i].problems.count > 0;
    }
    strbuf_add_metric_header(text, "berth_grants", "gauge", "Grants, by kind.");
    strbuf_printf(text, "berth_grants{kind=\"job\"} %d\nberth_grants{kind=\"named\"} %d\n", jobs,
                  snapshot->count - jobs);
    strbuf_add_metric(text, "berth_grants_with_notes", "gauge",
                      "Grants whose placement has a note, such as a preference not met.", with_notes);
    strbuf_add_metric(text, "berth_grants_with_problems", "gauge", "Grants of which some hardware has gone.",
                      with_problems);
    strbuf_add_metric(text, "berth_waiters", "gauge", "Requests in the queue.", snapshot->waiter_count);
    strbuf_add_metric(text, "berth_longest_wait_seconds", "gauge", "How long the oldest of them has waited.",
                      snapshot->waiter_count ? MAX((int64_t)time(NULL) - snapshot->waiters[0].created, 0)
                                             : 0);
}

static void add_user_sample(struct strbuf *text, const char *metric, uid_t uid, double value)
{
    const struct shortstr user = user_name(uid);

    strbuf_printf(text, "%s{user=\"", metric);
    for (const char *next = user.text; *next; next++) {
        strbuf_add(text, strchr("\"\\", *next) ? "\\" : "");
        strbuf_append(text, next, 1);
    }
    strbuf_printf(text, "\"} %s\n", decimal_text(value, 3).text);
}

/* They are gauges, since the history forgets its oldest jobs. */
static void add_cpu_use(struct strbuf *text, const struct cpu_use_by_user *users)
{
    static const struct {
        const char *name, *help;
    } metrics[] = {
        {"berth_history_cpu_used_seconds", "CPU time of the jobs in the history, by user."},
        {"berth_history_cpu_granted_seconds", "Their CPUs times the time that they had them."},
        {"berth_history_cpu_efficiency", "The first of those as a share of the second."},
    };

    for (size_t i = 0; i < LENGTH(metrics); i++) {
        strbuf_add_metric_header(text, metrics[i].name, "gauge", metrics[i].help);
        for (int user = 0; user < users->count; user++) {
            const struct cpu_use *use = &users->item[user];
            const double values[] = {use->used, use->granted, cpu_use_efficiency(use)};

            if (values[i] >= 0)
                add_user_sample(text, metrics[i].name, use->uid, values[i]);
        }
    }
}

berth_status berth_ledger_metrics(berth_ledger *ledger, berth_format format, char **text, berth_error *error)
{
    CLEANUP(berth_snapshot_freep) berth_snapshot *snapshot = NULL;
    CLEANUP(cpu_use_by_user_free) struct cpu_use_by_user users = {0};
    struct strbuf lines = {0};

    *text = NULL;
    if (format > BERTH_FORMAT_COLOR)
        return fail(error, BERTH_INVALID,
                    "metrics come only as Prometheus text; berth topo --json has the same figures");
    TRY(ledger->ops->history(ledger, NULL, cpu_use_add, &users, error));
    TRY(berth_ledger_snapshot(ledger, &snapshot, error));
    add_cpus(&lines, snapshot->usage);
    add_memory(&lines, snapshot->usage);
    add_devices(&lines, snapshot->usage);
    add_grants(&lines, snapshot);
    add_cpu_use(&lines, &users);
    return strbuf_take(&lines, text, error);
}
