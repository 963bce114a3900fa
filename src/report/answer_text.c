/* Formats an answer: as text for people here, and in the other formats by way of tools.c or JSON. */
#include <inttypes.h>

#include "host/enforcement.h"
#include "report/report.h"
#include "util/doc/json.h"

static bool reads_alike(const struct mem_alloc *mem, const struct mem_alloc *other)
{
    return mem->page_size ? mem->amount == other->amount
                          : word_is(size_rounded(mem->amount).text, size_rounded(other->amount).text);
}

/* "1Gi on node 0, 512Mi on each of nodes 1-2" */
static void strbuf_add_pool(struct strbuf *text, const struct task_alloc *alloc, int64_t page_size)
{
    size_t start = text->length;

    for (int i = 0; i < alloc->mem_count;) {
        const struct mem_alloc *first = &alloc->mem[i];
        struct idset nodes = {0};

        for (; i < alloc->mem_count && alloc->mem[i].page_size == first->page_size &&
               reads_alike(&alloc->mem[i], first);
             i++)
            idset_add(&nodes, alloc->mem[i].node_id);
        if (first->page_size != page_size)
            continue;
        strbuf_separate(text, start, ", ");
        if (page_size)
            strbuf_printf(text, "%" PRId64 " x %s", first->amount, size_exact(page_size).text);
        else
            strbuf_add(text, size_rounded(first->amount).text);
        strbuf_printf(text, " on %s%s", idset_count(&nodes) > 1 ? "each of " : "",
                      idset_named("node", &nodes).text);
    }
}

static void start_line(struct strbuf *text, const char *label)
{
    strbuf_printf(text, "  %-11s", label);
}

static void add_memory(struct strbuf *text, const struct task_alloc *alloc)
{
    static const char *const verbs[] = {
        [MEM_BIND] = "bound to", [MEM_INTERLEAVE] = "interleaved over", [MEM_PREFERRED] = "preferred on"};

    for (int i = 0; i < alloc->mem_count; i++) {
        if (i && alloc->mem[i].page_size == alloc->mem[i - 1].page_size)
            continue;
        start_line(text, alloc->mem[i].page_size ? "hugepages" : "memory");
        strbuf_add_pool(text, alloc, alloc->mem[i].page_size);
        strbuf_add(text, "\n");
    }
    if (alloc->mem_count || !idset_is_empty(&alloc->bound)) {
        start_line(text, "binding");
        if (idset_is_empty(&alloc->bound))
            strbuf_add(text, "memory is counted, but not bound\n");
        else
            strbuf_printf(text, "memory %s %s\n", verbs[alloc->mem_mode],
                          idset_named("node", &alloc->bound).text);
    }
}

static void add_task(struct strbuf *text, const struct task_alloc *alloc)
{
    int cpus = idset_count(&alloc->cpus);

    start_line(text, "cpus");
    strbuf_add_idset(text, &alloc->cpus);
    if (cpus)
        strbuf_printf(text, " (%d CPU%s on %s)\n", cpus, plural(cpus),
                      idset_named("node", &alloc->home).text);
    else
        strbuf_add(text, "the shared pool\n");
    if (!idset_equal(&alloc->cpus, &alloc->held) || !idset_is_empty(&alloc->exclusive_nodes)) {
        start_line(text, "held");
        strbuf_add_idset(text, &alloc->held);
        if (!idset_is_empty(&alloc->exclusive_nodes))
            strbuf_printf(text, ", and all memory of %s", idset_named("node", &alloc->exclusive_nodes).text);
        strbuf_add(text, "\n");
    }
    add_memory(text, alloc);
    for (int i = 0; i < alloc->device_count; i++) {
        const struct granted_device *device = &alloc->devices[i];

        start_line(text, device->kind);
        strbuf_add(text, device->name);
        if (device->pci && !word_is(device->pci, device->name))
            strbuf_printf(text, " at %s", device->pci);
        if (device->locality_known)
            strbuf_printf(text, " on %s (%s)", idset_named("node", device->nodes).text,
                          device->local ? "local" : "remote");
        strbuf_add(text, "\n");
    }
}

static void add_pod(struct strbuf *text, const struct placement *placement)
{
    for (int i = 0; placement->held_hugepages && i < placement->held_hugepages->mem_count; i++) {
        if (i &&
            placement->held_hugepages->mem[i].page_size == placement->held_hugepages->mem[i - 1].page_size)
            continue;
        start_line(text, "also held");
        strbuf_add_pool(text, placement->held_hugepages, placement->held_hugepages->mem[i].page_size);
        strbuf_add(text, ", which the pod could reach\n");
    }
    for (const struct container_alloc *container = placement->containers;
         container < placement->containers + placement->container_count; container++) {
        strbuf_printf(text, "container %s: %s%s", container->container,
                      *container->cpus ? "CPUs " : "shared CPUs", container->cpus);
        if (*container->nodes)
            strbuf_printf(text, ", memory nodes %s", container->nodes);
        strbuf_add(text, "\n");
    }
}

void strbuf_describe_grant(struct strbuf *text, const struct grant *grant)
{
    const struct placement *placement = &grant->placement;

    strbuf_printf(text, "placed%s%s on %s%s\n", grant->name ? " " : "", grant->name ? grant->name : "",
                  placement->machine->name, placement->whole_host ? ", which it holds alone" : "");
    for (int i = 0; i < placement->task_count; i++) {
        if (placement->has_tasks)
            strbuf_printf(text, "task %d%s%s\n", i, placement->host_count ? " on " : "",
                          placement->host_count ? placement_host(placement, i)->name : "");
        add_task(text, &placement->tasks[i]);
    }
    add_pod(text, placement);
    if (grant->step_of)
        strbuf_printf(text, "a step of %s\n", grant->step_of);
    if (grant->enforcement && word_is(grant->enforcement, NO_ENFORCEMENT))
        strbuf_add(text, "booked only; berth exec enforces it\n");
    else if (grant->enforcement)
        strbuf_printf(text, "enforced by %s%s\n", grant->enforcement,
                      grant->isolated ? ", and isolated" : "");
    if (grant->movable)
        strbuf_add(text, "berth rebalance may move it\n");
    if (grant->unbalanced)
        strbuf_add(text, "no load balancing, so pin each thread\n");
    if (grant->power.has_latency && grant->power.latency != NONE)
        strbuf_printf(text, "wake-up latency at most %d us\n", grant->power.latency);
    if (grant->power.governor)
        strbuf_printf(text, "governor %s\n", grant->power.governor);
    for (int i = 0; i < grant->caveats.count; i++)
        strbuf_printf(text, "note: %s\n", grant->caveats.item[i]);
    for (int i = 0; i < placement->notes.count; i++)
        strbuf_printf(text, "note: %s\n", placement->notes.item[i]);
    if (!placement->optimal)
        strbuf_add(text, "note: the search was cut short, so a better placement may exist\n");
}

static void add_refusal(struct strbuf *text, berth_status status, const struct refusal *refusal)
{
    strbuf_printf(text, "%s: %s\n", status_name(status), refusal->reason);
    if (refusal->would_fit.count)
        strbuf_printf(text, "it would fit now with%s:\n", refusal->would_fit.count > 1 ? " any one of" : "");
    for (int i = 0; i < refusal->would_fit.count; i++)
        strbuf_printf(text, "  %s\n", refusal->would_fit.item[i]);
}

berth_status berth_answer_format(const berth_answer *answer, berth_format format, char **text,
                                 berth_error *error)
{
    int hosts = answer->grant.placement.host_count;
    struct strbuf lines = {0};

    *text = NULL;
    if (format > BERTH_FORMAT_RANKFILE && format != BERTH_FORMAT_SYSTEMD)
        return fail(error, BERTH_INVALID, "this format describes a machine, not one answer");
    if (hosts && format > BERTH_FORMAT_JSON && format != BERTH_FORMAT_RANKFILE)
        return fail(error, BERTH_INVALID,
                    "this format describes one host, and the grant has %d; expected text, json or rankfile",
                    hosts);
    if (format == BERTH_FORMAT_JSON) {
        strbuf_add_answer(&lines, answer);
        strbuf_add(&lines, "\n");
    } else if (answer->status != BERTH_OK) {
        add_refusal(&lines, answer->status, &answer->refusal);
    } else if (format == BERTH_FORMAT_TEXT || format == BERTH_FORMAT_COLOR) {
        strbuf_describe_grant(&lines, &answer->grant);
    } else {
        strbuf_add_for_tool(&lines, &answer->grant, format);
    }
    return strbuf_take(&lines, text, error);
}
