#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>

#include "programs/common/json_memory.h"
#include "programs/common/log.h"
#include "programs/kube/log.h"
#include "programs/kube/options.h"
#include "util/numbers.h"
#include "util/word.h"

enum { EXIT_USAGE = 2 };
enum { AGENT = 1 << 0, SCHEDULER = 1 << 1, DESCRIBE = 1 << 2 };

static const struct command {
    const char *name, *summary;
    berth_status (*run)(const struct options *options, berth_error *error);
} commands[] = {
    {"agent", "give this host's containers their CPUs and memory, as an NRI plugin", agent_run},
    {"scheduler", "find each pod a host where it fits, as an extender of kube-scheduler", scheduler_run},
    {"describe", "print the annotations that the agent would put on this host's Node", describe_run},
};

#define FIELD(name) offsetof(struct options, name)

static const struct option {
    const char *name, *value; /* a switch has no value */
    unsigned commands;
    size_t field;
    const char *usual, *help;
} known[] = {
    {"--node", "NAME", AGENT, FIELD(node), NULL, "this host's Node ($NODE_NAME, the host's name)"},
    {"--kubeconfig", "FILE", AGENT | SCHEDULER, FIELD(kubeconfig), NULL,
     "in place of the pod's service account"},
    {"--standalone", NULL, AGENT, FIELD(standalone), NULL, "use no API server"},
    {"--nri-socket", "PATH", AGENT, FIELD(nri_socket), "/var/run/nri/nri.sock", "the runtime's"},
    {"--kubelet-dir", "DIR", AGENT | DESCRIBE, FIELD(kubelet_dir), "/var/lib/kubelet",
     "the kubelet's records"},
    {"--cgroups", "DIR", AGENT, FIELD(cgroups), "/sys/fs/cgroup", "the host's cgroups"},
    {"--state", "DIR", AGENT, FIELD(state), NULL, "the ledger's folder ($BERTH_STATE, the host's)"},
    {"--config", "FILE", AGENT | DESCRIBE, FIELD(config), NULL,
     "the site's ($BERTH_CONFIG, /etc/berth/config.yaml)"},
    {"--machine", "FILE", AGENT | DESCRIBE, FIELD(machine), NULL,
     "hwloc XML or a description, in place of this host"},
    {"--sysfs", "DIR", AGENT | DESCRIBE, FIELD(sysfs), NULL,
     "read huge pages and VF parents from this copy of /sys"},
    {"--listen", "ADDRESS", SCHEDULER, FIELD(listen), "127.0.0.1:10280", "for kube-scheduler"},
    {"--tls-cert", "FILE", SCHEDULER, FIELD(tls_cert), NULL,
     "its certificate, for the mutual TLS that all but loopback needs"},
    {"--tls-key", "FILE", SCHEDULER, FIELD(tls_key), NULL, "that certificate's key"},
    {"--client-ca", "FILE", SCHEDULER, FIELD(client_ca), NULL,
     "the authority that signs its clients' certificates"},
    {"--client-name", "NAME", SCHEDULER, FIELD(client_name), "system:kube-scheduler",
     "a client's common name"},
    {"--status", "ADDRESS", AGENT | SCHEDULER, FIELD(status), NULL, "serve /healthz, /readyz and /metrics"},
};

static void print_usage(FILE *stream)
{
    enum { HELP_COLUMN = 24 };

    fputs("Usage: berth-kube COMMAND [OPTIONS]\n", stream);
    for (size_t i = 0; i < LENGTH(commands); i++) {
        fprintf(stream, "\n%s: %s\n", commands[i].name, commands[i].summary);
        for (const struct option *option = known; option < known + LENGTH(known); option++) {
            if (!(option->commands & 1U << i))
                continue;
            int used = fprintf(stream, "  %s %s", option->name, option->value ? option->value : "");
            fprintf(stream, option->usual ? "%*s%s (%s)\n" : "%*s%s%.0s\n", HELP_COLUMN - used, "",
                    option->help, option->usual ? option->usual : "");
        }
    }
}

/* Moves `words` past the option and its value. */
static berth_status read_option(char ***words, unsigned command, struct options *options, berth_error *error)
{
    const char *names[LENGTH(known)];
    const char *word = *(*words)++;
    const char *equals = strchr(word, '=');
    size_t length = strcspn(word, "=");
    int count = 0;

    for (const struct option *option = known; option < known + LENGTH(known); option++) {
        if (!(option->commands & command))
            continue;
        names[count++] = option->name;
        if (strlen(option->name) != length || strncmp(word, option->name, length) != 0)
            continue;
        const char *value = equals                                                       ? equals + 1
                            : option->value && **words && strncmp(**words, "--", 2) != 0 ? *(*words)++
                                                                                         : "";
        if (option->value ? !*value : equals != NULL)
            return fail(error, BERTH_INVALID, "expected %s %s", option->name,
                        option->value ? option->value : "alone");
        *(const char **)((char *)options + option->field) = value;
        return BERTH_OK;
    }
    return fail(error, BERTH_INVALID, "unknown option %s; %s", word, word_advice(word, names, count).text);
}

/* Before any thread starts, so that all inherit the mask. */
static berth_status catch_stops(int *descriptor, berth_error *error)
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
    struct options options = {0};
    size_t command = 0;

    while (strcmp(commands[command].name, *words) != 0)
        if (++command == LENGTH(commands))
            return fail(error, BERTH_INVALID, "unknown command \"%s\"; expected agent, scheduler or describe",
                        *words);
    for (const struct option *option = known; option < known + LENGTH(known); option++)
        *(const char **)((char *)&options + option->field) = option->usual;
    for (words++; *words;)
        TRY(read_option(&words, 1U << command, &options, error));
    signal(SIGPIPE, SIG_IGN);
    if (1U << command != DESCRIBE)
        TRY(catch_stops(&options.stop, error));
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
    if (status != BERTH_OK)
        kube_log("%s", error.message);
    return status == BERTH_OK ? EXIT_SUCCESS : status == BERTH_INVALID ? EXIT_USAGE : EXIT_FAILURE;
}
