#include "programs/kube/agent/hardware.h"

#include "ledger/ledger.h"
#include "util/duration.h"

/* Nothing announces a change in VFs or huge pages, so the machine is loaded again this often. */
enum { RELOAD_MS = 30 * 1000 };

/* The agent's own cpuset is the shared pool, and says nothing of the host. */
static berth_status load_whole(const struct hardware *hardware, const struct options *options,
                               berth_machine **machine, berth_error *error)
{
    if (options->machine || options->sysfs)
        return berth_machine_load(options->machine, options->sysfs, hardware->config, machine, error);
    return machine_load_for(NONE, hardware->config, machine, error);
}

/* If the site reserves no CPU, the first core is reserved, so that grants cannot empty the shared pool. */
static berth_status load_with_reserve(struct hardware *hardware, const struct options *options,
                                      berth_machine **machine, berth_error *error)
{
    TRY(load_whole(hardware, options, machine, error));
    if (!idset_is_empty(&(*machine)->reserved_cpus))
        return BERTH_OK;
    struct idset first = {0};
    idset_add(&first, idset_next(&(*machine)->cpus, 0));
    hardware->config->reserve.cpus = (struct idset){0};
    for (int i = 0; i < (*machine)->core_count; i++)
        if (core_overlaps(&(*machine)->cores[i], &first))
            core_add_cpus(&(*machine)->cores[i], &hardware->config->reserve.cpus);
    berth_machine_free(TAKE(*machine));
    return load_whole(hardware, options, machine, error);
}

const char *hardware_ledger_folder(const struct hardware *hardware, const struct options *options)
{
    const char *folder = options->state ? options->state : getenv("BERTH_STATE");

    return folder && *folder ? folder : ledger_host_folder(hardware->config);
}

berth_status hardware_refresh(struct hardware *hardware, const struct options *options,
                              berth_machine **earlier, berth_error *error)
{
    CLEANUP(berth_machine_freep) berth_machine *machine = NULL;

    *earlier = NULL;
    if (!hardware->config)
        TRY(berth_config_load(options->config, &hardware->config, error));
    bool is_due = !hardware->machine || milliseconds_steady() >= hardware->loaded + RELOAD_MS;
    hardware->devices.kubelet_dir = options->kubelet_dir;
    hardware->devices.ledger_folder = hardware_ledger_folder(hardware, options);
    if (!kubelet_devices_refresh(&hardware->devices, is_due) && !is_due)
        return BERTH_OK;
    hardware->loaded = milliseconds_steady();
    TRY(load_with_reserve(hardware, options, &machine, error));
    TRY(kubelet_devices_apply_to_machine(&hardware->devices, machine, error));
    *earlier = hardware->machine;
    hardware->machine = TAKE(machine);
    return BERTH_OK;
}

void hardware_free(struct hardware *hardware)
{
    kubelet_devices_free(&hardware->devices);
    berth_machine_free(hardware->machine);
    berth_config_free(hardware->config);
}
