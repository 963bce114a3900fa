#include "ledger/audit/audit.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "host/track/mark.h"
#include "ledger/local/local.h"

struct finding *audit_report(struct audit *audit, const char *kind, const struct grant *grant,
                             const char *format, ...)
{
    char text[512];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return findings_add(audit->findings, kind, grant ? grant->name : NULL, text);
}

bool audit_repairs(const struct audit *audit, int64_t pid)
{
    return audit->repair && caller_may_touch(audit->caller, pid);
}

const struct task_alloc *audit_task_of(struct audit *audit, const struct grant *grant,
                                       const struct process *process)
{
    static const char key[] = "\0BERTH_RANK=";
    struct strbuf environment = {0};
    int64_t rank = NONE;

    /* In a step, the rank is the step's own. */
    int64_t mark = mark_read(process->pid);
    if (grant->placement.task_count > 1 && (!mark || mark == mark_of_token(grant->token))) {
        strbuf_append(&environment, "", 1);
        process_environment(process->pid, &environment);
    }
    const char *found = memmem(strbuf_string(&environment), environment.length, key, sizeof key - 1);
    bool ranked =
        found && scan_whole(found + sizeof key - 1, number_scan, &rank) && rank < grant->placement.task_count;
    audit->arena.failed |= environment.failed;
    strbuf_free(&environment);
    return ranked ? &grant->placement.tasks[rank] : placement_total(&grant->placement, &audit->arena);
}

static void audit_grant(struct audit *audit, int index)
{
    const struct grant *grant = &audit->snapshot->grants[index];
    struct members *members = &audit->members[index];

    for (int i = 0; i < grant->problems.count; i++)
        audit_report(audit, "hardware", grant, "%s", grant->problems.item[i]);
    members->grant = grant;
    if (!grant->foreign)
        members_find(members);
    audit->arena.failed |= members->arena.failed;
    audit_threads(audit, index);
    audit_pages(audit, index);
    audit_isolation(audit, index);
    struct finding *finding =
        (members->count || (grant->processes && !pidref_list_first_alive(grant->holder))) &&
                !audit->usages[index].complete
            ? audit_report(audit, "unseen", grant, "its processes cannot all be read by this user")
            : NULL;
    if (finding)
        finding->broken = false;
}

static void examine(struct audit *audit)
{
    audit->members = arena_array(&audit->arena, struct members, audit->snapshot->count);
    audit->usages = arena_array(&audit->arena, struct page_usage, audit->snapshot->count);
    for (int i = 0; i < audit->snapshot->count && !audit->arena.failed; i++)
        audit_grant(audit, i);
    if (!audit->arena.failed) {
        audit_huge_pages(audit);
        audit_strangers(audit);
        audit_devices(audit);
    }
    for (int i = 0; i < audit->snapshot->count && audit->members; i++)
        arena_free(&audit->members[i].arena);
}

static void audit_free(struct audit *audit)
{
    berth_snapshot_free(audit->snapshot);
    arena_free(&audit->arena);
}

berth_status local_audit(berth_ledger *ledger, bool repair, struct findings *findings, berth_error *error)
{
    CLEANUP(audit_free)
    struct audit audit = {
        .machine = ledger->machine, .caller = &ledger->caller, .repair = repair, .findings = findings};

    TRY(local_snapshot(ledger, &audit.snapshot, error));
    examine(&audit);
    return audit.arena.failed || findings->arena.failed ? fail_memory(error) : BERTH_OK;
}
