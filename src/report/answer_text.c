/* An answer for people. */
#include <inttypes.h>

#include "host/enforcement.h"
#include "report/report.h"
#include "util/doc/json.h"

static bool reads_alike(const struct share *share, const struct share *other)
{
    return share->page_size ? share->amount == other->amount
                            : word_is(size_rounded(share->amount).text, size_rounded(other->amount).text);
}

/* "1Gi on node 0, 512Mi on each of nodes 1-2" */
static void text_add_pool(struct text *text, const struct part *part, int64_t page_size)
{
    size_t start = text->length;

    for (int i = 0; i < part->share_count;) {
        const struct share *first = &part->shares[i];
        struct idset nodes = {0};

        for (; i < part->share_count && part->shares[i].page_size == first->page_size &&
               reads_alike(&part->shares[i], first);
             i++)
            idset_add(&nodes, part->shares[i].node_id);
        if (first->page_size != page_size)
            continue;
        text_separate(text, start, ", ");
        if (page_size)
            text_printf(text, "%" PRId64 " x %s", first->amount, size_exact(page_size).text);
        else
            text_add(text, size_rounded(first->amount).text);
        text_printf(text, " on %s%s", idset_count(&nodes) > 1 ? "each of " : "",
                    idset_named("node", &nodes).text);
    }
}

static void start_line(struct text *text, const char *label)
{
    text_printf(text, "  %-11s", label);
}

static void add_memory(struct text *text, const struct part *part)
{
    static const char *const verbs[] = {
        [MEM_BIND] = "bound to", [MEM_INTERLEAVE] = "interleaved over", [MEM_PREFERRED] = "preferred on"};

    for (int i = 0; i < part->share_count; i++) {
        if (i && part->shares[i].page_size == part->shares[i - 1].page_size)
            continue;
        start_line(text, part->shares[i].page_size ? "hugepages" : "memory");
        text_add_pool(text, part, part->shares[i].page_size);
        text_add(text, "\n");
    }
    if (part->share_count || !idset_is_empty(&part->bound)) {
        start_line(text, "binding");
        if (idset_is_empty(&part->bound))
            text_add(text, "memory is counted, but not bound\n");
        else
            text_printf(text, "memory %s %s\n", verbs[part->mem_mode],
                        idset_named("node", &part->bound).text);
    }
}

static void add_part(struct text *text, const struct part *part)
{
    int cpus = idset_count(&part->cpus);

    start_line(text, "cpus");
    text_add_idset(text, &part->cpus);
    if (cpus)
        text_printf(text, " (%d CPU%s on %s)\n", cpus, plural(cpus), idset_named("node", &part->home).text);
    else
        text_add(text, "the shared pool\n");
    if (!idset_equal(&part->cpus, &part->held) || !idset_is_empty(&part->sealed)) {
        start_line(text, "held");
        text_add_idset(text, &part->held);
        if (!idset_is_empty(&part->sealed))
            text_printf(text, ", and all memory of %s", idset_named("node", &part->sealed).text);
        text_add(text, "\n");
    }
    add_memory(text, part);
    for (int i = 0; i < part->device_count; i++) {
        const struct granted_device *device = &part->devices[i];

        start_line(text, device->kind);
        text_add(text, device->name);
        if (device->pci && !word_is(device->pci, device->name))
            text_printf(text, " at %s", device->pci);
        if (device->locality_known)
            text_printf(text, " on %s (%s)", idset_named("node", device->nodes).text,
                        device->local ? "local" : "remote");
        text_add(text, "\n");
    }
}

static void add_pod(struct text *text, const struct placement *placement)
{
    for (int i = 0; placement->margin && i < placement->margin->share_count; i++) {
        if (i && placement->margin->shares[i].page_size == placement->margin->shares[i - 1].page_size)
            continue;
        start_line(text, "also held");
        text_add_pool(text, placement->margin, placement->margin->shares[i].page_size);
        text_add(text, ", which the pod could reach\n");
    }
    for (const struct seat *seat = placement->seats; seat < placement->seats + placement->seat_count;
         seat++) {
        text_printf(text, "container %s: %s%s", seat->container, *seat->cpus ? "CPUs " : "shared CPUs",
                    seat->cpus);
        if (*seat->nodes)
            text_printf(text, ", memory nodes %s", seat->nodes);
        text_add(text, "\n");
    }
}

void text_describe_grant(struct text *text, const struct grant *grant)
{
    const struct placement *placement = &grant->placement;

    text_printf(text, "placed%s%s on %s%s\n", grant->name ? " " : "", grant->name ? grant->name : "",
                placement->machine->name, placement->whole_host ? ", which it holds alone" : "");
    for (int i = 0; i < placement->part_count; i++) {
        if (placement->has_tasks)
            text_printf(text, "task %d%s%s\n", i, placement->piece_count ? " on " : "",
                        placement->piece_count ? placement_host(placement, i)->name : "");
        add_part(text, &placement->parts[i]);
    }
    add_pod(text, placement);
    if (grant->enforcement && word_is(grant->enforcement, NO_ENFORCEMENT))
        text_add(text, "booked only; berth exec enforces it\n");
    else if (grant->enforcement)
        text_printf(text, "enforced by %s%s\n", grant->enforcement, grant->isolated ? ", and isolated" : "");
    for (int i = 0; i < grant->caveats.count; i++)
        text_printf(text, "note: %s\n", grant->caveats.item[i]);
    for (int i = 0; i < placement->notes.count; i++)
        text_printf(text, "note: %s\n", placement->notes.item[i]);
    if (!placement->optimal)
        text_add(text, "note: the search was cut short, so a better placement may exist\n");
}

static void add_refusal(struct text *text, berth_status status, const struct refusal *refusal)
{
    text_printf(text, "%s: %s\n", status_name(status), refusal->reason);
    if (refusal->would_fit.count)
        text_printf(text, "it would fit now with%s:\n", refusal->would_fit.count > 1 ? " any one of" : "");
    for (int i = 0; i < refusal->would_fit.count; i++)
        text_printf(text, "  %s\n", refusal->would_fit.item[i]);
}

berth_status berth_answer_format(const berth_answer *answer, berth_format format, char **text,
                                 berth_error *error)
{
    int hosts = answer->grant.placement.piece_count;
    struct text lines = {0};

    *text = NULL;
    if (format > BERTH_FORMAT_RANKFILE)
        return fail(error, BERTH_INVALID, "this format describes a machine, not one answer");
    if (hosts && format > BERTH_FORMAT_JSON && format != BERTH_FORMAT_RANKFILE)
        return fail(error, BERTH_INVALID,
                    "this format describes one host, and the grant has %d; expected text, json or rankfile",
                    hosts);
    if (format == BERTH_FORMAT_JSON) {
        text_add_answer(&lines, answer);
        text_add(&lines, "\n");
    } else if (answer->status != BERTH_OK) {
        add_refusal(&lines, answer->status, &answer->refusal);
    } else if (format == BERTH_FORMAT_TEXT || format == BERTH_FORMAT_COLOR) {
        text_describe_grant(&lines, &answer->grant);
    } else {
        text_add_for_tool(&lines, &answer->grant, format);
    }
    return text_take(&lines, text, error);
}
