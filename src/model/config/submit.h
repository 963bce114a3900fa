/* The settings of berth submit. */
#pragma once

#include "util/doc/field.h"

struct submit_config {
    bool local;
    const char *cluster;       /* its file; NULL if Slurm is to be asked */
    struct strings partitions; /* for a job that names none; none means all */
};

berth_status submit_config_read(struct arena *arena, const struct doc *doc, struct submit_config *submit,
                                berth_error *error);
