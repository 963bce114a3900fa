/* The syntax of slurm.conf: comments, continued lines, Include, and KEY=VALUE. */
#pragma once

#include "compat/batch/import/import.h"

/* The first three each start a line, and so may a setting of the whole cluster or a key of gres.conf. */
enum conf_key {
    NODE_NAME,
    PARTITION_NAME,
    NODE_SET,
    NODES,
    BOARDS,
    SOCKETS,
    SOCKETS_PER_BOARD,
    CORES_PER_SOCKET,
    THREADS_PER_CORE,
    CPUS,
    REAL_MEMORY,
    MEM_SPEC_LIMIT,
    CORE_SPEC_COUNT,
    CPU_SPEC_LIST,
    FEATURES,
    GRES,
    WEIGHT,
    STATE,
    /* Of a partition, or of the whole cluster. */
    IS_DEFAULT,
    OVERSUBSCRIBE,
    SELECT_TYPE,
    SELECT_PARAMETERS,
    DEF_MEM_PER_CPU,
    DEF_MEM_PER_NODE,
    MAX_MEM_PER_CPU,
    /* Of gres.conf. */
    GRES_NAME,
    GRES_TYPE,
    GRES_FILE,
    GRES_COUNT,
    GRES_CORES,
    CONF_KEYS
};

/* Its strings live as long as the site. */
struct conf_line {
    enum conf_key kind;
    const char *source;
    int number;
    const char *value[CONF_KEYS]; /* NULL unless stated */
};

typedef berth_status conf_line_handler(void *context, struct conf_line *line);

/* Passes over all other lines and keys. Changes `content`, which has to be in the site's arena. */
berth_status slurm_lines_read(struct site *site, char *content, conf_line_handler *handle, void *context);

/* Keeps the settings of a partition's line, for which the `cluster` has the defaults. */
berth_status slurm_read_partition(struct site *site, const struct conf_line *line,
                                  const struct conf_line *cluster);
