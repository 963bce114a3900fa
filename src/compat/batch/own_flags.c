/* berth's own flags, as #BERTH lines and JSDL's extensions give them. */
#include <string.h>

#include "compat/batch/reader.h"

/* So that a fault in the value that was just set is blamed on its line. */
static void mark_origin(const struct batch_reader *reader, const char *key, int line)
{
    struct doc *root = reader->request->directives;

    root->source = reader->batch->path;
    for (struct doc *flag = root->first; flag; flag = flag->next) {
        if (!word_is(flag->key, word_is(key, "device") ? "devices" : key))
            continue;
        flag->source = root->source;
        flag->line = line;
        if (flag->last) {
            flag->last->source = root->source;
            flag->last->line = line;
        }
    }
}

berth_status directives_apply(const struct batch_reader *reader, const struct words *words)
{
    for (int i = 0; i < words->count; i++) {
        const struct word *word = &words->item[i];
        const char *equals = strchr(word->text, '=');
        struct setting flag = {"#BERTH ",
                               arena_substring(reader->arena, word->text, strcspn(word->text, "=")),
                               equals ? equals + 1 : NULL, word->line};
        berth_error fault;

        if (!flag.name)
            return fail_memory(reader->error);
        if (strncmp(flag.name, "--", 2) != 0)
            return reader_fail(reader, &flag, "expected a flag of a request, such as --policy");
        if (!flag.value && word_is(flag.name, "--wait"))
            flag.value = "forever";
        if (!flag.value && (i + 1 == words->count || words->item[i + 1].line != word->line ||
                            strncmp(words->item[i + 1].text, "--", 2) == 0))
            return reader_fail(reader, &flag, "needs a value");
        if (!flag.value)
            flag.value = words->item[++i].text;
        berth_status status =
            request_set_in(reader->request, &reader->request->directives, flag.name + 2, flag.value, &fault);
        if (status != BERTH_OK) {
            reader_complain(reader, &flag, "%s", fault.message);
            return status;
        }
        mark_origin(reader, flag.name + 2, word->line);
    }
    return BERTH_OK;
}
