/* berthd's start: its checks, and its socket. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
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
#include "programs/common/options.h"

enum { EXIT_USAGE = 2 };

enum action { SERVE, HELP, VERSION, BAD_USAGE };

static const struct option options[] = {
    {"--config", "FILE", 0, SERVE, 0, "the site's config ($BERTH_CONFIG, /etc/berth/config.yaml)"},
    {"--help", NULL, 0, HELP, 0, "show this text"},
    {"-h", NULL, 0, HELP, 0, NULL},
    {"--version", NULL, 0, VERSION, 0, "show the version"},
};

static const struct option_table table = {.item = options, .count = LENGTH(options), .help_column = 18};

static void print_usage(FILE *stream)
{
    fputs(
        "Usage: berthd [--config FILE]\n\n"
        "Owns the host's ledger, and serves it to every user on a Unix socket. It stays in the foreground, "
        "and\n"
        "takes its socket from systemd if it is given one. Restart it to apply a changed config.\n\n",
        stream);
    option_foreach (option, &table)
        if (option->help)
            option_print(stream, &table, option, option->help);
}

/* berthd takes at most one option. */
static enum action read_arguments(char **words, const char **config_path)
{
    const struct option *option;

    *config_path = NULL;
    if (!*words)
        return SERVE;
    if (option_read(&table, &words, &option, config_path) != OPTION_READ || *words)
        return BAD_USAGE;
    return (enum action)option->action;
}

static void log_warnings(const berth_ledger *ledger)
{
    struct enforce_opts opts;
    berth_error why;
    struct stat folder;

    if (stat(ledger->place.folder, &folder) == 0 && folder.st_mode & (S_IXGRP | S_IXOTH))
        log_line("warning: others can enter %s, and so hold up or change the ledger; its mode should be 700",
                 ledger->place.folder);
    if (caller_enforce_opts(&ledger->caller, ledger->machine->config, BERTH_ENFORCE_CGROUP, &opts, &why) !=
        BERTH_OK)
        log_line("jobs get affinity only: %s", why.message);
    for (int i = 0; i < ledger->machine->warnings.count; i++)
        log_line("warning: %s", ledger->machine->warnings.item[i]);
}

/* A fault is better told now than to each caller. The ledger is closed again, since it cannot cross a fork.
 */
static berth_status check_host(const berth_config *config, berth_error *error)
{
    const struct caller self = peer_self();
    CLEANUP(berth_machine_freep) berth_machine *machine = NULL;
    CLEANUP(berth_ledger_closep) berth_ledger *ledger = NULL;
    gid_t admins;

    if (config->service.admins)
        TRY(peer_admin_group(config, &admins, error));
    TRY(berth_machine_load(NULL, NULL, config, &machine, error));
    TRY(berth_machine_check_live(machine, error));
    TRY(ledger_open_for(&self, machine, &ledger, error));
    TRY(local_take_over(ledger, error));
    log_warnings(ledger);
    return BERTH_OK;
}

/* The notify file outlasts berthd, for the waiters that listen to it. */
static berth_status make_notify_file(const char *socket, berth_error *error)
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
    TRY(make_notify_file(address.sun_path, error));
    if (!activated)
        TRY(bind_socket(listener, &address, error));
    sd_notify(1, "READY=1");
    log_line("listening at %s", address.sun_path);
    berth_status status = server_run(config, listener, error);
    if (!activated)
        unlink(address.sun_path);
    return status;
}

/* The reaper has a descriptor for each job and waiter. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

int main(int argc, char **argv)
{
    const char *path;
    enum action action = read_arguments(argv + (argc > 0), &path);
    berth_config *config;
    berth_error error;

    log_set_program("berthd");
    exit_if_json_lacks_memory();
    if (action == VERSION)
        return printf("berthd %s\n", berth_version()) < 0;
    if (action != SERVE) {
        print_usage(action == HELP ? stdout : stderr);
        return action == HELP ? EXIT_SUCCESS : EXIT_USAGE;
    }
    umask(S_IWGRP | S_IWOTH);
    raise_descriptor_limit();
    subordinate_ids_load();
    berth_status status = berth_config_load(path, &config, &error);
    if (status == BERTH_OK)
        status = serve(config, &error);
    if (status != BERTH_OK)
        log_line("%s", error.message);
    berth_config_free(config);
    return status == BERTH_OK ? EXIT_SUCCESS : status == BERTH_INVALID ? EXIT_USAGE : EXIT_FAILURE;
}
