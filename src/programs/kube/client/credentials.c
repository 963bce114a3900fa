#include "programs/kube/client/credentials.h"

#include <curl/curl.h>
#include <gnutls/gnutls.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "util/doc/field.h"
#include "util/file.h"

#define SERVICE_ACCOUNT "/var/run/secrets/kubernetes.io/serviceaccount/"

DEFINE_CLEANUP(CURLU *, curl_url_cleanup)
DEFINE_CLEANUP(char *, curl_free)

static void datum_free(gnutls_datum_t *datum)
{
    gnutls_free(datum->data);
}

static berth_status read_service_account(struct credentials *credentials, berth_error *error)
{
    const char *host = getenv("KUBERNETES_SERVICE_HOST");
    const char *port = getenv("KUBERNETES_SERVICE_PORT");

    if (!host || !*host || !port || !*port)
        return fail(
            error, BERTH_INVALID,
            "expected --kubeconfig FILE outside a pod: KUBERNETES_SERVICE_HOST and _PORT are not set");
    credentials->server = arena_printf(&credentials->arena,
                                       strchr(host, ':') ? "https://[%s]:%s" : "https://%s:%s", host, port);
    credentials->proxy = "";
    credentials->token_file = SERVICE_ACCOUNT "token";
    credentials->tls_file[CA_FILE] = SERVICE_ACCOUNT "ca.crt";
    return BERTH_OK;
}

/* kubectl takes an empty value for a missing one. */
static const char *setting(const struct doc *map, const char *key)
{
    const struct doc *value = doc_get(map, key);

    return value && value->type == DOC_SCALAR && *value->text ? value->text : NULL;
}

/* Paths are relative to the kubeconfig. */
static const char *path_setting(struct arena *arena, const struct doc *map, const char *key)
{
    const char *path = setting(map, key);
    const char *slash = path && *path != '/' ? strrchr(map->source, '/') : NULL;

    return slash ? arena_printf(arena, "%.*s/%s", (int)(slash - map->source), map->source, path) : path;
}

/* The `kind` of the entry of `list` that has the name in `from[key]`. */
static berth_status find_named(const struct doc *list, const char *kind, const struct doc *from,
                               const char *key, const struct doc **found, berth_error *error)
{
    const char *name = setting(from, key);

    if (!name)
        return doc_fail(from, error, "%s is not set", key);
    doc_foreach (entry, list && list->type == DOC_LIST ? list : NULL) {
        const char *other = entry->type == DOC_MAP ? setting(entry, "name") : NULL;

        if (!other || strcmp(other, name) != 0)
            continue;
        *found = doc_get(entry, kind);
        if (!*found)
            return doc_fail(entry, error, "%s is not set", kind);
        return (*found)->type == DOC_NULL ? BERTH_OK : field_map(*found, NULL, error);
    }
    return doc_fail(doc_get(from, key), error, "there is no %s named \"%s\"", kind, name);
}

/* libcurl on GnuTLS takes these only as files, so data goes into a file that is on no disk. */
static berth_status read_tls_file(struct credentials *credentials, int which, const struct doc *map,
                                  const char *key, berth_error *error)
{
    const char *data_key = arena_printf(&credentials->arena, "%s-data", key);
    const char *data = data_key ? setting(map, data_key) : NULL;
    CLEANUP(datum_free) gnutls_datum_t plain = {0};

    credentials->tls_file[which] = path_setting(&credentials->arena, map, key);
    if (!data)
        return BERTH_OK;
    if (gnutls_base64_decode2(&(gnutls_datum_t){(unsigned char *)data, (unsigned)strlen(data)}, &plain) < 0)
        return doc_fail(doc_get(map, data_key), error, "expected base64");
    CLEANUP(closep) int file = memfd_create(key, MFD_CLOEXEC);
    if (file < 0 || write(file, plain.data, plain.size) != (ssize_t)plain.size)
        return fail_errno(error, BERTH_FAILED, "cannot hold %s", data_key);
    credentials->tls_file[which] = arena_printf(&credentials->arena, "/proc/self/fd/%d", file);
    credentials->memory_files[credentials->memory_file_count++] = take_descriptor(&file);
    return BERTH_OK;
}

/* libcurl checks a certificate against the URL, so `name` goes there, and the address goes beside it. */
static bool read_server(struct credentials *credentials, const char *server, const char *name)
{
    CLEANUP(curl_url_cleanupp) CURLU *url = curl_url();
    CLEANUP(curl_freep) char *host = NULL;
    CLEANUP(curl_freep) char *whole = NULL;
    bool valid = url && (strstr(server, "https://") == server || strstr(server, "http://") == server) &&
                 !curl_url_set(url, CURLUPART_URL, server, 0) &&
                 !curl_url_get(url, CURLUPART_HOST, &host, 0) &&
                 (!name || !curl_url_set(url, CURLUPART_HOST, name, 0)) &&
                 !curl_url_get(url, CURLUPART_URL, &whole, 0);

    if (valid) {
        size_t length = strlen(whole);

        credentials->server =
            arena_substring(&credentials->arena, whole, length - (whole[length - 1] == '/'));
        credentials->connect_to = name ? arena_printf(&credentials->arena, "::%s:", host) : NULL;
    }
    return valid;
}

static berth_status read_cluster(struct credentials *credentials, const struct doc *cluster,
                                 berth_error *error)
{
    const char *server = setting(cluster, "server");

    if (!server)
        return doc_fail(cluster, error, "server is not set");
    if (!read_server(credentials, server, setting(cluster, "tls-server-name")))
        return doc_expected(doc_get(cluster, "server"), error, "a URL such as https://HOST:6443");
    credentials->proxy = setting(cluster, "proxy-url");
    TRY(field_bool(doc_get(cluster, "insecure-skip-tls-verify"), &credentials->insecure, error));
    TRY(read_tls_file(credentials, CA_FILE, cluster, "certificate-authority", error));
    if (credentials->insecure && credentials->tls_file[CA_FILE])
        return doc_fail(cluster, error,
                        "expected insecure-skip-tls-verify or a certificate-authority, not both");
    return BERTH_OK;
}

static berth_status read_user(struct credentials *credentials, const struct doc *user, berth_error *error)
{
    /* To ignore one of these would be to act as somebody else. */
    static const char *const unsupported[] = {"exec", "auth-provider", "username", "as", NULL};

    for (const char *const *key = unsupported; *key; key++) {
        const struct doc *value = doc_get(user, *key);

        if (value && (value->first || setting(user, *key)))
            return doc_fail(value, error, "not supported; use a token, a tokenFile or a client certificate");
    }
    credentials->token = setting(user, "token");
    credentials->token_file = path_setting(&credentials->arena, user, "tokenFile");
    TRY(read_tls_file(credentials, CERTIFICATE_FILE, user, "client-certificate", error));
    return read_tls_file(credentials, KEY_FILE, user, "client-key", error);
}

static berth_status read_kubeconfig(struct credentials *credentials, const char *path, berth_error *error)
{
    const struct doc *root;
    const struct doc *context;
    const struct doc *section;

    TRY(doc_read(&credentials->arena, path, &root, error));
    TRY(field_map(root, NULL, error));
    TRY(find_named(doc_get(root, "contexts"), "context", root, "current-context", &context, error));
    TRY(find_named(doc_get(root, "clusters"), "cluster", context, "cluster", &section, error));
    TRY(read_cluster(credentials, section, error));
    if (!setting(context, "user"))
        return BERTH_OK;
    TRY(find_named(doc_get(root, "users"), "user", context, "user", &section, error));
    return read_user(credentials, section, error);
}

berth_status credentials_read(const char *kubeconfig, struct credentials *credentials, berth_error *error)
{
    CLEANUP(strbuf_free) struct strbuf token = {0};

    TRY(kubeconfig ? read_kubeconfig(credentials, kubeconfig, error)
                   : read_service_account(credentials, error));
    if (credentials->arena.failed)
        return fail_memory(error);
    for (int i = 0; i < TLS_FILES; i++)
        if (credentials->tls_file[i] && access(credentials->tls_file[i], R_OK) != 0)
            return fail_errno(error, BERTH_INVALID, "cannot read %s", credentials->tls_file[i]);
    return credentials_token(credentials, &token, error);
}

void credentials_free(struct credentials *credentials)
{
    for (int i = 0; i < credentials->memory_file_count; i++)
        close(credentials->memory_files[i]);
    arena_free(&credentials->arena);
}

berth_status credentials_token(const struct credentials *credentials, struct strbuf *token,
                               berth_error *error)
{
    CLEANUP(strbuf_free) struct strbuf content = {0};
    const char *word = credentials->token;

    if (credentials->token_file) {
        TRY(file_read_text(credentials->token_file, &content, error));
        word = word_trim(content.data);
    }
    if (word && strpbrk(word, "\r\n"))
        return fail(error, BERTH_INVALID, "expected a token of one line");
    if (word)
        strbuf_add(token, word);
    return BERTH_OK;
}
