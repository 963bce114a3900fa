#include "programs/kube/nri/nri.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "programs/kube/nri/service.h"
#include "util/duration.h"

enum {
    MAX_READS = 64,       /* so that a flood leaves the caller time for its other work */
    HANDSHAKE_MS = 60000, /* the runtime first lets the creations under way finish */
};

struct nri {
    struct mux mux;
    struct service service;
    int64_t connected_at;
    char path[]; /* of the socket */
};

struct nri *nri_new(const char *socket, const struct nri_plugin *plugin, void *context)
{
    size_t size = strlen(socket) + 1;
    struct nri *nri = malloc(sizeof *nri + size);

    if (!nri)
        return NULL;
    *nri = (struct nri){.mux.socket = -1, .service = {.plugin = plugin, .context = context}};
    memcpy(nri->path, socket, size);
    return nri;
}

void nri_disconnect(struct nri *nri)
{
    mux_close(&nri->mux);
    service_hang_up(&nri->service);
}

void nri_free(struct nri *nri)
{
    if (nri)
        nri_disconnect(nri);
    free(nri);
}

int nri_descriptor(const struct nri *nri)
{
    return nri->mux.socket;
}

bool nri_validates(const struct nri *nri)
{
    return nri->service.offered_validation && nri->service.accepted;
}

static berth_status register_plugin(struct nri *nri, berth_error *error)
{
    Wire__Registration registration = WIRE__REGISTRATION__INIT;
    CLEANUP(arena_free) struct arena arena = {0};

    registration.name = (char *)nri->service.plugin->name;
    registration.index = (char *)nri->service.plugin->index;
    nri->connected_at = milliseconds_steady();
    if ((nri->mux.socket >= 0 || mux_open(&nri->mux, nri->path, error) == BERTH_OK) &&
        ttrpc_call(&nri->mux, &arena, "nri.pkg.api.v1alpha1.Runtime", "RegisterPlugin", &registration.base,
                   error) == BERTH_OK)
        return BERTH_OK;
    /* A runtime that has gone may have hung up for that reason, and may come back as another. */
    nri->service.refusals = 0;
    mux_close(&nri->mux);
    return BERTH_FAILED;
}

berth_status nri_adopt(struct nri *nri, int descriptor, berth_error *error)
{
    if (fcntl(descriptor, F_SETFL, O_NONBLOCK) != 0)
        return fail_errno(error, BERTH_FAILED, "cannot use the container runtime's connection");
    nri->mux.socket = descriptor;
    return register_plugin(nri, error);
}

static berth_status check_registration(const Wire__Response *response, berth_error *error)
{
    if (response->status && response->status->code != TTRPC_OK)
        return fail(error, BERTH_FAILED, "the container runtime turned berth down: %s",
                    response->status->text);
    return BERTH_OK;
}

static berth_status serve_channel(struct nri *nri, enum mux_channel channel, berth_error *error)
{
    for (;;) {
        CLEANUP(arena_free) struct arena arena = {0};
        struct ttrpc_message message;

        TRY(ttrpc_take(&nri->mux, channel, &arena, &message, error));
        if (message.request)
            TRY(service_answer(&nri->service, &nri->mux, &message, error));
        else if (message.response)
            TRY(check_registration(message.response, error));
        else
            return BERTH_OK;
    }
}

static berth_status serve_input(struct nri *nri, berth_error *error)
{
    bool received = true;

    for (int turn = 0; received && turn < MAX_READS; turn++) {
        TRY(mux_receive(&nri->mux, &received, error));
        TRY(serve_channel(nri, MUX_RUNTIME, error));
        TRY(serve_channel(nri, MUX_PLUGIN, error));
    }
    if (!nri->service.synchronized && milliseconds_steady() - nri->connected_at > HANDSHAKE_MS) {
        nri->service.offered_validation = false; /* silence is no refusal */
        return fail(error, BERTH_FAILED, "the container runtime has not listed its containers");
    }
    return BERTH_OK;
}

berth_status nri_serve(struct nri *nri, berth_error *error)
{
    if (nri->mux.socket < 0)
        return register_plugin(nri, error);
    berth_status status = serve_input(nri, error);
    if (status == BERTH_OK)
        return BERTH_OK;
    mux_close(&nri->mux);
    return service_hang_up(&nri->service) ? register_plugin(nri, error) : status;
}
