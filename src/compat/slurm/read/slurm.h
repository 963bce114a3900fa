/* The parts of reading Slurm's resources. */
#pragma once

#include "compat/batch/reader.h"

/* Sets `one_thread` if the job is to use one CPU of each core. */
berth_status slurm_read_hosts(struct batch_reader *reader, const struct settings *options, bool *one_thread);

/* A bare number is MiB. A NULL `setting` keeps the default. */
berth_status slurm_read_size(const struct batch_reader *reader, const struct setting *setting,
                             int64_t *bytes);

/* The time limit, and the flags that are policies. */
berth_status slurm_read_rules(struct batch_reader *reader, const struct settings *options);
