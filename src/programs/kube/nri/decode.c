#include "programs/kube/nri/decode.h"

#include <string.h>

#include "util/doc/json.h"
#include "util/numbers.h"

enum { STATE_STOPPED = 4 };

/* Text that JSON cannot hold is escaped and not dropped, so that a broken policy stays an error. */
static json_t *decode_text(ProtobufCBinaryData bytes)
{
    CLEANUP(strbuf_free) struct strbuf text = {0};

    for (size_t done = 0; done < bytes.len;) {
        const char *rest = (const char *)bytes.data + done;
        size_t length = strnlen(rest, bytes.len - done);

        strbuf_append(&text, rest, length);
        done += length;
        if (done++ < bytes.len)
            strbuf_add(&text, "\\x00");
    }
    json_t *string = text.failed ? NULL : json_string(strbuf_string(&text));
    if (!string && !text.failed)
        string = json_word(strbuf_string(&text));
    return string;
}

/* Names end up in the ledger and in JSON. Those that Kubernetes allows are not changed. */
static const char *decode_name(struct arena *arena, const char *name)
{
    const char *shown = arena_shown(arena, name);

    return shown ? shown : "";
}

static const char *copy(struct arena *arena, const char *string)
{
    const char *copied = arena_string(arena, string);

    return copied ? copied : "";
}

struct nri_pod decode_pod(struct arena *arena, const Wire__Pod *pod)
{
    json_t *annotations = json_object();

    for (size_t i = 0; i < pod->n_annotations; i++) {
        json_auto_t *key = decode_text(pod->annotations[i]->key);

        if (key)
            json_put(&annotations, json_string_value(key), decode_text(pod->annotations[i]->value));
        arena->failed |= !key;
    }
    arena->failed |= !annotations;
    return (struct nri_pod){
        .id = decode_name(arena, pod->id),
        .uid = decode_name(arena, pod->uid),
        .name = decode_name(arena, pod->name),
        .space = decode_name(arena, pod->space),
        .cgroup_parent = pod->platform ? copy(arena, pod->platform->cgroup_parent) : "",
        .annotations = annotations,
    };
}

static void decode_huge_pages(const Wire__Resources *resources, struct nri_container *container)
{
    container->huge_count = 0;
    for (size_t i = 0; i < resources->n_huge && container->huge_count < (int)LENGTH(container->huge); i++) {
        int64_t limit = (int64_t)MIN(resources->huge[i]->limit, (uint64_t)MAX_SIZE);
        int64_t size;

        if (limit && scan_whole(resources->huge[i]->page_size, size_scan, &size) && size > 0)
            container->huge[container->huge_count++] = (struct huge_pages){size, divide_up(limit, size)};
    }
}

/* Runtimes write "not given" as 0, and "no limit" as -1. */
static void decode_amount(const Wire__Number *number, int64_t *amount)
{
    if (number && number->value)
        *amount = MIN(MAX(number->value, 0), MAX_SIZE);
}

void decode_resources(struct arena *arena, const Wire__Resources *resources, struct nri_container *container)
{
    if (!resources)
        return;
    if (resources->memory)
        decode_amount(resources->memory->limit, &container->memory_limit);
    if (resources->n_huge)
        decode_huge_pages(resources, container);
    if (!resources->cpu)
        return;
    decode_amount(resources->cpu->shares, &container->cpu_shares);
    if (resources->cpu->quota && resources->cpu->period && resources->cpu->period->value > 0)
        container->quota =
            MIN(MAX(resources->cpu->quota->value, 0), MAX_SIZE) * 1000 / resources->cpu->period->value;
    if (*resources->cpu->cpus)
        container->cpus = copy(arena, resources->cpu->cpus);
    if (*resources->cpu->mems)
        container->mems = copy(arena, resources->cpu->mems);
}

static void decode_mark(struct arena *arena, const Wire__Pair *annotation, struct nri_container *container)
{
    size_t length = strlen(container->id);

    if (annotation->key.len != strlen(MARK_ANNOTATION) ||
        memcmp(annotation->key.data, MARK_ANNOTATION, annotation->key.len) != 0)
        return;
    json_auto_t *mark = decode_text(annotation->value);
    const char *text = json_string_value(mark);
    arena->failed |= !text;
    container->is_marked = text && strncmp(text, container->id, length) == 0 && text[length] == ' ';
    if (container->is_marked)
        container->initial_cpus = copy(arena, text + length + 1);
}

struct nri_container decode_container(struct arena *arena, const Wire__Container *container)
{
    struct nri_container decoded = {
        .id = decode_name(arena, container->id),
        .pod_id = decode_name(arena, container->pod_id),
        .name = decode_name(arena, container->name),
        .stopped = container->state == STATE_STOPPED,
        .cgroups_path = container->platform ? copy(arena, container->platform->cgroups_path) : "",
        .cpus = "",
        .mems = "",
        .initial_cpus = "",
    };

    for (size_t i = 0; i < container->n_annotations; i++)
        decode_mark(arena, container->annotations[i], &decoded);
    if (container->platform)
        decode_resources(arena, container->platform->resources, &decoded);
    return decoded;
}
