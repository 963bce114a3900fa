/* Finds the caller's spooled jobs for a command. */
#include <ctype.h>

#include "programs/berth/queue/queue.h"
#include "util/duration.h"

void job_list_free(struct job_list *list)
{
    arena_free(&list->arena);
    *list = (struct job_list){0};
}

static berth_status add_copy(void *context, const struct spool_job *job, berth_error *error)
{
    struct job_list *list = context;
    struct spool_job copy = *job;
    const char **strings[] = {&copy.name,   &copy.submission_name, &copy.label,   &copy.command,
                              &copy.reason, &copy.grant_name,      &copy.logs[0], &copy.logs[1]};

    for (size_t i = 0; i < LENGTH(strings); i++)
        *strings[i] = arena_string(&list->arena, *strings[i]);
    list->item = arena_grow(&list->arena, list->item, list->count, sizeof *list->item);
    if (list->arena.failed)
        return fail_memory(error);
    list->item[list->count++] = copy;
    return BERTH_OK;
}

berth_status job_list_read(struct spool *spool, enum spool_selection selection, struct spool_target target,
                           struct job_list *list, berth_error *error)
{
    job_list_free(list);
    return spool_visit(spool, selection, target, add_copy, list, error);
}

berth_status open_queue(struct invocation *invocation, struct spool *spool)
{
    TRY(open_ledger(invocation, 0));
    return spool_open(invocation->ledger, false, spool, &invocation->error);
}

berth_status queue_find(struct spool *spool, const char *name, struct spool_target *target,
                        berth_error *error)
{
    char full[MAX_NAME_LENGTH + 32];

    TRY(spool_find(spool, name, target, error));
    snprintf(full, sizeof full, "job-%s", name);
    return target->submission || !isdigit((unsigned char)*name) ? BERTH_OK
                                                                : spool_find(spool, full, target, error);
}

berth_status queue_require(struct spool *spool, const char *name, struct spool_target *target,
                           berth_error *error)
{
    TRY(queue_find(spool, name, target, error));
    return target->submission ? BERTH_OK
                              : fail(error, BERTH_INVALID, "you have submitted no job called \"%s\"", name);
}

const char *array_job_name(struct arena *arena, const char *array, int64_t index)
{
    return arena_printf(arena, "%s[%s]", array, number_text(index).text);
}

const char *name_for_namesake(struct arena *arena, const char *name)
{
    return arena_printf(arena, "%s+%d", name, (int)getpid());
}

void queue_pause(const struct invocation *invocation, const struct spool *spool, int *pause_ms)
{
    enum { LONGEST_MS = 200 };

    if (spool->file.db)
        queue_resume(invocation);
    *pause_ms = MIN(*pause_ms + *pause_ms / 4 + 1, LONGEST_MS);
    milliseconds_sleep(*pause_ms);
}
