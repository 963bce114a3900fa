/* berth-kube's commands, and their options. */
#pragma once

#include "util/error.h"

/* Each string is NULL unless it was given or has a default. */
struct options {
    const char *kubeconfig, *status;
    const char *node, *nri_socket, *nri_plugins, *kubelet_dir, *cgroups, *state, *config, *machine, *sysfs;
    const char *standalone;
    const char *steer, *plugins;
    const char *listen, *tls_cert, *tls_key, *client_ca, *client_name;
    int stop; /* for the servers, a descriptor that can be read after SIGTERM or SIGINT */
};

berth_status agent_run(const struct options *options, berth_error *error);
berth_status proxy_run(const struct options *options, berth_error *error);
berth_status scheduler_run(const struct options *options, berth_error *error);
berth_status describe_run(const struct options *options, berth_error *error);
