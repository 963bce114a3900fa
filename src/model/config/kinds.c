#include "model/config/kinds.h"

#include <stddef.h>

const char *const core_kind_names[] = {"performance", "efficiency", NULL};
const char *const memory_kind_names[] = {"dram", "hbm", "cxl", "gpu", "nvm", "other", NULL};
const char *const device_kind_names[] = {"nic", "vf", "gpu", "nvme", "accel", NULL};
