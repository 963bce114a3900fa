#include "programs/kube/nri/gathering.h"

#include "programs/kube/nri/decode.h"
#include "programs/kube/nri/ttrpc.h"

enum { MOST_MIB = 64, MAX_PODS = 20000, MOST_CONTAINERS = 20000, MAX_ANNOTATIONS = 500000 };

static berth_status check_limit(size_t count, int most, const char *what, berth_error *error)
{
    return count > (size_t)most ? fail(error, BERTH_INVALID, "it lists more than %d %s", most, what)
                                : BERTH_OK;
}

static berth_status add_part(struct gathering *all, const Wire__Census *part, berth_error *error)
{
    for (size_t i = 0; i < part->n_pods; i++)
        all->annotations += part->pods[i]->n_annotations;
    TRY(check_limit(all->annotations, MAX_ANNOTATIONS, "annotations", error));
    TRY(check_limit((size_t)all->pod_count + part->n_pods, MAX_PODS, "pods", error));
    TRY(check_limit((size_t)all->container_count + part->n_containers, MOST_CONTAINERS, "containers", error));
    for (size_t i = 0; i < part->n_pods; i++) {
        struct nri_pod *pods = arena_grow(&all->arena, all->pods, all->pod_count, sizeof *pods);

        if (!pods)
            return fail_memory(error);
        all->pods = pods;
        pods[all->pod_count++] = decode_pod(&all->arena, part->pods[i]);
    }
    for (size_t i = 0; i < part->n_containers; i++) {
        all->containers =
            arena_grow(&all->arena, all->containers, all->container_count, sizeof *all->containers);
        if (!all->containers)
            return fail_memory(error);
        all->containers[all->container_count++] = decode_container(&all->arena, part->containers[i]);
    }
    return all->arena.failed ? fail_memory(error) : BERTH_OK;
}

berth_status gathering_add(struct gathering *all, ProtobufCBinaryData payload, bool *more, berth_error *error)
{
    /* Most of a message is of no use here, and goes with this. */
    CLEANUP(arena_free) struct arena scratch = {0};

    all->bytes += payload.len + 1;
    if (all->bytes > (size_t)MOST_MIB << 20)
        return fail(error, BERTH_INVALID, "its list is larger than %d MiB", MOST_MIB);
    const Wire__Census *part = ttrpc_unpack(&scratch, &wire__census__descriptor, payload, error);
    *more = part && part->more;
    return part ? add_part(all, part, error) : BERTH_FAILED;
}

void gathering_free(struct gathering *all)
{
    for (int i = 0; i < all->pod_count; i++)
        json_decref(all->pods[i].annotations);
    arena_free(&all->arena);
    *all = (struct gathering){0};
}
