/* What the maps, tables and pictures of machines and grants have in common. */
#include "report/report.h"

const char grant_letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

void strbuf_add_hardware_summary(struct strbuf *text, const berth_machine *machine)
{
    int cpus = idset_count(&machine->cpus);
    int cores = machine->core_count;

    for (int i = 0; i < machine->host_count; i++)
        cores += machine->hosts[i]->core_count;
    if (machine->host_count)
        strbuf_printf(text, "%d host%s, %d core%s", machine->host_count, plural(machine->host_count), cores,
                      plural(cores));
    else
        strbuf_printf(text, "%d socket%s, %d node%s, %d core%s, %d CPU%s", machine->socket_count,
                      plural(machine->socket_count), machine->node_count, plural(machine->node_count), cores,
                      plural(cores), cpus, plural(cpus));
}

struct idset node_sockets(const berth_machine *machine, int node)
{
    struct idset ids = {0};

    for (int socket = 0; socket < machine->socket_count; socket++)
        if (machine_in_socket(machine, node, socket))
            idset_add(&ids, machine->socket_ids[socket]);
    return ids;
}

static bool is_sibling_vf(const struct device *device, const struct device *other)
{
    return device->kind == KIND_VF && other->kind == KIND_VF && device->locality == other->locality &&
           (device->parent && other->parent ? strcmp(device->parent, other->parent) == 0
                                            : device->parent == other->parent);
}

int vf_group_end(const berth_machine *machine, int first)
{
    int end = first + 1;

    while (end < machine->device_count && is_sibling_vf(&machine->devices[first], &machine->devices[end]))
        end++;
    return end;
}

int64_t task_alloc_huge_bytes(const struct task_alloc *alloc, int node_id)
{
    int64_t bytes = 0;

    for (int i = 0; i < alloc->mem_count; i++)
        if (node_id == NONE || alloc->mem[i].node_id == node_id)
            bytes += alloc->mem[i].page_size * alloc->mem[i].amount;
    return bytes;
}
