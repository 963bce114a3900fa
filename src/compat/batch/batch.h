/* What a batch job says beside its resources, which become an ordinary request. */
#pragma once

#include "model/request/request.h"

enum stream_join { JOIN_NONE, JOIN_TO_OUTPUT, JOIN_TO_ERRORS };

/* Each string is NULL unless it was stated. */
struct batch {
    berth_dialect dialect;  /* BERTH_DIALECT_NONE for a script with only #BERTH lines */
    const char *path;       /* of its file */
    const char *script;     /* that file's text, unless it is JSDL */
    struct strings command; /* JSDL's program and its arguments, or else the script's arguments */

    const char *name, *dir, *input, *output, *errors, *shell;
    enum stream_join join;
    struct strings environment; /* NAME=VALUE, or NAME for the submitter's value */
    bool whole_environment;

    /* Each as a qsub user writes it. */
    const char *queue, *account, *array, *depend, *start_time, *mail_to, *mail_when, *priority, *qos;
    bool hold, no_rerun;
    bool starts_ranks; /* whether the command is for a launcher to start once for each rank */

    /* Options of sbatch that ask for no resource, as --NAME or --NAME=VALUE. */
    struct strings sbatch_options;

    struct strings ignored;    /* harmless */
    struct strings unrunnable; /* no matter for placing, but the job would not run as written */
    struct strings warnings;   /* sentences; the first lists those two */
};

/* Whether a script's line starts with #PBS, #SBATCH or #BERTH. */
bool is_directive(const char *line);

/* Whether it is neither blank nor a comment, and so ends the directives. */
bool is_command(const char *line);
