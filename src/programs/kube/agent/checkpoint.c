#include "programs/kube/agent/checkpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "programs/common/log.h"
#include "programs/kube/message.h"
#include "programs/kube/pod_object.h"
#include "util/file.h"

enum { MAX_FILE_MIB = 64 };

/* Sets are objects, since a plugin that shares a GPU by the megabyte registers ids by the ten thousand. */
static void add_ids(json_t *set, const json_t *array)
{
    const json_t *id;
    size_t index;

    json_array_foreach (array, index, id)
        if (json_is_string(id))
            json_object_set_new(set, json_string_value(id), json_true());
}

/* The ids are listed by NUMA node since Kubernetes 1.20, and in one list before that. */
static void add_given_ids(json_t *set, const json_t *entry)
{
    json_t *by_node = json_object_get(entry, "DeviceIDs");
    const json_t *list;
    const char *node;

    add_ids(set, by_node);
    json_object_foreach (by_node, node, list)
        add_ids(set, list);
}

static struct strings list_ids(struct arena *arena, json_t *set)
{
    struct strings ids = {0};
    const json_t *member;
    const char *id;

    json_object_foreach (set, id, member)
        strings_add(arena, &ids, id);
    return ids;
}

static json_t *pool_of(json_t *pools, const char *resource)
{
    if (!json_object_get(pools, resource))
        json_object_set_new(pools, resource, json_object());
    return json_object_get(pools, resource);
}

/*
 * The kubelet lists only healthy devices, and none while their plugin restarts. A pool that vanished would
 * take its policy along, so an empty list keeps the earlier devices.
 */
static json_t *gather_pools(json_t *registered, const json_t *given, const json_t *earlier)
{
    json_t *pools = earlier ? json_deep_copy(earlier) : json_object();
    const json_t *entry;
    const char *name;
    size_t index;

    json_object_foreach (registered, name, entry) {
        if (json_array_size(entry))
            json_object_del(pools, name);
        add_ids(pool_of(pools, name), entry);
    }
    json_array_foreach (given, index, entry)
        add_given_ids(pool_of(pools, object_string(entry, "ResourceName", NULL)), entry);
    return pools;
}

static json_t *read_file(const char *path, berth_error *error)
{
    /* The runtime is waiting, so not even a FIFO may hold this up. */
    CLEANUP(closep) int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    CLEANUP(strbuf_free) struct strbuf content = {0};

    if (descriptor >= 0 && file_drain(descriptor, &content, (size_t)MAX_FILE_MIB << 20))
        return message_parse(content.data, content.length, error);
    if (errno == EFBIG)
        error_write(error, "larger than %d MiB", MAX_FILE_MIB);
    else
        error_write(error, "%s", strerror(errno));
    return NULL;
}

bool checkpoint_refresh(struct checkpoint *checkpoint, const char *kubelet_dir)
{
    char path[PATH_MAX];
    berth_error error;
    struct stat file;

    snprintf(path, sizeof path, "%s/device-plugins/kubelet_internal_checkpoint", kubelet_dir);
    if (stat(path, &file) != 0)
        return false;
    uint64_t stamp = (uint64_t)file.st_mtim.tv_sec * 1000000000 + (uint64_t)file.st_mtim.tv_nsec +
                     file.st_ino + (uint64_t)file.st_size;
    if (stamp == checkpoint->stamp)
        return false;
    /* The kubelet replaces the file whole, so one that is unreadable will stay so. */
    checkpoint->stamp = stamp;
    json_auto_t *json = read_file(path, &error);
    if (!json) {
        log_line("cannot read %s: %s", path, error.message);
        return false;
    }
    const json_t *data = json_object_get(json, "Data");
    json_t *given = json_incref(json_object_get(data, "PodDeviceEntries"));
    json_t *pools = gather_pools(json_object_get(data, "RegisteredDevices"), given, checkpoint->pools);
    bool changed = !json_equal(pools, checkpoint->pools);
    checkpoint_free(checkpoint);
    *checkpoint = (struct checkpoint){given, pools, stamp};
    return changed;
}

void checkpoint_free(struct checkpoint *checkpoint)
{
    json_decref(checkpoint->given);
    json_decref(checkpoint->pools);
}

berth_status checkpoint_apply_to_machine(const struct checkpoint *checkpoint, berth_machine *machine,
                                         berth_error *error)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const char *name;
    json_t *pool;

    json_object_foreach (checkpoint->pools, name, pool) {
        struct strings ids = list_ids(&arena, pool);

        machine_learn_resource(machine, name, &ids);
    }
    return arena.failed || machine->arena.failed ? fail_memory(error) : BERTH_OK;
}

static bool is_entry_of(const json_t *entry, const struct pod *pod, int container, int resource)
{
    return strcmp(object_string(entry, "PodUID", NULL), pod->uid) == 0 &&
           strcmp(object_string(entry, "ContainerName", NULL), pod->containers[container].name) == 0 &&
           strcmp(object_string(entry, "ResourceName", NULL), pod->resources[resource].name) == 0;
}

static void apply_to_container(const struct checkpoint *checkpoint, struct pod *pod, int container,
                               int resource, struct arena *arena)
{
    struct strings **given = &pod->containers[container].given;
    json_auto_t *set = json_object();
    const json_t *entry;
    size_t index;

    json_array_foreach (checkpoint->given, index, entry)
        if (is_entry_of(entry, pod, container, resource))
            add_given_ids(set, entry);
    if (json_object_size(set) && !*given)
        *given = arena_array(arena, struct strings, pod->resource_count);
    if (*given)
        (*given)[resource] = list_ids(arena, set);
    arena->failed |= !set;
}

void checkpoint_apply_to_pod(const struct checkpoint *checkpoint, struct pod *pod, struct arena *arena)
{
    for (int container = 0; container < pod->container_count; container++)
        for (int resource = POD_OTHERS; resource < pod->resource_count; resource++)
            apply_to_container(checkpoint, pod, container, resource, arena);
}
