#include "util/doc/json_line.h"

#include "util/doc/json.h"
#include "util/numbers.h"

static void begin_value(struct strbuf *line, const char *key)
{
    int last = line->length ? (unsigned char)line->data[line->length - 1] : '\n';

    if (last != '{' && last != '[' && last != '\n')
        strbuf_add(line, ", ");
    if (key) {
        strbuf_add(line, "\"");
        strbuf_add(line, key);
        strbuf_add(line, "\": ");
    }
}

void line_open(struct strbuf *line, const char *key, char bracket)
{
    begin_value(line, key);
    strbuf_append(line, &bracket, 1);
}

void line_close(struct strbuf *line, char bracket)
{
    strbuf_append(line, &bracket, 1);
}

static bool needs_no_escape(const char *string)
{
    while (*string >= ' ' && *string <= '~' && *string != '"' && *string != '\\')
        string++;
    return !*string;
}

void line_string(struct strbuf *line, const char *key, const char *string)
{
    begin_value(line, key);
    if (!string) {
        strbuf_add(line, "null");
    } else if (needs_no_escape(string)) {
        strbuf_add(line, "\"");
        strbuf_add(line, string);
        strbuf_add(line, "\"");
    } else {
        strbuf_add_json(line, json_string(string));
    }
}

void line_number(struct strbuf *line, const char *key, int64_t number)
{
    begin_value(line, key);
    strbuf_add(line, number_text(number).text);
}

void line_boolean(struct strbuf *line, const char *key, bool value)
{
    begin_value(line, key);
    strbuf_add(line, value ? "true" : "false");
}

void line_strings(struct strbuf *line, const char *key, const struct strings *strings)
{
    line_open(line, key, '[');
    for (int i = 0; i < strings->count; i++)
        line_string(line, NULL, strings->item[i]);
    line_close(line, ']');
}

void line_id_list(struct strbuf *line, const char *key, const struct idset *set)
{
    line_open(line, key, '"');
    strbuf_add_idset(line, set);
    line_close(line, '"');
}

void line_id_array(struct strbuf *line, const char *key, const struct idset *set)
{
    line_open(line, key, '[');
    idset_foreach (id, set)
        line_number(line, NULL, id);
    line_close(line, ']');
}
