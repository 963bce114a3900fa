#include "programs/kube/host/handover.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "util/doc/json.h"
#include "util/file.h"

#define GRANTS_FILE "berth-grants.json"
#define LOCK_FILE "berth-gate.lock"

struct path {
    char text[PATH_MAX];
};

static struct path beside(const char *nri_socket, const char *name)
{
    const char *slash = strrchr(nri_socket, '/');
    struct path path;

    snprintf(path.text, sizeof path.text, "%.*s%s", slash ? (int)(slash - nri_socket) + 1 : 0, nri_socket,
             name);
    return path;
}

static struct idset ids_at(const json_t *json, const char *key)
{
    const char *list = json_string_value(json_object_get(json, key));
    struct idset ids;

    return list && idset_parse(list, &ids) ? ids : (struct idset){0};
}

struct handover handover_read(const char *nri_socket)
{
    json_auto_t *json = json_load_file(beside(nri_socket, GRANTS_FILE).text, 0, NULL);

    return (struct handover){ids_at(json, "pool"), ids_at(json, "nodes"),
                             json_incref(json_object_get(json, "pods"))};
}

berth_status handover_write(const char *nri_socket, const struct handover *handover, berth_error *error)
{
    const struct path path = beside(nri_socket, GRANTS_FILE);
    json_auto_t *present = json_load_file(path.text, 0, NULL);
    json_auto_t *json = json_pack("{sososO}", "pool", json_id_list(&handover->pool), "nodes",
                                  json_id_list(&handover->nodes), "pods", handover->pods);
    CLEANUP(freep) char *text = json ? json_dumps(json, 0) : NULL;

    if (!text)
        return fail_memory(error);
    return json_equal(present, json) || file_replace(path.text, text)
               ? BERTH_OK
               : fail_errno(error, BERTH_FAILED, "cannot write %s", path.text);
}

int gate_lock_take(const char *nri_socket)
{
    /* The runtime starts its plugins before it makes the folder. */
    mkdir(beside(nri_socket, "").text, 0700);
    CLEANUP(closep) int lock = open(beside(nri_socket, LOCK_FILE).text, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);

    return lock >= 0 && fcntl(lock, F_OFD_SETLK, &(struct flock){.l_type = F_RDLCK}) == 0
               ? take_descriptor(&lock)
               : -1;
}

bool gate_lock_is_held(const char *nri_socket)
{
    CLEANUP(closep) int lock = open(beside(nri_socket, LOCK_FILE).text, O_RDONLY | O_CLOEXEC);
    struct flock range = {.l_type = F_WRLCK};

    return lock >= 0 && fcntl(lock, F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

struct idset pool_cpus_for(const struct idset *pool, const char *initial_cpus)
{
    struct idset cpus;

    if (!idset_parse(initial_cpus, &cpus) || !idset_overlaps(&cpus, pool))
        return *pool;
    idset_intersect(&cpus, pool);
    return cpus;
}
