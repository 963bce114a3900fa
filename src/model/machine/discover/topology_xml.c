#include "model/machine/discover/topology_xml.h"

#include <expat.h>
#include <stdio.h>
#include <stdlib.h>

#include "model/machine/discover/topology_sets.h"
#include "model/machine/machine.h"
#include "util/doc/syntax_hint.h"
#include "util/file.h"

enum {
    ROOT_DEPTH = 2, /* within <topology> */
    MAX_XML_DEPTH = 64,
    MAX_ELEMENTS = 500 * 1000,
    MAX_OBJECTS = 128 * 1024,
    MAX_ATTRIBUTES = 64,
    MAX_MATRICES = 64,
};

DEFINE_CLEANUP(XML_Parser, XML_ParserFree)

struct xml_check {
    XML_Parser parser;
    const char *source;
    int skipped_lines;
    struct strbuf *plain;
    struct idset node_ids;
    bool tag_is_open; /* until it is known whether the element is empty */
    int depth, elements, objects, cpus, nodes, devices, matrices;
    int children[MAX_XML_DEPTH + 1]; /* of each open element, those that are objects */
    struct object_sets *sets;        /* likewise; empty for an element that has none */
    berth_error disagreement;        /* the first among the sets, which is told if no limit is passed */
    berth_status status;
    berth_error *error;
};

static int current_line(const struct xml_check *check)
{
    return check->skipped_lines + (int)XML_GetCurrentLineNumber(check->parser);
}

__attribute__((format(printf, 2, 3))) static berth_status reject(const struct xml_check *check,
                                                                 const char *format, ...)
{
    berth_error complaint;
    va_list arguments;

    va_start(arguments, format);
    error_vwrite(&complaint, format, arguments);
    va_end(arguments);
    return fail(check->error, BERTH_INVALID, "%s:%d: %s", check->source, current_line(check),
                complaint.message);
}

static const char *attribute(const char **attributes, const char *name)
{
    for (; *attributes; attributes += 2)
        if (strcmp(attributes[0], name) == 0)
            return attributes[1];
    return NULL;
}

static berth_status count_one(const struct xml_check *check, int *count, int most, const char *things)
{
    return ++*count > most ? reject(check, "a machine has at most %d %s", most, things) : BERTH_OK;
}

static berth_status read_set(const struct xml_check *check, const char *name, const char *text,
                             struct idset *set)
{
    return hwloc_set_parse(text, set)
               ? BERTH_OK
               : reject(check, "expected a %s in hexadecimal, of numbers below %d; found \"%.40s\"", name,
                        MAX_IDS, text);
}

static berth_status check_sets(struct xml_check *check, const char *type, const char **attributes)
{
    static const char *const setless[] = {"Bridge", "PCIDev", "OSDev", "Misc", NULL};
    struct object_sets *own = &check->sets[check->depth];

    if (word_index(type, setless) != NONE && !attribute(attributes, "cpuset"))
        return BERTH_OK;
    /* Format 1 names no nodes on a machine that has only one. */
    bool has_nodes =
        attribute(attributes, set_names[SET_NODES]) || attribute(attributes, set_names[SET_ALL_NODES]);
    for (int i = 0; i < (has_nodes ? SETS : SET_NODES); i++) {
        const char *text = attribute(attributes, set_names[i]);

        if (!text)
            return reject(check, "this %s has no %s", type, set_names[i]);
        TRY(read_set(check, set_names[i], text, &own->set[i]));
    }
    own->shares_cpus = word_is(type, "NUMANode") || word_is(type, "MemCache") || word_is(type, "Misc");
    const char *fault = object_sets_attach(own, check->depth > ROOT_DEPTH ? own - 1 : NULL);
    if (fault && !*check->disagreement.message)
        error_write(&check->disagreement, "%s:%d: this %s %s", check->source, current_line(check), type,
                    fault);
    return BERTH_OK;
}

static berth_status check_object(struct xml_check *check, const char **attributes)
{
    const char *type = attribute(attributes, "type");
    const char *index = attribute(attributes, "os_index");
    int64_t id = 0;

    if (!type)
        return reject(check, "this object has no type");
    TRY(count_one(check, &check->objects, MAX_OBJECTS, "objects"));
    if (check->depth == ROOT_DEPTH &&
        (check->objects > 1 || !(word_is(type, "Machine") || word_is(type, "System"))))
        return reject(check, "expected one Machine around all other objects, found this %s", type);
    bool is_cpu = word_is(type, "PU");
    bool is_node = word_is(type, "NUMANode");
    if (is_cpu)
        TRY(count_one(check, &check->cpus, MAX_IDS, "CPUs"));
    if (is_node)
        TRY(count_one(check, &check->nodes, MAX_NODES, "nodes"));
    if (word_is(type, "PCIDev"))
        TRY(count_one(check, &check->devices, MAX_DEVICES, "devices"));
    if ((is_cpu || is_node) && !(index && scan_whole(index, number_scan, &id) && id < MAX_IDS))
        return reject(check, "%s numbers (os_index) must be below %d", is_cpu ? "CPU" : "node", MAX_IDS);
    if (is_node && idset_has(&check->node_ids, (int)id))
        return reject(check, "node %d is there twice", (int)id);
    if (is_node)
        idset_add(&check->node_ids, (int)id);
    /* hwloc walks all the earlier children to add one. */
    TRY(count_one(check, &check->children[check->depth - 1], MAX_DEVICES, "objects under one parent"));
    return check_sets(check, type, attributes);
}

/* hwloc makes room for a matrix before it reads one. */
static berth_status check_matrix(struct xml_check *check, const char *size)
{
    int64_t count;

    if (!scan_whole(size, number_scan, &count) || count > MAX_NODES)
        return reject(check, "a matrix of distances has at most %d rows", MAX_NODES);
    return count_one(check, &check->matrices, MAX_MATRICES, "matrices of distances");
}

/* hwloc takes the digits that a number starts with, so 64G would be 64 bytes. */
static berth_status check_amount(const struct xml_check *check, const char *element, const char *const *pair)
{
    bool is_amount = strcmp(element, "page_type") == 0
                         ? strcmp(pair[0], "size") == 0 || strcmp(pair[0], "count") == 0
                         : strcmp(pair[0], "local_memory") == 0;

    if (!is_amount || (*pair[1] && !pair[1][strspn(pair[1], "0123456789")]))
        return BERTH_OK;
    return reject(check, "%s: expected a number of digits only, found \"%s\"", pair[0], pair[1]);
}

static berth_status check_element(struct xml_check *check, const char *name, const char **attributes)
{
    struct idset unused;
    int count = 0;

    if (!check->depth && strcmp(name, "topology") != 0)
        return fail(check->error, BERTH_INVALID, "%s: XML, but not a topology from hwloc (lstopo --of xml)",
                    check->source);
    if (check->depth == MAX_XML_DEPTH)
        return reject(check, "nested more than %d deep", MAX_XML_DEPTH);
    check->children[++check->depth] = 0;
    check->sets[check->depth] = (struct object_sets){0};
    TRY(count_one(check, &check->elements, MAX_ELEMENTS, "XML elements"));
    for (const char **pair = attributes; *pair; pair += 2) {
        TRY(count_one(check, &count, MAX_ATTRIBUTES, "attributes in one element"));
        TRY(check_amount(check, name, pair));
        if (strstr(pair[0], "cpuset") || strstr(pair[0], "nodeset"))
            TRY(read_set(check, pair[0], pair[1], &unused));
        if (strcmp(pair[0], "nbobjs") == 0)
            TRY(check_matrix(check, pair[1]));
    }
    return strcmp(name, "object") == 0 ? check_object(check, attributes) : BERTH_OK;
}

static void add_escaped(struct strbuf *plain, const char *value)
{
    static const char special[] = "&<>\"\n\r\t";
    static const char *const escapes[] = {"&amp;", "&lt;", "&gt;", "&quot;", "&#10;", "&#13;", "&#9;"};

    while (*value) {
        size_t length = strcspn(value, special);

        strbuf_append(plain, value, length);
        value += length;
        if (*value)
            strbuf_add(plain, escapes[strchr(special, *value++) - special]);
    }
}

static void close_tag(struct xml_check *check)
{
    strbuf_add(check->plain, check->tag_is_open ? ">" : "");
    check->tag_is_open = false;
}

static void add_attribute(struct strbuf *plain, const char *name, const char *value)
{
    strbuf_add(plain, " ");
    strbuf_add(plain, name);
    strbuf_add(plain, "=\"");
    add_escaped(plain, value);
    strbuf_add(plain, "\"");
}

static void start_element(void *context, const char *name, const char **attributes)
{
    struct xml_check *check = context;
    /* hwloc has to know an object's type before the rest, and some tools sort attributes. */
    const char *type = attribute(attributes, "type");

    if (check->status == BERTH_OK)
        check->status = check_element(check, name, attributes);
    if (check->status != BERTH_OK) {
        XML_StopParser(check->parser, XML_FALSE);
        return;
    }
    close_tag(check);
    strbuf_add(check->plain, "<");
    strbuf_add(check->plain, name);
    if (type)
        add_attribute(check->plain, "type", type);
    for (; *attributes; attributes += 2)
        if (attributes[1] != type)
            add_attribute(check->plain, attributes[0], attributes[1]);
    check->tag_is_open = true;
}

static void end_element(void *context, const char *name)
{
    struct xml_check *check = context;

    if (check->tag_is_open)
        strbuf_add(check->plain, "/>");
    else
        strbuf_printf(check->plain, "</%s>", name);
    check->tag_is_open = false;
    check->depth--;
}

/* hwloc counts the bytes of an element's text, and resolves no entities in it. */
static void add_text(void *context, const char *bytes, int length)
{
    struct xml_check *check = context;

    close_tag(check);
    size_t start = check->plain->length;
    strbuf_append(check->plain, bytes, (size_t)length);
    for (size_t i = start; i < check->plain->length; i++)
        if (check->plain->data[i] == '<' || check->plain->data[i] == '&')
            check->plain->data[i] = '?';
}

static void start_doctype(void *context, const char *name, const char *system, const char *public,
                          int has_subset)
{
    struct xml_check *check = context;

    (void)name, (void)system, (void)public;
    if (has_subset) {
        check->status = reject(check, "a DOCTYPE may declare nothing, since berth expands no entities");
        XML_StopParser(check->parser, XML_FALSE);
    }
}

static bool ends_early(enum XML_Error fault)
{
    return fault == XML_ERROR_NO_ELEMENTS || fault == XML_ERROR_UNCLOSED_TOKEN ||
           fault == XML_ERROR_PARTIAL_CHAR;
}

static berth_status parse(struct xml_check *check, const char *start, size_t length)
{
    XML_SetUserData(check->parser, check);
    XML_SetElementHandler(check->parser, start_element, end_element);
    XML_SetCharacterDataHandler(check->parser, add_text);
    XML_SetStartDoctypeDeclHandler(check->parser, start_doctype);
    strbuf_add(check->plain,
               "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<!DOCTYPE topology SYSTEM \"hwloc2.dtd\">\n");
    bool parsed = XML_Parse(check->parser, start, (int)length, XML_TRUE) == XML_STATUS_OK;
    enum XML_Error fault = XML_GetErrorCode(check->parser);
    TRY(check->status);
    if (check->plain->failed || fault == XML_ERROR_NO_MEMORY)
        return fail_memory(check->error);
    if (check->depth && ends_early(fault))
        return fail(check->error, BERTH_INVALID, "%s: the XML is cut short: it has no </topology>",
                    check->source);
    if (!parsed)
        return reject(
            check, "not valid XML: %s%s", XML_ErrorString(fault),
            syntax_hint_in_next_character(start + MAX(XML_GetCurrentByteIndex(check->parser), 0)).text);
    if (*check->disagreement.message)
        return fail(check->error, BERTH_INVALID, "%s", check->disagreement.message);
    return check->cpus ? BERTH_OK : reject(check, "the machine has no CPUs");
}

berth_status topology_xml_check(const char *source, const struct strbuf *content, struct strbuf *plain,
                                berth_error *error)
{
    /*
     * With an encoding named, Expat goes by the bytes and not by the declaration, which a shell leaves
     * as it is when it saves as UTF-16.
     */
    CLEANUP(XML_ParserFreep) XML_Parser parser = XML_ParserCreate("UTF-8");
    CLEANUP(freep) struct object_sets *sets = calloc(MAX_XML_DEPTH + 1, sizeof *sets);
    struct xml_check check = {
        .parser = parser, .source = source, .plain = plain, .sets = sets, .error = error};
    size_t start = file_xml_start(content, &check.skipped_lines);

    return parser && sets ? parse(&check, content->data + start, content->length - start)
                          : fail_memory(error);
}
