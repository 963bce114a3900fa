/* The client's end of the socket. */
#include "ledger/rpc/rpc.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "ledger/rpc/wire.h"
#include "util/doc/json.h"
#include "util/duration.h"
#include "util/file.h"

enum {
    MAX_REPLY = 1 << 30,
    REPLY_SECONDS = 180,
    RESTART_MS = 2000,  /* that berthd may be away for */
    CROWDED_MS = 60000, /* that it may turn a user's calls away for */
};

struct sockaddr_un rpc_address(const berth_config *config)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    snprintf(address.sun_path, sizeof address.sun_path, "%s",
             config->service.socket ? config->service.socket : USUAL_SOCKET);
    return address;
}

/* Returns whether it got through. `reply` stays empty, with errno set, if berthd did not take the call. */
static bool exchange(const berth_ledger *ledger, const struct strbuf *call, struct strbuf *reply)
{
    const struct timeval patience = {.tv_sec = REPLY_SECONDS};
    struct sockaddr_un address = rpc_address(ledger->machine->config);
    int server = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (server < 0)
        return false;
    setsockopt(server, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(server, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    bool connected = connect(server, (struct sockaddr *)&address, sizeof address) == 0;
    if (connected && socket_send_all(server, call->data, call->length) &&
        file_drain(server, reply, MAX_REPLY))
        errno = ECONNRESET;
    int cause = errno;
    close(server);
    errno = cause;
    return connected;
}

static berth_status deliver(const berth_ledger *ledger, const struct strbuf *call, struct strbuf *reply,
                            bool *unreached, berth_error *error)
{
    enum { MAX_PAUSE_MS = 500 };
    int64_t waited = 0;

    for (int64_t pause = 5;; pause = MIN(2 * pause, MAX_PAUSE_MS)) {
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

static berth_status check_reply(berth_ledger *ledger, const json_t *reply, berth_error *error)
{
    json_int_t status = json_integer_value(json_object_get(reply, "status"));
    const char *message = json_string_value(json_object_get(reply, "error"));
    CLEANUP(arena_free) struct arena arena = {0};
    struct strings warnings = {0};

    if (!json_is_object(reply))
        return fail(error, BERTH_FAILED, "berthd ended before it had answered; berth list shows what it did");
    if (message)
        return fail(error, status > BERTH_OK && status <= BERTH_NO_MEMORY ? status : BERTH_FAILED, "%s",
                    message);
    wire_read_strings(&arena, json_object_get(reply, "warnings"), &warnings);
    return arena.failed ? fail_memory(error) : ledger_set_warnings(ledger, &warnings, error);
}

berth_status rpc_call(berth_ledger *ledger, const char *call, json_t *arguments, json_t **reply,
                      bool *unanswered, berth_error *error)
{
    CLEANUP(strbuf_free) struct strbuf line = {0};
    CLEANUP(strbuf_free) struct strbuf received = {0};
    json_auto_t *parsed = NULL;
    bool unwanted;

    unanswered = unanswered ? unanswered : &unwanted;
    *unanswered = false;
    json_put(&arguments, "version", json_integer(PROTOCOL_VERSION));
    json_put(&arguments, "call", json_string(call));
    strbuf_add_json(&line, arguments);
    strbuf_add(&line, "\n");
    if (line.failed)
        return fail_memory(error);
    if (line.length > MAX_CALL)
        return fail(error, BERTH_INVALID, "berthd takes requests of up to %d bytes", MAX_CALL);
    TRY(deliver(ledger, &line, &received, unanswered, error));
    *unanswered = false;
    TRY(json_read_stored(received.data, &parsed, error));
    *unanswered = !parsed;
    TRY(check_reply(ledger, parsed, error));
    if (reply)
        *reply = TAKE(parsed);
    return BERTH_OK;
}
