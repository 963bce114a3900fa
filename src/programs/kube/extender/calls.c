/* Checks each HTTP request of kube-scheduler, and passes it to its verb. */
#include <stdatomic.h>
#include <string.h>

#include "programs/kube/extender/scheduler.h"
#include "programs/kube/message.h"
#include "util/doc/json.h"

/* The JSON values of all calls at once. Beside the largest call, there is still space for binds. */
enum { MAX_VALUES_HELD = MAX_VALUES + 1000 * 1000 };

/* This and answer() return the HTTP status. */
static unsigned run_verb(struct scheduler *scheduler, verb *run, const struct http_request *request,
                         json_t **reply, berth_error *error)
{
    size_t values = message_values(request->body, request->length);
    unsigned status = 503;

    if (values > MAX_VALUES) {
        error_write(error, "the request has more than %d JSON values", MAX_VALUES);
        return HTTP_TOO_LARGE;
    }
    if (atomic_fetch_add(&scheduler->values_held, values) + values > MAX_VALUES_HELD) {
        error_write(error, "too many large requests at once");
    } else {
        json_auto_t *call = message_parse(request->body, request->length, error);

        *reply = call ? run(scheduler, call, error) : NULL;
        status = *reply ? 200 : 400;
    }
    scheduler->values_held -= values;
    return status;
}

/* A page in a browser can reach loopback, but not with this content type. */
static unsigned answer(struct scheduler *scheduler, const struct http_request *request, json_t **reply,
                       berth_error *error)
{
    static const char *const paths[] = {"/filter", "/prioritize", "/preempt", "/bind", NULL};
    static verb *const verbs[] = {verb_filter, verb_prioritize, verb_preempt, verb_bind};
    int index = word_index(request->path, paths);
    const char *why = scheduler_unready(scheduler);

    error_write(error, "expected a POST of application/json to /filter, /prioritize, /preempt or /bind");
    if (index == NONE || strcmp(request->method, "POST") != 0)
        return index == NONE ? 404 : 405;
    if (!request->content_type ||
        strncmp(request->content_type, "application/json", strlen("application/json")) != 0)
        return 415;
    if (why) {
        error_write(error, "%s", why);
        return 503;
    }
    return run_verb(scheduler, verbs[index], request, reply, error);
}

void calls_serve(void *context, const struct http_request *request, struct http_response *response)
{
    json_t *reply = NULL;
    berth_error error;

    response->status = answer(context, request, &reply, &error);
    response->content_type = reply ? "application/json" : "text/plain; charset=utf-8";
    if (reply)
        strbuf_add_json(&response->body, reply);
    else
        strbuf_printf(&response->body, "%s\n", error.message);
}

json_t *call_hosts(const json_t *call, berth_error *error)
{
    json_t *names = json_object_get(call, "NodeNames");
    json_t *hosts = json_is_array(names) ? names : json_object_get(json_object_get(call, "Nodes"), "items");

    if (json_is_array(hosts) && json_is_object(json_object_get(call, "Pod")))
        return hosts;
    error_write(error, "expected a Pod, and NodeNames or Nodes");
    return NULL;
}

const char *call_host_name(const json_t *host)
{
    return json_is_string(host) ? json_string_value(host) : object_string(host, "metadata", "name", NULL);
}
