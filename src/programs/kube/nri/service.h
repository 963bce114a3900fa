/* Serves the methods that the runtime calls, through the hooks. */
#pragma once

#include "programs/kube/nri/sync_buffer.h"
#include "programs/kube/nri/ttrpc.h"

struct service {
    const struct nri_plugin *plugin;
    void *context;

    /* These two outlast a connection. */
    struct shortstr runtime; /* its name and version */
    int refusals;            /* of validation, by that runtime, in a row */

    bool offered_validation;
    bool accepted; /* the runtime has gone on to Synchronize */
    bool synchronized;
    struct sync_buffer sync_buffer;
    struct strbuf
        adjusted; /* the id of the last container; the runtime creates and validates one at a time */
};

/* Serves a request and sends its reply. A failure has to end the connection. */
berth_status service_answer(struct service *service, struct mux *mux, const struct ttrpc_message *message,
                            berth_error *error);

/* Forgets a connection. Returns whether its end may have been a refusal, so that another is worth a try. */
bool service_hang_up(struct service *service);
