/* Adds a submission to the spool, forgets old ones, and reads back what is to run. */
#include <inttypes.h>

#include "ledger/store/spool_sql.h"
#include "util/hash.h"
#include "util/range.h"

/* A submission that has ended is kept until there are this many later ones, or for 30 days. */
#define IS_OLD "queued + active = 0 AND (id <= ?1 - 10000 OR created < " NOW " - 30 * 86400)"

/* Each item after its length and a colon, since it may hold any byte but zero. */
static void encode(struct strbuf *text, const struct strings *list)
{
    for (int i = 0; i < list->count; i++)
        strbuf_printf(text, "%zu:%s", strlen(list->item[i]), list->item[i]);
}

static bool decode(struct arena *arena, const char *text, struct strings *list)
{
    int64_t length;

    for (*list = (struct strings){0}; text && *text; text += length) {
        if (!number_scan(&text, &length) || *text++ != ':' || strnlen(text, (size_t)length) < (size_t)length)
            return false;
        strings_add(arena, list, arena_substring(arena, text, (size_t)length));
    }
    return text != NULL;
}

/* The jobs of a sweep mostly share one. */
static berth_status store_environment(struct spool *spool, const struct strings *environment, int64_t *id,
                                      berth_error *error)
{
    CLEANUP(strbuf_free) struct strbuf list = {0};

    encode(&list, environment);
    if (list.failed)
        return fail_memory(error);
    const char *const values[] = {
        sql_decimal((int64_t)(hash_bytes(HASH_START, strbuf_string(&list), list.length) >> 1)),
        strbuf_string(&list)};
    TRY(spool_number(spool, "SELECT id FROM environments WHERE hash = ? AND list = ?", values, id, error));
    if (*id)
        return BERTH_OK;
    TRY(spool_run(spool, "INSERT INTO environments (hash, list) VALUES (?, ?)", values, error));
    *id = sqlite3_last_insert_rowid(spool->file.db);
    return BERTH_OK;
}

/* Looks only at the two oldest that have ended, so that a submission costs the same however many there are.
 */
static berth_status forget_old(struct spool *spool, int64_t newest, berth_error *error)
{
    for (int i = 0; i < 2; i++) {
        int64_t id;
        int64_t environment;

        TRY(spool_number(
            spool,
            "SELECT id FROM (SELECT * FROM submissions INDEXED BY finished WHERE queued + active = 0"
            " ORDER BY id LIMIT 1) WHERE " IS_OLD,
            VALUES(sql_decimal(newest)), &id, error));
        if (!id)
            break;
        const char *const values[] = {sql_decimal(id)};
        TRY(spool_number(spool, "SELECT environment FROM submissions WHERE id = ?", values, &environment,
                         error));
        TRY(spool_run(spool, "DELETE FROM jobs WHERE submission = ?", values, error));
        TRY(spool_run(spool, "DELETE FROM dependencies WHERE waiter = ?", values, error));
        TRY(spool_run(spool, "DELETE FROM submissions WHERE id = ?", values, error));
        TRY(spool_run(spool,
                      "DELETE FROM environments WHERE id = ?1 AND NOT EXISTS"
                      " (SELECT 1 FROM submissions WHERE environment = ?1)",
                      VALUES(sql_decimal(environment)), error));
    }
    return BERTH_OK;
}

static berth_status check_room(struct spool *spool, const struct spool_submission *submission,
                               berth_error *error)
{
    int64_t size = MAX(index_list_size(&submission->array), 1);
    int64_t unfinished;
    int64_t taken;

    TRY(spool_number(spool, "SELECT queued + active FROM submissions WHERE name = ? ORDER BY id DESC LIMIT 1",
                     VALUES(submission->name), &taken, error));
    if (taken)
        return fail(error, BERTH_INVALID, "the name \"%s\" is taken by a job that has not ended",
                    submission->name);
    TRY(spool_number(spool, "SELECT unfinished FROM totals", NULL, &unfinished, error));
    if (unfinished + size > MAX_SPOOLED_JOBS)
        return fail(error, BERTH_INVALID,
                    "you may have %d jobs queued; you have %" PRId64 ", and this is %" PRId64 " more",
                    MAX_SPOOLED_JOBS, unfinished, size);
    return BERTH_OK;
}

static berth_status add_jobs(struct spool *spool, int64_t id, const struct index_list *array,
                             berth_error *error)
{
    static const struct index_run lone = {NO_INDEX, NO_INDEX, 1};
    int64_t count = 0;

    for (int i = 0; i < MAX(array->count, 1); i++) {
        const struct index_run *run = array->count ? &array->run[i] : &lone;

        TRY(spool_run(
            spool,
            "WITH RECURSIVE indexes (idx) AS (SELECT ?2 + 0 UNION ALL SELECT idx + ?4 FROM indexes"
            " WHERE idx + ?4 <= ?3 + 0) INSERT OR IGNORE INTO jobs (submission, idx) SELECT ?1, idx FROM "
            "indexes",
            VALUES(sql_decimal(id), sql_decimal(run->first), sql_decimal(run->last), sql_decimal(run->step)),
            error));
        count += sqlite3_changes(spool->file.db);
    }
    const char *const values[] = {sql_decimal(count), sql_decimal(id)};
    TRY(spool_run(spool, "UPDATE submissions SET queued = ? WHERE id = ?", values, error));
    return spool_run(spool, "UPDATE totals SET unfinished = unfinished + ?", values, error);
}

berth_status spool_submit(struct spool *spool, const struct spool_submission *submission, berth_error *error)
{
    CLEANUP(spool_rollback) struct spool_transaction transaction = {0};
    CLEANUP(strbuf_free) struct strbuf work = {0};
    int64_t most_running = submission->array.most_running ? submission->array.most_running : MAX_SPOOLED_JOBS;
    int64_t environment;

    encode(&work, &submission->work);
    if (work.failed)
        return fail_memory(error);
    TRY(spool_begin(spool, true, &transaction, error));
    TRY(check_room(spool, submission, error));
    TRY(store_environment(spool, &submission->environment, &environment, error));
    TRY(spool_run(spool,
                  "INSERT INTO submissions (name, label, command, created, environment, is_array, "
                  "most_running, retries, held,"
                  " not_before, give_up_at, blocked, awaited, work) VALUES (?1, ?2, ?3, " NOW
                  ", ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?11, ?12)",
                  VALUES(submission->name, submission->label, submission->command, sql_decimal(environment),
                         sql_decimal(submission->array.count > 0), sql_decimal(most_running),
                         sql_decimal(submission->retries), sql_decimal(submission->held),
                         sql_decimal(submission->not_before), sql_decimal(submission->give_up_at),
                         sql_decimal(submission->awaited), strbuf_string(&work)),
                  error));
    int64_t id = sqlite3_last_insert_rowid(spool->file.db);
    TRY(add_jobs(spool, id, &submission->array, error));
    TRY(spool_add_dependencies(spool, id, submission, error));
    TRY(forget_old(spool, id, error));
    return spool_commit(&transaction, error);
}

struct work_reader {
    const struct spool *spool;
    struct arena *arena;
    struct strings *work, *environment;
};

static berth_status read_lists(void *context, sqlite3_stmt *row, berth_error *error)
{
    const struct work_reader *reader = context;

    if (!decode(reader->arena, sql_text(row, 0), reader->work) ||
        !decode(reader->arena, sql_text(row, 1), reader->environment))
        return ledger_damage(&reader->spool->file, "cannot read a queued job", error);
    return reader->arena->failed ? fail_memory(error) : BERTH_OK;
}

berth_status spool_read_work(struct spool *spool, int64_t submission, struct arena *arena,
                             struct strings *work, struct strings *environment, berth_error *error)
{
    *work = *environment = (struct strings){0};
    return sql_run(&spool->file,
                   "SELECT work, list FROM submissions JOIN environments ON environments.id = environment "
                   "WHERE submissions.id = ?",
                   VALUES(sql_decimal(submission)), read_lists,
                   &(struct work_reader){spool, arena, work, environment}, error);
}
