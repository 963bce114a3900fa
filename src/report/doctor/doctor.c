#include "report/doctor/doctor.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "util/doc/json.h"

static const char *const verdict_names[] = {"ok", "warning", "conflict", "unknown"};

/* Escaped, and of any length, since a command must not be cut short. "" on failure. */
__attribute__((format(printf, 2, 0))) static const char *shown(struct doctor *doctor, const char *format,
                                                               va_list arguments)
{
    const char *raw = arena_vprintf(&doctor->arena, format, arguments);

    if (!raw)
        return "";
    size_t size = (strlen(raw) + 1) * sizeof "\\xNN";
    char *escaped = arena_array(&doctor->arena, char, size);
    if (escaped)
        word_escape(raw, escaped, size);
    return escaped ? escaped : "";
}

void add_result(struct doctor *doctor, const char *check, enum check_verdict verdict, const char *format, ...)
{
    struct check_result *all = arena_grow(&doctor->arena, doctor->results, doctor->count, sizeof *all);
    va_list arguments;

    if (!all)
        return;
    doctor->results = all;
    va_start(arguments, format);
    all[doctor->count++] =
        (struct check_result){.check = check, .verdict = verdict, .reason = shown(doctor, format, arguments)};
    va_end(arguments);
}

void add_advice(struct doctor *doctor, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    if (!doctor->arena.failed)
        doctor->results[doctor->count - 1].advice = shown(doctor, format, arguments);
    va_end(arguments);
}

void add_fix(struct doctor *doctor, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    if (!doctor->arena.failed)
        strings_add(&doctor->arena, &doctor->results[doctor->count - 1].fix,
                    shown(doctor, format, arguments));
    va_end(arguments);
}

void report_unreadable(struct doctor *doctor, const char *check, const char *path)
{
    bool denied = errno == EACCES;
    berth_error why;

    error_write_errno(&why, "cannot read %s", path);
    add_result(doctor, check, VERDICT_UNKNOWN, "%s", why.message);
    if (denied)
        add_advice(doctor, "Run berth doctor as root.");
}

const char *doctor_quote(struct doctor *doctor, const char *word)
{
    struct strbuf quoted = {0};

    strbuf_add_quoted(&quoted, word ? word : "");
    return arena_take(&doctor->arena, &quoted);
}

static void add_as_json(struct strbuf *text, const struct doctor *doctor)
{
    json_t *array = json_array();

    for (const struct check_result *one = doctor->results; one < doctor->results + doctor->count; one++) {
        json_t *json = json_pack("{ssssssss?}", "check", one->check, "verdict", verdict_names[one->verdict],
                                 "reason", one->reason, "advice", one->advice);

        json_put(&json, "fix", json_strings(&one->fix));
        json_push(&array, json);
    }
    strbuf_add_json(text, array);
    strbuf_add(text, "\n");
}

/* Advice is a comment, so that all that is indented can be pasted into a shell. */
static void add_as_text(struct strbuf *text, const struct doctor *doctor)
{
    int commands = 0;

    for (const struct check_result *one = doctor->results; one < doctor->results + doctor->count; one++) {
        strbuf_printf(text, "%-9s%-12s%s\n", verdict_names[one->verdict], one->check, one->reason);
        if (one->advice)
            strbuf_printf(text, "    # %s\n", one->advice);
        for (int i = 0; i < one->fix.count; i++)
            strbuf_printf(text, "    %s\n", one->fix.item[i]);
        commands += one->fix.count;
    }
    if (commands)
        strbuf_add(text, "\nThe indented commands are for root to run. berth has changed nothing.\n");
}

static berth_status check_target(const struct doctor *doctor, const char *root, berth_error *error)
{
    bool live = doctor->machine->origin == ORIGIN_LIVE;

    if (doctor->machine->host_count)
        return fail(error, BERTH_INVALID, "expected one host to examine, found a cluster");
    if (!root && !live)
        return fail(error, BERTH_INVALID,
                    "a machine's file has no kernel to examine; add --root with a copy of its files");
    if (root && live)
        return fail(error, BERTH_INVALID,
                    "--root needs --machine, for the hardware of the host that was copied");
    if (!host_has(&doctor->host, "/proc/") || !host_has(&doctor->host, "/sys/"))
        return fail_errno(error, BERTH_INVALID, "expected proc and sys in %s", root ? root : "/");
    return BERTH_OK;
}

static void doctor_free(struct doctor *doctor)
{
    arena_free(&doctor->arena);
}

berth_status berth_ledger_doctor(berth_ledger *ledger, const char *root, berth_format format, char **text,
                                 bool *conflict, berth_error *error)
{
    static void (*const checks[])(struct doctor *) = {check_binding,   check_cgroups,  check_huge_pages,
                                                      check_balancing, check_locality, check_interrupts,
                                                      check_kubelet,   check_runtime,  check_slurm};
    CLEANUP(doctor_free)
    struct doctor doctor = {
        .ledger = ledger, .machine = ledger->machine, .host = {&doctor.arena, root ? root : ""}};
    struct strbuf report = {0};

    *text = NULL;
    *conflict = false;
    berth_status status = check_target(&doctor, root, error);
    TRY(doctor.arena.failed ? fail_memory(error) : status);
    for (size_t i = 0; i < LENGTH(checks); i++)
        checks[i](&doctor);
    if (doctor.arena.failed)
        return fail_memory(error);
    for (int i = 0; i < doctor.count; i++)
        *conflict |= doctor.results[i].verdict == VERDICT_CONFLICT;
    (format == BERTH_FORMAT_JSON ? add_as_json : add_as_text)(&report, &doctor);
    return strbuf_take(&report, text, error);
}
