/* The options that berth adds to sbatch, salloc and srun. */
#pragma once

#include "model/request/request.h"

enum plugin_option { OPTION_POLICY, OPTION_HUGEPAGES, OPTION_DEVICE, OPTION_REQUEST, PLUGIN_OPTIONS };

extern const char *const plugin_option_names[PLUGIN_OPTIONS];

/* Its name without "berth-". */
const char *plugin_option_key(int option);

/* Slurm passes each on in a variable of this name, followed by its key. */
#define OPTION_VARIABLE "_SLURM_SPANK_OPTION_berth_berth_"

/* Fills an empty request from their values, each of which may be NULL. */
berth_status plugin_options_read(const char *const values[PLUGIN_OPTIONS], berth_request *request,
                                 berth_error *error);

/* Finds the faults that do not depend on a host. */
berth_status plugin_options_check(berth_request *request, const berth_config *config, berth_error *error);
