/* berthd's start: its checks, and its socket. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "ledger/local/local.h"
#include "ledger/rpc/rpc.h"
#include "programs/berthd/daemon.h"
#include "programs/common/json_memory.h"
#include "programs/common/log.h"

enum { EXIT_USAGE = 2 };

static const char usage[] =
    "Usage: berthd [--config FILE]\n\n"
    "Owns the host's ledger, and serves it to every user on a Unix socket. It stays in the foreground, and\n"
    "takes its socket from systemd if it is given one. Restart it to apply a changed config.\n\n"
    "  --config FILE   the site's config ($BERTH_CONFIG, /etc/berth/config.yaml)\n"
    "  --help          show this text\n"
    "  --version       show the version\n";

void daemon_log(const char *format, ...)
{
    berth_error line;
    va_list arguments;

    va_start(arguments, format);
    error_vwrite(&line, format, arguments);
    va_end(arguments);
    fprintf(stderr, "berthd: %s\n", line.message);
}

static void tell_of(const berth_ledger *ledger)
{
    struct enforce_opts wish;
    berth_error why;
    struct stat folder;

    if (stat(ledger->place.folder, &folder) == 0 && folder.st_mode & (S_IXGRP | S_IXOTH))
        daemon_log(
            "warning: others can enter %s, and so hold up or change the ledger; its mode should be 700",
            ledger->place.folder);
    if (caller_enforce_opts(&ledger->caller, ledger->machine->config, BERTH_ENFORCE_CGROUP, &wish, &why) !=
        BERTH_OK)
        daemon_log("jobs get affinity only: %s", why.message);
    for (int i = 0; i < ledger->machine->warnings.count; i++)
        daemon_log("warning: %s", ledger->machine->warnings.item[i]);
}

/* A fault is better told now than to each caller. The ledger is closed again, since it cannot cross a fork.
 */
static berth_status check_host(const berth_config *config, berth_error *error)
{
    const struct caller self = peer_self();
    berth_machine *machine = NULL;
    berth_ledger *ledger = NULL;
    gid_t admins;

    if (config->service.admins)
        TRY(peer_admin_group(config, &admins, error));
    berth_status status = berth_machine_load(NULL, NULL, config, &machine, error);
    if (status == BERTH_OK)
        status = berth_machine_check_live(machine, error);
    if (status == BERTH_OK)
        status = ledger_open_for(&self, machine, &ledger, error);
    if (status == BERTH_OK)
        status = local_take_over(ledger, error);
    if (status == BERTH_OK)
        tell_of(ledger);
    berth_ledger_close(ledger);
    berth_machine_free(machine);
    return status;
}

/* The bell outlasts berthd, for the waiters that listen to it. */
static berth_status make_bell(const char *socket, berth_error *error)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%.*s", (int)(strrchr(socket, '/') - socket), socket);
    mkdir(path, 0755);
    snprintf(path, sizeof path, "%s" NOTIFY_SUFFIX, socket);
    if (mknod(path, S_IFREG | 0644, 0) != 0 && errno != EEXIST)
        return fail_errno(error, BERTH_FAILED, "cannot make %s", path);
    return BERTH_OK;
}

static berth_status bind_socket(int listener, const struct sockaddr_un *address, berth_error *error)
{
    const char *path = address->sun_path;
    struct stat found;

    if (connect(listener, (const struct sockaddr *)address, sizeof *address) == 0 || errno == EAGAIN)
        return fail(error, BERTH_FAILED, "another berthd listens at %s", path);
    if (lstat(path, &found) == 0 && S_ISSOCK(found.st_mode))
        unlink(path);
    if (bind(listener, (const struct sockaddr *)address, sizeof *address) != 0 || chmod(path, 0666) != 0 ||
        listen(listener, SOMAXCONN) != 0)
        return fail_errno(error, BERTH_FAILED, "cannot listen at %s", path);
    return BERTH_OK;
}

static berth_status serve(const berth_config *config, berth_error *error)
{
    struct sockaddr_un address = rpc_address(config);
    bool activated = sd_listen_fds(1) > 0;
    int listener = activated ? SD_LISTEN_FDS_START : socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (activated && sd_is_socket_unix(listener, SOCK_STREAM, 1, address.sun_path, 0) <= 0)
        return fail(error, BERTH_INVALID, "systemd's socket is not %s, where berth will look",
                    address.sun_path);
    if (fcntl(listener, F_SETFL, O_NONBLOCK) != 0)
        return fail_errno(error, BERTH_FAILED, "cannot make a socket");
    TRY(check_host(config, error));
    TRY(make_bell(address.sun_path, error));
    if (!activated)
        TRY(bind_socket(listener, &address, error));
    sd_notify(1, "READY=1");
    daemon_log("listening at %s", address.sun_path);
    berth_status status = server_run(config, listener, error);
    if (!activated)
        unlink(address.sun_path);
    return status;
}

/* The janitor has a descriptor for each job and waiter. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

int main(int argc, char **argv)
{
    const char *path = argc == 3 && strcmp(argv[1], "--config") == 0        ? argv[2]
                       : argc == 2 && strncmp(argv[1], "--config=", 9) == 0 ? argv[1] + 9
                                                                            : NULL;
    berth_config *config;
    berth_error error;

    log_set_program("berthd");
    exit_if_json_lacks_memory();
    if (argc == 2 && strcmp(argv[1], "--version") == 0)
        return printf("berthd %s\n", berth_version()) < 0;
    if (argc > 1 && !path) {
        bool asked = argc == 2 && (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0);

        fputs(usage, asked ? stdout : stderr);
        return asked ? EXIT_SUCCESS : EXIT_USAGE;
    }
    umask(S_IWGRP | S_IWOTH);
    raise_descriptor_limit();
    subordinate_ids_load();
    berth_status status = berth_config_load(path, &config, &error);
    if (status == BERTH_OK)
        status = serve(config, &error);
    if (status != BERTH_OK)
        daemon_log("%s", error.message);
    berth_config_free(config);
    return status == BERTH_OK ? EXIT_SUCCESS : status == BERTH_INVALID ? EXIT_USAGE : EXIT_FAILURE;
}
