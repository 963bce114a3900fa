/* Machines with a little of everything, and so small that any search on them is short. */
#include <string.h>

#include "fuzz.h"

const char fixture_description[] =
    "name: n1\n"
    "arch: x86_64\n"
    "partitions: [batch]\n"
    "properties: [ib]\n"
    "numa:\n"
    "  - {id: 0, socket: 0, cores: 2, threads: 2, memory: 16Gi, hugepages: {1Gi: 16, 2Mi: 512}}\n"
    "  - {id: 1, socket: 1, cores: 4, threads: 2, cores-per-l3: 2, memory: 64Gi, hugepages: {1Gi: 32}}\n"
    "  - {id: 2, kind: cxl, near: 1, memory: 64Gi}\n"
    "devices:\n"
    "  - {name: ens1f0, kind: nic, numa: 0, vfs: 2}\n"
    "  - {name: gpu0, kind: gpu, numa: 0, vendor: nvidia, pci: \"0000:01:00.0\"}\n"
    "  - {name: gpu1, kind: gpu, numa: 1, vendor: amd, pci: \"0000:81:00.0\"}\n"
    "resources: {example.com/fronthaul: \"vf:ens1f0\"}\n";

static const char cluster_description[] =
    "hosts:\n"
    "  - name: n[1-2]\n"
    "    partitions: [batch]\n"
    "    properties: [ib]\n"
    "    machine: {arch: x86_64, numa: [{cores: 4, memory: 64Gi}], devices: [{name: gpu0, kind: gpu}]}\n"
    "  - name: smp\n"
    "    partitions: [smp]\n"
    "    machine: {numa: [{cores: 4, threads: 2, memory: 64Gi}, {cores: 4, threads: 2, memory: 64Gi}]}\n";

berth_config *fixture_config;
berth_machine *fixture_host, *fixture_cluster;

static berth_machine *load(const char *description)
{
    berth_machine *machine;
    berth_error error;

    sandbox_offer(description, strlen(description));
    expect_ok(berth_machine_load(INPUT_FILE, NULL, fixture_config, &machine, &error), &error);
    return machine;
}

void fixtures_load(void)
{
    berth_error error;

    sandbox_offer("{}", 2);
    expect_ok(berth_config_load(INPUT_FILE, &fixture_config, &error), &error);
    fixture_host = load(fixture_description);
    fixture_cluster = load(cluster_description);
}
