#include "programs/kube/nri/encode.h"

#include <string.h>

#include "programs/kube/nri/decode.h"

enum { NO_QUOTA = -1 };

void *encode_blank(struct arena *arena, const ProtobufCMessageDescriptor *type)
{
    void *message = arena_alloc(arena, 1, type->sizeof_message);

    if (message)
        protobuf_c_message_init(type, message);
    return message;
}

static Wire__Resources *encode_change(struct arena *arena, const struct nri_change *change)
{
    Wire__Resources *resources = encode_blank(arena, &wire__resources__descriptor);
    Wire__Cpu *cpu = encode_blank(arena, &wire__cpu__descriptor);
    Wire__Number *quota = encode_blank(arena, &wire__number__descriptor);

    /* CRI-O reads the memory of an update without looking whether there is any. */
    Wire__Memory *memory = encode_blank(arena, &wire__memory__descriptor);
    Wire__Number *limit = encode_blank(arena, &wire__number__descriptor);

    if (arena->failed)
        return NULL;
    limit->value = change->memory_limit;
    /* The second is the limit on memory and swap together. */
    memory->limit = memory->swap = change->memory_limit ? limit : NULL;
    quota->value = NO_QUOTA;
    cpu->quota = change->unthrottled ? quota : NULL;
    cpu->cpus = (char *)(change->cpus ? change->cpus : "");
    cpu->mems = (char *)(change->mems ? change->mems : "");
    resources->cpu = cpu;
    resources->memory = memory;
    return resources;
}

static Wire__Update **encode_update_list(struct nri_reply *reply)
{
    Wire__Update **updates = arena_array(&reply->arena, Wire__Update *, reply->update_count);

    for (int i = 0; i < reply->update_count; i++) {
        Wire__Update *update = encode_blank(&reply->arena, &wire__update__descriptor);
        Wire__UpdatePlatform *platform = encode_blank(&reply->arena, &wire__update_platform__descriptor);

        if (reply->arena.failed)
            return NULL;
        platform->resources = encode_change(&reply->arena, &reply->updates[i]);
        update->container_id = (char *)reply->updates[i].container_id;
        update->platform = platform;
        update->ignore_failure = true;
        updates[i] = update;
    }
    return updates;
}

/* From NAME=VALUE. The runtime replaces a variable or an annotation of the same name by itself. */
static Wire__Pair **encode_pairs(struct arena *arena, const struct strings *assignments)
{
    Wire__Pair **pairs = arena_array(arena, Wire__Pair *, assignments->count);

    for (int i = 0; i < assignments->count; i++) {
        const char *variable = assignments->item[i];
        size_t length = strcspn(variable, "=");
        const char *value = variable[length] ? variable + length + 1 : "";
        Wire__Pair *pair = encode_blank(arena, &wire__pair__descriptor);

        if (arena->failed)
            return NULL;
        pair->key = (ProtobufCBinaryData){.len = length, .data = (uint8_t *)variable};
        pair->value = (ProtobufCBinaryData){.len = strlen(value), .data = (uint8_t *)value};
        pairs[i] = pair;
    }
    return pairs;
}

const ProtobufCMessage *encode_creation(struct nri_reply *reply, const struct nri_container *container)
{
    struct strings mark = {0};
    Wire__Creation *creation = encode_blank(&reply->arena, &wire__creation__descriptor);
    Wire__Adjustment *adjustment = encode_blank(&reply->arena, &wire__adjustment__descriptor);
    Wire__AdjustmentPlatform *platform = encode_blank(&reply->arena, &wire__adjustment_platform__descriptor);

    if (reply->arena.failed)
        return NULL;
    platform->resources = encode_change(&reply->arena, &reply->adjustment);
    adjustment->platform = platform;
    if (reply->adjustment.container_id)
        strings_add(&reply->arena, &mark,
                    arena_printf(&reply->arena, MARK_ANNOTATION "=%s %s", container->id, container->cpus));
    adjustment->annotations = encode_pairs(&reply->arena, &mark);
    adjustment->n_annotations = (size_t)mark.count;
    adjustment->environment = encode_pairs(&reply->arena, &reply->environment);
    adjustment->n_environment = (size_t)reply->environment.count;
    creation->adjustment = adjustment;
    creation->updates = encode_update_list(reply);
    creation->n_updates = (size_t)reply->update_count;
    return &creation->base;
}

const ProtobufCMessage *encode_updates(struct nri_reply *reply, bool more)
{
    Wire__Updates *updates = encode_blank(&reply->arena, &wire__updates__descriptor);

    if (!updates)
        return NULL;
    updates->updates = encode_update_list(reply);
    updates->n_updates = (size_t)reply->update_count;
    updates->more = more;
    return &updates->base;
}
