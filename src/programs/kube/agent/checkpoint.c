#include "programs/kube/agent/checkpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "programs/common/log.h"
#include "programs/kube/agent/pod_resources.h"
#include "programs/kube/message.h"
#include "programs/kube/pod_object.h"
#include "util/file.h"

enum { MAX_FILE_MIB = 64 };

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

static void take_in(struct checkpoint *checkpoint, const json_t *data)
{
    json_t *registered = json_object_get(data, "RegisteredDevices");
    const json_t *entry;
    const char *name;
    size_t index;

    checkpoint_free(checkpoint);
    checkpoint->given = json_object();
    checkpoint->pools = json_object();
    json_object_foreach (registered, name, entry)
        add_ids(object_within(checkpoint->pools, name), entry);
    json_array_foreach (json_object_get(data, "PodDeviceEntries"), index, entry) {
        json_t *pod = object_within(checkpoint->given, object_string(entry, "PodUID", NULL));
        json_t *container = object_within(pod, object_string(entry, "ContainerName", NULL));

        add_given_ids(object_within(container, object_string(entry, "ResourceName", NULL)), entry);
    }
}

static void name_file(char path[static PATH_MAX], const char *kubelet_dir)
{
    snprintf(path, PATH_MAX, "%s/device-plugins/kubelet_internal_checkpoint", kubelet_dir);
}

uint64_t checkpoint_stamp(const char *kubelet_dir)
{
    char path[PATH_MAX];
    struct stat file;

    name_file(path, kubelet_dir);
    if (stat(path, &file) != 0)
        return 0;
    return (uint64_t)file.st_mtim.tv_sec * 1000000000 + (uint64_t)file.st_mtim.tv_nsec + file.st_ino +
           (uint64_t)file.st_size;
}

void checkpoint_refresh(struct checkpoint *checkpoint, const char *kubelet_dir)
{
    uint64_t stamp = checkpoint_stamp(kubelet_dir);
    char path[PATH_MAX];
    berth_error error;

    if (!stamp || stamp == checkpoint->stamp)
        return;
    /* The kubelet replaces the file whole, so one that is unreadable will stay so. */
    checkpoint->stamp = stamp;
    name_file(path, kubelet_dir);
    json_auto_t *json = read_file(path, &error);
    if (json)
        take_in(checkpoint, json_object_get(json, "Data"));
    else
        log_line("cannot read %s: %s", path, error.message);
}

void checkpoint_free(struct checkpoint *checkpoint)
{
    json_decref(checkpoint->given);
    json_decref(checkpoint->pools);
}
