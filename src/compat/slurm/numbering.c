#include "compat/slurm/numbering.h"

static bool is_regular(const berth_machine *machine, const struct slurm_view *view)
{
    int owners[MAX_NODES];

    if (machine->uneven || view->sockets > MAX_NODES || view->sockets * view->cores != machine->core_count)
        return false;
    for (int i = 0; i < view->sockets; i++)
        owners[i] = NONE;
    for (const struct core *core = machine->cores; core < machine->cores + machine->core_count; core++) {
        int owner = view->by_node ? core->node : core->socket;
        int socket = slurm_socket_of(view, core);

        if (socket == NONE || (owners[socket] != NONE && owners[socket] != owner))
            return false;
        owners[socket] = owner;
    }
    return true;
}

bool slurm_view_of(const berth_machine *machine, struct slurm_view *view)
{
    int homes = 0;

    for (int i = 0; i < machine->node_count; i++)
        homes += machine->nodes[i].core_count > 0;
    int sockets = MAX(MAX(homes, machine->socket_count), 1);
    *view = (struct slurm_view){sockets, machine->core_count / sockets, machine->threads,
                                homes > machine->socket_count};
    if (is_regular(machine, view))
        return true;
    *view = (struct slurm_view){1, machine->core_count, machine->threads, false};
    return false;
}

bool slurm_cores_to_cpus(const berth_machine *machine, const struct idset *cores, struct idset *cpus)
{
    int found = 0;

    *cpus = (struct idset){0};
    for (const struct core *core = machine->cores; core < machine->cores + machine->core_count; core++) {
        if (core->slot != NONE && idset_has(cores, core->slot)) {
            core_add_cpus(core, cpus);
            found++;
        }
    }
    return found == idset_count(cores);
}

static bool computes(const struct device *device)
{
    return device->kind == KIND_GPU && (device->vendor == NONE || device->vendor == VENDOR_NVIDIA ||
                                        device->vendor == VENDOR_AMD || device->vendor == VENDOR_INTEL);
}

int slurm_gpu_index(const berth_machine *machine, int device)
{
    const struct device *gpu = &machine->devices[device];
    int index = 0;

    if (!computes(gpu))
        return NONE;
    for (const struct device *other = machine->devices; other < machine->devices + machine->device_count;
         other++)
        index += computes(other) && (other->has_minor && gpu->has_minor ? other->minor < gpu->minor
                                                                        : device_precedes(other, gpu));
    return index;
}

const char *slurm_gpu_type(struct arena *arena, const struct device *gpu)
{
    char *type = word_lower(arena_string(arena, gpu->model));

    for (char *blank = type; blank && (blank = strchr(blank, ' '));)
        *blank = '_';
    return type;
}

int64_t slurm_memory_per_cpu(const berth_machine *host)
{
    int64_t least = INT64_MAX;

    for (const struct node *node = host->nodes; node < host->nodes + host->node_count; node++) {
        int cores = 0;

        for (int i = node->first_core; i < node->first_core + node->core_count; i++)
            cores += core_is_grantable(host, &host->cores[i]);
        if (cores && node->capacity[ORDINARY])
            least = MIN(least, node->capacity[ORDINARY] * BASE_PAGE / MIB / cores /
                                   (host->counts_cores ? 1 : host->threads));
    }
    return least == INT64_MAX ? 0 : least;
}
