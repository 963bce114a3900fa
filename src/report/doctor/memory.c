/* Checks that memory can be bound, that each node has huge pages, and that the kernel leaves pages alone. */
#include <errno.h>
#include <inttypes.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "report/doctor/doctor.h"
#include "util/range.h"

#define POOLS "/sys/kernel/mm/hugepages/hugepages-"
#define POOL "/sys/devices/system/node/node%d/hugepages/hugepages-%" PRId64 "kB/nr_hugepages"
#define BALANCING "/proc/sys/kernel/numa_balancing"

void check_binding(struct doctor *doctor)
{
    int mode;

    if (doctor->machine->origin != ORIGIN_LIVE)
        return;
    if (doctor->machine->node_count == 1 || syscall(SYS_get_mempolicy, &mode, NULL, 0UL, NULL, 0UL) == 0) {
        add_result(doctor, "binding", VERDICT_OK, "any user's job can be bound to its CPUs and memory nodes");
        return;
    }
    add_result(doctor, "binding", VERDICT_WARNING,
               "memory policies are refused here, so a job whose memory is bound cannot start");
    add_advice(doctor, "A container needs the capability SYS_NICE.");
}

/* The huge pages of one size, over the nodes that have both CPUs and memory. */
struct huge_page_counts {
    int64_t size;
    struct idset with, without;
    int64_t least, most; /* on a node that has any */
};

static struct huge_page_counts measure(struct doctor *doctor, int64_t size)
{
    const berth_machine *machine = doctor->machine;
    struct huge_page_counts counts = {.size = size, .least = INT64_MAX};

    for (const struct node *node = machine->nodes; node < machine->nodes + machine->node_count; node++) {
        const char *line = host_read(&doctor->host, POOL, node->id, size / KIB);
        int64_t pages;

        if (!node->core_count || !node->installed[ORDINARY] || !line ||
            !scan_whole(line, number_scan, &pages))
            continue;
        idset_add(pages ? &counts.with : &counts.without, node->id);
        if (pages)
            counts.least = MIN(counts.least, pages);
        counts.most = MAX(counts.most, pages);
    }
    return counts;
}

/* Huge pages are lost to ordinary memory, so no node is asked for more than a quarter of that. */
static void add_huge_page_fix(struct doctor *doctor, const struct huge_page_counts *counts, int64_t wanted)
{
    add_advice(
        doctor,
        "Only if jobs ask for them; choose the number. To keep them after a reboot, add hugepages= to the "
        "kernel's command line.");
    idset_foreach (id, &counts->without) {
        const struct node *node = &doctor->machine->nodes[machine_find_node(doctor->machine, id)];
        int64_t pages = MIN(wanted, node->installed[ORDINARY] * BASE_PAGE / 4 / counts->size);

        if (pages)
            add_fix(doctor, "echo %" PRId64 " >" POOL, pages, id, counts->size / KIB);
    }
}

static void report_huge_pages(struct doctor *doctor, const struct huge_page_counts *counts)
{
    const struct size_text size = size_exact(counts->size);
    bool even = counts->least == counts->most;

    if (idset_is_empty(&counts->without)) {
        add_result(doctor, "hugepages", VERDICT_OK, "each node has %" PRId64 "%s%s pages of %s",
                   counts->least, even ? "" : " to ", even ? "" : number_text(counts->most).text, size.text);
        return;
    }
    add_result(doctor, "hugepages", VERDICT_WARNING,
               "there are %s pages on %s but none on %s, where a job can have them only remotely", size.text,
               idset_named("node", &counts->with).text, idset_named("node", &counts->without).text);
    add_huge_page_fix(doctor, counts, counts->least);
}

void check_huge_pages(struct doctor *doctor)
{
    struct strings dirs = host_list(&doctor->host, POOLS "*kB");
    struct huge_page_counts usual = {0}; /* the least size from 2 MiB up */
    int before = doctor->count;

    for (int i = 0; i < dirs.count; i++) {
        int64_t size;

        if (!scan_whole(dirs.item[i] + strlen(POOLS), size_scan, &size) || !size)
            continue;
        struct huge_page_counts counts = measure(doctor, size);
        if (counts.most)
            report_huge_pages(doctor, &counts);
        if (usual.size < 2 * MIB)
            usual = counts;
    }
    if (doctor->count > before)
        return;
    add_result(doctor, "hugepages", VERDICT_WARNING,
               "no node with CPUs has huge pages, so requests for them are refused");
    if (!usual.size || idset_is_empty(&usual.without))
        add_advice(doctor, "They need a kernel with CONFIG_HUGETLBFS and CONFIG_NUMA.");
    else
        add_huge_page_fix(doctor, &usual, divide_up(GIB, usual.size));
}

void check_balancing(struct doctor *doctor)
{
    const char *mode = host_read(&doctor->host, BALANCING);

    if (!mode && errno != ENOENT) {
        report_unreadable(doctor, "balancing", BALANCING);
    } else if (!mode || strcmp(mode, "0") == 0) {
        add_result(doctor, "balancing", VERDICT_OK, "automatic NUMA balancing is off");
    } else if (doctor->machine->node_count == 1) {
        add_result(doctor, "balancing", VERDICT_OK,
                   "automatic NUMA balancing has nothing to move on one node");
    } else {
        add_result(doctor, "balancing", VERDICT_WARNING,
                   "automatic NUMA balancing is on, and can move the pages of a job without a memory policy "
                   "off the nodes that it booked");
        add_fix(doctor, "echo 0 >" BALANCING);
        add_fix(doctor, "echo kernel.numa_balancing=0 >/etc/sysctl.d/60-berth.conf");
    }
}
