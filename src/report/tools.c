/* A grant in other tools' terms. Flags come one line for each task, quoted for a shell. */
#include <inttypes.h>
#include <string.h>

#include "host/devices/gpus.h"
#include "host/environment.h"
#include "report/report.h"

/* DPDK's default RTE_MAX_LCORE. Higher CPUs have to be mapped to lower numbers. */
enum { DPDK_LCORES = 128 };

static void add_env(struct strbuf *text, const struct grant *grant)
{
    CLEANUP(arena_free) struct arena arena = {0};
    struct strings variables = {0};
    const struct task_alloc *total = placement_total(&grant->placement, &arena);

    if (total)
        environment_of(grant, total, NONE, &arena, &variables);
    for (int i = 0; i < variables.count; i++) {
        const char *value = strchr(variables.item[i], '=') + 1;

        strbuf_printf(text, "export %.*s", (int)(value - variables.item[i]), variables.item[i]);
        strbuf_add_quoted(text, value);
        strbuf_add(text, "\n");
    }
    text->failed |= arena.failed;
}

static void add_numactl(struct strbuf *text, const struct task_alloc *alloc)
{
    strbuf_add(text, "--physcpubind=");
    strbuf_add_idset(text, &alloc->cpus);
    if (idset_is_empty(&alloc->bound))
        return;
    strbuf_printf(text, " --%s=",
                  alloc->mem_mode == MEM_BIND         ? "membind"
                  : alloc->mem_mode == MEM_INTERLEAVE ? "interleave"
                  : idset_count(&alloc->bound) == 1   ? "preferred"
                                                      : "preferred-many");
    strbuf_add_idset(text, &alloc->bound);
}

static void add_docker(struct strbuf *text, const berth_machine *machine, const struct task_alloc *alloc)
{
    CLEANUP(strbuf_free) struct strbuf gpus = {0};

    strbuf_add(text, "--cpuset-cpus=");
    strbuf_add_idset(text, &alloc->cpus);
    if (!idset_is_empty(&alloc->bound) && alloc->mem_mode != MEM_PREFERRED) {
        strbuf_add(text, " --cpuset-mems=");
        strbuf_add_idset(text, &alloc->bound);
    }
    if (task_alloc_bytes(alloc, NONE, 0))
        strbuf_printf(text, " --memory=%" PRId64, task_alloc_bytes(alloc, NONE, 0));
    /* Docker reads the value as CSV, so a list needs quotes of its own. */
    strbuf_add(&gpus, "\"device=");
    int count =
        strbuf_add_gpus(&gpus, machine, alloc, VENDOR_NVIDIA, (struct gpu_naming){.ids = GPU_IDS_UUIDS});
    strbuf_add(&gpus, count > 1 ? "\"" : "");
    if (count && !gpus.failed) {
        strbuf_add(text, " --gpus=");
        /* One GPU needs no quotes, so the opening one is skipped. */
        strbuf_add_quoted(text, gpus.data + (count == 1));
    }
    text->failed |= gpus.failed;
}

static void add_dpdk_memory(struct strbuf *text, const berth_machine *machine, const struct task_alloc *alloc)
{
    int last_id = 0;

    if (!task_alloc_huge_bytes(alloc, NONE)) {
        strbuf_add(text, " --no-huge");
        if (task_alloc_bytes(alloc, NONE, 0) >= MIB)
            strbuf_printf(text, " -m %" PRId64, task_alloc_bytes(alloc, NONE, 0) / MIB);
        return;
    }
    for (int node = 0; node < machine->node_count; node++)
        if (machine->nodes[node].core_count || task_alloc_huge_bytes(alloc, machine->nodes[node].id))
            last_id = machine->nodes[node].id;
    for (int id = 0; id <= last_id; id++)
        strbuf_printf(text, "%s%" PRId64, id ? "," : " --socket-mem ",
                      task_alloc_huge_bytes(alloc, id) / MIB);
}

static void add_dpdk(struct strbuf *text, const berth_machine *machine, const struct task_alloc *alloc)
{
    int lcore = 0;

    if (idset_next(&alloc->cpus, DPDK_LCORES) == NONE) {
        strbuf_add(text, "-l ");
        strbuf_add_idset(text, &alloc->cpus);
    } else {
        idset_foreach (cpu, &alloc->cpus) {
            strbuf_printf(text, "%s%d@%d", lcore ? "," : "--lcores ", lcore, cpu);
            lcore++;
        }
    }
    add_dpdk_memory(text, machine, alloc);
    size_t start = text->length;
    for (int i = 0; i < alloc->device_count; i++) {
        if (alloc->devices[i].pci) {
            strbuf_add(text, " -a ");
            strbuf_add_quoted(text, alloc->devices[i].pci);
        }
    }
    /* With no device allowed by name, DPDK would take every one. */
    if (text->length == start)
        strbuf_add(text, " --no-pci");
}

/*
 * A line for each of the task's ranks, which share its cores out in order. Open MPI counts cores logically,
 * not CPUs as the kernel does.
 */
static void add_ranks(struct strbuf *text, const berth_machine *machine, const struct task_alloc *alloc,
                      int64_t *next_rank)
{
    struct idset all = {0};
    int slots[MAX_IDS];
    int64_t ranks = MAX(alloc->ranks, 1);

    for (int i = 0; i < machine->core_count; i++)
        if (machine->cores[i].slot != NONE && core_overlaps(&machine->cores[i], &alloc->cpus))
            idset_add(&all, machine->cores[i].slot);
    int64_t count = (int64_t)idset_to_array(&all, slots, MAX_IDS);
    for (int64_t rank = 0; rank < ranks; rank++) {
        int64_t first = rank * count / ranks;
        int64_t end = MIN(MAX((rank + 1) * count / ranks, first + 1), count);
        const struct idset own = idset_from_array(slots + first, (size_t)(end - first));

        strbuf_printf(text, "%srank %lld=%s slot=", rank ? "\n" : "", (long long)(*next_rank)++,
                      machine->name);
        strbuf_add_idset(text, &own);
    }
}

/* Within quotes, systemd reads backslashes and its own % specifiers. */
static void add_unit_variable(struct strbuf *text, const char *variable)
{
    strbuf_add(text, "Environment=\"");
    for (const char *next = variable; *next; next++) {
        strbuf_add(text, *next == '%' ? "%" : strchr("\"\\", *next) ? "\\" : "");
        strbuf_append(text, next, 1);
    }
    strbuf_add(text, "\"\n");
}

static void add_unit_list(struct strbuf *text, const char *key, const struct idset *ids)
{
    strbuf_printf(text, "%s=", key);
    strbuf_add_idset(text, ids);
    strbuf_add(text, "\n");
}

static void add_systemd(struct strbuf *text, const struct grant *grant)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const struct task_alloc *total = placement_total(&grant->placement, &arena);
    struct strings variables = {0};

    text->failed |= !total;
    if (!total)
        return;
    strbuf_add(text, "[Service]\n");
    add_unit_list(text, "AllowedCPUs", &total->cpus);
    /* An empty value drops what the unit itself has, which would otherwise be added to. */
    strbuf_add(text, "CPUAffinity=\n");
    add_unit_list(text, "CPUAffinity", &total->cpus);
    if (!idset_is_empty(&total->bound)) {
        if (total->mem_mode != MEM_PREFERRED)
            add_unit_list(text, "AllowedMemoryNodes", &total->bound);
        strbuf_printf(text, "NUMAPolicy=%s\nNUMAMask=\n", mem_mode_names[total->mem_mode]);
        /* systemd takes only one node to prefer. */
        if (total->mem_mode == MEM_PREFERRED)
            strbuf_printf(text, "NUMAMask=%d\n", idset_next(&total->bound, 0));
        else
            add_unit_list(text, "NUMAMask", &total->bound);
    }
    if (task_alloc_bytes(total, NONE, 0))
        strbuf_printf(text, "MemoryMax=%" PRId64 "\nMemorySwapMax=0\n", task_alloc_bytes(total, NONE, 0));
    environment_of(grant, total, NONE, &arena, &variables);
    for (int i = 0; i < variables.count && !arena.failed; i++)
        add_unit_variable(text, variables.item[i]);
    text->failed |= arena.failed;
}

void strbuf_add_for_tool(struct strbuf *text, const struct grant *grant, berth_format format)
{
    int64_t next_rank = 0;

    if (format == BERTH_FORMAT_ENV || format == BERTH_FORMAT_SYSTEMD) {
        (format == BERTH_FORMAT_ENV ? add_env : add_systemd)(text, grant);
        return;
    }
    for (int i = 0; i < grant->placement.task_count; i++) {
        if (format == BERTH_FORMAT_NUMACTL)
            add_numactl(text, &grant->placement.tasks[i]);
        else if (format == BERTH_FORMAT_DOCKER)
            add_docker(text, grant->placement.machine, &grant->placement.tasks[i]);
        else if (format == BERTH_FORMAT_DPDK)
            add_dpdk(text, grant->placement.machine, &grant->placement.tasks[i]);
        else
            add_ranks(text, placement_host(&grant->placement, i), &grant->placement.tasks[i], &next_rank);
        strbuf_add(text, "\n");
    }
}

static bool names_device(berth_format format, const berth_machine *machine,
                         const struct granted_device *device)
{
    if (format == BERTH_FORMAT_DOCKER)
        return granted_gpu(machine, device, VENDOR_NVIDIA) != NULL;
    return format == BERTH_FORMAT_ENV || format == BERTH_FORMAT_SYSTEMD ||
           (format == BERTH_FORMAT_DPDK && device->pci);
}

static void add_omission(struct strbuf *text, bool is_omitted, const char *what)
{
    if (!is_omitted)
        return;
    strbuf_separate(text, 0, ", ");
    strbuf_add(text, what);
}

void strbuf_add_omissions(struct strbuf *text, const struct grant *grant, berth_format format)
{
    const struct placement *placement = &grant->placement;
    bool systemd = format == BERTH_FORMAT_SYSTEMD;
    bool env = format == BERTH_FORMAT_ENV || systemd;
    bool docker = format == BERTH_FORMAT_DOCKER;
    bool dpdk = format == BERTH_FORMAT_DPDK;
    bool numactl = format == BERTH_FORMAT_NUMACTL;
    bool amount = false;
    bool nodes = false;
    bool mode = false;
    bool huge = false;

    if (!env && !docker && !dpdk && !numactl && format != BERTH_FORMAT_RANKFILE)
        return;
    for (int i = 0; i < placement->task_count; i++) {
        const struct task_alloc *alloc = &placement->tasks[i];
        bool has_huge = task_alloc_huge_bytes(alloc, NONE) > 0;
        bool is_bound = !idset_is_empty(&alloc->bound);

        amount |= task_alloc_bytes(alloc, NONE, 0) && !env && !docker && !(dpdk && !has_huge);
        nodes |= is_bound && !env && !numactl && !(docker && alloc->mem_mode != MEM_PREFERRED);
        mode |= is_bound && alloc->mem_mode != MEM_BIND && !numactl && !systemd;
        huge |= has_huge && (!env || systemd) && !dpdk;
    }
    add_omission(text, amount, "the amount of memory");
    add_omission(text, nodes, "the memory's nodes");
    add_omission(text, mode, "the memory's mode");
    add_omission(text, huge, "the number of huge pages");
    add_omission(text, env && placement->task_count > 1, "each task's own share");
    for (int i = 0; i < placement->task_count; i++) {
        const struct task_alloc *alloc = &placement->tasks[i];

        for (int j = 0; j < alloc->device_count; j++)
            add_omission(text, !names_device(format, placement_host(placement, i), &alloc->devices[j]),
                         alloc->devices[j].name);
    }
}
