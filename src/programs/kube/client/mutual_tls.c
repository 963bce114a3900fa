#include "programs/kube/client/mutual_tls.h"

#include <gnutls/x509.h>
#include <string.h>

#include "util/file.h"

DEFINE_CLEANUP(gnutls_certificate_credentials_t, gnutls_certificate_free_credentials)
DEFINE_CLEANUP(gnutls_x509_crt_t, gnutls_x509_crt_deinit)

static gnutls_datum_t datum(const struct strbuf *text)
{
    return (gnutls_datum_t){(unsigned char *)text->data, (unsigned)text->length};
}

/* libmicrohttpd would not say which file is wrong, and would accept an empty list of authorities. */
static berth_status check_files(const struct http_options *options, const struct mutual_tls *tls,
                                berth_error *error)
{
    const gnutls_datum_t certificate = datum(&tls->certificate);
    const gnutls_datum_t key = datum(&tls->key);
    const gnutls_datum_t authority = datum(&tls->client_ca);
    CLEANUP(gnutls_certificate_free_credentialsp) gnutls_certificate_credentials_t trial = NULL;

    if (gnutls_certificate_allocate_credentials(&trial) < 0)
        return fail_memory(error);
    int paired = gnutls_certificate_set_x509_key_mem(trial, &certificate, &key, GNUTLS_X509_FMT_PEM);
    int authorities = gnutls_certificate_set_x509_trust_mem(trial, &authority, GNUTLS_X509_FMT_PEM);
    if (paired < 0)
        return fail(error, BERTH_INVALID, "cannot use %s with %s: %s", options->certificate, options->key,
                    gnutls_strerror(paired));
    if (authorities <= 0)
        return fail(error, BERTH_INVALID, "%s: expected a certificate in PEM", options->client_ca);
    return BERTH_OK;
}

berth_status mutual_tls_read(const struct http_options *options, struct mutual_tls *tls, berth_error *error)
{
    if (!options->certificate || !options->key || !options->client_ca || !options->client_name)
        return fail(error, BERTH_INVALID, "expected all of --tls-cert, --tls-key and --client-ca, or none");
    TRY(file_read_text(options->certificate, &tls->certificate, error));
    TRY(file_read_text(options->key, &tls->key, error));
    TRY(file_read_text(options->client_ca, &tls->client_ca, error));
    strbuf_add(&tls->client_name, options->client_name);
    return tls->client_name.failed ? fail_memory(error) : check_files(options, tls, error);
}

void mutual_tls_free(struct mutual_tls *tls)
{
    strbuf_free(&tls->certificate);
    strbuf_free(&tls->key);
    strbuf_free(&tls->client_ca);
    strbuf_free(&tls->client_name);
}

/* Of two common names, Kubernetes reads the last, so a signer may have checked only that one. */
static bool has_only_name(const gnutls_datum_t *encoded, const struct strbuf *wanted)
{
    CLEANUP(gnutls_x509_crt_deinitp) gnutls_x509_crt_t certificate = NULL;
    char name[256];
    size_t length = sizeof name;
    size_t no_room = 0;

    if (gnutls_x509_crt_init(&certificate) < 0)
        return false;
    return gnutls_x509_crt_import(certificate, encoded, GNUTLS_X509_FMT_DER) == 0 &&
           gnutls_x509_crt_get_dn_by_oid(certificate, GNUTLS_OID_X520_COMMON_NAME, 0, 0, name, &length) ==
               0 &&
           length == wanted->length && memcmp(name, wanted->data, length) == 0 &&
           gnutls_x509_crt_get_dn_by_oid(certificate, GNUTLS_OID_X520_COMMON_NAME, 1, 0, NULL, &no_room) ==
               GNUTLS_E_REQUESTED_DATA_NOT_AVAILABLE;
}

const char *mutual_tls_rejection(const struct mutual_tls *tls, gnutls_session_t session)
{
    gnutls_typed_vdata_st purpose = {GNUTLS_DT_KEY_PURPOSE_OID, (unsigned char *)GNUTLS_KP_TLS_WWW_CLIENT, 0};
    unsigned count = 0;
    unsigned faults = 0;
    const gnutls_datum_t *chain = session ? gnutls_certificate_get_peers(session, &count) : NULL;

    if (!chain || !count)
        return "expected a client certificate";
    if (gnutls_certificate_verify_peers(session, &purpose, 1, &faults) < 0 || faults)
        return faults & (GNUTLS_CERT_EXPIRED | GNUTLS_CERT_NOT_ACTIVATED)
                   ? "the certificate has expired, or is not valid yet"
                   : "the certificate is not one that --client-ca has signed for a client";
    return has_only_name(chain, &tls->client_name) ? NULL
                                                   : "the certificate's common name is not --client-name";
}
