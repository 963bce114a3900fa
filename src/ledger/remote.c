#include "ledger/remote.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/duration.h"
#include "base/file.h"
#include "base/json.h"
#include "base/json_read.h"

enum {
    LONGEST_REPLY = 1 << 30,
    REPLY_SECONDS = 180,
    RESTART_MS = 2000,  /* that berthd may be away for */
    CROWDED_MS = 60000, /* that it may turn a user's calls away for */
};

struct sockaddr_un remote_address(const berth_config *config)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    snprintf(address.sun_path, sizeof address.sun_path, "%s",
             config->service.socket ? config->service.socket : USUAL_SOCKET);
    return address;
}

/* Returns whether it got through. `reply` stays empty, with errno set, if berthd did not take the call. */
static bool exchange(const berth_ledger *ledger, const struct text *call, struct text *reply)
{
    const struct timeval patience = {.tv_sec = REPLY_SECONDS};
    struct sockaddr_un address = remote_address(ledger->machine->config);
    int server = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (server < 0)
        return false;
    setsockopt(server, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(server, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    bool connected = connect(server, (struct sockaddr *)&address, sizeof address) == 0;
    if (connected && socket_send_all(server, call->data, call->length) &&
        file_drain(server, reply, LONGEST_REPLY))
        errno = ECONNRESET;
    int cause = errno;
    close(server);
    errno = cause;
    return connected;
}

static berth_status deliver(const berth_ledger *ledger, const struct text *call, struct text *reply,
                            bool *unreached, berth_error *error)
{
    enum { LONGEST_PAUSE_MS = 500 };
    int64_t waited = 0;

    for (int64_t pause = 5;; pause = MIN(2 * pause, LONGEST_PAUSE_MS)) {
        bool connected = exchange(ledger, call, reply);
        bool passing =
            connected ? errno != EAGAIN : errno == ECONNREFUSED || errno == ENOENT || errno == EINTR;

        if (reply->length || reply->failed)
            return reply->failed ? fail_memory(error) : BERTH_OK;
        *unreached = passing;
        if (!passing || waited >= (connected ? CROWDED_MS : RESTART_MS))
            return fail_errno(error, BERTH_FAILED, "cannot reach berthd at %s", ledger->socket);
        milliseconds_sleep(pause);
        waited += pause;
    }
}

static berth_status take_answer(const berth_ledger *ledger, const json_t *reply, berth_answer **answer,
                                berth_error *error)
{
    TRY(answer_from_json(ledger->machine, json_object_get(reply, "answer"), answer, error));
    (*answer)->token = arena_shown(&(*answer)->arena, json_string_value(json_object_get(reply, "token")));
    (*answer)->is_job = json_is_true(json_object_get(reply, "job"));
    (*answer)->time_limit = json_integer_value(json_object_get(reply, "time_limit"));
    if (!(*answer)->arena.failed)
        return BERTH_OK;
    berth_answer_free(*answer);
    *answer = NULL;
    return fail_memory(error);
}

static berth_status take_reply(berth_ledger *ledger, const json_t *reply, struct results results,
                               berth_error *error)
{
    json_int_t status = json_integer_value(json_object_get(reply, "status"));
    const char *message = json_string_value(json_object_get(reply, "error"));
    const char *text = json_string_value(json_object_get(reply, "text"));
    const json_t *warning;
    size_t index;

    if (!json_is_object(reply) || (results.text && !text && !message))
        return fail(error, BERTH_FAILED, "berthd ended before it had answered; berth list shows what it did");
    if (message)
        return fail(error, status > BERTH_OK && status <= BERTH_NO_MEMORY ? status : BERTH_FAILED, "%s",
                    message);
    arena_free(&ledger->warning_arena);
    ledger->warnings = (struct strings){0};
    json_array_foreach (json_object_get(reply, "warnings"), index, warning)
        if (json_is_string(warning))
            strings_add(&ledger->warning_arena, &ledger->warnings, json_string_value(warning));
    if (ledger->warning_arena.failed)
        return fail_memory(error);
    if (results.answer)
        TRY(take_answer(ledger, reply, results.answer, error));
    if (results.flag)
        *results.flag = json_is_true(json_object_get(reply, "flag"));
    if (results.details)
        *results.details = json_incref(json_object_get(reply, "details"));
    return results.text && !(*results.text = strdup(text)) ? fail_memory(error) : BERTH_OK;
}

berth_status remote_call(berth_ledger *ledger, const char *call, json_t *arguments, struct results results,
                         berth_error *error)
{
    struct text line = {0};
    struct text received = {0};
    json_t *reply = NULL;
    bool unreached = false;

    if (results.answer)
        *results.answer = NULL;
    if (results.text)
        *results.text = NULL;
    json_put(&arguments, "version", json_integer(PROTOCOL_VERSION));
    json_put(&arguments, "call", json_string(call));
    text_add_json(&line, arguments);
    text_add(&line, "\n");
    berth_status status =
        line.failed ? fail_memory(error)
        : line.length > LONGEST_CALL
            ? fail(error, BERTH_INVALID, "berthd takes requests of up to %d bytes", LONGEST_CALL)
            : deliver(ledger, &line, &received, &unreached, error);
    if (status == BERTH_OK)
        status = json_read_stored(received.data, &reply, error);
    if (results.unanswered)
        *results.unanswered = status == BERTH_OK ? !reply : unreached;
    if (status == BERTH_OK)
        status = take_reply(ledger, reply, results, error);
    json_decref(reply);
    text_free(&line);
    text_free(&received);
    return status;
}

berth_status remote_report(berth_ledger *ledger, const char *call, berth_format format, char **text,
                           berth_error *error)
{
    return remote_call(ledger, call, json_pack("{si}", "format", (int)format), (struct results){.text = text},
                       error);
}
