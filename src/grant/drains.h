/* What is withdrawn from new jobs. A zeroed value has nothing drained. */
#pragma once

#include "machine/machine.h"

struct drains {
    struct arena arena;
    struct idset cpus;
    struct idset nodes;     /* whose memory is drained */
    struct strings devices; /* by device_key() */
};

enum drain_action { DRAIN, RESUME };

/* `target` is host, socket:N, numa:N, cpu:LIST or device:NAME. A bad one changes nothing. */
berth_status drains_change(struct drains *drains, const berth_machine *machine, enum drain_action action,
                           const char *target, berth_error *error);

/* Whether anything that the machine has is drained. */
bool drains_matter(const struct drains *drains, const berth_machine *machine);

/* "CPUs 4-7, memory of node 1, ens1f0". */
void text_add_drains(struct text *text, const struct drains *drains, const berth_machine *machine);

void drains_free(struct drains *drains);
