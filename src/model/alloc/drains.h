/* What is withdrawn from new jobs. A zeroed value has nothing drained. */
#pragma once

#include "model/machine/machine.h"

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
void strbuf_add_drains(struct strbuf *text, const struct drains *drains, const berth_machine *machine);

/* Into a zeroed value. False if memory ran out. */
bool drains_copy(struct drains *copy, const struct drains *drains);

/* As {"cpus": "0-3", "nodes": "1", "devices": [...]}. NULL on failure. */
json_t *drains_to_json(const struct drains *drains);

/* Into a zeroed value. False if it is not that form, or if memory ran out, which shows in the arena. */
bool drains_from_json(const json_t *json, struct drains *drains);

/* The same for the array of devices alone. */
bool drains_read_devices(const json_t *devices, struct drains *drains);

void drains_free(struct drains *drains);
