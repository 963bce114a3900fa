/* Where the API server is, and how each side proves who it is. */
#pragma once

#include "util/arena.h"
#include "util/strbuf.h"

enum { CA_FILE, CERTIFICATE_FILE, KEY_FILE, TLS_FILES };

struct credentials {
    struct arena arena;
    const char *server;     /* a URL without a final slash */
    const char *connect_to; /* for libcurl, if the URL has the certificate's name in place of the address */
    const char *proxy;      /* "" for none; NULL leaves it to the environment */
    const char *token, *token_file;
    const char *tls_file[TLS_FILES];
    bool insecure;
    int memory_files[TLS_FILES], memory_file_count;
};

/* From `kubeconfig`, or else the pod's service account. Takes zeroed credentials; free them either way. */
berth_status credentials_read(const char *kubeconfig, struct credentials *credentials, berth_error *error);
void credentials_free(struct credentials *credentials);

/* Adds the token as it is now, if there is one. */
berth_status credentials_token(const struct credentials *credentials, struct strbuf *token,
                               berth_error *error);
