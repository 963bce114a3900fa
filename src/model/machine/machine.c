/* Lookups in a loaded machine. */
#include "model/machine/machine.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *berth_machine_name(const berth_machine *machine)
{
    return machine->name;
}

berth_status berth_machine_check_live(const berth_machine *machine, berth_error *error)
{
    if (machine->origin == ORIGIN_LIVE)
        return BERTH_OK;
    return fail(error, BERTH_INVALID,
                "cannot run a job on %s: that machine comes from %s, and is not this host", machine->name,
                machine->source);
}

int machine_link(const berth_machine *machine, int device, int other)
{
    int row = machine->devices[device].gpu;
    int column = machine->devices[other].gpu;

    if (row == NONE || column == NONE || !machine->gpu_links)
        return 0;
    return machine->gpu_links[row * machine->gpu_count + column];
}

static int compare_node_id(const void *id, const void *node)
{
    return compare(*(const int *)id, ((const struct node *)node)->id);
}

int machine_find_node(const berth_machine *machine, int id)
{
    const struct node *node =
        bsearch(&id, machine->nodes, (size_t)machine->node_count, sizeof *node, compare_node_id);

    return node ? (int)(node - machine->nodes) : NONE;
}

static int compare_id(const void *one, const void *other)
{
    return compare(*(const int *)one, *(const int *)other);
}

int machine_find_socket(const berth_machine *machine, int id)
{
    const int *socket =
        bsearch(&id, machine->socket_ids, (size_t)machine->socket_count, sizeof id, compare_id);

    return socket ? (int)(socket - machine->socket_ids) : NONE;
}

int machine_find_host(const berth_machine *cluster, const char *name)
{
    return lookup_find(&cluster->host_names, name);
}

int machine_find_pool(const berth_machine *machine, int64_t page_size)
{
    for (int pool = 0; pool < machine->pool_count; pool++)
        if (machine_huge_page_size(machine, pool) == page_size)
            return pool;
    return NONE;
}

int machine_find_device(const berth_machine *machine, const char *key)
{
    for (int device = 0; device < machine->device_count; device++)
        if (strcmp(device_key(&machine->devices[device]), key) == 0)
            return device;
    return NONE;
}

int machine_find_called(const berth_machine *machine, const char *name)
{
    for (int device = 0; device < machine->device_count; device++)
        if (device_is_called(&machine->devices[device], name))
            return device;
    return NONE;
}

void core_add_cpus(const struct core *core, struct idset *cpus)
{
    for (int i = 0; i < core->cpu_count; i++)
        idset_add(cpus, core->cpus[i]);
}

bool device_precedes(const struct device *one, const struct device *other)
{
    return one->pci && other->pci ? strcmp(one->pci, other->pci) < 0 : one < other;
}

void machine_node_cpus(const berth_machine *machine, int node, struct idset *cpus)
{
    *cpus = (struct idset){0};
    for (int i = 0; i < machine->nodes[node].core_count; i++)
        core_add_cpus(&machine->cores[machine->nodes[node].first_core + i], cpus);
}

void machine_socket_cpus(const berth_machine *machine, int socket, struct idset *cpus)
{
    *cpus = (struct idset){0};
    for (int core = 0; core < machine->core_count; core++)
        if (machine->cores[core].socket == socket)
            core_add_cpus(&machine->cores[core], cpus);
}

const char *pci_without_domain(const char *pci)
{
    return strncmp(pci, "0000:", 5) == 0 ? pci + 5 : NULL;
}

static bool is_address(const char *pci, const char *name)
{
    return pci && (word_is(pci, name) || (pci_without_domain(pci) && word_is(pci_without_domain(pci), name)));
}

bool device_is_called(const struct device *device, const char *name)
{
    return strcmp(device->name, name) == 0 || is_address(device->pci, name) ||
           (device->uuid && strcmp(device->uuid, name) == 0) || strings_find(&device->aliases, name) != NONE;
}

bool device_is_child_of(const struct device *device, const char *name)
{
    return (device->parent && strcmp(device->parent, name) == 0) || is_address(device->parent_pci, name);
}

static int fold_character(char character)
{
    return character == '_' ? ' ' : tolower((unsigned char)character);
}

bool device_has_model(const struct device *device, const char *name)
{
    for (const char *word = device->model; word && *word; word += strspn(word, " -")) {
        size_t length = 0;

        while (name[length] && fold_character(name[length]) == fold_character(word[length]))
            length++;
        if (!name[length] && strchr(" -", word[length]))
            return true;
        word += strcspn(word, " -");
    }
    return false;
}

bool device_is_selected(const struct device *device, int kind, const char *name)
{
    return device->kind == kind && (!name || device_is_called(device, name) ||
                                    device_is_child_of(device, name) || device_has_model(device, name));
}

struct shortstr machine_device_advice(const berth_machine *machine, const char *typed)
{
    CLEANUP(freep) const char **names = calloc((size_t)machine->device_count + 1, sizeof *names);
    struct shortstr advice = {"berth topo lists the devices"};

    for (int i = 0; names && i < machine->device_count; i++)
        names[i] = machine->devices[i].name;
    const char *nearest = names ? word_nearest(typed, names, machine->device_count) : NULL;
    if (nearest && strcmp(nearest, typed) != 0)
        snprintf(advice.text, sizeof advice.text, "did you mean \"%s\"?", nearest);
    return advice;
}
