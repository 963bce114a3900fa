/* libyaml's events as a document. JSON comes this way too, because Jansson keeps no line numbers. */
#include <string.h>
#include <yaml.h>

#include "util/doc/doc.h"
#include "util/doc/syntax_hint.h"
#include "util/file.h"
#include "util/lookup.h"
#include "util/numbers.h"

enum { MAX_ANCHORS = 1024 };

/* Of a part of the document, with its aliases expanded. */
struct extent {
    size_t values, bytes;
    int depth;
};

struct anchor {
    const struct doc *doc;
    struct extent extent;
};

struct reader {
    yaml_parser_t parser;
    yaml_event_t event;
    struct arena *arena;
    struct arena scratch; /* for the keys of the open maps */
    const char *source;
    const struct strbuf *content;
    struct anchor *anchors;
    struct lookup anchor_names;
    int anchor_count;
    struct extent extent; /* of all so far, but the depth is of the value that was read last */
    berth_error *error;
};

static void reader_free(struct reader *reader)
{
    yaml_event_delete(&reader->event);
    yaml_parser_delete(&reader->parser);
    arena_free(&reader->scratch);
}

static int line_of(const struct reader *reader)
{
    return (int)reader->event.start_mark.line + 1;
}

#define reject(reader, format, ...)                                                                          \
    fail((reader)->error, BERTH_INVALID, "%s:%d: " format, (reader)->source, line_of(reader), ##__VA_ARGS__)

static struct shortstr likely_cause(const struct reader *reader, size_t line)
{
    /* Only UTF-8 is searched for causes, and tried again as JSON. */
    if (file_is_utf16(reader->content))
        return (struct shortstr){" (the file is UTF-16; unless it is YAML, save it as UTF-8)"};
    return syntax_hint_near_line(reader->content->data, reader->content->length, line);
}

static berth_status report_syntax(const struct reader *reader)
{
    const yaml_parser_t *parser = &reader->parser;
    size_t line = parser->problem_mark.line + 1;

    if (parser->error == YAML_MEMORY_ERROR)
        return fail_memory(reader->error);
    if (parser->error == YAML_READER_ERROR) {
        for (size_t i = 0; i < MIN(parser->problem_offset, reader->content->length); i++)
            line += reader->content->data[i] == '\n';
        return fail(reader->error, BERTH_INVALID, "%s:%zu: %s; expected text in UTF-8 or UTF-16",
                    reader->source, line, parser->problem);
    }
    return fail(reader->error, BERTH_INVALID, "%s:%zu: not valid YAML or JSON: %s%s%s%s", reader->source,
                line, parser->problem, parser->context ? " " : "", parser->context ? parser->context : "",
                likely_cause(reader, line).text);
}

static berth_status advance(struct reader *reader)
{
    yaml_event_delete(&reader->event);
    if (!yaml_parser_parse(&reader->parser, &reader->event))
        return report_syntax(reader);
    const yaml_event_t *event = &reader->event;
    if (event->type == YAML_SCALAR_EVENT && memchr(event->data.scalar.value, 0, event->data.scalar.length))
        return reject(reader, "a value holds a zero byte");
    return BERTH_OK;
}

static const char *scalar_of(const yaml_event_t *event)
{
    return (const char *)event->data.scalar.value;
}

static bool is_bare(const yaml_event_t *event)
{
    return event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
}

static bool is_null(const yaml_event_t *event)
{
    const char *text = scalar_of(event);

    return is_bare(event) && (!*text || strcmp(text, "~") == 0 || word_is(text, "null"));
}

static const char *anchor_of(const yaml_event_t *event)
{
    switch (event->type) {
    case YAML_SCALAR_EVENT:
        return (const char *)event->data.scalar.anchor;
    case YAML_SEQUENCE_START_EVENT:
        return (const char *)event->data.sequence_start.anchor;
    case YAML_MAPPING_START_EVENT:
        return (const char *)event->data.mapping_start.anchor;
    default:
        return NULL;
    }
}

/* The children are shared: nothing changes a document once it is read. */
static void share(struct doc *doc, const struct doc *original)
{
    doc->type = original->type;
    doc->text = original->text;
    doc->first = original->first;
    doc->count = original->count;
    doc->bare = original->bare;
    doc->folded = original->folded;
}

static berth_status follow_alias(struct reader *reader, struct doc *doc)
{
    const char *name = (const char *)reader->event.data.alias.anchor;
    int index = lookup_find(&reader->anchor_names, name);

    if (index == NONE)
        return reject(reader, "*%s names no anchor before it (a value that starts with * needs quotes)",
                      name);
    const struct anchor *anchor = &reader->anchors[index];
    share(doc, anchor->doc);
    reader->extent.values += anchor->extent.values - 1;
    reader->extent.bytes += anchor->extent.bytes;
    reader->extent.depth = anchor->extent.depth;
    return BERTH_OK;
}

static berth_status remember(struct reader *reader, const char *name, const struct doc *doc,
                             struct extent before)
{
    struct extent after = reader->extent;
    struct anchor anchor = {doc, {after.values - before.values, after.bytes - before.bytes, after.depth}};

    if (reader->anchor_count == MAX_ANCHORS)
        return reject(reader, "more than %d anchors", MAX_ANCHORS);
    int *index = lookup_add(reader->arena, &reader->anchor_names, name);
    reader->anchors = arena_grow(reader->arena, reader->anchors, reader->anchor_count, sizeof anchor);
    if (!reader->anchors || !index)
        return fail_memory(reader->error);
    *index = reader->anchor_count++;
    reader->anchors[*index] = anchor;
    return BERTH_OK;
}

/* A map that is being read. */
struct open_map {
    struct doc *doc;
    struct doc *defaults; /* what follows <<; may be NULL */
    struct lookup lines;  /* of its keys */
};

/* Gives the line on which the key already stands, or NONE if it is new. */
static berth_status claim_key(struct reader *reader, struct open_map *map, const struct doc *entry,
                              int *earlier)
{
    int *line = lookup_add(&reader->scratch, &map->lines, entry->key);

    if (!line)
        return fail_memory(reader->error);
    if (map->lines.count > MAX_DOC_KEYS)
        return reject(reader, "more than %d keys in one map", MAX_DOC_KEYS);
    *earlier = *line;
    *line = entry->line;
    return BERTH_OK;
}

static berth_status merge(struct reader *reader, struct open_map *map, const struct doc *defaults)
{
    if (defaults->type != DOC_MAP)
        return doc_expected(defaults, reader->error, "a map or a list of maps after <<");
    doc_foreach (entry, defaults) {
        int earlier;

        TRY(claim_key(reader, map, entry, &earlier));
        if (earlier != NONE)
            continue;
        struct doc *copy = doc_add(reader->arena, map->doc, entry->type, NULL, NULL);
        if (!copy)
            return fail_memory(reader->error);
        share(copy, entry);
        copy->key = entry->key;
        copy->line = entry->line;
    }
    return BERTH_OK;
}

/* The map's own keys win, and then those of the earlier defaults. */
static berth_status merge_all(struct reader *reader, struct open_map *map)
{
    if (map->defaults && map->defaults->type != DOC_LIST)
        return merge(reader, map, map->defaults);
    doc_foreach (defaults, map->defaults)
        TRY(merge(reader, map, defaults));
    return BERTH_OK;
}

static berth_status read_value(struct reader *reader, struct doc *doc, int depth);

static berth_status read_list(struct reader *reader, struct doc *list, int depth)
{
    list->type = DOC_LIST;
    for (int height = 0;; height = MAX(height, reader->extent.depth + 1)) {
        TRY(advance(reader));
        reader->extent.depth = height;
        if (reader->event.type == YAML_SEQUENCE_END_EVENT)
            return BERTH_OK;
        struct doc *item = doc_add(reader->arena, list, DOC_NULL, NULL, NULL);
        if (!item)
            return fail_memory(reader->error);
        item->line = line_of(reader);
        TRY(read_value(reader, item, depth + 1));
    }
}

static berth_status start_entry(struct reader *reader, struct open_map *map, struct doc **entry)
{
    const char *key = scalar_of(&reader->event);
    bool bare = is_bare(&reader->event);
    bool merges = bare && strcmp(key, "<<") == 0;
    int earlier = merges && map->defaults ? map->defaults->line : NONE;

    /* A pod's unknown keys are passed over, so a rule under such a key would be lost in silence. */
    if (bare && *syntax_hint_in_bare_word(key).text)
        return reject(reader, "a stray character in the key \"%.80s\"%s", key,
                      syntax_hint_in_bare_word(key).text);
    *entry = doc_add(reader->arena, merges ? NULL : map->doc, DOC_NULL, key, NULL);
    if (!*entry)
        return fail_memory(reader->error);
    (*entry)->source = reader->source;
    (*entry)->line = line_of(reader);
    reader->extent.bytes += reader->event.data.scalar.length;
    if (merges)
        map->defaults = *entry;
    else
        TRY(claim_key(reader, map, *entry, &earlier));
    return earlier == NONE ? BERTH_OK
                           : doc_fail(*entry, reader->error, "repeated key; it is also on line %d", earlier);
}

static berth_status read_entry(struct reader *reader, struct open_map *map, int depth)
{
    size_t end = reader->event.end_mark.index;
    struct doc *entry;

    if (reader->event.type != YAML_SCALAR_EVENT)
        return reject(reader, "a key must be plain text%s",
                      likely_cause(reader, (size_t)line_of(reader)).text);
    TRY(start_entry(reader, map, &entry));
    TRY(advance(reader));
    entry->bare = reader->event.start_mark.index == end;
    return read_value(reader, entry, depth + 1);
}

static berth_status read_map(struct reader *reader, struct doc *doc, int depth)
{
    struct arena_mark mark = arena_mark(&reader->scratch);
    struct open_map map = {.doc = doc};

    doc->type = DOC_MAP;
    for (int height = 0;; height = MAX(height, reader->extent.depth + 1)) {
        TRY(advance(reader));
        reader->extent.depth = height;
        if (reader->event.type == YAML_MAPPING_END_EVENT)
            break;
        TRY(read_entry(reader, &map, depth));
    }
    TRY(merge_all(reader, &map));
    arena_rewind(&reader->scratch, mark);
    return BERTH_OK;
}

static void read_scalar(struct reader *reader, struct doc *doc)
{
    const yaml_event_t *event = &reader->event;

    doc->type = DOC_SCALAR;
    doc->text = arena_substring(reader->arena, scalar_of(event), event->data.scalar.length);
    doc->bare = is_bare(event);
    doc->folded = doc->bare && event->start_mark.line != event->end_mark.line;
    reader->extent.bytes += event->data.scalar.length;
}

static berth_status check_extent(const struct reader *reader, int depth)
{
    const char *how = reader->anchor_count ? ", with its aliases expanded" : "";

    if (depth + reader->extent.depth > MAX_DOC_DEPTH)
        return reject(reader, "nested more than %d deep%s", MAX_DOC_DEPTH, how);
    if (reader->extent.values > MAX_DOC_VALUES)
        return reject(reader, "more than %d values%s", MAX_DOC_VALUES, how);
    if (reader->extent.bytes > MAX_DOC_BYTES)
        return reject(reader, "larger than %d MiB%s", MAX_DOC_MIB, how);
    return BERTH_OK;
}

static berth_status read_value(struct reader *reader, struct doc *doc, int depth)
{
    const char *anchor = arena_string(reader->arena, anchor_of(&reader->event));
    struct extent before = reader->extent;

    reader->extent.values++;
    reader->extent.depth = 0;
    TRY(check_extent(reader, depth));
    if (reader->event.type == YAML_ALIAS_EVENT)
        TRY(follow_alias(reader, doc));
    else if (reader->event.type == YAML_SEQUENCE_START_EVENT)
        TRY(read_list(reader, doc, depth));
    else if (reader->event.type == YAML_MAPPING_START_EVENT)
        TRY(read_map(reader, doc, depth));
    else if (!is_null(&reader->event))
        read_scalar(reader, doc);
    if (reader->arena->failed)
        return fail_memory(reader->error);
    TRY(check_extent(reader, depth));
    return anchor ? remember(reader, anchor, doc, before) : BERTH_OK;
}

static berth_status read_stream(struct reader *reader, const struct doc **result)
{
    struct doc *last = NULL;

    *result = NULL;
    do {
        TRY(advance(reader));
        if (reader->event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        struct doc *root = doc_add(reader->arena, NULL, DOC_NULL, NULL, NULL);
        if (!root)
            return fail_memory(reader->error);
        TRY(advance(reader));
        root->source = reader->source;
        root->line = line_of(reader);
        TRY(read_value(reader, root, 0));
        if (root->type == DOC_NULL)
            continue;
        if (last)
            last->next = root;
        else
            *result = root;
        last = root;
    } while (reader->event.type != YAML_STREAM_END_EVENT);
    if (!*result)
        return fail(reader->error, BERTH_INVALID, "%s: the file is empty but for comments", reader->source);
    return BERTH_OK;
}

/* A little valid JSON is not YAML to libyaml, such as surrogate pairs and a leading tab. */
static berth_status retry_as_json(const struct reader *reader, const struct doc **doc)
{
    const char *content = reader->content->data;
    const char *start = content + strspn(content, " \t\n");
    berth_error fault;
    json_auto_t *json = NULL;

    if (*start != '{' && *start != '[')
        return BERTH_INVALID;
    berth_status status = json_parse(reader->source, content, &json, &fault);
    if (status == BERTH_OK)
        return doc_from_json(reader->arena, reader->source, 0, json, doc, reader->error);
    /* Braces may hold YAML too, so its complaint stands, unless it is of a tab that JSON allows. */
    if (reader->error && (status != BERTH_INVALID || memchr(content, '\t', (size_t)(start - content))))
        *reader->error = fault;
    return status;
}

berth_status doc_parse_all(struct arena *arena, const char *source, const struct strbuf *content,
                           const struct doc **doc, berth_error *error)
{
    CLEANUP(reader_free)
    struct reader reader = {
        .arena = arena, .source = arena_string(arena, source), .content = content, .error = error};

    if (content->length > MAX_DOC_BYTES)
        return fail(error, BERTH_INVALID, "%s: larger than %d MiB, the limit for YAML and JSON", source,
                    MAX_DOC_MIB);
    if (!reader.source || !yaml_parser_initialize(&reader.parser))
        return fail_memory(error);
    yaml_parser_set_input_string(&reader.parser, (const unsigned char *)content->data, content->length);
    berth_status status = read_stream(&reader, doc);
    if (status == BERTH_INVALID && reader.parser.error != YAML_NO_ERROR)
        return retry_as_json(&reader, doc);
    return status;
}

berth_status doc_check_alone(const struct doc *doc, berth_error *error)
{
    return doc->next ? doc_fail(doc->next, error, "a second document; expected one in a file") : BERTH_OK;
}

berth_status doc_parse(struct arena *arena, const char *source, const char *content, const struct doc **doc,
                       berth_error *error)
{
    const struct strbuf borrowed = {.data = (char *)content, .length = strlen(content)};

    TRY(doc_parse_all(arena, source, &borrowed, doc, error));
    return doc_check_alone(*doc, error);
}
