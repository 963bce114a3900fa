/* JSDL 1.0. Elements are known by their namespace, and may come in any order. */
#include "compat/jsdl/jsdl.h"

#include <ctype.h>
#include <string.h>

#include "util/doc/json.h"

#define BERTH_SPACE "urn:berth:jsdl:1"

static bool is_core(const struct element *element, const char *name)
{
    return strcmp(element->space, JSDL_SPACE) == 0 && word_is(element->name, name);
}

berth_status jsdl_check_single(const struct batch_reader *reader, const struct element *element)
{
    for (const struct element *other = element->next; other; other = other->next)
        if (word_is(other->name, element->name) && strcmp(other->space, element->space) == 0)
            return reader_fail(reader, element_origin(other), "is given twice");
    return BERTH_OK;
}

/* The text of the descendant with this name, or "". */
static const char *text_within(const struct element *element, const char *name)
{
    if (is_core(element, name))
        return element->text;
    element_foreach (child, element) {
        const char *text = text_within(child, name);

        if (*text)
            return text;
    }
    return "";
}

/* HostHas is --host-has, and so on. */
static berth_status read_extension(const struct batch_reader *reader, const struct element *element)
{
    CLEANUP(strbuf_free) struct strbuf flag = {0};
    struct words words = {0};

    strbuf_add(&flag, "-");
    for (const char *letter = element->name; *letter; letter++)
        strbuf_printf(&flag, "%s%c", letter == element->name || isupper((unsigned char)*letter) ? "-" : "",
                      tolower((unsigned char)*letter));
    strbuf_printf(&flag, "=%s", element->text);
    words_add(reader->arena, &words, strbuf_string(&flag), element->line);
    reader->arena->failed |= flag.failed;
    return directives_apply(reader, &words);
}

static berth_status read_candidates(struct batch_reader *reader, const struct element *element)
{
    json_t *names = json_array();
    berth_status status =
        element->first ? BERTH_OK
                       : reader_fail(reader, element_origin(element), "expected at least one HostName");

    element_foreach (host, element) {
        if (!is_core(host, "HostName") || !word_is_name(host->text) || strpbrk(host->text, ",*?["))
            status = reader_expected(reader, element_origin(host), "a HostName with the name of one host");
        json_push(&names, json_word(host->text));
    }
    json_put_in(&reader->document, "host-has", "name", names);
    return status;
}

static berth_status read_selection(struct batch_reader *reader, const struct element *element)
{
    const char *arch = text_within(element, "CPUArchitectureName");
    const char *system = text_within(element, "OperatingSystemName");
    bool exclusive;

    if (is_core(element, "CandidateHosts"))
        return read_candidates(reader, element);
    if (is_core(element, "ExclusiveExecution")) {
        TRY(jsdl_read_bool(reader, element, element->text, &exclusive));
        json_put(&reader->document, "exclusive", json_string(exclusive ? "host" : "none"));
    } else if (is_core(element, "CPUArchitecture") && *arch) {
        /* JSDL's x86 is the family. */
        json_put_in(&reader->document, "host-has", "arch",
                    json_word(word_is(arch, "x86") || word_is(arch, "x86_32") ? "x86_64,i686" : arch));
    } else if (is_core(element, "FileSystem")) {
        reader_cannot_run(reader, element->name);
    } else if (!is_core(element, "OperatingSystem") || (*system && !word_is(system, "linux")) ||
               *text_within(element, "OperatingSystemVersion")) {
        return reader_fail(reader, element_origin(element),
                           "would bear on the choice of hosts, and is not supported");
    }
    return BERTH_OK;
}

static berth_status read_resources(struct batch_reader *reader, const struct element *resources,
                                   struct jsdl_size *size)
{
    static const char *const names[] = {"IndividualCPUCount",  "TotalCPUCount",
                                        "TotalResourceCount",  "IndividualPhysicalMemory",
                                        "TotalPhysicalMemory", "IndividualCPUTime",
                                        "TotalCPUTime",        "IndividualVirtualMemory",
                                        "TotalVirtualMemory",  NULL};

    element_foreach (element, resources) {
        if (is_core(element, "CandidateHosts") || is_core(element, "ExclusiveExecution") ||
            is_core(element, "CPUArchitecture"))
            TRY(jsdl_check_single(reader, element));
        int amount = strcmp(element->space, JSDL_SPACE) == 0 ? word_index(element->name, names) : NONE;

        if (strcmp(element->space, BERTH_SPACE) == 0) {
            TRY(read_extension(reader, element));
        } else if (amount == NONE) {
            TRY(read_selection(reader, element));
        } else if (amount >= AMOUNTS) {
            reader_ignore(reader, element_origin(element));
        } else if (size->amounts[amount].count) {
            return reader_fail(reader, element_origin(element), "is given twice");
        } else {
            TRY(jsdl_read_range(reader, size->origin = element, amount < EACH_MEMORY,
                                &size->amounts[amount]));
        }
    }
    return BERTH_OK;
}

static berth_status read_description(struct batch_reader *reader, const struct element *description)
{
    struct jsdl_size size = {.origin = description};
    struct batch *batch = reader->batch;

    element_foreach (part, description) {
        if (is_core(part, "JobIdentification") || is_core(part, "Application"))
            TRY(jsdl_check_single(reader, part));
        if (is_core(part, "JobIdentification")) {
            batch->name = *text_within(part, "JobName") ? text_within(part, "JobName") : NULL;
            batch->account = *text_within(part, "JobProject") ? text_within(part, "JobProject") : NULL;
        } else if (is_core(part, "Application")) {
            TRY(jsdl_read_application(reader, part, &size));
        } else if (is_core(part, "Resources")) {
            TRY(read_resources(reader, part, &size));
        } else if (strcmp(part->space, BERTH_SPACE) == 0) {
            TRY(read_extension(reader, part));
        } else if (is_core(part, "DataStaging") || strcmp(part->space, JSDL_SPACE) != 0) {
            reader_cannot_run(reader, part->name);
        } else {
            return reader_fail(reader, element_origin(part),
                               "expected JobIdentification, Application, Resources or DataStaging");
        }
    }
    return jsdl_put_size(reader, &size);
}

berth_status read_jsdl(struct batch_reader *reader, const struct strbuf *content)
{
    const struct element *root;

    TRY(xml_parse(reader->arena, reader_source(reader), content, &root, reader->error));
    if (!is_core(root, "JobDefinition"))
        return reader_fail(reader, element_origin(root),
                           "expected JSDL: a JobDefinition in the namespace " JSDL_SPACE);
    element_foreach (part, root)
        if (!is_core(part, "JobDescription") || part != root->first)
            return reader_fail(reader, element_origin(part),
                               "is not supported; expected one JobDescription, and nothing beside it");
    if (!root->first)
        return reader_fail(reader, element_origin(root), "expected a JobDescription");
    return read_description(reader, root->first);
}
