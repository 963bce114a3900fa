/*
 * berth-gate stands in for the agent while that is down or too slow. The runtime itself starts it, before any
 * container, and calls it after the agent. It does nothing to a container that the agent has marked. Of the
 * others, it holds back those that may need a grant, and keeps the rest off the granted CPUs.
 *
 * It waits for nothing, and has no ledger and no API server, so that it is there when the agent is not.
 */
#pragma once

#include "programs/kube/nri/nri.h"

struct gate {
    const char *nri_socket, *kubelet_dir, *cgroups;
    const char *program; /* its own file; removing that turns it off */
    int lock;            /* held once it serves the runtime; else -1 */
};

extern const struct nri_plugin gate_plugin;
