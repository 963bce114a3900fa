/* What the readers of batch dialects share. Each turns its input into a request document. */
#pragma once

#include <jansson.h>

#include "compat/batch/batch.h"
#include "model/machine/machine.h"
#include "util/numbers.h"
#include "util/strbuf.h"

/* NAME=VALUE, as part of an option. */
struct setting {
    const char *option; /* such as "-l " or "--" */
    const char *name;
    const char *value; /* may be NULL */
    int line;
};

struct settings {
    struct setting *item;
    int count;
};

struct batch_reader {
    berth_request *request;
    struct arena *arena;
    struct batch *batch;
    json_t *document; /* NULL after a lack of memory */
    berth_error *error;

    /* The options of qsub and sbatch are read once without a machine, and then for each. */
    const berth_machine *machine;
    struct resolution *resolution;
    bool exact; /* whether the document is to have just the amounts that Slurm would allocate */
};

static inline void reader_free(struct batch_reader *reader)
{
    json_decref(reader->document);
}

/* What to call the input in a message. */
const char *reader_source(const struct batch_reader *reader);

/* Words the message as "FILE:LINE: -l NAME: ...". */
void reader_complain(const struct batch_reader *reader, const struct setting *setting, const char *format,
                     ...) __attribute__((format(printf, 3, 4)));
#define reader_fail(reader, setting, ...)                                                                    \
    (reader_complain(reader, setting, __VA_ARGS__), (berth_status)BERTH_INVALID)
#define reader_expected(reader, setting, what)                                                               \
    reader_fail(reader, setting, "expected %s, found \"%s\"", what, (setting)->value ? (setting)->value : "")

/* Fails with "not WHAT that berth supports", and names a near miss among the NULL-terminated `names`. */
berth_status reader_reject_name(const struct batch_reader *reader, const struct setting *setting,
                                const char *what, const char *const *names);

/* A failure of these shows in the arena. */
void reader_ignore(const struct batch_reader *reader, const struct setting *setting);
void reader_cannot_run(const struct batch_reader *reader, const char *what);
void reader_warn(const struct batch_reader *reader, const char *sentence);
void reader_warn_for_machine(const struct batch_reader *reader, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void words_add(struct arena *arena, struct words *words, const char *text, int line);
void settings_add(struct arena *arena, struct settings *settings, struct setting setting);

/* The last of this name, or NULL. */
const struct setting *settings_find(const struct settings *settings, const char *name);

/* Cuts a copy of `text` at each `separator` into NAME or NAME=VALUE, with the origin of `whole`. */
struct settings settings_split(struct arena *arena, const struct setting *whole, const char *text,
                               char separator);

/* A NULL `setting` keeps the default. */
berth_status setting_count(const struct batch_reader *reader, const struct setting *setting, int least,
                           int *count);

/* Adds to host-has.properties. */
void json_add_property(json_t **json, const char *property);

/*
 * Takes `tasks`, an array of requests, each perhaps with a number of `tasks`. A lone task becomes the
 * document itself.
 */
void reader_put_tasks(struct batch_reader *reader, json_t *tasks);

/* ---- Scripts ---- */

struct directives {
    struct words pbs, sbatch, berth;
    size_t bytes;
    int items; /* words, and the entries of lists within them */
};

enum { MAX_DIRECTIVE_BYTES = 1 << 20, MAX_DIRECTIVE_ITEMS = 20 * 1000 };

/* Counts a line or an option towards those limits, which spare the readers any of their own. */
berth_status directives_measure(const struct batch_reader *reader, const char *text, size_t length,
                                struct directives *directives);

bool is_script(const char *content);

/* Takes away an indent that all its lines have, as in a script that was pasted from a web page. */
void script_unindent(char *script);
berth_status directives_read(const struct batch_reader *reader, const char *content,
                             struct directives *directives);

/* The flags of #BERTH lines. */
berth_status directives_apply(const struct batch_reader *reader, const struct words *words);

/* ---- The dialects ---- */

berth_status read_qsub(struct batch_reader *reader, const struct words *words);
berth_status read_sbatch(struct batch_reader *reader, const struct words *words);
berth_status read_jsdl(struct batch_reader *reader, const struct strbuf *content);

/* The parts of qsub's and sbatch's. */
berth_status read_torque_nodes(struct batch_reader *reader, const struct settings *resources);
berth_status read_torque_tasks(struct batch_reader *reader, const struct settings *groups);
berth_status read_select(struct batch_reader *reader, const struct settings *resources);

/* Gives a PBS resource the name of the known one that the site's config has it stand for. */
void pbs_map_resource(const struct batch_reader *reader, struct setting *setting);

/*
 * Takes a resource that is not among the NULL-terminated `known`: adds a property of hosts to `json`, or
 * passes it over with a warning, or fails at a near miss.
 */
berth_status pbs_read_site_resource(const struct batch_reader *reader, const struct setting *setting,
                                    const char *const *known, json_t **json);

/* As in 4gb or 512kw. A NULL `setting` keeps the default. */
berth_status setting_pbs_size(const struct batch_reader *reader, const struct setting *setting,
                              int64_t *bytes);
