/* What a batch job says beside its resources, which become an ordinary request. */
#pragma once

#include "model/request/request.h"

enum stream_join { JOIN_NONE, JOIN_TO_OUTPUT, JOIN_TO_ERRORS };

/* A word of a directive or of the command line. */
struct word {
    const char *text;
    int line; /* 0 on the command line */
};

struct words {
    struct word *item;
    int count;
};

/* Each string is NULL unless it was stated. */
struct batch {
    berth_dialect dialect;  /* BERTH_DIALECT_NONE for a script with only #BERTH lines */
    const char *path;       /* of its file */
    const char *script;     /* that file's text, unless it is JSDL */
    struct strings command; /* JSDL's program and its arguments, or else the script's arguments */
    struct words options;   /* of qsub or sbatch, as written: the script's, and then the command line's */
    bool has_pbs_lines;     /* in a script that is read as Slurm's */
    bool takes_gpus_share;  /* whether --gpus alone sizes it, as it would not for sbatch */
    bool rules_per_host;    /* whether it has options of the SPANK plugin */

    const char *name, *dir, *input, *output, *errors, *shell;
    enum stream_join join;
    struct strings environment; /* NAME=VALUE, or NAME for the submitter's value */
    bool whole_environment;

    /* Each as a qsub user writes it. */
    const char *queue, *account, *array, *depend, *start_time, *mail_to, *mail_when, *priority, *qos;
    const char *project, *group, *umask;
    bool hold, no_rerun, blocks;
    bool interactive, runs_script, forwards_x11; /* -I, -x and -X */
    bool starts_ranks; /* whether the command is for a launcher to start once for each rank */

    /* Options of sbatch that ask for no resource, as --NAME or --NAME=VALUE. */
    struct strings sbatch_options;

    struct strings ignored;    /* harmless */
    struct strings unrunnable; /* no matter for placing, but the job would not run as written */
    struct strings warnings;   /* sentences; the first lists those two */
};

/* Whether berth's own flags or #BERTH lines say more of a job than its time, its wait and its partition. */
bool request_has_rules(const berth_request *request);

/* The command line's flag, or else that of a #BERTH line. NULL if there is neither. */
const struct doc *request_flag(const berth_request *request, const char *key);

/*
 * Both read a request of qsub's or sbatch's again for a machine. On a cluster, and for a job with no rule of
 * berth's, the first gives just the amounts that Slurm would allocate on each host. The second always leaves
 * open what the job leaves open.
 */
request_resolver batch_resolve, batch_resolve_loosely;

/* Whether a script's line starts with #PBS, #SBATCH or #BERTH. */
bool is_directive(const char *line);

/* Whether it is neither blank nor a comment, and so ends the directives. */
bool is_command(const char *line);
