/* Prints a result, and chooses the exit status that goes with it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "programs/berth/cli.h"
#include "report/report.h"

static int exit_status_of(berth_status status)
{
    switch (status) {
    case BERTH_OK:
        return EXIT_SUCCESS;
    case BERTH_BUSY:
    case BERTH_UNDECIDED:
        return EXIT_BUSY;
    case BERTH_NEVER:
        return EXIT_NEVER;
    case BERTH_INVALID:
        return EXIT_USAGE;
    default:
        return EXIT_FAILURE;
    }
}

int report_failure(const struct invocation *invocation, berth_status status)
{
    fprintf(stderr, "berth: %s\n", invocation->error.message);
    return exit_status_of(status);
}

void report_warnings(const struct invocation *invocation)
{
    const char *warning;

    for (size_t i = 0; invocation->ledger && (warning = berth_ledger_warning(invocation->ledger, i)); i++)
        fprintf(stderr, "berth: warning: %s\n", warning);
}

/* Standard output belongs to the job, or to the tool that reads the format. */
static bool leaves_output_alone(const struct invocation *invocation)
{
    return invocation->format != BERTH_FORMAT_JSON &&
           (invocation->program || invocation->format != BERTH_FORMAT_TEXT);
}

static berth_status report_omissions(struct invocation *invocation, const berth_answer *grant)
{
    CLEANUP(strbuf_free) struct strbuf omitted = {0};

    strbuf_add_omissions(&omitted, &grant->grant, invocation->format);
    if (omitted.failed)
        return fail_memory(&invocation->error);
    if (omitted.length)
        fprintf(stderr, "berth: warning: this format leaves out %s\n", omitted.data);
    return BERTH_OK;
}

int report_answer(struct invocation *invocation, const berth_answer *answer)
{
    bool granted = berth_answer_status(answer) == BERTH_OK;
    bool aside = leaves_output_alone(invocation);
    const char *note;
    CLEANUP(freep) char *text = NULL;

    TRY_OR_REPORT(invocation, berth_answer_format(answer, invocation->format, &text, &invocation->error));
    report_warnings(invocation);
    if (granted && !invocation->quiet)
        TRY_OR_REPORT(invocation, report_omissions(invocation, answer));
    if (aside && !granted)
        fprintf(stderr, "berth: %s", text);
    else if (!aside || !invocation->program)
        fputs(text, stdout);
    else if (invocation->verbose)
        fputs(text, stderr);
    /* The full text has the notes and the caveats already. */
    bool print_notes = aside && !invocation->quiet && !invocation->verbose;
    bool print_caveats = invocation->program && !invocation->quiet && !(aside && invocation->verbose);
    for (size_t i = 0; print_notes && (note = berth_answer_note(answer, i)); i++)
        fprintf(stderr, "berth: note: %s\n", note);
    for (size_t i = 0; print_caveats && (note = berth_answer_caveat(answer, i)); i++)
        fprintf(stderr, "berth: note: %s\n", note);
    return exit_status_of(berth_answer_status(answer));
}

int report_done(const struct invocation *invocation, const char *what, const char *subject)
{
    berth_error escaped;

    berth_error_set(&escaped, BERTH_OK, "%s %s", what, subject);
    puts(invocation->format == BERTH_FORMAT_JSON ? "{\"status\": \"ok\"}" : escaped.message);
    return EXIT_SUCCESS;
}

int report_text(const char *text)
{
    fputs(text, stdout);
    return EXIT_SUCCESS;
}

int report_check(const char *text, bool fault)
{
    fputs(text, stdout);
    return fault ? EXIT_FAILURE : EXIT_SUCCESS;
}

int report_picture(struct invocation *invocation, const berth_answer *plan)
{
    CLEANUP(freep) char *text = NULL;

    TRY_OR_REPORT(invocation,
                  berth_ledger_draw(invocation->ledger, plan, invocation->format, &text, &invocation->error));
    report_warnings(invocation);
    if (plan && berth_answer_reason(plan))
        fprintf(stderr, "berth: %s\n", berth_answer_reason(plan));
    fputs(text, stdout);
    return exit_status_of(plan ? berth_answer_status(plan) : BERTH_OK);
}

int report_document(const char *text, const char *prefix, char *warnings)
{
    for (char *rest = warnings; *rest;)
        fprintf(stderr, "berth: warning: %s%s\n", prefix, strsep(&rest, "\n"));
    return report_text(text);
}

/* As no-color.org has it, NO_COLOR counts unless it is empty. */
static bool wants_color(void)
{
    const char *refused = getenv("NO_COLOR");
    const char *terminal = getenv("TERM");

    return isatty(STDOUT_FILENO) && !(refused && *refused) && !(terminal && strcmp(terminal, "dumb") == 0);
}

int report_ledger(struct invocation *invocation,
                  berth_status (*describe)(berth_ledger *, berth_format, char **, berth_error *))
{
    berth_format format =
        invocation->format == BERTH_FORMAT_TEXT && wants_color() ? BERTH_FORMAT_COLOR : invocation->format;
    CLEANUP(freep) char *text = NULL;

    TRY_OR_REPORT(invocation, describe(invocation->ledger, format, &text, &invocation->error));
    report_warnings(invocation);
    return report_text(text);
}
