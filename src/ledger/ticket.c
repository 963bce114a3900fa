/* Applying through berthd, which keeps nothing of a waiter but its row, and so may be restarted at will. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/duration.h"
#include "base/json.h"
#include "ledger/application.h"
#include "ledger/remote.h"

#define TICKET_FORMAT "{sssIsIsIsisbsb}"

json_t *ticket_to_json(const struct ticket *ticket)
{
    return json_pack(TICKET_FORMAT, "token", ticket->token.text, "prefer_until",
                     (json_int_t)ticket->prefer_until, "give_up_at", (json_int_t)ticket->give_up_at,
                     "look_again_at", (json_int_t)ticket->look_again_at, "position", ticket->position,
                     "queued", ticket->queued, "waits", ticket->waits);
}

bool ticket_from_json(json_t *json, struct ticket *ticket)
{
    json_int_t moments[3];
    const char *token;
    int position;
    int queued;
    int waits;

    if (json_unpack(json, TICKET_FORMAT, "token", &token, "prefer_until", &moments[0], "give_up_at",
                    &moments[1], "look_again_at", &moments[2], "position", &position, "queued", &queued,
                    "waits", &waits) != 0)
        return false;
    *ticket = (struct ticket){{""}, moments[0], moments[1], moments[2], position, queued, waits};
    snprintf(ticket->token.text, sizeof ticket->token.text, "%s", token);
    return true;
}

berth_status application_send(struct application *application, berth_error *error)
{
    enum { RETRY_MS = 1000 };
    struct ticket *ticket = &application->ticket;
    json_t *arguments =
        json_pack("{ss?ss?siso}", "name", application->name, "command", application->command, "flags",
                  (int)application->flags, "request", request_to_json(application->request));
    json_t *details = NULL;
    bool unanswered;

    if (ticket->queued)
        json_put(&arguments, "ticket", ticket_to_json(ticket));
    berth_status status = remote_call(
        application->ledger, "apply", arguments,
        (struct results){.answer = &application->answer, .details = &details, .unanswered = &unanswered},
        error);
    if (unanswered && ticket->queued && milliseconds_now() < ticket->give_up_at) {
        ticket->look_again_at = milliseconds_now() + RETRY_MS;
        return BERTH_OK;
    }
    errno = 0;
    if (status == BERTH_OK && !ticket_from_json(details, ticket))
        status =
            errno == ENOMEM ? fail_memory(error) : fail(error, BERTH_FAILED, "berthd's answer has no ticket");
    json_decref(details);
    if (status == BERTH_OK && !application->name &&
        !(application->name = arena_string(&application->arena, application->answer->name)))
        return fail_memory(error);
    return status;
}
