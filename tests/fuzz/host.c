/* What reaches berth on a host from other programs: the kernel's files, calls to berthd, and Slurm's options.
 */
#include <string.h>

#include "fuzz.h"
#include "host/cgroup/cgroup.h"
#include "host/devices/files.h"
#include "host/irq/interrupts.h"
#include "ledger/audit/audit.h"
#include "ledger/rpc/rpc.h"
#include "model/machine/discover/isolated.h"
#include "model/machine/discover/sysfs.h"
#include "programs/berthd/daemon.h"
#include "programs/slurm/options.h"
#include "util/process.h"

#define PCI "0000:01:00.0"

static bool read_process(void)
{
    int64_t pages[MAX_NODES][MAX_POOLS] = {{0}};
    int64_t file_cache[MAX_NODES] = {0};
    struct process process;
    struct idset ids;
    char cgroup[64];

    page_usage_add_process(&(struct page_usage){pages, file_cache, true}, fixture_host, 1);
    return process_read(1, &process) + process_belongs_to(1, 0) +
               process_id_list(1, "Mems_allowed_list", &ids) + process_cgroup(1, cgroup, sizeof cgroup) +
               (pages[0][ORDINARY] != 0) >
           0;
}

static bool read_hardware(void)
{
    struct granted_device device = {.name = "gpu0", .pci = PCI};
    struct device_files files = {0};
    struct strings interrupts = {0};
    struct device_ranges ranges;
    struct arena arena = {0};
    struct idset cpus = {{1}};
    int64_t bytes;
    bool any = sysfs_node_memory("sys", 0, &bytes);

    struct device gpus[] = {{.vendor = VENDOR_NVIDIA, .pci = PCI}, {.vendor = VENDOR_AMD, .pci = PCI}};
    for (size_t i = 0; i < LENGTH(gpus); i++) {
        sysfs_identify_gpu("sys", &gpus[i], &arena);
        any |= gpus[i].uuid || gpus[i].has_minor;
    }
    any |= device_files_ranges("proc", &ranges, NULL) == BERTH_OK;
    device_files_find("sys", "proc", &(struct task_alloc){.devices = &device, .device_count = 1}, &arena,
                      &files);
    interrupts_find_on(&cpus, &arena, &interrupts);
    any |= isolated_cpus_of("cgroup", &cpus);
    any |= cgroup_lists("cgroup", "cgroup.controllers", "cpuset");
    arena_free(&arena);
    return any;
}

/* The files that Torque gives a job. */
static bool read_pbs_job(void)
{
    berth_request request = {0};
    berth_error error;
    bool sized;

    setenv("PBS_NODEFILE", "nodefile", false);
    setenv("PBS_GPUFILE", "gpufile", false);
    bool read = taken(berth_request_size_from_pbs(&request, fixture_host, &sized, &error), &error);
    arena_free(&request.arena);
    return read;
}

bool fuzz_kernel(char *input, size_t length)
{
    (void)input, (void)length;
    return read_process() + read_hardware() + read_pbs_job() > 0;
}

/* The other calls, and an application with a command, move or signal the processes that they name. */
static bool touches_only_the_ledger(const json_t *call)
{
    static const char *const harmless[] = {"plan",  "apply",  "find",     "finish",    "release",
                                           "drain", "resume", "snapshot", "past-jobs", NULL};
    const char *name = json_string_value(json_object_get(call, "call"));

    return (!name || word_index(name, harmless) != NONE) && !json_is_string(json_object_get(call, "command"));
}

/* A call on each line, to a ledger that starts empty. */
bool fuzz_berthd(char *input, size_t length)
{
    berth_ledger *ledger;
    berth_error error;
    bool any = false;

    (void)length;
    expect_ok(berth_ledger_open(sandbox_scratch(), fixture_host, BERTH_OPEN_CREATE, &ledger, &error), &error);
    while (input) {
        json_t *call = json_loads(strsep(&input, "\n"), JSON_REJECT_DUPLICATES, NULL);
        json_t *reply = json_object();

        if (json_is_object(call) && touches_only_the_ledger(call)) {
            berth_status status = rpc_serve(ledger, call, &reply, &error);

            expect(reply && status != BERTH_NO_MEMORY, "a call is not to look like a lack of memory");
            any |= status == BERTH_OK;
        }
        json_decref(reply);
        json_decref(call);
    }
    berth_ledger_close(ledger);
    sandbox_empty_scratch();
    return any;
}

/* A line for each of the plugins' options, in their order. An empty one is not given. */
bool fuzz_plugin(char *input, size_t length)
{
    const char *values[PLUGIN_OPTIONS] = {NULL};
    berth_request request = {0};
    berth_error error;

    (void)length;
    for (int i = 0; input && i < PLUGIN_OPTIONS; i++) {
        const char *line = strsep(&input, "\n");

        values[i] = *line ? line : NULL;
    }
    bool valid = taken(plugin_options_read(values, &request, &error), &error) &&
                 taken(plugin_options_check(&request, fixture_config, &error), &error);
    if (valid)
        check_request(&request, fixture_host);
    arena_free(&request.arena);
    return valid;
}
