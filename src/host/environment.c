#include "host/environment.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "host/devices/gpus.h"
#include "host/devices/nics.h"

/* A variable is built up in `text`, from its name on, and then moved to the list. */
struct builder {
    struct gpu_naming naming;
    const berth_machine *machine;
    const struct task_alloc *alloc;
    struct arena *arena;
    struct strings *variables;
    struct strbuf text;
};

static void keep(struct builder *builder)
{
    if (builder->text.failed)
        builder->arena->failed = true;
    else
        strings_add(builder->arena, builder->variables, strbuf_string(&builder->text));
    strbuf_clear(&builder->text);
}

static void add_string(struct builder *builder, const char *name, const char *value)
{
    strbuf_printf(&builder->text, "%s=%s", name, value);
    keep(builder);
}

static void add_number(struct builder *builder, const char *name, int64_t value)
{
    strbuf_printf(&builder->text, "%s=%" PRId64, name, value);
    keep(builder);
}

static void add_ids(struct builder *builder, const char *name, const struct idset *ids)
{
    strbuf_printf(&builder->text, "%s=", name);
    strbuf_add_idset(&builder->text, ids);
    keep(builder);
}

static void add_huge_pages(struct builder *builder)
{
    const struct task_alloc *alloc = builder->alloc;
    int64_t page_size = 0;

    strbuf_add(&builder->text, "BERTH_HUGEPAGES=");
    for (int i = 0; i < alloc->mem_count; i++) {
        if (alloc->mem[i].page_size == page_size)
            continue;
        strbuf_add(&builder->text, page_size ? "," : "");
        page_size = alloc->mem[i].page_size;
        strbuf_printf(&builder->text, "%s=%" PRId64, size_exact(page_size).text,
                      task_alloc_bytes(alloc, NONE, page_size) / page_size);
    }
    keep(builder);
}

static void add_devices(struct builder *builder, const char *name, bool by_address)
{
    strbuf_printf(&builder->text, "%s=", name);
    size_t start = builder->text.length;
    for (int i = 0; i < builder->alloc->device_count; i++) {
        const struct granted_device *device = &builder->alloc->devices[i];
        int index = granted_device_find(builder->machine, device);

        if (by_address && !device->pci)
            continue;
        strbuf_separate(&builder->text, start, ",");
        /* An interface may have been renamed since it was granted. */
        strbuf_add(&builder->text, by_address      ? device->pci
                                   : index == NONE ? device->name
                                                   : builder->machine->devices[index].name);
    }
    keep(builder);
}

/* The task's own devices and then those that it is near, as indexes into the machine's. NONE if one has gone.
 */
static int device_at(const struct builder *builder, int index)
{
    const struct task_alloc *alloc = builder->alloc;

    return index < alloc->device_count
               ? granted_device_find(builder->machine, &alloc->devices[index])
               : machine_find_device(builder->machine, alloc->near.item[index - alloc->device_count]);
}

static void add_list(struct builder *builder, const char *name, const struct strings *items)
{
    strbuf_printf(&builder->text, "%s=", name);
    for (int i = 0; i < items->count; i++)
        strbuf_printf(&builder->text, "%s%s", i ? "," : "", items->item[i]);
    keep(builder);
}

static void add_nics(struct builder *builder)
{
    struct strings names = {0};

    for (int i = 0; i < builder->alloc->device_count + builder->alloc->near.count; i++) {
        const struct device *device =
            device_at(builder, i) == NONE ? NULL : &builder->machine->devices[device_at(builder, i)];

        if (device && (device->kind == KIND_NIC || device->kind == KIND_VF || device->parent))
            strings_intern(builder->arena, &names, device->name);
    }
    add_list(builder, "BERTH_NICS", &names);
}

/* Whether the berth that started the caller's job gave the variable this value. */
static bool is_inherited_default(const char *name, const char *value)
{
    size_t name_length = strlen(name);
    size_t length = name_length + 1 + strlen(value);

    for (const char *word = getenv(DEFAULTS_VARIABLE); word && *word; word += strspn(word, " ")) {
        if (strcspn(word, " ") == length && strncmp(word, name, name_length) == 0 &&
            word[name_length] == '=' && strncmp(word + name_length + 1, value, strlen(value)) == 0)
            return true;
        word += strcspn(word, " ");
    }
    return false;
}

/* The caller's own value stands. One that describes an outer job's grant does not. */
static void add_default(struct builder *builder, struct strbuf *defaults, const char *name, const char *value)
{
    const char *own = getenv(name);

    if (own && *own && !is_inherited_default(name, own)) {
        add_string(builder, name, own);
        return;
    }
    add_string(builder, name, value);
    strbuf_separate(defaults, 0, " ");
    strbuf_printf(defaults, "%s=%s", name, value);
}

/* NCCL takes a name for a prefix unless the list starts with "=". */
static void add_network_defaults(struct builder *builder, struct strbuf *defaults)
{
    CLEANUP(strbuf_free) struct strbuf list = {0};
    struct nic_ports ports = {0};

    for (int i = 0; i < builder->alloc->device_count + builder->alloc->near.count; i++) {
        int device = device_at(builder, i);

        if (builder->machine->origin == ORIGIN_LIVE && device != NONE &&
            builder->machine->devices[device].pci)
            nic_ports_find("/sys", builder->machine->devices[device].pci, builder->arena, &ports);
    }
    const struct strings *names = ports.rdma.count ? &ports.rdma : &ports.interfaces;
    for (int i = 0; i < names->count; i++)
        strbuf_printf(&list, "%s%s", i ? "," : "=", names->item[i]);
    builder->arena->failed |= list.failed;
    if (!list.length)
        return;
    add_default(builder, defaults, "UCX_NET_DEVICES", list.data + 1);
    add_default(builder, defaults, ports.rdma.count ? "NCCL_IB_HCA" : "NCCL_SOCKET_IFNAME", list.data);
}

/*
 * OMP_PLACES is not among them: with it, libgomp pins the main thread to one CPU, and so all threads and
 * children that the program starts later.
 */
static void add_defaults(struct builder *builder, const struct grant *grant)
{
    CLEANUP(strbuf_free) struct strbuf defaults = {0};
    const struct number_text cpus = number_text(idset_count(&builder->alloc->cpus));

    add_default(builder, &defaults, "OMP_NUM_THREADS", cpus.text);
    /*
     * Open MPI ignores the affinity that it inherits: it counts and binds to all cores of its cpuset. Version
     * 4 reads the OMPI names, and version 5 the PRTE names.
     */
    add_default(builder, &defaults, "OMPI_MCA_orte_set_default_slots", cpus.text);
    add_default(builder, &defaults, "PRTE_MCA_prte_set_default_slots", cpus.text);
    if (!grant->cgroup || grant->launched) {
        add_default(builder, &defaults, "OMPI_MCA_hwloc_base_binding_policy", "none");
        add_default(builder, &defaults, "PRTE_MCA_hwloc_default_binding_policy", "none");
    }
    add_network_defaults(builder, &defaults);
    builder->arena->failed |= defaults.failed;
    add_string(builder, DEFAULTS_VARIABLE, strbuf_string(&defaults));
}

static int add_gpus(struct builder *builder, const char *name, int vendor)
{
    strbuf_printf(&builder->text, "%s=", name);
    int count = strbuf_add_gpus(&builder->text, builder->machine, builder->alloc, vendor, builder->naming);
    /* Level Zero reads an empty mask as all devices, so there is no way to hide them all. */
    if (count || vendor != VENDOR_INTEL)
        keep(builder);
    strbuf_clear(&builder->text);
    return count;
}

static void add_sequence(struct builder *builder, const char *name, int count)
{
    strbuf_printf(&builder->text, "%s=", name);
    for (int i = 0; i < count; i++)
        strbuf_printf(&builder->text, "%s%d", i ? "," : "", i);
    keep(builder);
}

static void add_gpu_visibility(struct builder *builder)
{
    int amd = add_gpus(builder, "ROCR_VISIBLE_DEVICES", VENDOR_AMD);

    /* HIP counts within what ROCr shows, and would obey CUDA's variable if its own were unset. */
    add_sequence(builder, "HIP_VISIBLE_DEVICES", amd);
    /* On ROCm, Ray refuses to start if the two differ. Beside NVIDIA's GPUs, that would show the job some. */
    if (!count_gpus_of(builder->machine, VENDOR_NVIDIA))
        add_sequence(builder, "CUDA_VISIBLE_DEVICES", amd);
    else if (add_gpus(builder, "CUDA_VISIBLE_DEVICES", VENDOR_NVIDIA))
        add_string(builder, "CUDA_DEVICE_ORDER", "PCI_BUS_ID");
    if (!add_gpus(builder, "ZE_AFFINITY_MASK", VENDOR_INTEL))
        return;
    add_string(builder, "ZE_ENABLE_PCI_ID_DEVICE_ORDER", "1");
    /* Otherwise the mask numbers tiles, and card 1's job would get half of card 0. */
    add_string(builder, "ZE_FLAT_DEVICE_HIERARCHY", "COMPOSITE");
}

void environment_describe(const struct grant *grant, const struct task_alloc *alloc, int rank,
                          struct arena *arena, struct strings *variables)
{
    struct builder builder = {
        .machine = grant->placement.machine, .alloc = alloc, .arena = arena, .variables = variables};

    add_string(&builder, "BERTH_NAME", grant->name ? grant->name : "");
    add_string(&builder, "BERTH_HOST", grant->placement.machine->name);
    add_ids(&builder, "BERTH_CPUS", &alloc->cpus);
    add_ids(&builder, "BERTH_HELD", &alloc->held);
    add_ids(&builder, "BERTH_HOME", &alloc->home);
    add_number(&builder, "BERTH_MEM", task_alloc_bytes(alloc, NONE, 0));
    add_ids(&builder, "BERTH_MEM_NODES", &alloc->bound);
    add_huge_pages(&builder);
    add_devices(&builder, "BERTH_DEVICES", false);
    add_devices(&builder, "BERTH_PCI", true);
    add_nics(&builder);
    add_number(&builder, "BERTH_TASKS", grant->placement.task_count);
    if (rank != NONE)
        add_number(&builder, "BERTH_RANK", rank);
    if (rank != NONE && grant->token)
        add_string(&builder, TOKEN_VARIABLE, grant->token);
    strbuf_free(&builder.text);
}

void environment_of(const struct grant *grant, const struct task_alloc *alloc, int rank, struct arena *arena,
                    struct strings *variables)
{
    struct builder builder = {
        .machine = grant->placement.machine,
        .alloc = alloc,
        .naming = {gpu_ids_chosen(), grant->filters_devices && rank != NONE, &grant->visible_devices},
        .arena = arena,
        .variables = variables};

    environment_describe(grant, alloc, rank, arena, variables);
    add_defaults(&builder, grant);
    add_gpu_visibility(&builder);
    strbuf_free(&builder.text);
}

void environment_show_gpus(const struct grant *grant, const struct task_alloc *shown, struct arena *arena,
                           struct strings *variables)
{
    struct builder builder = {.machine = grant->placement.machine,
                              .alloc = shown,
                              .naming = {gpu_ids_chosen(), grant->filters_devices, &grant->visible_devices},
                              .arena = arena,
                              .variables = variables};

    add_gpu_visibility(&builder);
    strbuf_free(&builder.text);
}

/* The pointers, and behind them the strings, in one block. */
static char **pack(const struct strings *strings)
{
    size_t size = ((size_t)strings->count + 1) * sizeof(char *);

    for (int i = 0; i < strings->count; i++)
        size += strlen(strings->item[i]) + 1;
    char **block = malloc(size);
    if (!block)
        return NULL;
    char *next = (char *)&block[strings->count + 1];
    for (int i = 0; i < strings->count; i++) {
        block[i] = next;
        next = stpcpy(next, strings->item[i]) + 1;
    }
    block[strings->count] = NULL;
    return block;
}

berth_status berth_answer_environment(const berth_answer *answer, size_t task, char ***variables,
                                      berth_error *error)
{
    CLEANUP(arena_free) struct arena arena = {0};
    struct strings strings = {0};

    *variables = NULL;
    if (task >= berth_answer_tasks(answer))
        return fail(error, BERTH_INVALID, "the answer has no task %zu", task);
    environment_of(&answer->grant, &answer->grant.placement.tasks[task], (int)task, &arena, &strings);
    *variables = arena.failed ? NULL : pack(&strings);
    return *variables ? BERTH_OK : fail_memory(error);
}
