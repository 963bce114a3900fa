/* berth-kube's command line: reads the options, and runs one command. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>

#include "programs/common/json_memory.h"
#include "programs/common/log.h"
#include "programs/common/options.h"
#include "programs/kube/host/handover.h"
#include "programs/kube/host/kubelet.h"
#include "programs/kube/options.h"
#include "util/numbers.h"
#include "util/word.h"

enum { EXIT_USAGE = 2 };
enum { AGENT = 1 << 0, PROXY = 1 << 1, SCHEDULER = 1 << 2, DESCRIBE = 1 << 3 };

static const struct command {
    const char *name, *summary;
    berth_status (*run)(const struct options *options, berth_error *error);
} commands[] = {
    {"agent", "give this host's containers their CPUs and memory, as an NRI plugin", agent_run},
    {"proxy", "choose this host's devices for the kubelet, in front of its device plugins", proxy_run},
    {"scheduler", "find each pod a host where it fits, as an extender of kube-scheduler", scheduler_run},
    {"describe", "print the annotations that the agent would put on this host's Node", describe_run},
};

#define FIELD(name) offsetof(struct options, name)

#define CGROUPS "/sys/fs/cgroup"
#define PLUGINS "/run/berth-plugins"
#define LISTEN "127.0.0.1:10280"
#define CLIENT_NAME "system:kube-scheduler"

static const struct option known[] = {
    {"--steer", "RESOURCES", PROXY, 0, FIELD(steer), "the extended resources to choose for, with commas"},
    {"--plugins", "DIR", PROXY, 0, FIELD(plugins), "where the plugins have their sockets (" PLUGINS ")"},
    {"--node", "NAME", AGENT | PROXY, 0, FIELD(node), "this host's Node ($NODE_NAME, the host's name)"},
    {"--kubeconfig", "FILE", AGENT | PROXY | SCHEDULER, 0, FIELD(kubeconfig),
     "in place of the pod's service account"},
    {"--standalone", NULL, AGENT, 0, FIELD(standalone), "use no API server"},
    {"--nri-socket", "PATH", AGENT, 0, FIELD(nri_socket), "the runtime's (" NRI_SOCKET ")"},
    {"--nri-plugins", "DIR", AGENT, 0, FIELD(nri_plugins),
     "install the gate there, and take pods only while it runs"},
    {"--kubelet-dir", "DIR", AGENT | PROXY | DESCRIBE, 0, FIELD(kubelet_dir),
     "the kubelet's records (" KUBELET_DIR ")"},
    {"--cgroups", "DIR", AGENT, 0, FIELD(cgroups), "the host's cgroups (" CGROUPS ")"},
    {"--state", "DIR", AGENT | PROXY, 0, FIELD(state), "the ledger's folder ($BERTH_STATE, the host's)"},
    {"--config", "FILE", AGENT | PROXY | DESCRIBE, 0, FIELD(config),
     "the site's ($BERTH_CONFIG, /etc/berth/config.yaml)"},
    {"--machine", "FILE", AGENT | PROXY | DESCRIBE, 0, FIELD(machine),
     "hwloc XML or a description, in place of this host"},
    {"--sysfs", "DIR", AGENT | PROXY | DESCRIBE, 0, FIELD(sysfs),
     "read huge pages and VF parents from this copy of /sys"},
    {"--listen", "ADDRESS", SCHEDULER, 0, FIELD(listen), "for kube-scheduler (" LISTEN ")"},
    {"--tls-cert", "FILE", SCHEDULER, 0, FIELD(tls_cert),
     "its certificate, for the mutual TLS that all but loopback needs"},
    {"--tls-key", "FILE", SCHEDULER, 0, FIELD(tls_key), "that certificate's key"},
    {"--client-ca", "FILE", SCHEDULER, 0, FIELD(client_ca),
     "the authority that signs its clients' certificates"},
    {"--client-name", "NAME", SCHEDULER, 0, FIELD(client_name), "a client's common name (" CLIENT_NAME ")"},
    {"--status", "ADDRESS", AGENT | PROXY | SCHEDULER, 0, FIELD(status),
     "serve /healthz, /readyz and /metrics"},
};

/* `command` is an index into the commands. */
static struct option_table table_of(size_t command)
{
    enum { HELP_COLUMN = 24 };

    return (struct option_table){known, LENGTH(known), 1U << command, HELP_COLUMN};
}

static void print_usage(FILE *stream)
{
    fputs("Usage: berth-kube COMMAND [OPTIONS]\n", stream);
    for (size_t i = 0; i < LENGTH(commands); i++) {
        const struct option_table table = table_of(i);

        fprintf(stream, "\n%s: %s\n", commands[i].name, commands[i].summary);
        option_foreach (option, &table)
            if (option_is_accepted(&table, option))
                option_print(stream, &table, option, option->help);
    }
}

static berth_status reject_unknown(const struct option_table *table, const char *word, berth_error *error)
{
    const char *names[LENGTH(known)];
    int count = 0;

    option_foreach (option, table)
        if (option_is_accepted(table, option))
            names[count++] = option->name;
    return fail(error, BERTH_INVALID, "unknown option %s; %s", word, word_advice(word, names, count).text);
}

static berth_status read_options(char **words, struct option_table table, struct options *options,
                                 berth_error *error)
{
    while (*words) {
        const char *word = *words;
        const struct option *option;
        const char *value;
        enum option_result result = option_read(&table, &words, &option, &value);

        if (result == OPTION_UNKNOWN || result == OPTION_NOT_ACCEPTED)
            return reject_unknown(&table, word, error);
        if (result != OPTION_READ || (option->value && !*value))
            return fail(error, BERTH_INVALID, "expected %s %s", option->name,
                        option->value ? option->value : "alone");
        *(const char **)((char *)options + option->field) = value;
    }
    return BERTH_OK;
}

/* Before any thread starts, so that all inherit the mask. */
static berth_status catch_stop_signals(int *descriptor, berth_error *error)
{
    sigset_t stops;

    sigemptyset(&stops);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGINT);
    sigprocmask(SIG_BLOCK, &stops, NULL);
    *descriptor = signalfd(-1, &stops, SFD_CLOEXEC);
    return *descriptor < 0 ? fail_errno(error, BERTH_FAILED, "cannot watch for signals") : BERTH_OK;
}

static berth_status run(char **words, berth_error *error)
{
    struct options options = {.nri_socket = NRI_SOCKET,
                              .kubelet_dir = KUBELET_DIR,
                              .cgroups = CGROUPS,
                              .plugins = PLUGINS,
                              .listen = LISTEN,
                              .client_name = CLIENT_NAME};
    size_t command = 0;

    while (strcmp(commands[command].name, *words) != 0)
        if (++command == LENGTH(commands))
            return fail(error, BERTH_INVALID,
                        "unknown command \"%s\"; expected agent, proxy, scheduler or describe", *words);
    TRY(read_options(words + 1, table_of(command), &options, error));
    signal(SIGPIPE, SIG_IGN);
    if (1U << command != DESCRIBE)
        TRY(catch_stop_signals(&options.stop, error));
    return commands[command].run(&options, error);
}

int main(int argc, char **argv)
{
    berth_error error;

    log_set_program("berth-kube");
    exit_if_json_lacks_memory();
    if (argc == 2 && strcmp(argv[1], "--version") == 0)
        return printf("berth-kube %s\n", berth_version()) < 0;
    bool help = argc > 1 && (strcmp(argv[argc - 1], "--help") == 0 || strcmp(argv[argc - 1], "-h") == 0);
    if (help || argc < 2) {
        print_usage(help ? stdout : stderr);
        return help ? EXIT_SUCCESS : EXIT_USAGE;
    }
    berth_status status = run(argv + 1, &error);
    if (status == BERTH_OK)
        return EXIT_SUCCESS;
    log_line("%s", error.message);
    return status == BERTH_INVALID ? EXIT_USAGE : EXIT_FAILURE;
}
