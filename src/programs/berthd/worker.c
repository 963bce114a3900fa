/* One call, from its line to its reply. */
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "ledger/rpc/rpc.h"
#include "programs/berthd/daemon.h"
#include "programs/common/log.h"
#include "util/doc/json.h"
#include "util/file.h"

/* A client that does not read its reply keeps one of its own user's workers this long. */
enum { SEND_SECONDS = 20 };

static berth_status read_call(const struct strbuf *line, json_t **call, berth_error *error)
{
    if (json_read(strbuf_string(line), line->length, call, NULL) == BERTH_NO_MEMORY)
        return fail_memory(error);
    if (!json_is_object(*call))
        return fail(error, BERTH_INVALID, "expected a line with a JSON object, of at most %d bytes",
                    MAX_CALL);
    if (json_integer_value(json_object_get(*call, "version")) != PROTOCOL_VERSION)
        return fail(error, BERTH_FAILED,
                    "berthd %s speaks version %d of its protocol; is berth as new as it is?", berth_version(),
                    PROTOCOL_VERSION);
    return BERTH_OK;
}

static berth_status serve(const berth_config *config, int client, json_t *call, json_t **reply,
                          berth_error *error)
{
    CLEANUP(berth_machine_freep) berth_machine *machine = NULL;
    CLEANUP(berth_ledger_closep) berth_ledger *ledger = NULL;
    struct caller caller;

    TRY(peer_identify(config, client, &caller, error));
    caller.log = log_line;
    TRY(machine_load_for(caller.pid, config, &machine, error));
    TRY(ledger_open_for(&caller, machine, &ledger, error));
    return rpc_serve(ledger, call, reply, error);
}

void worker_run(const berth_config *config, int client, const struct strbuf *line)
{
    json_auto_t *call = NULL;
    json_auto_t *reply = json_object();
    CLEANUP(strbuf_free) struct strbuf text = {0};
    berth_error error;

    fcntl(client, F_SETFL, 0);
    if (socket_send_all(client, " ", 1)) {
        berth_status status = read_call(line, &call, &error);

        if (status == BERTH_OK)
            status = serve(config, client, call, &reply, &error);
        json_put(&reply, "status", json_integer(status));
        if (status != BERTH_OK)
            json_put(&reply, "error", json_string(error.message));
        strbuf_add_json(&text, json_incref(reply));
        strbuf_add(&text, "\n");
        alarm(SEND_SECONDS);
        socket_send_all(client, strbuf_string(&text), text.length);
        /* The client reads to the end, and need not wait while this process is torn down. */
        shutdown(client, SHUT_WR);
    }
}
