/* Reads `on`, `with`, `apart` and `movable`. */
#include <string.h>

#include "model/request/request.h"
#include "util/numbers.h"

static berth_status read_region(const struct doc *doc, struct arena *arena, struct job_spec *job,
                                berth_error *error)
{
    const char *colon = doc->text ? strchr(doc->text, ':') : NULL;
    const char *word = colon ? arena_substring(arena, doc->text, (size_t)(colon - doc->text)) : "";
    struct region *region = arena_new(arena, struct region);

    if (!word || !region)
        return fail_memory(error);
    int level = word_index(word, domain_names);
    if (!colon || level == NONE || level == DOMAIN_L3 || !idset_parse(colon + 1, &region->ids) ||
        idset_is_empty(&region->ids))
        return doc_expected(doc, error, "numa:LIST or socket:LIST, such as numa:1 or socket:0-1");
    region->level = (enum domain_level)level;
    job->on = region;
    return BERTH_OK;
}

/* The level follows the last colon, since a name may have colons too. */
static berth_status read_relation(const struct doc *doc, bool apart, struct arena *arena,
                                  struct job_spec *job, berth_error *error)
{
    const char *colon = doc->text ? strrchr(doc->text, ':') : NULL;
    int level = colon ? word_index(colon + 1, domain_names) : NONE;

    if (level == NONE || colon == doc->text)
        return doc_expected(doc, error, "a grant's name and then :l3, :numa or :socket, such as db:socket");
    if (job_may_span_hosts(job))
        return doc_fail(doc, error, "is for a job on one host");
    struct relation relation = {arena_substring(arena, doc->text, (size_t)(colon - doc->text)),
                                (enum domain_level)level, apart, ANCHOR_UNKNOWN, NULL};
    if (!relation.grant)
        return fail_memory(error);
    if (!word_is_name(relation.grant))
        return doc_expected(doc, error, "a name of printable text");
    for (const struct relation *one = job->relations; one && one < job->relations + job->relation_count;
         one++)
        if (strcmp(one->grant, relation.grant) == 0 && one->level == relation.level)
            return one->apart == apart
                       ? BERTH_OK
                       : doc_fail(doc, error, "%s is given to both with and apart", doc->text);
    if (job->relation_count == MAX_RELATIONS)
        return doc_fail(doc, error, "more than %d entries of with and apart", MAX_RELATIONS);
    if (!(job->relations = arena_grow(arena, job->relations, job->relation_count, sizeof relation)))
        return fail_memory(error);
    job->relations[job->relation_count++] = relation;
    return BERTH_OK;
}

/* A later layer's entries replace those of the earlier ones. */
static berth_status read_relations(const struct doc *const *layers, int layer_count, bool apart,
                                   struct arena *arena, struct job_spec *job, berth_error *error)
{
    const struct doc *doc = NULL;

    while (!doc && layer_count)
        doc = doc_get(layers[--layer_count], apart ? "apart" : "with");
    if (doc && doc->type != DOC_LIST)
        return read_relation(doc, apart, arena, job, error);
    doc_foreach (item, doc)
        TRY(read_relation(item, apart, arena, job, error));
    return BERTH_OK;
}

berth_status relations_read(const struct doc *const *layers, int layer_count, struct arena *arena,
                            struct job_spec *job, berth_error *error)
{
    for (int i = 0; i < layer_count; i++) {
        if (doc_get(layers[i], "on"))
            TRY(read_region(doc_get(layers[i], "on"), arena, job, error));
        TRY(field_bool(doc_get(layers[i], "movable"), &job->movable, error));
    }
    TRY(read_relations(layers, layer_count, false, arena, job, error));
    return read_relations(layers, layer_count, true, arena, job, error);
}
