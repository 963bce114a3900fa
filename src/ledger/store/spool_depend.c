/*
 * Dependencies between submissions. A row stands for one that is not decided yet. It is deleted once it is
 * met, or once it can no longer be met, and then its waiter is cancelled.
 */
#include "ledger/store/spool_sql.h"

/* Of the jobs that a dependency names. */
struct progress {
    int64_t started, succeeded, failed, unfinished;
};

enum verdict { UNDECIDED, MET, IMPOSSIBLE };

/* A `needed` of 0 means all, but for AFTER_NOT_OK that all have ended and one of them has failed. */
static enum verdict judge(enum dependency_kind kind, int64_t needed, struct progress progress)
{
    int64_t ended = progress.succeeded + progress.failed;
    const int64_t counts[] = {[AFTER_START] = progress.started,
                              [AFTER_OK] = progress.succeeded,
                              [AFTER_NOT_OK] = progress.failed,
                              [AFTER_ANY] = ended};

    if (kind == AFTER_NOT_OK && !needed)
        return progress.unfinished ? UNDECIDED : progress.failed ? MET : IMPOSSIBLE;
    needed = needed ? needed : ended + progress.unfinished;
    return counts[kind] >= needed                        ? MET
           : counts[kind] + progress.unfinished < needed ? IMPOSSIBLE
                                                         : UNDECIDED;
}

struct decision {
    int64_t dependency, waiter;
    const char *reason; /* NULL if it is met */
};

struct settling {
    struct arena arena;
    struct decision *decisions;
    int count;
};

static void settling_free(struct settling *settling)
{
    arena_free(&settling->arena);
}

static berth_status decide(void *context, sqlite3_stmt *row, berth_error *error)
{
    enum { ID, WAITER, KIND, NEEDED, NAME, STARTED, SUCCEEDED, FAILED, UNFINISHED };
    static const char *const hopes[] = {"start", "succeed", "fail", "end"};
    struct settling *settling = context;
    enum dependency_kind kind = (enum dependency_kind)(sqlite3_column_int64(row, KIND) & AFTER_ANY);
    const struct progress progress = {sqlite3_column_int64(row, STARTED),
                                      sqlite3_column_int64(row, SUCCEEDED), sqlite3_column_int64(row, FAILED),
                                      sqlite3_column_int64(row, UNFINISHED)};
    enum verdict verdict = judge(kind, sqlite3_column_int64(row, NEEDED), progress);

    if (verdict == UNDECIDED)
        return BERTH_OK;
    settling->decisions =
        arena_grow(&settling->arena, settling->decisions, settling->count, sizeof *settling->decisions);
    const char *reason = arena_printf(&settling->arena, "it waited for %s to %s, which can no longer happen",
                                      sql_text(row, NAME), hopes[kind]);
    if (settling->arena.failed)
        return fail_memory(error);
    settling->decisions[settling->count++] = (struct decision){
        sqlite3_column_int64(row, ID), sqlite3_column_int64(row, WAITER), verdict == MET ? NULL : reason};
    return BERTH_OK;
}

static berth_status look_at(struct spool *spool, int64_t submission, struct settling *settling,
                            berth_error *error)
{
    return sql_run(
        &spool->file,
        "SELECT d.id, waiter, kind, needed, name || CASE WHEN d.idx < 0 THEN '' ELSE '[' || d.idx || ']' END,"
        " ifnull(tries > 0, s.started), CASE WHEN d.idx < 0 THEN succeeded ELSE state = 3 AND outcome = "
        "'completed' END,"
        " CASE WHEN d.idx < 0 THEN failed ELSE state = 3 AND outcome != 'completed' END, ifnull(state < 3, "
        "queued + active)"
        " FROM dependencies d JOIN submissions s ON s.id = d.submission"
        " LEFT JOIN jobs j ON d.idx >= 0 AND j.submission = d.submission AND j.idx = d.idx WHERE "
        "d.submission = ?",
        VALUES(sql_decimal(submission)), decide, settling, error);
}

berth_status spool_settle(struct spool *spool, int64_t submission, berth_error *error)
{
    CLEANUP(settling_free) struct settling settling = {0};

    TRY(look_at(spool, submission, &settling, error));
    for (int i = 0; i < settling.count; i++) {
        const struct decision decision = settling.decisions[i];
        const char *const values[] = {sql_decimal(decision.waiter), decision.reason};

        TRY(spool_run(spool, "DELETE FROM dependencies WHERE id = ?",
                      VALUES(sql_decimal(decision.dependency)), error));
        if (!sqlite3_changes(spool->file.db))
            continue;
        TRY(spool_run(spool,
                      decision.reason
                          ? "UPDATE jobs SET state = 3, outcome = 'cancelled', reason = ?2, ended = " NOW
                            " WHERE submission = ?1 AND state = 0"
                          : "UPDATE submissions SET blocked = blocked - 1 WHERE id = ?1",
                      values, error));
        if (decision.reason && sqlite3_changes(spool->file.db))
            TRY(look_at(spool, decision.waiter, &settling, error));
    }
    return BERTH_OK;
}

/* The new submission is left out, since it may have taken the name of the one that it waits for. */
static berth_status find_other(struct spool *spool, int64_t id, const char *name, struct spool_target *other,
                               berth_error *error)
{
    TRY(spool_find_before(spool, name, id, other, error));
    return other->submission
               ? BERTH_OK
               : fail(error, BERTH_INVALID, "you have submitted no job called \"%s\" to depend on", name);
}

static berth_status add(struct spool *spool, int64_t id, const struct dependency *dependency,
                        berth_error *error)
{
    struct spool_target other;

    TRY(find_other(spool, id, dependency->name, &other, error));
    int64_t waiter = dependency->reversed ? other.submission : id;
    const struct spool_target awaited = dependency->reversed ? (struct spool_target){id, NO_INDEX} : other;
    TRY(spool_run(spool,
                  dependency->reversed
                      ? "UPDATE submissions SET awaited = awaited - 1 WHERE id = ? AND awaited > 0"
                      : "UPDATE submissions SET blocked = blocked + 1 WHERE id = ?",
                  VALUES(sql_decimal(waiter)), error));
    if (!sqlite3_changes(spool->file.db))
        return fail(error, BERTH_INVALID, "%s awaits no further job; submit it with -W depend=on:COUNT",
                    dependency->name);
    TRY(spool_run(spool,
                  "INSERT INTO dependencies (waiter, submission, idx, kind, needed) VALUES (?, ?, ?, ?, ?)",
                  VALUES(sql_decimal(waiter), sql_decimal(awaited.submission), sql_decimal(awaited.index),
                         sql_decimal(dependency->kind), sql_decimal(dependency->count)),
                  error));
    return BERTH_OK;
}

/* Whether the submission waits for itself, through others. */
#define IS_CIRCULAR                                                                                          \
    "WITH RECURSIVE later (id) AS (SELECT waiter FROM dependencies WHERE submission = ?1"                    \
    " UNION SELECT waiter FROM dependencies JOIN later ON submission = later.id) SELECT 1 FROM later WHERE " \
    "id = ?1 + 0"

berth_status spool_add_dependencies(struct spool *spool, int64_t id,
                                    const struct spool_submission *submission, berth_error *error)
{
    int64_t is_circular = 0;

    for (int i = 0; i < submission->dependency_count; i++)
        TRY(add(spool, id, &submission->dependencies[i], error));
    if (submission->dependency_count > 1)
        TRY(spool_number(spool, IS_CIRCULAR, VALUES(sql_decimal(id)), &is_circular, error));
    if (is_circular)
        return fail(error, BERTH_INVALID, "the job would have to run both before and after another");
    for (int i = 0; i < submission->dependency_count; i++) {
        struct spool_target other;
        int64_t has_begun;

        TRY(find_other(spool, id, submission->dependencies[i].name, &other, error));
        TRY(spool_number(spool, "SELECT started + failed FROM submissions WHERE id = ?",
                         VALUES(sql_decimal(other.submission)), &has_begun, error));
        if (has_begun)
            TRY(spool_settle(spool, other.submission, error));
    }
    return BERTH_OK;
}
