/* A grant in other tools' terms. Flags come one line for each task, quoted for a shell. */
#include <inttypes.h>
#include <string.h>

#include "host/environment.h"
#include "report/report.h"

/* DPDK's default RTE_MAX_LCORE. Higher CPUs have to be mapped to lower numbers. */
enum { DPDK_LCORES = 128 };

static void add_env(struct text *text, const struct grant *grant)
{
    struct arena arena = {0};
    struct strings variables = {0};
    const struct part *total = placement_total(&grant->placement, &arena);

    if (total)
        environment_of(grant, total, NONE, &arena, &variables);
    for (int i = 0; i < variables.count; i++) {
        const char *value = strchr(variables.item[i], '=') + 1;

        text_printf(text, "export %.*s", (int)(value - variables.item[i]), variables.item[i]);
        text_add_quoted(text, value);
        text_add(text, "\n");
    }
    text->failed |= arena.failed;
    arena_free(&arena);
}

static void add_numactl(struct text *text, const struct part *part)
{
    text_add(text, "--physcpubind=");
    text_add_idset(text, &part->cpus);
    if (idset_is_empty(&part->bound))
        return;
    text_printf(text, " --%s=",
                part->mem_mode == MEM_BIND         ? "membind"
                : part->mem_mode == MEM_INTERLEAVE ? "interleave"
                : idset_count(&part->bound) == 1   ? "preferred"
                                                   : "preferred-many");
    text_add_idset(text, &part->bound);
}

static void add_docker(struct text *text, const berth_machine *machine, const struct part *part)
{
    struct text gpus = {0};

    text_add(text, "--cpuset-cpus=");
    text_add_idset(text, &part->cpus);
    if (!idset_is_empty(&part->bound) && part->mem_mode != MEM_PREFERRED) {
        text_add(text, " --cpuset-mems=");
        text_add_idset(text, &part->bound);
    }
    if (part_bytes(part, NONE, 0))
        text_printf(text, " --memory=%" PRId64, part_bytes(part, NONE, 0));
    /* Docker reads the value as CSV, so a list needs quotes of its own. */
    text_add(&gpus, "\"device=");
    int count = text_add_gpus(&gpus, machine, part, VENDOR_NVIDIA, false);
    text_add(&gpus, count > 1 ? "\"" : "");
    if (count && !gpus.failed) {
        text_add(text, " --gpus=");
        text_add_quoted(text, gpus.data + (count == 1));
    }
    text->failed |= gpus.failed;
    text_free(&gpus);
}

static void add_dpdk_memory(struct text *text, const berth_machine *machine, const struct part *part)
{
    int last_id = 0;

    if (!part_huge_bytes(part, NONE)) {
        text_add(text, " --no-huge");
        if (part_bytes(part, NONE, 0) >= MIB)
            text_printf(text, " -m %" PRId64, part_bytes(part, NONE, 0) / MIB);
        return;
    }
    for (int node = 0; node < machine->node_count; node++)
        if (machine->nodes[node].core_count || part_huge_bytes(part, machine->nodes[node].id))
            last_id = machine->nodes[node].id;
    for (int id = 0; id <= last_id; id++)
        text_printf(text, "%s%" PRId64, id ? "," : " --socket-mem ", part_huge_bytes(part, id) / MIB);
}

static void add_dpdk(struct text *text, const berth_machine *machine, const struct part *part)
{
    int lcore = 0;

    if (idset_next(&part->cpus, DPDK_LCORES) == NONE) {
        text_add(text, "-l ");
        text_add_idset(text, &part->cpus);
    } else {
        idset_foreach (cpu, &part->cpus) {
            text_printf(text, "%s%d@%d", lcore ? "," : "--lcores ", lcore, cpu);
            lcore++;
        }
    }
    add_dpdk_memory(text, machine, part);
    size_t start = text->length;
    for (int i = 0; i < part->device_count; i++) {
        if (part->devices[i].pci) {
            text_add(text, " -a ");
            text_add_quoted(text, part->devices[i].pci);
        }
    }
    /* With no device allowed by name, DPDK would take every one. */
    if (text->length == start)
        text_add(text, " --no-pci");
}

/* Open MPI counts cores logically, not CPUs as the kernel does. */
static void add_rank(struct text *text, const berth_machine *machine, const struct part *part, int rank)
{
    struct idset slots = {0};

    for (int i = 0; i < machine->core_count; i++)
        if (machine->cores[i].slot != NONE && core_overlaps(&machine->cores[i], &part->cpus))
            idset_add(&slots, machine->cores[i].slot);
    text_printf(text, "rank %d=%s slot=", rank, machine->name);
    text_add_idset(text, &slots);
}

void text_add_for_tool(struct text *text, const struct grant *grant, berth_format format)
{
    if (format == BERTH_FORMAT_ENV) {
        add_env(text, grant);
        return;
    }
    for (int i = 0; i < grant->placement.part_count; i++) {
        if (format == BERTH_FORMAT_NUMACTL)
            add_numactl(text, &grant->placement.parts[i]);
        else if (format == BERTH_FORMAT_DOCKER)
            add_docker(text, grant->placement.machine, &grant->placement.parts[i]);
        else if (format == BERTH_FORMAT_DPDK)
            add_dpdk(text, grant->placement.machine, &grant->placement.parts[i]);
        else
            add_rank(text, placement_host(&grant->placement, i), &grant->placement.parts[i], i);
        text_add(text, "\n");
    }
}
