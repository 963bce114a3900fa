/* Reads the devices of ResourceSlices, and where drivers say that they are. */
#include <ctype.h>
#include <string.h>

#include "programs/kube/dra/dra.h"
#include "programs/kube/pod_object.h"
#include "util/doc/json.h"

/* A name without a domain is in the driver's. A value is an object with one key, its type. */
static json_t *qualified_attributes(const char *driver, json_t *attributes)
{
    json_t *qualified = json_object();
    const char *name;
    json_t *typed;

    json_object_foreach (attributes, name, typed) {
        json_auto_t *key = strchr(name, '/') ? json_string(name) : json_sprintf("%s/%s", driver, name);

        json_object_set_new(qualified, json_string_value(key),
                            json_deep_copy(json_object_iter_value(json_object_iter(typed))));
    }
    return qualified;
}

void slice_add_devices(json_t *devices, const json_t *slice)
{
    const json_t *spec = json_object_get(slice, "spec");
    const char *driver = object_string(spec, "driver", NULL);
    const json_t *device;
    size_t index;

    json_array_foreach (json_object_get(spec, "devices"), index, device)
        json_array_append_new(
            devices,
            json_pack("{sssssssosb}", "driver", driver, "pool", object_string(spec, "pool", "name", NULL),
                      "device", object_string(device, "name", NULL), "attributes",
                      qualified_attributes(driver, json_object_get(device, "attributes")), "shared",
                      json_is_true(json_object_get(device, "allowMultipleAllocations"))));
}

json_t *device_label(const json_t *device)
{
    return json_sprintf("%s/%s/%s", object_string(device, "driver", NULL),
                        object_string(device, "pool", NULL), object_string(device, "device", NULL));
}

/* Drivers agree on the names more than on the domains. The standard domain wins. */
static json_t *attribute_named(const json_t *device, const char *const *names)
{
    json_t *attributes = json_object_get(device, "attributes");
    json_t *found = NULL;
    const char *key;
    json_t *value;

    json_object_foreach (attributes, key, value)
        if (word_index(basename(key), names) != NONE &&
            (!found || strncmp(key, "resource.kubernetes.io/", strlen("resource.kubernetes.io/")) == 0))
            found = value;
    /* Of a list of nodes, the first is the device's own. */
    return json_is_array(found) ? json_array_get(found, 0) : found;
}

/* NVIDIA's library writes capitals, and eight digits for the domain. */
static json_t *plain_address(const char *address)
{
    const size_t length = strlen("0000:00:00.0");
    char plain[sizeof "0000:00:00.0"] = "";

    if (!address || strlen(address) < length)
        return NULL;
    address += strlen(address) - length;
    for (size_t i = 0; i < length; i++)
        plain[i] = (char)tolower((unsigned char)address[i]);
    return json_string(plain);
}

json_t *device_location(const json_t *device)
{
    static const char *const addresses[] = {"pciBusID", "pcieBusID", "pciAddress", NULL};
    static const char *const uuids[] = {"parentUUID", "uuid", NULL};
    static const char *const nodes[] = {"numaNode", "numaNodeID", "numa", NULL};
    const json_t *node = attribute_named(device, nodes);
    bool has_node =
        json_is_integer(node) && json_integer_value(node) >= 0 && json_integer_value(node) < MAX_IDS;

    return json_pack("{so*ss*so*}", "pci",
                     plain_address(json_string_value(attribute_named(device, addresses))), "uuid",
                     json_string_value(attribute_named(device, uuids)), "numa",
                     has_node ? json_integer(json_integer_value(node)) : NULL);
}
