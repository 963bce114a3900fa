/* Telling the host's other ledgers what this one holds. Commands and requests stay private. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "ledger/peers/files.h"
#include "util/doc/json_line.h"

static void add_origin(struct strbuf *line, const berth_ledger *ledger, int64_t since, const char *holder)
{
    berth_error folder;

    /* A path need not be UTF-8. */
    error_write(&folder, "%s", ledger->place.folder);
    line_number(line, "version", PUBLISHED_VERSION);
    line_string(line, "ledger", strcmp(folder.message, ledger->place.folder) == 0 ? folder.message : NULL);
    line_string(line, "boot", ledger->boot);
    line_number(line, "since", since);
    line_string(line, "holder", holder);
}

/* `holder` shows that a job lives before it has marked processes. It may be NULL. */
static berth_status publish_grant(berth_ledger *ledger, const struct grant *grant, const char *holder,
                                  int *descriptor, berth_error *error)
{
    CLEANUP(strbuf_free) struct strbuf line = {0};
    CLEANUP(strbuf_free) struct strbuf answer = {0};
    CLEANUP(arena_free) struct arena arena = {0};
    const struct task_alloc *total = placement_total(&grant->placement, &arena);

    if (!total)
        return fail_memory(error);
    struct task_alloc task = *total;
    strbuf_add_grant(&answer, &(struct grant){.name = grant->name,
                                              .expires = grant->expires,
                                              .placement = {.machine = grant->placement.machine,
                                                            .tasks = &task,
                                                            .task_count = 1,
                                                            .optimal = grant->placement.optimal,
                                                            .whole_host = grant->placement.whole_host}});
    line_open(&line, NULL, '{');
    add_origin(&line, ledger, grant->created, holder);
    line_boolean(&line, "job", grant_is_job(grant));
    line_string(&line, "processes", grant->processes);
    strbuf_printf(&line, ", \"answer\": %s}\n", strbuf_string(&answer));
    line.failed |= answer.failed;
    TRY(peers_write(&ledger->peers, grant->token, PUBLISHED_GRANT, &line, descriptor, error));
    /* A named grant has to outlast a loss of power. */
    if (*descriptor >= 0 && !grant_is_job(grant))
        fsync(*descriptor);
    return BERTH_OK;
}

/* How the ledger's files compare with its snapshot. */
struct census {
    struct arena arena;
    int *files;        /* by grant, as for snapshot_at(), and then by summed grant */
    bool *is_obsolete; /* by file */
};

static void census_free(struct census *census)
{
    arena_free(&census->arena);
}

struct token_entry {
    const char *token;
    int grant;
};

static int by_token(const void *one, const void *other)
{
    return strcmp(((const struct token_entry *)one)->token, ((const struct token_entry *)other)->token);
}

static bool has_waiter(const berth_snapshot *snapshot, const char *token)
{
    for (int i = 0; i < snapshot->waiter_count; i++)
        if (!snapshot->waiters[i].foreign_ledger && strcmp(snapshot->waiters[i].token, token) == 0)
            return true;
    return false;
}

/* False if memory ran out. */
static bool census_take(struct census *census, const struct peers *peers, const berth_snapshot *snapshot)
{
    const struct strings *summed = &snapshot->summed_tokens;
    int count = snapshot->count + snapshot->step_count;
    struct token_entry *tokens = arena_array(&census->arena, struct token_entry, count + summed->count);
    size_t known = 0;

    census->files = arena_array(&census->arena, int, count + summed->count);
    census->is_obsolete = arena_array(&census->arena, bool, peers->own.count);
    if (!tokens || !census->files || !census->is_obsolete)
        return false;
    for (int i = 0; i < count; i++)
        if (snapshot_at(snapshot, i)->token)
            tokens[known++] = (struct token_entry){snapshot_at(snapshot, i)->token, i};
    for (int i = 0; i < summed->count; i++)
        tokens[known++] = (struct token_entry){summed->item[i], count + i};
    qsort(tokens, known, sizeof *tokens, by_token);
    for (int i = 0; i < peers->own.count; i++) {
        struct file_name name;

        peers_parse_name(peers->own.item[i], &name);
        const struct token_entry *entry =
            name.what == PUBLISHED_GRANT
                ? bsearch(&(struct token_entry){name.token, NONE}, tokens, known, sizeof *tokens, by_token)
                : NULL;
        census->is_obsolete[i] = name.what == PUBLISHED_GRANT ? !entry : !has_waiter(snapshot, name.token);
        if (entry)
            census->files[entry->grant]++;
    }
    return true;
}

/* A grant that is being moved has a file for each placement. Afterwards it is not known which of them holds.
 */
static bool is_unpublished(const struct grant *grant, int files)
{
    return grant->token && (!files || (files > 1 && !grant->previous));
}

/* The new file comes first, so that there is no moment without one. */
static berth_status publish_anew(berth_ledger *ledger, const struct grant *grant, berth_error *error)
{
    struct peers *peers = &ledger->peers;
    CLEANUP(closep) int descriptor = -1;

    TRY(publish_grant(ledger, grant, grant->keeper, &descriptor, error));
    if (descriptor < 0)
        return BERTH_OK;
    const char *newest = peers->own.item[--peers->own.count];
    peers_withdraw(peers, grant->token, PUBLISHED_GRANT);
    peers->own.item[peers->own.count++] = newest;
    return BERTH_OK;
}

static bool may_publish(const struct peers *peers)
{
    return peers->folder >= 0 && faccessat(peers->folder, ".", W_OK, AT_EACCESS) == 0;
}

bool peers_are_informed(const struct peers *peers, const berth_snapshot *snapshot)
{
    CLEANUP(census_free) struct census census = {0};
    bool informed = true;

    if (peers->folder < 0)
        return true;
    if (!census_take(&census, peers, snapshot))
        return false;
    for (int i = 0; i < peers->own.count; i++)
        informed &= !census.is_obsolete[i];
    for (int i = 0; i < snapshot->count; i++)
        informed &= !is_unpublished(&snapshot->grants[i], census.files[i]);
    for (int i = 0; i < snapshot->summed_tokens.count; i++)
        informed &= census.files[snapshot->count + snapshot->step_count + i] == 1;
    return informed || !may_publish(peers);
}

/* A full /var/tmp must not keep a grant from being released, so a failure here is only a warning. */
berth_status peers_inform(berth_ledger *ledger, berth_snapshot *snapshot, berth_error *error)
{
    struct peers *peers = &ledger->peers;
    CLEANUP(census_free) struct census census = {0};

    if (peers->folder < 0)
        return BERTH_OK;
    if (!census_take(&census, peers, snapshot))
        return fail_memory(error);
    for (int i = peers->own.count - 1; i >= 0; i--)
        if (census.is_obsolete[i])
            peers_remove_own(peers, i);
    for (int i = 0; i < snapshot->count; i++) {
        const struct grant *grant = &snapshot->grants[i];
        berth_error why;
        berth_status status =
            is_unpublished(grant, census.files[i]) ? publish_anew(ledger, grant, &why) : BERTH_OK;

        if (status == BERTH_NO_MEMORY)
            return fail_memory(error);
        if (status != BERTH_OK)
            strings_intern(&snapshot->arena, &snapshot->warnings, why.message);
    }
    return BERTH_OK;
}

berth_status peers_claim(berth_ledger *ledger, berth_snapshot *snapshot, const struct grant *grant,
                         bool *collided, berth_error *error)
{
    CLEANUP(arena_free) struct arena arena = {0};
    struct peers *peers = &ledger->peers;
    bool any = false;

    if (peers->folder < 0 || grant->step_of)
        return BERTH_OK;
    const char *holder = grant_is_job(grant) ? pidref_list_make(&arena, &ledger->caller.pid, 1) : NULL;
    if (arena.failed)
        return fail_memory(error);
    closep(&peers->newest);
    peers->newest = -1;
    TRY(publish_grant(ledger, grant, holder, &peers->newest, error));
    TRY(peers_read_again(ledger, snapshot, &any, error));
    *collided = any && !usage_has_room(snapshot->usage, &grant->placement);
    return BERTH_OK;
}

berth_status peers_publish_waiter(berth_ledger *ledger, const struct waiter *waiter, bool changed,
                                  berth_error *error)
{
    CLEANUP(strbuf_free) struct strbuf line = {0};
    CLEANUP(arena_free) struct arena arena = {0};
    CLEANUP(closep) int descriptor = -1;
    struct peers *peers = &ledger->peers;
    int earlier = peers_find_own(peers, waiter->token, PUBLISHED_WAITER);

    /* The file's time shows that the waiter still tries. Writing it anew would wake all waiters. */
    if (earlier != NONE && !changed) {
        utimensat(peers->folder, peers->own.item[earlier], NULL, AT_SYMLINK_NOFOLLOW);
        return BERTH_OK;
    }
    if (peers->folder >= 0 && waiter->reserved) {
        line_open(&line, NULL, '{');
        add_origin(&line, ledger, waiter->created, pidref_list_make(&arena, &ledger->caller.pid, 1));
        line_boolean(&line, "job", waiter->command != NULL);
        line_string(&line, "name", waiter->name);
        line_string(&line, "reason", waiter->reason);
        line_number(&line, "give_up_at", waiter->deadlines.give_up_at);
        line_number(&line, "free_by", waiter->reserved_from);
        line_string(&line, "claim", waiter->reserved);
        strbuf_add(&line, "}\n");
        line.failed |= arena.failed;
        /* Without its file a waiter loses only its precedence, so a full disk does not end the wait. */
        if (peers_write(peers, waiter->token, PUBLISHED_WAITER, &line, &descriptor, NULL) == BERTH_NO_MEMORY)
            return fail_memory(error);
    }
    if (earlier != NONE)
        peers_remove_own(peers, earlier);
    return BERTH_OK;
}
