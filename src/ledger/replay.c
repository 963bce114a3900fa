/* A ledger in memory, driven by lines of JSON. */
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "compat/pod/place.h"
#include "model/alloc/state.h"
#include "solver/move/changed_request.h"
#include "solver/move/resize.h"
#include "solver/relation.h"
#include "util/doc/json.h"

struct named_grant {
    const char *name;
    berth_answer *grant;
    json_t *request;                  /* as it was sent; after a resize, in canonical form */
    struct named_grant *next_related; /* in the list of those with `with` or `apart` */
};

struct berth_replay {
    berth_state *state;
    void *holdings; /* a tsearch() tree, by name */
    struct named_grant *related;
    unsigned flags;
    int line;
    struct strbuf answer;
    struct arena event; /* emptied after each event, and kept so that the next needs no malloc */
};

static int by_name(const void *left, const void *right)
{
    return strcmp(((const struct named_grant *)left)->name, ((const struct named_grant *)right)->name);
}

static void named_grant_free(void *pointer)
{
    struct named_grant *named_grant = pointer;

    berth_answer_free(named_grant->grant);
    json_decref(named_grant->request);
    free(named_grant);
}

static struct named_grant *find_grant(const berth_replay *replay, const char *name)
{
    struct named_grant **found = tfind(&(struct named_grant){.name = name}, &replay->holdings, by_name);

    return found ? *found : NULL;
}

berth_replay *berth_replay_new(const berth_machine *machine, unsigned flags)
{
    berth_replay *replay = calloc(1, sizeof *replay);

    if (!replay)
        return NULL;
    replay->flags = flags;
    if ((replay->state = berth_state_new(machine)))
        return replay;
    berth_replay_free(replay);
    return NULL;
}

void berth_replay_free(berth_replay *replay)
{
    if (!replay)
        return;
    tdestroy(replay->holdings, named_grant_free);
    strbuf_free(&replay->answer);
    arena_free(&replay->event);
    berth_state_free(replay->state);
    free(replay);
}

static void find_anchor(const void *replay, struct relation *relation)
{
    const struct named_grant *named_grant = find_grant(replay, relation->grant);

    relation->state = named_grant ? ANCHOR_FOUND : ANCHOR_UNKNOWN;
    relation->anchor = named_grant ? &named_grant->grant->grant.placement : NULL;
}

static void set_related(berth_replay *replay, struct named_grant *named_grant, bool is_related)
{
    struct named_grant **link = &replay->related;

    while (*link && *link != named_grant)
        link = &(*link)->next_related;
    if (*link && !is_related)
        *link = TAKE(named_grant->next_related);
    else if (is_related)
        *link = named_grant;
}

/* Takes `grant`. */
static berth_status hold(berth_replay *replay, berth_answer *grant, json_t *request, bool is_related,
                         berth_error *error)
{
    struct named_grant *named_grant = malloc(sizeof *named_grant);

    if (!named_grant) {
        berth_answer_free(grant);
        return fail_memory(error);
    }
    *named_grant = (struct named_grant){grant->grant.name, grant, json_incref(request), NULL};
    if (!tsearch(named_grant, &replay->holdings, by_name)) {
        named_grant_free(named_grant);
        return fail_memory(error);
    }
    state_book(replay->state, &grant->grant.placement);
    set_related(replay, named_grant, is_related);
    return BERTH_OK;
}

/* The request lives in the event's arena. */
static berth_status read_request(const struct doc *document, struct arena *arena, berth_request *request,
                                 berth_error *error)
{
    struct pod *pod = NULL;
    /* The event's other keys are no further documents. */
    struct doc *alone = arena_copy(arena, document, 1, sizeof *document);

    if (!alone)
        return fail_memory(error);
    alone->next = NULL;
    if (pod_is_manifest(alone))
        TRY(pod_from_manifests(arena, alone, &pod, &document, error));
    *request = (berth_request){.document = document};
    request_set_pod(request, pod);
    return BERTH_OK;
}

static berth_status canonical_of(const berth_machine *machine, const struct doc *document,
                                 struct arena *arena, json_t **canonical, berth_error *error)
{
    berth_request request;
    berth_job job;

    TRY(read_request(document, arena, &request, error));
    TRY(job_compile(&request, machine, arena, &job, error));
    *canonical = job_canonical(&job);
    return *canonical ? BERTH_OK : fail_memory(error);
}

static berth_status repeat(berth_replay *replay, const struct named_grant *named_grant,
                           const struct doc *event, struct arena *arena, berth_error *error)
{
    const berth_machine *machine = replay->state->machine;
    const struct doc *document = NULL;
    json_auto_t *present = NULL;
    json_auto_t *earlier = NULL;

    TRY(canonical_of(machine, doc_get(event, "request"), arena, &present, error));
    TRY(doc_from_json(arena, event->source, 0, named_grant->request, &document, error));
    TRY(canonical_of(machine, document, arena, &earlier, error));
    if (!json_equal(present, earlier))
        return doc_fail(event, error, "\"%s\" is already granted, for another request", named_grant->name);
    strbuf_add_answer(&replay->answer, named_grant->grant);
    return BERTH_OK;
}

static berth_status allocate(berth_replay *replay, const struct doc *event, json_t *json, struct arena *arena,
                             berth_error *error)
{
    CLEANUP(berth_answer_freep) berth_answer *answer = NULL;
    berth_request request;
    const char *name = "";
    berth_job job;

    TRY(field_name(doc_get(event, "alloc"), &name, error));
    TRY(field_required(event, "request", error));
    const struct named_grant *named_grant = find_grant(replay, name);
    if (named_grant)
        return repeat(replay, named_grant, event, arena, error);
    TRY(read_request(doc_get(event, "request"), arena, &request, error));
    TRY(job_compile(&request, replay->state->machine, arena, &job, error));
    const berth_job *related = job_relate(&job, find_anchor, replay, arena);
    if (!related)
        return fail_memory(error);
    TRY(berth_state_place(replay->state, related, NULL, replay->flags, &answer, error));
    TRY(answer_set_name(answer, name, error));
    strbuf_add_answer(&replay->answer, answer);
    return answer->status == BERTH_OK
               ? hold(replay, TAKE(answer), json_object_get(json, "request"), job.spec.relation_count, error)
               : BERTH_OK;
}

static berth_status compile_held(const struct named_grant *named_grant, const berth_request *changes,
                                 struct arena *arena, const berth_job **job, berth_error *error)
{
    const berth_machine *host = named_grant->grant->grant.placement.machine;
    const struct doc *document = NULL;
    struct strbuf stored = {0};
    json_t *canonical = NULL;

    TRY(doc_from_json(arena, "events", 0, named_grant->request, &document, error));
    TRY(canonical_of(host, document, arena, &canonical, error));
    strbuf_add_json(&stored, canonical);
    return changed_request_compile(arena_take(arena, &stored), changes, host, arena, job, error);
}

/* In a cluster, a grant stays on its host. */
static berth_status place_again(berth_replay *replay, const struct named_grant *named_grant,
                                const berth_job *job, const berth_request *changes, berth_answer **answer,
                                berth_error *error)
{
    const struct placement *placement = &named_grant->grant->grant.placement;
    struct arena *arena = &replay->event;
    struct resident resident;
    struct host_usage others;

    if (!(job = job_relate(job, find_anchor, replay, arena)))
        return fail_memory(error);
    relations_excuse(job, placement, changes);
    resident_init(&resident, placement, job, changes, arena);
    for (const struct named_grant *other = replay->related; other && !arena->failed;
         other = other->next_related) {
        const berth_job *theirs = NULL;

        TRY(compile_held(other, NULL, arena, &theirs, error));
        if (other != named_grant)
            resident_respect(&resident, named_grant->name, other->name, &other->grant->grant.placement,
                             &theirs->spec, arena);
    }
    if (!usage_copy(&others, &replay->state->hosts[placement->machine->index], arena))
        return fail_memory(error);
    usage_unbook(&others, placement);
    return resize_place(&resident, &others, arena, answer, error);
}

static berth_status resize(berth_replay *replay, const struct doc *event, struct arena *arena,
                           berth_error *error)
{
    CLEANUP(berth_answer_freep) berth_answer *answer = NULL;
    const berth_job *job = NULL;
    berth_request changes;
    const char *name = "";

    TRY(field_name(doc_get(event, "resize"), &name, error));
    TRY(field_required(event, "request", error));
    struct named_grant *named_grant = find_grant(replay, name);
    if (!named_grant)
        return doc_fail(event, error, "there is no grant called \"%s\"", name);
    const struct placement *placement = &named_grant->grant->grant.placement;
    if (placement->host_count || placement->container_count)
        return doc_fail(event, error, "\"%s\" is a pod or spans hosts, and cannot be resized", name);
    TRY(read_request(doc_get(event, "request"), arena, &changes, error));
    TRY(compile_held(named_grant, &changes, arena, &job, error));
    TRY(place_again(replay, named_grant, job, &changes, &answer, error));
    TRY(answer_set_name(answer, name, error));
    strbuf_add_answer(&replay->answer, answer);
    if (answer->status != BERTH_OK)
        return BERTH_OK;
    json_t *request = job_canonical(job);
    if (!request)
        return fail_memory(error);
    state_unbook(replay->state, placement);
    state_book(replay->state, &answer->grant.placement);
    json_decref(named_grant->request);
    named_grant->request = request;
    named_grant->name = answer->grant.name;
    answer_replace(&named_grant->grant, TAKE(answer));
    set_related(replay, named_grant, job->spec.relation_count);
    return BERTH_OK;
}

static void release(berth_replay *replay, const char *name)
{
    struct named_grant *named_grant = find_grant(replay, name);

    if (!named_grant)
        return;
    state_unbook(replay->state, &named_grant->grant->grant.placement);
    set_related(replay, named_grant, false);
    tdelete(named_grant, &replay->holdings, by_name);
    named_grant_free(named_grant);
}

static berth_status apply(berth_replay *replay, json_t *json, struct arena *arena, berth_error *error)
{
    static const char *const keys[] = {"alloc", "resize", "request", "release", "drain", "resume", NULL};
    const struct doc *event;
    const char *subject = "";
    berth_error fault;

    TRY(doc_from_json(arena, "events", replay->line, json, &event, error));
    TRY(field_map(event, keys, error));
    if (doc_get(event, "alloc") && event->count - (doc_get(event, "request") != NULL) == 1)
        return allocate(replay, event, json, arena, error);
    if (doc_get(event, "resize") && event->count - (doc_get(event, "request") != NULL) == 1)
        return resize(replay, event, arena, error);
    if (event->count != 1 || doc_get(event, "request"))
        return doc_fail(event, error,
                        "expected one of alloc or resize (with request), release, drain and resume");
    TRY(field_name(event->first, &subject, error));
    if (doc_get(event, "release")) {
        release(replay, subject);
    } else {
        berth_status status =
            state_change_drains(replay->state, doc_get(event, "drain") ? DRAIN : RESUME, subject, &fault);
        if (status != BERTH_OK) {
            doc_complain(event->first, error, "%s", fault.message);
            return status;
        }
    }
    strbuf_add(&replay->answer, "{\"status\": \"ok\"}");
    return BERTH_OK;
}

static berth_status parse_and_apply(berth_replay *replay, const char *line, size_t length, berth_error *error)
{
    berth_error syntax;
    json_auto_t *json = NULL;
    berth_status status = json_read(line, length, &json, &syntax);

    if (status == BERTH_NO_MEMORY)
        return fail_memory(error);
    if (status != BERTH_OK)
        return fail(error, status, "events:%d: not valid JSON: %s", replay->line, syntax.message);
    struct arena_mark empty = arena_mark(&replay->event);
    status = apply(replay, json, &replay->event, error);
    arena_rewind(&replay->event, empty);
    replay->event.failed = false;
    return status;
}

static bool is_blank(const char *line, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (!line[i] || !strchr(" \t\r\n", line[i]))
            return false;
    return true;
}

berth_status berth_replay_event(berth_replay *replay, const char *line, size_t length, const char **answer,
                                berth_error *error)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    berth_error fault;

    *answer = NULL;
    replay->line += replay->line < INT32_MAX;
    if (length >= 3 && memcmp(line, byte_order_mark, 3) == 0) {
        line += 3;
        length -= 3;
    }
    if (is_blank(line, length))
        return BERTH_OK;
    strbuf_clear(&replay->answer);
    berth_status status = parse_and_apply(replay, line, length, &fault);
    if (status == BERTH_INVALID)
        strbuf_add_json(&replay->answer, json_pack("{ssss}", "status", "error", "reason", fault.message));
    if (replay->answer.failed)
        return fail_memory(error);
    if (status == BERTH_OK || status == BERTH_INVALID)
        *answer = strbuf_string(&replay->answer);
    if (status != BERTH_OK && error)
        *error = fault;
    return status;
}
