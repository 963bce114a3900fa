/* Whom the kubelet is asking about. */
#pragma once

#include "programs/kube/agent/choose.h"
#include "programs/kube/proxy/proxy.h"

struct subject {
    struct admission admission; /* its pod has the devices that it was given so far */
    struct cached_pod *cached;
    int container, resource; /* indices in that pod */
};

/* With the agent's lock, which it lifts while it waits. False if it cannot tell. */
bool subject_find(struct agent *agent, const struct question *question, struct subject *subject);
void subject_free(struct subject *subject);
