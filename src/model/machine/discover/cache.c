#include "model/machine/discover/cache.h"

#include <errno.h>
#include <fcntl.h>
#include <hwloc.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "model/machine/discover/builder_json.h"
#include "model/machine/discover/sysfs.h"
#include "util/dir.h"
#include "util/doc/json.h"
#include "util/file.h"

enum { MAX_CACHE = 16 << 20 };

struct path {
    char text[PATH_MAX];
};

static bool is_own_file(const struct stat *file)
{
    return S_ISREG(file->st_mode) && file->st_uid == geteuid();
}

/* Each program has its own file, or berth and berthd would keep replacing each other's. */
static struct path path_in(const char *dir)
{
    struct path path;

    snprintf(path.text, sizeof path.text, "%s/berth-machine-%u-%.32s", dir, geteuid(),
             program_invocation_short_name);
    return path;
}

/* Every job has /dev/shm, but another user can take the name there. Not every job has a folder of its own. */
static struct path cache_path(void)
{
    struct path usual = path_in("/dev/shm");
    const char *own_dir = secure_getenv("XDG_RUNTIME_DIR");
    struct stat file;

    if (lstat(usual.text, &file) != 0 || is_own_file(&file))
        return usual;
    return path_in(own_dir && *own_dir == '/' ? own_dir : "/run");
}

static bool environment_disables_cache(void)
{
    for (char **variable = environ; variable && *variable; variable++)
        if (strncmp(*variable, "HWLOC_", strlen("HWLOC_")) == 0)
            return true;
    return getenv("BERTH_NO_CACHE") != NULL;
}

struct cache_key cache_key_now(void)
{
    struct cache_key key = {""};
    struct stat program;
    struct stat sysfs;
    char boot[64];
    char events[32];

    /*
     * A mount of /sys shows the interfaces of one network namespace, and a new berth may read it
     * otherwise.
     */
    if (!environment_disables_cache() &&
        file_read_line(boot, sizeof boot, "/proc/sys/kernel/random/boot_id") &&
        file_read_line(events, sizeof events, "/sys/kernel/uevent_seqnum") &&
        stat("/sys/class/net", &sysfs) == 0 && stat("/proc/self/exe", &program) == 0)
        snprintf(key.text, sizeof key.text, "%s %s %llu %llu %lld.%ld %s %x", boot, events,
                 (unsigned long long)sysfs.st_dev, (unsigned long long)program.st_ino,
                 (long long)program.st_mtim.tv_sec, program.st_mtim.tv_nsec, BERTH_VERSION,
                 (unsigned)HWLOC_API_VERSION);
    return key;
}

static bool read_memory(struct builder_node *node)
{
    if (!sysfs_node_memory("/sys", node->id, &node->bytes))
        return false;
    node->huge_count = 0;
    if (!sysfs_huge_pages("/sys", node))
        return false;
    builder_subtract_huge_pages(node);
    return true;
}

/* Anyone can write to the folder, so only the user's own file counts. */
static json_t *read_own_file(void)
{
    CLEANUP(closep) int descriptor = open(cache_path().text, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    CLEANUP(strbuf_free) struct strbuf content = {0};
    struct stat file;
    json_t *json = NULL;

    if (descriptor < 0)
        return NULL;
    if (fstat(descriptor, &file) == 0 && is_own_file(&file) && !(file.st_mode & 0077) &&
        file_drain(descriptor, &content, MAX_CACHE) && !content.failed)
        json_read(strbuf_string(&content), content.length, &json, NULL);
    return json;
}

bool cache_load(const struct cache_key *key, struct machine_builder *builder)
{
    json_auto_t *json = *key->text ? read_own_file() : NULL;
    const char *kept = json_string_value(json_object_get(json, "key"));
    bool loaded =
        kept && strcmp(kept, key->text) == 0 && builder_from_json(json_object_get(json, "draft"), builder);

    for (int i = 0; loaded && i < builder->node_count; i++)
        loaded = read_memory(&builder->nodes[i]);
    /* NVIDIA's driver tells a UUID only once the GPU has been used. */
    for (int i = 0; loaded && i < builder->device_count; i++) {
        struct device *device = &builder->devices[i].device;

        if (device->kind == KIND_GPU)
            sysfs_identify_gpu("/sys", device, &builder->machine->arena);
    }
    if (!loaded)
        builder_clear(builder);
    return loaded;
}

/* A write past the limit would kill the process. */
static bool may_write(size_t length)
{
    struct rlimit limit;

    return getrlimit(RLIMIT_FSIZE, &limit) == 0 && length <= limit.rlim_cur;
}

/*
 * NVML and RSMI tell only of the GPUs that the caller can open, so under a job's device filter hwloc finds
 * too few links for any other caller. A filter refuses with EPERM, and a file's mode with EACCES.
 */
static bool gpus_are_filtered(void)
{
    static const char *const patterns[] = {"nvidia[0-9]*", "nvidiactl", "kfd", "dri/renderD*"};
    CLEANUP(arena_free) struct arena arena = {0};
    bool filtered = false;

    for (size_t i = 0; i < LENGTH(patterns); i++) {
        const struct strings files = dir_match(&arena, "/dev", patterns[i]);

        for (int j = 0; j < files.count; j++)
            filtered |= access(files.item[j], R_OK | W_OK) != 0 && errno == EPERM;
    }
    return filtered || arena.failed;
}

void cache_save(const struct cache_key *key, const struct machine_builder *builder)
{
    struct path path = cache_path();
    CLEANUP(strbuf_free) struct strbuf content = {0};
    char fresh[sizeof path.text + 8];

    if (!*key->text || builder->arena.failed || builder->machine->arena.failed || gpus_are_filtered())
        return;
    /* cache_load() reads memory from sysfs, so the cache is valid only if sysfs agrees with hwloc. */
    for (int i = 0; i < builder->node_count; i++) {
        struct builder_node node = builder->nodes[i];

        if (!read_memory(&node) || node.bytes != builder->nodes[i].bytes)
            return;
    }
    strbuf_add_json(&content, json_pack("{ssso}", "key", key->text, "draft", builder_to_json(builder)));
    snprintf(fresh, sizeof fresh, "%s.XXXXXX", path.text);
    if (content.failed || !may_write(content.length))
        return;
    CLEANUP(closep) int descriptor = mkostemp(fresh, O_CLOEXEC);
    if (descriptor >= 0 && (write(descriptor, content.data, content.length) != (ssize_t)content.length ||
                            rename(fresh, path.text) != 0))
        unlink(fresh);
}
