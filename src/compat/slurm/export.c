/* A machine as lines of slurm.conf and gres.conf. What is reserved or drained is withheld from Slurm. */
#include <inttypes.h>
#include <string.h>

#include "compat/slurm/export.h"
#include "compat/slurm/numbering.h"
#include "util/hostlist.h"

struct conf_writer {
    struct strbuf *text;
    struct arena arena;
    const struct drains *drains;
    const berth_machine *machine;
    struct slurm_view view;
    const char *names; /* of the hosts that are like it */

    struct strings gres_types;
    bool by_node;
    bool guessed_minors;
};

/* Anything else could end a value, or start another line. */
static berth_status check_word(const char *word, berth_error *error)
{
    static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.-";

    return word && word[strspn(word, letters)]
               ? fail(error, BERTH_INVALID,
                      "Slurm takes only letters, digits and _.- in a name, found \"%s\"", word)
               : BERTH_OK;
}

/* A drained GPU stays, since Slurm numbers them in order. */
static bool is_offered(const struct conf_writer *writer, const struct device *device)
{
    return device->kind == KIND_GPU
               ? slurm_gpu_index(writer->machine, (int)(device - writer->machine->devices)) != NONE
               : strings_find(&writer->drains->devices, device_key(device)) == NONE;
}

/* `type` may be NULL. */
static int count_devices(const struct conf_writer *writer, int end, int kind, const char *type)
{
    int count = 0;

    for (const struct device *device = writer->machine->devices; device < writer->machine->devices + end;
         device++)
        count += device->kind == kind && is_offered(writer, device) &&
                 (!type || strcmp(slurm_gres_type(device), type) == 0);
    return count;
}

static bool is_same_type(const struct device *one, const struct device *other)
{
    return word_is(one->model ? one->model : "", other->model ? other->model : "");
}

/* Slurm takes types for all of a host's GPUs, or for none. */
static const char *gpu_type(struct conf_writer *writer, const struct device *gpu)
{
    const berth_machine *machine = writer->machine;

    for (const struct device *other = machine->devices; other < machine->devices + machine->device_count;
         other++)
        if (other->kind == KIND_GPU && is_offered(writer, other) &&
            (!other->model || check_word(slurm_gpu_type(&writer->arena, other), NULL) != BERTH_OK))
            return NULL;
    return slurm_gpu_type(&writer->arena, gpu);
}

/* Adds the count of this GPU's type, if it is the first of that. */
static void add_typed_count(struct conf_writer *writer, const struct device *gpu, const char **separator)
{
    const berth_machine *machine = writer->machine;
    int count = 0;

    for (const struct device *other = machine->devices; other < machine->devices + machine->device_count;
         other++) {
        if (other->kind != KIND_GPU || !is_offered(writer, other) || !is_same_type(other, gpu))
            continue;
        if (other < gpu)
            return;
        count++;
    }
    strbuf_printf(writer->text, "%sgpu:%s:%d", *separator, gpu_type(writer, gpu), count);
    strings_intern(&writer->arena, &writer->gres_types, "gpu");
    *separator = ",";
}

static void add_gres_counts(struct conf_writer *writer)
{
    const berth_machine *machine = writer->machine;
    const char *separator = " Gres=";

    for (int i = 0; i < machine->device_count; i++) {
        const struct device *device = &machine->devices[i];
        const char *kind = machine->kinds.item[device->kind];
        const char *type = slurm_gres_type(device);

        if (device->kind == KIND_GPU && is_offered(writer, device) && gpu_type(writer, device)) {
            add_typed_count(writer, device, &separator);
        } else if (is_offered(writer, device) && !count_devices(writer, i, device->kind, NULL)) {
            strbuf_printf(writer->text, "%s%s:%d", separator, kind,
                          count_devices(writer, machine->device_count, device->kind, NULL));
            strings_intern(&writer->arena, &writer->gres_types, kind);
            separator = ",";
        }
        if (device->kind == KIND_GPU || !is_offered(writer, device) ||
            count_devices(writer, i, device->kind, type))
            continue;
        const char *local_kind = arena_printf(&writer->arena, LOCAL_GRES "%s", kind);
        if (!local_kind)
            return;
        strbuf_printf(writer->text, ",%s:%s:%d", local_kind, type,
                      count_devices(writer, machine->device_count, device->kind, type));
        strings_intern(&writer->arena, &writer->gres_types, local_kind);
    }
}

/* Slurm numbers CPUs core by core. It cannot withhold them all. */
static void add_withheld_cpus(const struct conf_writer *writer)
{
    const berth_machine *machine = writer->machine;
    struct idset withheld = {0};

    for (const struct core *core = machine->cores; core < machine->cores + machine->core_count; core++)
        if (core_overlaps(core, &machine->reserved_cpus) || core_overlaps(core, &writer->drains->cpus))
            for (int thread = 0; thread < writer->view.threads; thread++)
                idset_add(&withheld, core->slot * writer->view.threads + thread);
    if (idset_count(&withheld) == machine->core_count * writer->view.threads) {
        strbuf_add(writer->text, " State=DRAIN Reason=\"drained in berth\"");
    } else if (!idset_is_empty(&withheld)) {
        strbuf_add(writer->text, " CpuSpecList=");
        strbuf_add_idset(writer->text, &withheld);
    }
}

static void add_node_line(struct conf_writer *writer)
{
    const berth_machine *machine = writer->machine;
    const struct slurm_view *view = &writer->view;
    int64_t pages = 0;

    for (const struct node *node = machine->nodes; node < machine->nodes + machine->node_count; node++)
        if (node->kind == MEMORY_DRAM && !idset_has(&writer->drains->nodes, node->id))
            pages += node->capacity[ORDINARY];
    strbuf_printf(writer->text,
                  "NodeName=%s Sockets=%d CoresPerSocket=%d ThreadsPerCore=%d RealMemory=%" PRId64
                  " Weight=%d",
                  writer->names, view->sockets, view->cores, view->threads, MAX(pages * BASE_PAGE / MIB, 1),
                  machine->weight ? machine->weight : machine->core_count);
    for (int i = 0; i < machine->properties.count; i++)
        strbuf_printf(writer->text, "%s%s", i ? "," : " Features=", machine->properties.item[i]);
    add_gres_counts(writer);
    add_withheld_cpus(writer);
    if (machine->counts_cores)
        strbuf_printf(writer->text, " CPUs=%d", machine->core_count);
    strbuf_add(writer->text, "\n");
    writer->by_node |= view->by_node;
}

/* Slurm wants whole sockets here. */
static void add_local_cores(const struct conf_writer *writer, int device)
{
    const berth_machine *machine = writer->machine;
    const struct locality *locality = machine_locality(machine, device);
    struct idset cores = {0};

    for (const struct core *core = machine->cores; core < machine->cores + machine->core_count; core++)
        for (int i = 0; locality->local[core->node] && i < writer->view.cores; i++)
            idset_add(&cores, slurm_socket_of(&writer->view, core) * writer->view.cores + i);
    if (locality->known && !idset_is_empty(&cores)) {
        strbuf_add(writer->text, " Cores=");
        strbuf_add_idset(writer->text, &cores);
    }
    strbuf_add(writer->text, "\n");
}

static void add_gpu_lines(struct conf_writer *writer)
{
    const berth_machine *machine = writer->machine;
    enum { FIRST_RENDER_NODE = 128 };

    for (int index = 0; index < machine->device_count; index++) {
        for (int i = 0; i < machine->device_count; i++) {
            const struct device *gpu = &machine->devices[i];

            if (gpu->kind != KIND_GPU || slurm_gpu_index(machine, i) != index)
                continue;
            strbuf_printf(writer->text, "NodeName=%s Name=gpu ", writer->names);
            if (gpu_type(writer, gpu))
                strbuf_printf(writer->text, "Type=%s ", gpu_type(writer, gpu));
            writer->guessed_minors |= gpu->vendor == VENDOR_NVIDIA && !gpu->has_minor;
            if (gpu->vendor == NONE || gpu->vendor == VENDOR_NVIDIA)
                strbuf_printf(writer->text, "File=/dev/nvidia%d", gpu->has_minor ? gpu->minor : index);
            else if (gpu->pci)
                strbuf_printf(writer->text, "File=/dev/dri/by-path/pci-%s-render", gpu->pci);
            else
                strbuf_printf(writer->text, "File=/dev/dri/renderD%d", FIRST_RENDER_NODE + index);
            add_local_cores(writer, i);
        }
    }
}

/* Slurm heeds Cores only beside a File, which need not be a device. */
static void add_gres_lines(struct conf_writer *writer)
{
    const berth_machine *machine = writer->machine;

    add_gpu_lines(writer);
    for (int i = 0; i < machine->device_count; i++) {
        const struct device *device = &machine->devices[i];
        const char *kind = machine->kinds.item[device->kind];

        if (device->kind == KIND_GPU || !is_offered(writer, device))
            continue;
        if (!count_devices(writer, i, device->kind, NULL))
            strbuf_printf(writer->text, "NodeName=%s Name=%s Count=%d Flags=CountOnly\n", writer->names, kind,
                          count_devices(writer, machine->device_count, device->kind, NULL));
        strbuf_printf(writer->text, "NodeName=%s Name=" LOCAL_GRES "%s Type=%s File=%s%s", writer->names,
                      kind, slurm_gres_type(device),
                      device->pci                                           ? "/sys/bus/pci/devices/"
                      : device->kind == KIND_NIC || device->kind == KIND_VF ? "/sys/class/net/"
                                                                            : "/dev/",
                      device_key(device));
        add_local_cores(writer, i);
    }
}

static const char *fold(struct conf_writer *writer, const struct strings *names)
{
    struct strbuf list = {0};

    strbuf_add_hostlist(&list, names);
    return arena_take(&writer->arena, &list);
}

static berth_status check_host(const berth_machine *host, struct slurm_view *view, berth_error *error)
{
    if (!slurm_view_of(host, view))
        return fail(error, BERTH_INVALID,
                    "Slurm needs sockets of equal size, and all their cores usable; those of %s are not",
                    host->name);
    for (int i = 0; i < host->properties.count; i++)
        TRY(check_word(host->properties.item[i], error));
    for (int i = 0; i < host->partitions.count; i++)
        TRY(check_word(host->partitions.item[i], error));
    for (int i = 0; i < host->device_count; i++) {
        TRY(check_word(host->devices[i].name, error));
        TRY(check_word(slurm_gres_type(&host->devices[i]), error));
    }
    return BERTH_OK;
}

static berth_status add_hosts(struct conf_writer *writer, const berth_machine *const *hosts, int count,
                              bool gres, berth_error *error)
{
    for (int first = 0; first < count; first++) {
        struct strings names = {0};

        TRY(check_word(hosts[first]->name, error));
        if (hosts[first]->host_class != first)
            continue;
        TRY(check_host(writer->machine = hosts[first], &writer->view, error));
        for (int i = first; i < count; i++)
            if (hosts[i]->host_class == first)
                strings_add(&writer->arena, &names, hosts[i]->name);
        writer->names = fold(writer, &names);
        (gres ? add_gres_lines : add_node_line)(writer);
    }
    return BERTH_OK;
}

/*
 * With MaxMemPerCPU, Slurm gives a job enough cores for its memory. No job then takes memory that stands for
 * another's cores, so a strict job finds its own free.
 */
static void add_partition(struct conf_writer *writer, const berth_machine *cluster, const char *name)
{
    const struct partition_settings *settings = partitions_find(&cluster->settings, name);
    struct strings names = {0};
    int64_t least = INT64_MAX;
    int64_t most = 0;

    for (int host = 0; host < cluster->host_count; host++) {
        if (strings_find(&cluster->hosts[host]->partitions, name) == NONE)
            continue;
        strings_add(&writer->arena, &names, cluster->hosts[host]->name);
        least = MIN(least, slurm_memory_per_cpu(cluster->hosts[host]));
        most = MAX(most, slurm_memory_per_cpu(cluster->hosts[host]));
    }
    if (most > least + least / 4)
        strbuf_printf(writer->text,
                      "# The hosts of %s have %" PRId64 " to %" PRId64
                      " MiB for each CPU. A partition for each kind "
                      "would leave fewer cores idle.\n",
                      name, least, most);
    strbuf_printf(writer->text, "PartitionName=%s Nodes=%s", name, fold(writer, &names));
    if (least && settings->mem_per_cpu)
        strbuf_printf(writer->text, " DefMemPerCPU=%" PRId64,
                      MIN(divide_up(settings->mem_per_cpu, MIB), least));
    if (least)
        strbuf_printf(writer->text, " MaxMemPerCPU=%" PRId64, least);
    if (cluster->settings.default_name && strcmp(cluster->settings.default_name, name) == 0)
        strbuf_add(writer->text, " Default=YES");
    if (settings->state != PARTITION_IS_UP)
        strbuf_printf(writer->text, " State=%s", partition_state_names[settings->state]);
    strbuf_add(writer->text, settings->unit == ALLOCATES_HOSTS ? " OverSubscribe=EXCLUSIVE\n" : "\n");
}

static void add_partitions(struct conf_writer *writer, const berth_machine *cluster)
{
    struct strings partitions = {0};

    for (int host = 0; host < cluster->host_count; host++)
        for (int i = 0; i < cluster->hosts[host]->partitions.count; i++)
            strings_intern(&writer->arena, &partitions, cluster->hosts[host]->partitions.item[i]);
    for (int i = 0; i < partitions.count; i++)
        add_partition(writer, cluster, partitions.item[i]);
    if (!partitions.count && slurm_memory_per_cpu(writer->machine))
        strbuf_printf(writer->text, "# Needs MaxMemPerCPU=%" PRId64 " or less in its partitions\n",
                      slurm_memory_per_cpu(writer->machine));
}

/* As comments: these hold for the whole cluster, and Slurm heeds only the last line of each. */
static void add_settings(struct conf_writer *writer)
{
    for (int i = 0; i < writer->gres_types.count; i++)
        strbuf_printf(writer->text, "%s%s%s", i ? "," : "# Needs GresTypes=", writer->gres_types.item[i],
                      i + 1 == writer->gres_types.count ? "\n" : "");
    if (writer->by_node)
        strbuf_add(writer->text, "# Needs SlurmdParameters=numa_node_as_socket\n");
}

/* Passes a lack of memory on to the text. */
static void writer_finish(struct conf_writer *writer)
{
    writer->text->failed |= writer->arena.failed;
    arena_free(&writer->arena);
}

berth_status strbuf_add_slurm_conf(struct strbuf *text, const berth_machine *machine,
                                   const struct drains *drains, bool gres, berth_error *error)
{
    CLEANUP(writer_finish) struct conf_writer writer = {.text = text, .drains = drains};
    const berth_machine *const *hosts =
        machine->host_count ? (const berth_machine *const *)machine->hosts : &machine;

    TRY(add_hosts(&writer, hosts, MAX(machine->host_count, 1), gres, error));
    if (!gres) {
        add_partitions(&writer, machine);
        add_settings(&writer);
    }
    if (writer.guessed_minors)
        strbuf_add(
            text,
            "# Check each File: without the driver's word, the GPUs are numbered in the order of the bus\n");
    return BERTH_OK;
}
