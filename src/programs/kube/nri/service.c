#include "programs/kube/nri/service.h"

#include <stdio.h>
#include <string.h>

#include "programs/kube/nri/decode.h"
#include "programs/kube/nri/encode.h"
#include "util/numbers.h"

#define SERVICE "nri.pkg.api.v1alpha1.Plugin"

enum {
    /*
     * A runtime refuses validation only by closing the connection, and one closed connection can be an
     * accident.
     */
    MAX_REFUSALS = 2,
};

enum event {
    NO_EVENT = 0,
    RUN_POD = 1,
    STOP_POD = 2,
    REMOVE_POD = 3,
    CREATE_CONTAINER = 4,
    POST_START_CONTAINER = 7,
    UPDATE_CONTAINER = 8,
    STOP_CONTAINER = 10,
    REMOVE_CONTAINER = 11,
    VALIDATE = 14,
};

struct call {
    int event;
    ProtobufCBinaryData payload;
    struct nri_pod pod;
    struct nri_container container;
    struct nri_reply reply;
    const ProtobufCMessage *response;
};

typedef berth_status handler(struct service *service, struct call *call, berth_error *error);

static int32_t subscribed_events(const struct service *service);

/*
 * Nothing tells whether a runtime has validation, and one that lacks it hangs up on a plugin that asks.
 * Those too old to state their timeout are not asked.
 */
static berth_status configure(struct service *service, struct call *call, berth_error *error)
{
    struct arena *arena = &call->reply.arena;
    const Wire__Configuration *given =
        ttrpc_unpack(arena, &wire__configuration__descriptor, call->payload, error);
    Wire__Subscription *subscription = encode_blank(arena, &wire__subscription__descriptor);
    struct shortstr runtime;

    if (!given)
        return BERTH_FAILED;
    if (!subscription)
        return fail_memory(error);
    snprintf(runtime.text, sizeof runtime.text, "%s %s %s", given->runtime, given->runtime_version,
             given->nri_version);
    if (strcmp(runtime.text, service->runtime.text) != 0)
        service->refusals = 0;
    service->runtime = runtime;
    service->offered_validation =
        service->plugin->validates && given->request_timeout && service->refusals < MAX_REFUSALS;
    subscription->events = subscribed_events(service);
    call->response = &subscription->base;
    return BERTH_OK;
}

static berth_status synchronize(struct service *service, struct call *call, berth_error *error)
{
    struct sync_buffer *buffer = &service->sync_buffer;
    bool more = false;

    service->accepted = true;
    service->synchronized = false;
    if (service->offered_validation)
        service->refusals = 0;
    TRY(sync_buffer_add(buffer, call->payload, &more, error));
    if (!more) {
        struct nri_listing listing = {buffer->pods, buffer->pod_count, buffer->containers,
                                      buffer->container_count};

        TRY(service->plugin->hooks.synchronize(service->context, &listing, &call->reply, error));
        service->synchronized = true;
    }
    call->response = encode_updates(&call->reply, more);
    return BERTH_OK;
}

static berth_status take_subject(struct call *call, const Wire__Pod *pod, const Wire__Container *container,
                                 berth_error *error)
{
    struct arena *arena = &call->reply.arena;
    const Wire__Pod unknown = WIRE__POD__INIT;

    if (call->event > REMOVE_POD ? !container : !pod)
        return fail(error, BERTH_INVALID, TTRPC_MALFORMED);

    /* A container can outlive the runtime's record of its pod. */
    call->pod = decode_pod(arena, pod ? pod : &unknown);
    if (container)
        call->container = decode_container(arena, container);
    return arena->failed ? fail_memory(error) : BERTH_OK;
}

static berth_status read_subject(struct call *call, berth_error *error)
{
    const Wire__Subject *subject =
        ttrpc_unpack(&call->reply.arena, &wire__subject__descriptor, call->payload, error);

    if (!subject)
        return BERTH_FAILED;
    if (call->event == CREATE_CONTAINER && !subject->pod)
        return fail(error, BERTH_INVALID, TTRPC_MALFORMED);
    return take_subject(call, subject->pod, subject->container, error);
}

static berth_status create(struct service *service, struct call *call, berth_error *error)
{
    strbuf_free(&service->adjusted);
    TRY(read_subject(call, error));
    TRY(service->plugin->hooks.create(service->context, &call->pod, &call->container, &call->reply, error));
    call->response = encode_creation(&call->reply, &call->container);
    if (!call->reply.arena.failed)
        strbuf_add(&service->adjusted, call->container.id);
    return BERTH_OK;
}

static berth_status validate(struct service *service, struct call *call, berth_error *error)
{
    Wire__Verdict *verdict = encode_blank(&call->reply.arena, &wire__verdict__descriptor);

    if (!verdict)
        return fail_memory(error);
    TRY(read_subject(call, error));
    verdict->reject = !service->adjusted.length || strcmp(service->adjusted.data, call->container.id) != 0;
    verdict->reason = (char *)(verdict->reject ? "berth has not placed this container" : "");
    call->response = &verdict->base;
    return BERTH_OK;
}

static berth_status update(struct service *service, struct call *call, berth_error *error)
{
    const Wire__Resize *resize =
        ttrpc_unpack(&call->reply.arena, &wire__resize__descriptor, call->payload, error);

    if (!resize)
        return BERTH_FAILED;
    TRY(take_subject(call, resize->pod, resize->container, error));
    decode_resources(&call->reply.arena, resize->resources, &call->container);
    call->container.update_sets_cpus =
        resize->resources && resize->resources->cpu && *resize->resources->cpu->cpus;
    TRY(service->plugin->hooks.update(service->context, &call->pod, &call->container, &call->reply, error));
    call->response = encode_updates(&call->reply, false);
    return BERTH_OK;
}

static berth_status stop(struct service *service, struct call *call, berth_error *error)
{
    TRY(read_subject(call, error));
    if (service->plugin->hooks.stop)
        TRY(service->plugin->hooks.stop(service->context, &call->pod, &call->container, &call->reply, error));
    call->response = encode_updates(&call->reply, false);
    return BERTH_OK;
}

static void call_notify_hook(const struct service *service, const struct call *call)
{
    if (!service->plugin->hooks.notify)
        return;
    if (call->event == RUN_POD)
        service->plugin->hooks.notify(service->context, NRI_POD_STARTED, &call->pod, NULL);
    else if (call->event == STOP_POD || call->event == REMOVE_POD)
        service->plugin->hooks.notify(service->context, NRI_POD_STOPPED, &call->pod, NULL);
    else if (call->event == POST_START_CONTAINER)
        service->plugin->hooks.notify(service->context, NRI_CONTAINER_STARTED, &call->pod, &call->container);
    else if (call->event == REMOVE_CONTAINER)
        service->plugin->hooks.notify(service->context, NRI_CONTAINER_REMOVED, &call->pod, &call->container);
}

static berth_status notify(struct service *service, struct call *call, berth_error *error)
{
    TRY(read_subject(call, error));
    call_notify_hook(service, call);
    return BERTH_OK;
}

/* Before NRI 0.12, all events come through this method. */
static berth_status notify_change(struct service *service, struct call *call, berth_error *error)
{
    const Wire__StateChange *change =
        ttrpc_unpack(&call->reply.arena, &wire__state_change__descriptor, call->payload, error);

    if (!change)
        return BERTH_FAILED;
    call->event = change->event;
    if (call->event < RUN_POD || call->event > REMOVE_CONTAINER)
        return BERTH_OK;
    TRY(take_subject(call, change->pod, change->container, error));
    call_notify_hook(service, call);
    return BERTH_OK;
}

static const struct method {
    const char *name;
    handler *handle;
    enum event event;
} methods[] = {
    {"Configure", configure, NO_EVENT},
    {"Synchronize", synchronize, NO_EVENT},
    {"StateChange", notify_change, NO_EVENT},
    {"Shutdown", NULL, NO_EVENT},
    {"RunPodSandbox", notify, RUN_POD},
    {"StopPodSandbox", notify, STOP_POD},
    {"RemovePodSandbox", notify, REMOVE_POD},
    {"CreateContainer", create, CREATE_CONTAINER},
    {"PostStartContainer", notify, POST_START_CONTAINER},
    {"UpdateContainer", update, UPDATE_CONTAINER},
    {"StopContainer", stop, STOP_CONTAINER},
    {"RemoveContainer", notify, REMOVE_CONTAINER},
    {"ValidateContainerAdjustment", validate, VALIDATE},
};

static bool subscribes(const struct service *service, const struct method *method)
{
    if (method->event == VALIDATE)
        return service->offered_validation;
    if (method->handle == notify)
        return service->plugin->hooks.notify;
    if (method->handle == stop)
        return service->plugin->hooks.stop;
    return method->event != NO_EVENT;
}

static int32_t subscribed_events(const struct service *service)
{
    int32_t events = 0;

    for (size_t i = 0; i < LENGTH(methods); i++)
        if (methods[i].event != NO_EVENT && subscribes(service, &methods[i]))
            events |= 1 << (methods[i].event - 1);
    return events;
}

static const struct method *find_method(const Wire__Request *request)
{
    for (size_t i = 0; i < LENGTH(methods); i++)
        if (strcmp(request->service, SERVICE) == 0 && strcmp(request->method, methods[i].name) == 0)
            return &methods[i];
    return NULL;
}

static berth_status dispatch(struct service *service, const struct method *method, struct call *call,
                             berth_error *error)
{
    if (!method->handle)
        return BERTH_OK;

    /* Without the listing, a grant could take the CPUs of a container that already runs. */
    if (!service->synchronized && method->handle != configure && method->handle != synchronize)
        return fail(error, BERTH_FAILED, "berth has not been told of the running containers yet");
    TRY(method->handle(service, call, error));
    return call->reply.arena.failed ? fail_memory(error) : BERTH_OK;
}

static void call_free(struct call *call)
{
    json_decref(call->pod.annotations);
    arena_free(&call->reply.arena);
}

berth_status service_answer(struct service *service, struct mux *mux, const struct ttrpc_message *message,
                            berth_error *error)
{
    const struct method *method = find_method(message->request);
    CLEANUP(call_free)
    struct call call = {.event = method ? (int)method->event : NO_EVENT,
                        .payload = message->request->payload};
    CLEANUP(arena_free) struct arena arena = {0};
    berth_error reason = {"berth does not have this method"};
    bool served = method && dispatch(service, method, &call, &reason) == BERTH_OK;
    berth_status status =
        served ? ttrpc_reply(mux, &arena, message->id, call.response, error)
               : ttrpc_refuse(mux, &arena, message->id, method ? TTRPC_UNKNOWN : TTRPC_UNIMPLEMENTED,
                              reason.message, error);

    /* Not earlier, since the reply may borrow from it. */
    if (service->synchronized)
        sync_buffer_free(&service->sync_buffer);

    /* An older runtime would keep the connection, and never use it again. */
    if (!served && method && method->handle == synchronize)
        return fail(error, BERTH_FAILED, "cannot synchronize with the container runtime: %s", reason.message);
    return status;
}

bool service_hang_up(struct service *service)
{
    bool refused = service->offered_validation && !service->accepted;

    service->refusals += refused;
    service->offered_validation = service->accepted = service->synchronized = false;
    sync_buffer_free(&service->sync_buffer);
    strbuf_free(&service->adjusted);
    return refused;
}
