/* Which devices a task gets, once its home is known. */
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

/* The nearest free devices for each want in turn, linked ones together. Takes nothing. */
void devices_pick(const struct inventory *inventory, const struct choice *choice, struct picks *picks);

/*
 * For wants that compete, within a task or across tasks: shares the devices out with the least
 * distances, and sets those steps of `score`. With `picks` (one for each choice), also says
 * which they are. False if there are too few.
 */
bool devices_distribute(const struct inventory *inventory, const struct choice *choices, int count,
                        struct picks *picks, struct score *score);

/* Higher for GPUs that are better connected to each other. */
int64_t picks_closeness(const berth_machine *machine, const struct picks *picks);

/* The least distance to a device that `want` is to be near; UNREACHABLE if its policy allows none. */
int near_distance(const struct inventory *inventory, const struct choice *choice,
                  const struct device_req *req, int *device);
