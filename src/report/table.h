/* Columns of text, lined up. A column that has only its heading is left out. */
#pragma once

#include "util/arena.h"
#include "util/strbuf.h"

/* Zeroed to start. */
struct table {
    struct arena arena;
    struct strings cells; /* row by row */
    int columns;
    struct strbuf cell; /* the one being written */
};

/* Starts the table with its NULL-terminated headings. */
void table_head(struct table *table, const char *const *headings);

/* Ends the cell being written; a full row ends by itself. */
void table_next(struct table *table);
void table_put(struct table *table, const char *string);

/* Adds the table to `text`, and frees it. */
void table_finish(struct table *table, struct strbuf *text);
