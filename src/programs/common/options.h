/*
 * Command-line options, from a table. getopt_long() would accept abbreviations, which a new option can make
 * ambiguous, so names are matched whole. Each program words its own errors.
 */
#pragma once

#include <stdbool.h>
#include <stdio.h>

struct option {
    const char *name;  /* with its dashes */
    const char *value; /* what its value is called; NULL for a switch */
    unsigned groups;   /* it is accepted where any of these is; 0 for everywhere */
    int action;        /* these two are the program's own: what to do with the value, and where to store it */
    size_t field;
    const char *help; /* may have several lines; NULL for an alias that is not shown */
};

struct option_table {
    const struct option *item;
    size_t count;
    unsigned groups; /* those that the command accepts */
    int help_column;
};

#define option_foreach(row, table)                                                                           \
    for (const struct option *row = (table)->item; (row) < (table)->item + (table)->count; (row)++)

bool option_is_accepted(const struct option_table *table, const struct option *option);

/* The option that `word` names, alone or before an equals sign, whether it is accepted or not; or NULL. */
const struct option *option_find(const struct option_table *table, const char *word);

enum option_result { OPTION_READ, OPTION_UNKNOWN, OPTION_NOT_ACCEPTED, OPTION_LACKS_VALUE, OPTION_HAS_VALUE };

/*
 * Reads --NAME, --NAME=VALUE or --NAME VALUE, and moves `words` past it. A separate value cannot start with
 * "--". `value` is "" if there is none. OPTION_HAS_VALUE is for a switch that was given one.
 */
enum option_result option_read(const struct option_table *table, char ***words, const struct option **option,
                               const char **value);

/* Its lines in a help text. */
void option_print(FILE *stream, const struct option_table *table, const struct option *option,
                  const char *help);
