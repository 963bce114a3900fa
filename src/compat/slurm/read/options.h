/* The options of sbatch, sorted by the components of a job. */
#pragma once

#include "compat/batch/reader.h"

/* A job has one component, unless it is heterogeneous. Each has its options that ask for resources. */
struct sbatch_options {
    struct settings *components;
    int count;
};

/* Names are given in full. The options that ask for no resource go to the reader's batch. */
berth_status sbatch_options_read(const struct batch_reader *reader, const struct words *words,
                                 struct sbatch_options *options);

/* Whether the word of a directive starts the next component. */
bool sbatch_is_separator(const char *word);

/* Warns that a plan takes no account of the option. */
void sbatch_not_modelled(const struct batch_reader *reader, const struct setting *setting);
