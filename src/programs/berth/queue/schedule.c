/* When a job for this host's queue may start: its array, hold, start time and dependencies. */
#include <ctype.h>

#include "compat/batch/submit/submission.h"
#include "programs/berth/queue/queue.h"
#include "util/moment.h"

struct dependency_list {
    struct arena *arena;
    struct dependency *item;
    int count;
    int64_t awaited;
};

static berth_status add(struct dependency_list *list, struct dependency dependency, berth_error *error)
{
    list->item = arena_grow(list->arena, list->item, list->count, sizeof *list->item);
    if (list->arena->failed)
        return fail_memory(error);
    list->item[list->count++] = dependency;
    return BERTH_OK;
}

/* Torque writes ID[][N] for N jobs of an array. A number stands for job-NUMBER, also with a server's name
 * after it. */
static berth_status add_job_id(struct dependency_list *list, struct dependency dependency, char *job_id,
                               berth_error *error)
{
    char *count = strstr(job_id, "[][");
    size_t digits = strspn(job_id, "0123456789");

    if (count) {
        const char *cursor = count + strlen("[][");

        if (!number_scan(&cursor, &dependency.count) || *cursor != ']')
            return fail(error, BERTH_INVALID, "expected a count of jobs as in ID[][5], found \"%s\"", job_id);
        *count = '\0';
    }
    dependency.name = digits && strchr(".[", job_id[digits])
                          ? arena_printf(list->arena, "job-%.*s", (int)strcspn(job_id, "."), job_id)
                          : job_id;
    return add(list, dependency, error);
}

/* KIND:ID[:ID...], or on:COUNT. */
static berth_status add_clause(struct dependency_list *list, char *clause, berth_error *error)
{
    static const char *const after[] = {"after", "afterok", "afternotok", "afterany", NULL};
    static const char *const before[] = {"before", "beforeok", "beforenotok", "beforeany", NULL};
    char *kind = strsep(&clause, ":");
    char *suffix = strstr(kind, "startarray") ? strstr(kind, "startarray") : strstr(kind, "array");

    if (word_is(kind, "on") && clause && scan_whole(clause, number_scan, &list->awaited))
        return BERTH_OK;
    if (suffix)
        *suffix = '\0';
    int index = MAX(word_index(kind, after), word_index(kind, before));
    if (index == NONE || !clause)
        return fail(error, BERTH_INVALID,
                    "found the dependency \"%s\"; expected on:COUNT, or after or before, perhaps with ok, "
                    "notok or any, and :JOB",
                    kind);
    const struct dependency dependency = {(enum dependency_kind)index,
                                          .reversed = word_index(kind, before) != NONE};
    while (clause)
        TRY(add_job_id(list, dependency, strsep(&clause, ":"), error));
    return BERTH_OK;
}

static berth_status read_dependencies(struct invocation *invocation, const berth_submission *submission,
                                      struct dependency_list *list)
{
    const char *const clauses[] = {submission->batch.depend, submission_option(submission, "--dependency")};

    for (size_t i = 0; i < LENGTH(clauses); i++)
        for (char *rest = arena_string(list->arena, clauses[i]); rest;)
            TRY(add_clause(list, strsep(&rest, ","), &invocation->error));
    for (int i = 0; i < invocation->after.count; i++)
        TRY(add(list, (struct dependency){AFTER_OK, .name = invocation->after.item[i]}, &invocation->error));
    return BERTH_OK;
}

berth_status schedule_read(struct invocation *invocation, const berth_submission *submission,
                           struct arena *arena, struct spool_submission *spooled)
{
    enum { MAX_RETRIES = 1000 };
    struct dependency_list list = {.arena = arena};
    const char *begin = submission_option(submission, "--begin");
    int64_t retries = 0;

    if (invocation->retries &&
        (!scan_whole(invocation->retries, number_scan, &retries) || retries > MAX_RETRIES))
        return reject(invocation, "--retries: found \"%s\"; expected 0 to %d", invocation->retries,
                      MAX_RETRIES);
    if (begin && !moment_parse(begin, MOMENT_AHEAD, &spooled->not_before))
        return reject(invocation, "--begin: found \"%s\"; expected " MOMENT_FORMS, begin);
    TRY(read_dependencies(invocation, submission, &list));
    spooled->retries = (int)retries;
    spooled->array = submission->indexes;
    spooled->held = submission->batch.hold || submission_option(submission, "--hold");
    spooled->dependencies = list.item;
    spooled->dependency_count = list.count;
    spooled->awaited = list.awaited;
    return arena->failed ? fail_memory(&invocation->error) : BERTH_OK;
}
