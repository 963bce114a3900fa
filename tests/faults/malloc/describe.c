/* A session as text, to compare with that of another run. */
#include <stdlib.h>
#include <string.h>

#include "steps.h"

static void add_line(FILE *out, const char *line)
{
    if (line)
        fprintf(out, "%s\n", line);
}

static void add_lines(FILE *out, const char *const *lines)
{
    while (lines && *lines)
        add_line(out, *lines++);
}

/* berthd goes by the real clock. */
static void blank_starts(char *json)
{
    static const char key[] = "\"since\": \"";

    while ((json = strstr(json, key))) {
        json += strlen(key);
        memset(json, '0', strcspn(json, "\""));
    }
}

static void add_result(FILE *out, berth_status status, char **text, const berth_error *error)
{
    if (status == BERTH_OK)
        blank_starts(*text);
    add_line(out, status == BERTH_OK ? *text : error->message);
    free(*text);
}

void session_describe(const struct session *session, FILE *out)
{
    berth_error error;
    char *text;

    add_line(out, session->flag ? "true" : NULL);
    add_line(out, session->text);
    add_line(out, session->remarks);
    add_line(out, session->reply);
    add_lines(out, (const char *const *)session->variables);
    if (session->answer)
        add_result(out, berth_answer_format(session->answer, BERTH_FORMAT_JSON, &text, &error), &text,
                   &error);
    for (size_t i = 0; session->request && berth_request_warning(session->request, i); i++)
        add_line(out, berth_request_warning(session->request, i));
    for (size_t i = 0; session->ledger && berth_ledger_warning(session->ledger, i); i++)
        add_line(out, berth_ledger_warning(session->ledger, i));
    if (session->ledger)
        add_line(out, berth_ledger_describe(session->ledger));
    if (!session->submission)
        return;
    add_lines(out, berth_submission_command(session->submission));
    add_line(out, berth_submission_script(session->submission));
    add_line(out, berth_submission_folder(session->submission));
    for (size_t i = 0; berth_submission_warning(session->submission, i); i++)
        add_line(out, berth_submission_warning(session->submission, i));
}

void session_describe_ledger(const struct session *session, FILE *out)
{
    berth_ledger *ledger = session->ledger;
    berth_error error;
    char *text;

    if (!ledger)
        return;
    add_result(out, berth_ledger_list(ledger, BERTH_FORMAT_JSON, &text, &error), &text, &error);
    if (!session->history_may_grow)
        add_result(out, berth_ledger_history(ledger, BERTH_FORMAT_JSON, &text, &error), &text, &error);
    add_result(out, berth_ledger_topology(ledger, BERTH_FORMAT_JSON, &text, &error), &text, &error);
}
