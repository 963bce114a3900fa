/* What a choice rests on: whom the kubelet is asking about, and which devices are to be had. */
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

bool is_drained(const struct agent *agent, const char *id);

/* The set of a resource's devices that the pods of the last list have. */
json_t *held_devices(struct agent *agent, const char *resource);

/* Takes out of the offer the devices that the last list shows with a container. */
void withdraw_held(const struct agent *agent, struct question *question);
