/* Whether memory can be had on each node, and stays there. */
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
        diagnose(doctor, "binding", VERDICT_OK, "any user's job can be bound to its CPUs and memory nodes");
        return;
    }
    diagnose(doctor, "binding", VERDICT_WARNING,
             "memory policies are refused here, so a job whose memory is bound cannot start");
    advise(doctor, "A container needs the capability SYS_NICE.");
}

/* The huge pages of one size, over the nodes that have both CPUs and memory. */
struct spread {
    int64_t size;
    struct idset with, without;
    int64_t least, most; /* on a node that has any */
};

static struct spread measure(struct doctor *doctor, int64_t size)
{
    const berth_machine *machine = doctor->machine;
    struct spread spread = {.size = size, .least = INT64_MAX};

    for (const struct node *node = machine->nodes; node < machine->nodes + machine->node_count; node++) {
        const char *line = host_read(&doctor->host, POOL, node->id, size / KIB);
        int64_t pages;

        if (!node->core_count || !node->installed[ORDINARY] || !line ||
            !scan_whole(line, number_scan, &pages))
            continue;
        idset_add(pages ? &spread.with : &spread.without, node->id);
        spread.least = pages ? MIN(spread.least, pages) : spread.least;
        spread.most = MAX(spread.most, pages);
    }
    return spread;
}

/* Huge pages are lost to ordinary memory, so no node is asked for more than a quarter of that. */
static void prescribe_pages(struct doctor *doctor, const struct spread *spread, int64_t wanted)
{
    advise(doctor,
           "Only if jobs ask for them; choose the number. To keep them after a reboot, add hugepages= to the "
           "kernel's command line.");
    idset_foreach (id, &spread->without) {
        const struct node *node = &doctor->machine->nodes[machine_find_node(doctor->machine, id)];
        int64_t pages = MIN(wanted, node->installed[ORDINARY] * BASE_PAGE / 4 / spread->size);

        if (pages)
            prescribe(doctor, "echo %" PRId64 " >" POOL, pages, id, spread->size / KIB);
    }
}

static void diagnose_spread(struct doctor *doctor, const struct spread *spread)
{
    const struct size_text size = size_exact(spread->size);
    bool even = spread->least == spread->most;

    if (idset_is_empty(&spread->without)) {
        diagnose(doctor, "hugepages", VERDICT_OK, "each node has %" PRId64 "%s%s pages of %s", spread->least,
                 even ? "" : " to ", even ? "" : number_text(spread->most).text, size.text);
        return;
    }
    diagnose(doctor, "hugepages", VERDICT_WARNING,
             "there are %s pages on %s but none on %s, where a job can have them only remotely", size.text,
             idset_named("node", &spread->with).text, idset_named("node", &spread->without).text);
    prescribe_pages(doctor, spread, spread->least);
}

void check_huge_pages(struct doctor *doctor)
{
    struct strings folders = host_list(&doctor->host, POOLS "*kB");
    struct spread usual = {0}; /* the least size from 2 MiB up */
    int before = doctor->count;

    for (int i = 0; i < folders.count; i++) {
        int64_t size;

        if (!scan_whole(folders.item[i] + strlen(POOLS), size_scan, &size) || !size)
            continue;
        struct spread spread = measure(doctor, size);
        if (spread.most)
            diagnose_spread(doctor, &spread);
        if (usual.size < 2 * MIB)
            usual = spread;
    }
    if (doctor->count > before)
        return;
    diagnose(doctor, "hugepages", VERDICT_WARNING,
             "no node with CPUs has huge pages, so requests for them are refused");
    if (!usual.size || idset_is_empty(&usual.without))
        advise(doctor, "They need a kernel with CONFIG_HUGETLBFS and CONFIG_NUMA.");
    else
        prescribe_pages(doctor, &usual, divide_up(GIB, usual.size));
}

void check_balancing(struct doctor *doctor)
{
    const char *mode = host_read(&doctor->host, BALANCING);

    if (!mode && errno != ENOENT) {
        diagnose_unread(doctor, "balancing", BALANCING);
    } else if (!mode || strcmp(mode, "0") == 0) {
        diagnose(doctor, "balancing", VERDICT_OK, "automatic NUMA balancing is off");
    } else if (doctor->machine->node_count == 1) {
        diagnose(doctor, "balancing", VERDICT_OK, "automatic NUMA balancing has nothing to move on one node");
    } else {
        diagnose(doctor, "balancing", VERDICT_WARNING,
                 "automatic NUMA balancing is on, and can move the pages of a job without a memory policy "
                 "off the nodes that it booked");
        prescribe(doctor, "echo 0 >" BALANCING);
        prescribe(doctor, "echo kernel.numa_balancing=0 >/etc/sysctl.d/60-berth.conf");
    }
}
