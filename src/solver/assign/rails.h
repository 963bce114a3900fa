/* Deals each task's NICs and VFs out over the PCIe switches of its GPUs. */
#pragma once

#include "solver/assign/devices.h"

/* Exchanges picks only for devices that are just as near, so the score stays. `picks` is by choice. */
void rails_deal(const struct inventory *inventory, const struct choice *choices, int count,
                struct picks *picks);
