#include "report/table.h"

#include <string.h>

#include "util/numbers.h"

enum { GAP = 2 };

void table_head(struct table *table, const char *const *headings)
{
    for (; headings[table->columns]; table->columns++)
        table_put(table, headings[table->columns]);
}

void table_next(struct table *table)
{
    strings_add(&table->arena, &table->cells, strbuf_string(&table->cell));
    strbuf_clear(&table->cell);
}

void table_put(struct table *table, const char *string)
{
    strbuf_add(&table->cell, string);
    table_next(table);
}

/* Characters on the screen: not the bytes of UTF-8, nor those that set a colour. */
static int shown_width(const char *string)
{
    int width = 0;

    for (; *string; string++) {
        if (*string == '\033' && strchr(string, 'm'))
            string = strchr(string, 'm');
        else
            width += ((unsigned char)*string & 0xc0) != 0x80;
    }
    return width;
}

static void add_row(const struct table *table, const char *const *cells, const int *widths,
                    struct strbuf *text)
{
    int padding = 0;

    for (int column = 0; column < table->columns; column++) {
        if (!widths[column])
            continue;
        if (*cells[column]) {
            strbuf_printf(text, "%*s%s", padding, "", cells[column]);
            padding = -shown_width(cells[column]);
        }
        padding += widths[column] + GAP;
    }
    strbuf_add(text, "\n");
}

void table_finish(struct table *table, struct strbuf *text)
{
    int *widths = arena_array(&table->arena, int, table->columns);

    text->failed |= table->arena.failed || table->cell.failed;
    /* Backward, so that a heading widens only a column in which some cell has text. */
    for (int i = table->cells.count - 1; widths && i >= 0 && !text->failed; i--) {
        int *width = &widths[i % table->columns];

        if (i >= table->columns || *width)
            *width = MAX(*width, shown_width(table->cells.item[i]));
    }
    for (int i = 0; widths && i < table->cells.count && !text->failed; i += table->columns)
        add_row(table, &table->cells.item[i], widths, text);
    strbuf_free(&table->cell);
    arena_free(&table->arena);
}
