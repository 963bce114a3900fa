#include "solver/cluster/host.h"

#include <inttypes.h>

/* Measures all the hardware, reserved or not. Nodes without CPUs, and their memory, do not count. */
static void measure_host(const berth_machine *machine, int64_t measures[HOST_MEASURES])
{
    struct idset sockets = {0};

    for (int i = 0; i < machine->core_count; i++)
        idset_add(&sockets, machine->cores[i].socket);
    measures[HOST_SOCKETS] = idset_count(&sockets);
    measures[HOST_CORES] = machine->core_count;
    measures[HOST_CORES_PER_SOCKET] = machine->core_count / MAX(measures[HOST_SOCKETS], 1);
    measures[HOST_THREADS] = divide_up(idset_count(&machine->cpus), machine->core_count);
    measures[HOST_CPUS] = idset_count(&machine->cpus);
    measures[HOST_NODES] = measures[HOST_MEMORY] = 0;
    for (int node = 0; node < machine->node_count; node++) {
        measures[HOST_NODES] += machine->nodes[node].core_count > 0;
        for (int pool = 0; pool < machine->pool_count && machine->nodes[node].core_count; pool++)
            measures[HOST_MEMORY] += machine->nodes[node].installed[pool] * machine->page_size[pool];
    }
}

/* Matches memory within 5%, because firmware and the kernel keep some of the nominal size. */
static bool has_about(const struct range *range, int64_t bytes)
{
    for (int i = 0; i < range->count; i++) {
        const struct span *span = &range->span[i];

        if (bytes >= span->low - span->low / 20 && bytes - span->high / 20 <= span->high)
            return true;
    }
    return false;
}

static void add_sizes(struct strbuf *text, const struct range *range)
{
    for (int i = 0; i < range->count; i++) {
        const struct span *span = &range->span[i];

        strbuf_printf(text, "%s%s%s", i ? "," : "", size_exact(span->low).text,
                      span->high > span->low ? "-" : "");
        if (span->high > span->low && span->high != RANGE_OPEN)
            strbuf_add(text, size_exact(span->high).text);
    }
}

static bool measures_match(const berth_machine *machine, const struct host_filter *filter, struct strbuf *why)
{
    int64_t measures[HOST_MEASURES];

    measure_host(machine, measures);
    for (int i = 0; i < HOST_MEASURES; i++) {
        const struct range *range = &filter->measure[i];

        if (!range->count || (i == HOST_MEMORY ? has_about : range_has)(range, measures[i]))
            continue;
        strbuf_printf(why, "host-has asks for %s=", host_has_keys[i]);
        (i == HOST_MEMORY ? add_sizes : strbuf_add_range)(why, range);
        if (i == HOST_MEMORY)
            strbuf_printf(why, ", and %s has %s", machine->name, size_rounded(measures[i]).text);
        else
            strbuf_printf(why, ", and %s has %" PRId64, machine->name, measures[i]);
        return false;
    }
    return true;
}

static void add_list(struct strbuf *text, const struct strings *list)
{
    enum { MOST_SHOWN = 16 };

    for (int i = 0; i < MIN(list->count, MOST_SHOWN); i++)
        strbuf_printf(text, "%s%s", i ? "," : "", list->item[i]);
    if (list->count > MOST_SHOWN)
        strbuf_printf(text, " and %d more", list->count - MOST_SHOWN);
}

/* Debian, Go and the kernel each have their own word for one architecture. */
static const char *kernel_arch(const char *arch)
{
    if (word_is(arch, "amd64") || word_is(arch, "x86-64"))
        return "x86_64";
    return word_is(arch, "arm64") ? "aarch64" : arch;
}

static void explain_mismatch(const char *key, const struct strings *wanted, const char *own,
                             struct strbuf *why)
{
    strbuf_printf(why, "host-has asks for %s=", key);
    add_list(why, wanted);
    strbuf_printf(why, ", and this host's is %s", own ? own : "not stated");
}

static bool arch_matches(const berth_machine *machine, const struct strings *wanted, struct strbuf *why)
{
    for (int i = 0; i < wanted->count && machine->arch; i++)
        if (word_is(kernel_arch(wanted->item[i]), kernel_arch(machine->arch)))
            return true;
    if (!wanted->count)
        return true;
    explain_mismatch("arch", wanted, machine->arch, why);
    return false;
}

static bool name_matches(const berth_machine *machine, const struct host_filter *filter, struct strbuf *why)
{
    if (!filter->names.count || (machine->name && host_filter_has_name(filter, machine->name)))
        return true;
    explain_mismatch("name", &filter->names, machine->name, why);
    return false;
}

static bool partition_matches(const berth_machine *machine, const struct strings *wanted, struct strbuf *why)
{
    for (int i = 0; i < wanted->count; i++)
        if (strings_find(&machine->partitions, wanted->item[i]) != NONE)
            return true;
    if (!wanted->count)
        return true;
    strbuf_add(why, "the request is for partition ");
    add_list(why, wanted);
    strbuf_printf(why, ", and %s is in %s", machine->name, machine->partitions.count ? "" : "none");
    add_list(why, &machine->partitions);
    return false;
}

static bool properties_match(const berth_machine *machine, const struct strings *wanted, struct strbuf *why)
{
    for (int i = 0; i < wanted->count; i++) {
        if (strings_find(&machine->properties, wanted->item[i]) != NONE)
            continue;
        strbuf_printf(why, "the request is for the property %s, and %s has %s", wanted->item[i],
                      machine->name, machine->properties.count ? "" : "none");
        add_list(why, &machine->properties);
        return false;
    }
    return true;
}

bool host_matches(const berth_machine *machine, const struct host_filter *filter, struct strbuf *why)
{
    CLEANUP(strbuf_free) struct strbuf discarded = {0};

    why = why ? why : &discarded;
    return !filter ||
           (measures_match(machine, filter, why) && arch_matches(machine, &filter->arches, why) &&
            name_matches(machine, filter, why) && properties_match(machine, &filter->properties, why) &&
            partition_matches(machine, &filter->partitions, why));
}

static bool fits_one_host(const struct job_spec *spec, struct strbuf *why)
{
    if (spec->hosts.count && !range_has(&spec->hosts, 1)) {
        strbuf_printf(why, "the request is for at least %" PRId64 " hosts, and this is one",
                      range_least(&spec->hosts));
        return false;
    }
    if (spec->per_host.count && !range_has(&spec->per_host, spec->total)) {
        strbuf_printf(why, "the request has %d tasks, and wants at most %" PRId64 " on one host", spec->total,
                      range_most(&spec->per_host));
        return false;
    }
    return true;
}

bool job_suits_host(const berth_machine *machine, const struct job_spec *spec, struct strbuf *why)
{
    CLEANUP(strbuf_free) struct strbuf discarded = {0};

    why = why ? why : &discarded;
    if (!fits_one_host(spec, why) || !host_matches(machine, spec->host, why))
        return false;
    for (int i = 0; i < spec->task_count; i++)
        if (!host_matches(machine, spec->tasks[i].host, why))
            return false;
    return true;
}
