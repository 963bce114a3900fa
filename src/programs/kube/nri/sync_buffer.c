#include "programs/kube/nri/sync_buffer.h"

#include "programs/kube/nri/decode.h"
#include "programs/kube/nri/ttrpc.h"

enum {
    MAX_LISTING_MIB = 64,
    MAX_LISTED_PODS = 20000,
    MAX_LISTED_CONTAINERS = 20000,
    MAX_ANNOTATIONS = 500000
};

static berth_status check_limit(size_t count, int limit, const char *what, berth_error *error)
{
    return count > (size_t)limit ? fail(error, BERTH_INVALID, "it lists more than %d %s", limit, what)
                                 : BERTH_OK;
}

static berth_status add_chunk(struct sync_buffer *buffer, const Wire__Listing *chunk, berth_error *error)
{
    for (size_t i = 0; i < chunk->n_pods; i++)
        buffer->annotations += chunk->pods[i]->n_annotations;
    TRY(check_limit(buffer->annotations, MAX_ANNOTATIONS, "annotations", error));
    TRY(check_limit((size_t)buffer->pod_count + chunk->n_pods, MAX_LISTED_PODS, "pods", error));
    TRY(check_limit((size_t)buffer->container_count + chunk->n_containers, MAX_LISTED_CONTAINERS,
                    "containers", error));
    for (size_t i = 0; i < chunk->n_pods; i++) {
        struct nri_pod *pods = arena_grow(&buffer->arena, buffer->pods, buffer->pod_count, sizeof *pods);

        if (!pods)
            return fail_memory(error);
        buffer->pods = pods;
        pods[buffer->pod_count++] = decode_pod(&buffer->arena, chunk->pods[i]);
    }
    for (size_t i = 0; i < chunk->n_containers; i++) {
        buffer->containers = arena_grow(&buffer->arena, buffer->containers, buffer->container_count,
                                        sizeof *buffer->containers);
        if (!buffer->containers)
            return fail_memory(error);
        buffer->containers[buffer->container_count++] =
            decode_container(&buffer->arena, chunk->containers[i]);
    }
    return buffer->arena.failed ? fail_memory(error) : BERTH_OK;
}

berth_status sync_buffer_add(struct sync_buffer *buffer, ProtobufCBinaryData payload, bool *more,
                             berth_error *error)
{
    /* Most of a message is of no use here, and goes with this. */
    CLEANUP(arena_free) struct arena scratch = {0};

    buffer->bytes += payload.len + 1;
    if (buffer->bytes > (size_t)MAX_LISTING_MIB << 20)
        return fail(error, BERTH_INVALID, "its list is larger than %d MiB", MAX_LISTING_MIB);
    const Wire__Listing *chunk = ttrpc_unpack(&scratch, &wire__listing__descriptor, payload, error);
    *more = chunk && chunk->more;
    return chunk ? add_chunk(buffer, chunk, error) : BERTH_FAILED;
}

void sync_buffer_free(struct sync_buffer *buffer)
{
    for (int i = 0; i < buffer->pod_count; i++)
        json_decref(buffer->pods[i].annotations);
    arena_free(&buffer->arena);
    *buffer = (struct sync_buffer){0};
}
