#include "programs/common/options.h"

#include <string.h>

bool option_is_accepted(const struct option_table *table, const struct option *option)
{
    return !option->groups || option->groups & table->groups;
}

const struct option *option_find(const struct option_table *table, const char *word)
{
    size_t length = strcspn(word, "=");
    const struct option *found = NULL;

    option_foreach (option, table)
        if (strncmp(word, option->name, length) == 0 && !option->name[length] &&
            (!found || option_is_accepted(table, option)))
            found = option;
    return found;
}

enum option_result option_read(const struct option_table *table, char ***words, const struct option **option,
                               const char **value)
{
    const char *word = *(*words)++;
    const char *equals = strchr(word, '=');

    *option = option_find(table, word);
    *value = equals ? equals + 1 : "";
    if (!*option)
        return OPTION_UNKNOWN;
    if (!option_is_accepted(table, *option))
        return OPTION_NOT_ACCEPTED;
    if (!(*option)->value)
        return equals ? OPTION_HAS_VALUE : OPTION_READ;
    if (equals)
        return OPTION_READ;
    if (!**words || strncmp(**words, "--", 2) == 0)
        return OPTION_LACKS_VALUE;
    *value = *(*words)++;
    return OPTION_READ;
}

void option_print(FILE *stream, const struct option_table *table, const struct option *option,
                  const char *help)
{
    int used = fprintf(stream, "  %s %s", option->name, option->value ? option->value : "");

    for (const char *line = help; *line; used = 0) {
        int length = (int)strcspn(line, "\n");

        fprintf(stream, "%*s%.*s\n", table->help_column - used, "", length, line);
        line += length + (line[length] == '\n');
    }
}
