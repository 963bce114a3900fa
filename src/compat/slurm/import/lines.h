/* The syntax of slurm.conf: comments, continued lines, Include, and KEY=VALUE. */
#pragma once

#include "compat/batch/import/import.h"

/* The first three each start a line. */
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
