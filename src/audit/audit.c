#include "audit/audit.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/json_read.h"
#include "ledger/remote.h"
#include "picture/picture.h"

struct finding *audit_report(struct audit *audit, const char *kind, const berth_answer *grant,
                             const char *format, ...)
{
    struct finding *findings =
        arena_grow(&audit->arena, audit->findings, audit->finding_count, sizeof *findings);
    char raw[512];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);
    const char *text = arena_shown(&audit->arena, raw);
    if (!findings || !text)
        return NULL;
    audit->findings = findings;
    findings[audit->finding_count] =
        (struct finding){.kind = kind, .grant = grant ? grant->name : NULL, .text = text, .broken = true};
    return &findings[audit->finding_count++];
}

bool audit_repairs(const struct audit *audit, int64_t pid)
{
    return audit->repair && caller_may_touch(audit->caller, pid);
}

const struct part *audit_part_of(struct audit *audit, const berth_answer *grant,
                                 const struct process *process)
{
    static const char key[] = "\0BERTH_RANK=";
    struct text environment = {0};
    int64_t rank = NONE;

    if (grant->part_count > 1) {
        text_append(&environment, "", 1);
        process_environment(process->pid, &environment);
    }
    const char *found = memmem(text_string(&environment), environment.length, key, sizeof key - 1);
    bool ranked = found && scan_whole(found + sizeof key - 1, number_scan, &rank) && rank < grant->part_count;
    audit->arena.failed |= environment.failed;
    text_free(&environment);
    return ranked ? &grant->parts[rank] : answer_total(grant, &audit->arena);
}

static void audit_entry(struct audit *audit, int index)
{
    const struct entry *entry = &audit->snapshot.entries[index];
    struct members *members = &audit->members[index];

    for (int i = 0; i < entry->problems.count; i++)
        audit_report(audit, "hardware", entry->grant, "%s", entry->problems.item[i]);
    members->entry = entry;
    members_find(members);
    audit->arena.failed |= members->arena.failed;
    audit_threads(audit, index);
    audit_pages(audit, index);
    audit_isolation(audit, index);
    struct finding *finding =
        (members->count || (entry->processes && !roll_survivor(entry->holder))) &&
                !audit->usages[index].complete
            ? audit_report(audit, "unseen", entry->grant, "its processes cannot all be read by this user")
            : NULL;
    if (finding)
        finding->broken = false;
}

static void examine(struct audit *audit)
{
    audit->members = arena_array(&audit->arena, struct members, audit->snapshot.count);
    audit->usages = arena_array(&audit->arena, struct usage, audit->snapshot.count);
    for (int i = 0; i < audit->snapshot.count && !audit->arena.failed; i++)
        audit_entry(audit, i);
    if (!audit->arena.failed) {
        audit_huge_pages(audit);
        audit_strangers(audit);
        audit_devices(audit);
    }
    for (int i = 0; i < audit->snapshot.count && audit->members; i++)
        arena_free(&audit->members[i].arena);
}

static const char *verdict_of(const struct finding *finding)
{
    return finding->repaired ? "repaired" : finding->broken ? "broken" : "warning";
}

static json_t *finding_to_json(const struct finding *finding)
{
    json_t *json = json_pack("{ssssss?ss}", "verdict", verdict_of(finding), "kind", finding->kind, "grant",
                             finding->grant, "reason", finding->text);

    json_put(&json, "cpus", json_id_list(&finding->cpus));
    json_put(&json, "numa", json_id_array(&finding->nodes));
    return json;
}

static void add_findings(struct text *text, const struct audit *audit, bool as_json)
{
    json_t *array = as_json ? json_array() : NULL;

    for (int i = 0; i < audit->finding_count; i++) {
        const struct finding *finding = &audit->findings[i];

        if (as_json)
            json_push(&array, finding_to_json(finding));
        else
            text_printf(text, "%s: %s%s%s\n", verdict_of(finding), finding->grant ? finding->grant : "",
                        finding->grant ? ": " : "", finding->text);
    }
    if (as_json) {
        text_add_json(text, array);
        text_add(text, "\n");
    } else if (!audit->finding_count) {
        text_add(text, "the kernel agrees with the ledger\n");
    }
}

static berth_status report(berth_ledger *ledger, bool repair, berth_format format, char **text, bool *broken,
                           berth_error *error)
{
    struct audit audit = {.machine = ledger->machine, .caller = &ledger->caller, .repair = repair};
    struct text lines = {0};

    if (ledger->socket)
        return remote_call(ledger, "audit", json_pack("{sisb}", "format", (int)format, "repair", repair),
                           (struct results){.text = text, .flag = broken}, error);
    berth_status status = snapshot_read(ledger, &audit.snapshot, error);
    if (status == BERTH_OK) {
        examine(&audit);
        add_findings(&lines, &audit, format == BERTH_FORMAT_JSON);
        lines.failed |= audit.arena.failed;
        status = text_take(&lines, text, error);
    }
    for (int i = 0; i < audit.finding_count; i++)
        *broken |= audit.findings[i].broken && !audit.findings[i].repaired;
    snapshot_free(&audit.snapshot);
    arena_free(&audit.arena);
    return status;
}

static berth_status draw(berth_ledger *ledger, bool repair, berth_format format, char **text, bool *broken,
                         berth_error *error)
{
    char *line;

    TRY(report(ledger, repair, BERTH_FORMAT_JSON, &line, broken, error));
    json_t *findings;
    berth_status status = json_read(line, strlen(line), &findings, error);
    if (status == BERTH_OK)
        status = picture_draw(ledger, NULL, findings, format, text, error);
    json_decref(findings);
    free(line);
    return status;
}

berth_status berth_ledger_audit(berth_ledger *ledger, bool repair, berth_format format, char **text,
                                bool *broken, berth_error *error)
{
    *text = NULL;
    *broken = false;
    if (ledger->machine->origin != ORIGIN_LIVE)
        return fail(error, BERTH_INVALID, "only the live host has a kernel to audit");
    return (format_is_picture(format) ? draw : report)(ledger, repair, format, text, broken, error);
}
