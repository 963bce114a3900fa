/* Picks a task's devices, once its home is known. */
#pragma once

#include "solver/search/choice.h"

struct pick {
    int device;
    const struct device_req *req;
};

struct picks {
    struct pick *item;
    int count;
};

/* Room for all the devices that the task takes. `item` is NULL on failure. */
struct picks picks_new(const struct inventory *inventory, const struct task *task);

/*
 * Picks the nearest free devices for each request in turn, and of those the best linked. Changes no
 * inventory.
 */
void devices_pick(const struct inventory *inventory, const struct choice *choice, struct picks *picks);

/*
 * For requests that compete for devices, within a task or across tasks. Distributes the devices with the
 * least distances, and sets steps 3 and 6 of `score`. With `picks`, one for each choice, also picks the
 * devices. False if there are too few.
 */
bool devices_distribute(const struct inventory *inventory, const struct choice *choices, int count,
                        struct picks *picks, struct score *score);

/* From the nearest home node. UNREACHABLE if the request may not take that class. */
int device_class_distance(const struct inventory *inventory, const struct choice *choice,
                          const struct device_req *req, int device_class);

/* Higher for GPUs that are better connected to each other. */
int64_t picks_closeness(const berth_machine *machine, const struct picks *picks);

/*
 * For a `near` request: the distance to the nearest matching device, which goes to `device`. UNREACHABLE if
 * the policy allows none.
 */
int near_distance(const struct inventory *inventory, const struct choice *choice,
                  const struct device_req *req, int *device);
