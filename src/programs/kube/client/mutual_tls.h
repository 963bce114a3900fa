/* A server's certificates, and its check of a client's. */
#pragma once

#include <gnutls/gnutls.h>

#include "programs/kube/client/http.h"

struct mutual_tls {
    struct strbuf certificate, key, client_ca; /* PEM */
    struct strbuf client_name;
};

/* Takes a zeroed `tls`; free it either way. */
berth_status mutual_tls_read(const struct http_options *options, struct mutual_tls *tls, berth_error *error);
void mutual_tls_free(struct mutual_tls *tls);

/* Why the client is not let in, or NULL if it is. */
const char *mutual_tls_rejection(const struct mutual_tls *tls, gnutls_session_t session);
