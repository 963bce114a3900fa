#include "util/doc/xml.h"

#include <expat.h>
#include <stdio.h>
#include <string.h>

#include "util/doc/doc.h"
#include "util/doc/syntax_hint.h"
#include "util/file.h"
#include "util/numbers.h"
#include "util/strbuf.h"

/* It cannot occur in a name or a URI. */
#define SEPARATOR ' '

enum { MAX_ELEMENTS = 100 * 1000, MAX_SIZE_MIB = 8 };

struct builder {
    XML_Parser parser;
    struct arena *arena;
    struct element *root, *open;
    struct strbuf text;
    int depth, count;
    int skipped; /* blank lines before the first tag, which Expat would refuse */
    const char *complaint;
};

static void builder_free(struct builder *builder)
{
    XML_ParserFree(builder->parser);
    strbuf_free(&builder->text);
}

static void stop(struct builder *builder, const char *complaint)
{
    builder->complaint = builder->complaint ? builder->complaint : complaint;
    XML_StopParser(builder->parser, XML_FALSE);
}

static int current_line(const struct builder *builder)
{
    return builder->skipped + (int)XML_GetCurrentLineNumber(builder->parser);
}

static const char *local_name(const char *name)
{
    return strrchr(name, SEPARATOR) ? strrchr(name, SEPARATOR) + 1 : name;
}

static void start_element(void *context, const char *name, const char **attributes)
{
    struct builder *builder = context;
    struct arena *arena = builder->arena;
    struct element *element = arena_new(arena, struct element);
    const char *local = local_name(name);

    if (!element || ++builder->depth > MAX_DOC_DEPTH || ++builder->count > MAX_ELEMENTS) {
        stop(builder, builder->count > MAX_ELEMENTS
                          ? arena_printf(arena, "more than %d elements", MAX_ELEMENTS)
                          : arena_printf(arena, "elements are nested more than %d deep", MAX_DOC_DEPTH));
        return;
    }
    element->space = arena_substring(arena, name, local == name ? 0 : (size_t)(local - name - 1));
    element->name = arena_string(arena, local);
    element->line = current_line(builder);
    for (; *attributes; attributes += 2) {
        strings_add(arena, &element->attributes, local_name(attributes[0]));
        strings_add(arena, &element->attributes, attributes[1]);
    }
    struct element *parent = element->parent = builder->open;
    if (parent) {
        *(parent->last ? &parent->last->next : &parent->first) = element;
        parent->last = element;
    } else {
        builder->root = element;
    }
    builder->open = element;
    strbuf_clear(&builder->text);
}

static void end_element(void *context, const char *name)
{
    struct builder *builder = context;
    char *text = arena_string(builder->arena, strbuf_string(&builder->text));

    (void)name;
    if (builder->complaint || builder->arena->failed)
        return;
    builder->open->text = word_trim(text);
    builder->open = builder->open->parent;
    builder->depth--;
    strbuf_clear(&builder->text);
}

static void add_text(void *context, const char *bytes, int length)
{
    strbuf_append(&((struct builder *)context)->text, bytes, (size_t)length);
}

static void start_doctype(void *context, const char *name, const char *system, const char *public,
                          int has_subset)
{
    (void)name, (void)system, (void)public, (void)has_subset;
    stop(context, "a DOCTYPE is not allowed, since berth expands no entities");
}

static berth_status explain(const struct builder *builder, const char *source, const char *start,
                            berth_error *error)
{
    const char *at = start + MAX(XML_GetCurrentByteIndex(builder->parser), 0);

    if (builder->complaint)
        return fail(error, BERTH_INVALID, "%s:%d: %s", source, current_line(builder), builder->complaint);
    struct shortstr advice = syntax_hint_in_next_character(at);
    if (!*advice.text && (unsigned char)*at >= 0x80)
        advice = (struct shortstr){" (is the file in the encoding that it declares, or else in UTF-8?)"};
    return fail(error, BERTH_INVALID, "%s:%d: not valid XML: %s%s", source, current_line(builder),
                XML_ErrorString(XML_GetErrorCode(builder->parser)), advice.text);
}

berth_status xml_parse(struct arena *arena, const char *source, const struct strbuf *content,
                       const struct element **root, berth_error *error)
{
    CLEANUP(builder_free) struct builder builder = {.arena = arena};
    size_t offset = file_xml_start(content, &builder.skipped);
    const char *start = content->data + offset;
    size_t length = content->length - offset;

    if (length > (size_t)MAX_SIZE_MIB << 20)
        return fail(error, BERTH_INVALID, "%s: larger than %d MiB", source, MAX_SIZE_MIB);
    builder.parser = XML_ParserCreateNS(NULL, SEPARATOR);
    if (!builder.parser)
        return fail_memory(error);
    XML_SetUserData(builder.parser, &builder);
    XML_SetElementHandler(builder.parser, start_element, end_element);
    XML_SetCharacterDataHandler(builder.parser, add_text);
    XML_SetStartDoctypeDeclHandler(builder.parser, start_doctype);
    bool parsed = XML_Parse(builder.parser, start, (int)length, XML_TRUE) == XML_STATUS_OK;
    if (arena->failed || builder.text.failed || XML_GetErrorCode(builder.parser) == XML_ERROR_NO_MEMORY)
        return fail_memory(error);
    *root = builder.root;
    return parsed ? BERTH_OK : explain(&builder, source, start, error);
}

const char *element_attribute(const struct element *element, const char *name)
{
    for (int i = 0; i + 1 < element->attributes.count; i += 2)
        if (strcmp(element->attributes.item[i], name) == 0)
            return element->attributes.item[i + 1];
    return NULL;
}
