/* Reads the devices of a description, and the links between its GPUs. */
#include "model/machine/builder.h"

struct device_reader {
    struct machine_builder *builder;
    struct strings switches; /* each is its own fabric; other devices' fabrics are numbered after them */
    struct lookup switch_names, claimed;
    berth_error *error;
};

static berth_status claim_name(struct device_reader *reader, const char *name, const struct doc *origin)
{
    int *owner = lookup_add(&reader->builder->arena, &reader->claimed, name);

    if (!owner)
        return fail_memory(reader->error);
    if (*owner != NONE)
        return doc_fail(origin, reader->error, "two devices are called %s", name);
    *owner = reader->builder->device_count;
    return BERTH_OK;
}

static berth_status add_device(struct device_reader *reader, const struct builder_device *device,
                               const struct doc *origin)
{
    if (!device->device.name)
        return fail_memory(reader->error);
    if (reader->builder->device_count == MAX_DEVICES)
        return doc_fail(origin, reader->error, "a machine has at most %d devices", MAX_DEVICES);
    TRY(claim_name(reader, device->device.name, origin));
    if (device->device.pci && !word_is(device->device.pci, device->device.name))
        TRY(claim_name(reader, device->device.pci, origin));
    struct builder_device *added = builder_add_device(reader->builder);
    if (!added)
        return fail_memory(reader->error);
    *added = *device;
    return BERTH_OK;
}

static berth_status add_vfs(struct device_reader *reader, const struct builder_device *parent,
                            const struct doc *doc)
{
    int count = 0;

    TRY(field_int(doc, 0, MAX_DEVICES, &count, reader->error));
    for (int i = 0; i < count; i++) {
        struct builder_device vf = *parent;

        vf.device.name = arena_printf(&reader->builder->arena, "%sv%d", parent->device.name, i);
        vf.device.kind = KIND_VF;
        vf.device.parent = parent->device.name;
        vf.device.parent_pci = parent->device.pci;
        vf.device.pci = vf.device.uuid = NULL;
        vf.device.aliases = (struct strings){0};
        TRY(add_device(reader, &vf, doc));
    }
    return BERTH_OK;
}

static berth_status read_kind(struct device_reader *reader, const struct doc *doc, int *kind)
{
    berth_machine *machine = reader->builder->machine;
    const char *name = NULL;

    TRY(field_name(doc, &name, reader->error));
    name = selector_normalize(&reader->builder->arena, name);
    if (!name)
        return fail_memory(reader->error);
    return kind_add(&machine->arena, &machine->kinds, name, doc, kind, reader->error);
}

static berth_status read_locality(struct device_reader *reader, const struct doc *doc,
                                  struct builder_device *device)
{
    const struct idset *known = &reader->builder->allowed_nodes;

    if (!doc || doc->type == DOC_NULL)
        return BERTH_OK;
    struct idset *nodes = arena_new(&reader->builder->arena, struct idset);
    if (!nodes)
        return fail_memory(reader->error);
    TRY(field_idset(doc, nodes, reader->error));
    if (idset_is_empty(nodes) || !idset_within(nodes, known))
        return doc_fail(doc, reader->error, "expected some of %s, found %s", idset_named("node", known).text,
                        idset_shortstr(nodes).text);
    device->nodes = nodes;
    return BERTH_OK;
}

static berth_status read_switch(struct device_reader *reader, const struct doc *doc, struct device *device)
{
    const char *name = NULL;

    TRY(field_name(doc, &name, reader->error));
    if (name)
        device->inner_switch =
            strings_add_once(&reader->builder->arena, &reader->switches, &reader->switch_names, name);
    device->fabric = name ? device->inner_switch : MAX_DEVICES + reader->builder->device_count;
    return device->fabric == NONE ? fail_memory(reader->error) : BERTH_OK;
}

static berth_status read_device(struct device_reader *reader, const struct doc *doc)
{
    static const char *const keys[] = {"name",  "kind",   "numa",   "vfs",    "pci",
                                       "uuid",  "vendor", "switch", "parent", "aliases",
                                       "model", "minor",  "memory", "mig",    NULL};
    static const char *const vendor_names[] = {"nvidia", "amd", "intel", NULL};
    static const int vendors[] = {VENDOR_NVIDIA, VENDOR_AMD, VENDOR_INTEL};
    struct builder_device found = {
        .device = {.inner_switch = NONE, .gpu = NONE}, .product = NONE, .class_code = NONE};
    berth_error *error = reader->error;
    int vendor = NONE;

    TRY(field_map(doc, keys, error));
    TRY(field_required(doc, "name", error));
    TRY(field_required(doc, "kind", error));
    TRY(field_name(doc_get(doc, "name"), &found.device.name, error));
    TRY(field_name(doc_get(doc, "pci"), &found.device.pci, error));
    TRY(field_name(doc_get(doc, "uuid"), &found.device.uuid, error));
    TRY(field_name(doc_get(doc, "parent"), &found.device.parent, error));
    TRY(field_name(doc_get(doc, "model"), &found.device.model, error));
    TRY(field_size(doc_get(doc, "memory"), &found.device.memory, error));
    TRY(field_bool(doc_get(doc, "mig"), &found.device.has_mig, error));
    TRY(field_int(doc_get(doc, "minor"), 0, UINT8_MAX, &found.device.minor, error));
    found.device.has_minor = doc_get(doc, "minor") != NULL;
    TRY(field_names(&reader->builder->machine->arena, doc_get(doc, "aliases"), &found.device.aliases, error));
    int parent = found.device.parent ? builder_find_device(reader->builder, found.device.parent) : NONE;
    found.device.parent_pci = parent == NONE ? NULL : reader->builder->devices[parent].device.pci;
    TRY(field_choice(doc_get(doc, "vendor"), vendor_names, &vendor, error));
    found.device.vendor = vendor == NONE ? NONE : vendors[vendor];
    TRY(read_kind(reader, doc_get(doc, "kind"), &found.device.kind));
    TRY(read_locality(reader, doc_get(doc, "numa"), &found));
    TRY(read_switch(reader, doc_get(doc, "switch"), &found.device));
    TRY(add_device(reader, &found, doc));
    return add_vfs(reader, &found, doc_get(doc, "vfs"));
}

/* The GPUs of one entry are all linked to each other. */
static berth_status read_link(struct device_reader *reader, const struct doc *doc)
{
    enum { MAX_LINKED = 128, MAX_PAIRS = 512 * 1024 };
    struct machine_builder *builder = reader->builder;
    struct strings names = {0};
    int gpus[MAX_LINKED];

    TRY(field_names(&builder->arena, doc, &names, reader->error));
    if (names.count < 2 || names.count > MAX_LINKED)
        return doc_fail(doc, reader->error, "expected the names of 2 to %d linked GPUs", MAX_LINKED);
    for (int i = 0; i < names.count; i++) {
        gpus[i] = builder_find_device(builder, names.item[i]);
        if (gpus[i] == NONE || builder->devices[gpus[i]].device.kind != KIND_GPU)
            return doc_fail(doc, reader->error, "there is no GPU called %s", names.item[i]);
        for (int j = 0; j < i; j++)
            builder_add_link(builder, gpus[i], gpus[j], 1);
    }
    if (builder->link_count > MAX_PAIRS)
        return doc_fail(doc, reader->error, "a machine has at most %d pairs of linked GPUs", MAX_PAIRS);
    return BERTH_OK;
}

berth_status builder_read_devices(struct machine_builder *builder, const struct doc *doc, berth_error *error)
{
    struct device_reader reader = {.builder = builder, .error = error};
    const struct doc *devices = doc_get(doc, "devices");
    const struct doc *links = doc_get(doc, "links");

    TRY(field_list(devices, MAX_DEVICES, error));
    doc_foreach (entry, devices)
        TRY(read_device(&reader, entry));
    TRY(field_list(links, MAX_DOC_KEYS, error));
    doc_foreach (entry, links)
        TRY(read_link(&reader, entry));
    return BERTH_OK;
}
