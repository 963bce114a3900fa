/* JSDL's POSIX, HPC Profile and SPMD applications, which share their children's names. */
#include <string.h>

#include "compat/jsdl/jsdl.h"
#include "util/doc/json.h"

enum child {
    EXECUTABLE,
    INPUT,
    OUTPUT,
    ERROR,
    DIRECTORY,
    ARGUMENT,
    ENVIRONMENT,
    WALL_TIME,
    MEMORY,
    PROCESSES,
    PER_HOST,
    THREADS,
    VARIATION,
    USER,
    GROUP
};

static const char *const children[] = {"Executable",       "Input",
                                       "Output",           "Error",
                                       "WorkingDirectory", "Argument",
                                       "Environment",      "WallTimeLimit",
                                       "MemoryLimit",      "NumberOfProcesses",
                                       "ProcessesPerHost", "ThreadsPerProcess",
                                       "SPMDVariation",    "UserName",
                                       "GroupName",        NULL};

static bool is_application_space(const char *space)
{
    static const char *const spaces[] = {"http://schemas.ggf.org/jsdl/2005/11/jsdl-posix",
                                         "http://schemas.ggf.org/jsdl/2006/07/jsdl-hpcpa",
                                         "http://schemas.ggf.org/jsdl/2006/07/jsdl-hpcp",
                                         "http://schemas.ogf.org/jsdl/2007/02/jsdl-spmd", NULL};

    return word_index(space, spaces) != NONE;
}

/* A nil count leaves it to the CPUs that are granted. */
static berth_status read_number(struct batch_reader *reader, const struct element *element, enum child child,
                                struct jsdl_size *size)
{
    int *counts[] = {&size->processes, &size->processes_per_host, &size->threads};
    const char *nil = element_attribute(element, "nil");
    bool is_nil = false;
    int64_t number;

    if (nil)
        TRY(jsdl_read_bool(reader, element, nil, &is_nil));
    if (is_nil)
        return BERTH_OK;
    if (!scan_whole(element->text, count_scan, &number) || number < 1 ||
        number > (child >= PROCESSES ? MAX_COUNT : MAX_SIZE))
        return reader_expected(reader, element_origin(element), "a whole number above 0");
    size->origin = element;
    if (child == WALL_TIME)
        json_put(&reader->document, "time", json_integer(number));
    else if (child == MEMORY)
        size->memory_limit = number;
    else
        *counts[child - PROCESSES] = (int)number;
    return BERTH_OK;
}

static berth_status read_child(struct batch_reader *reader, const struct element *element,
                               struct jsdl_size *size, const char **program, struct strings *arguments)
{
    struct batch *batch = reader->batch;
    const char **paths[] = {program, &batch->input, &batch->output, &batch->errors, &batch->dir};
    int child = word_index(element->name, children);
    const char *variable = element_attribute(element, "name");

    if (child != NONE && child != ARGUMENT && child != ENVIRONMENT && is_application_space(element->space))
        TRY(jsdl_check_single(reader, element));
    if (element_attribute(element, "filesystemName"))
        reader_cannot_run(reader, "filesystemName");
    if (!is_application_space(element->space) || child >= USER ||
        (child == NONE && strstr(element->name, "Limit")))
        reader_cannot_run(reader, element->name);
    else if (child == NONE)
        return reader_fail(reader, element_origin(element), "unknown element; %s",
                           word_advice(element->name, children, word_count(children)).text);
    else if (child <= DIRECTORY)
        *paths[child] = element->text;
    else if (child == ARGUMENT)
        strings_add(reader->arena, arguments, element->text);
    else if (child == ENVIRONMENT && (!variable || !*variable || strchr(variable, '=')))
        return reader_fail(reader, element_origin(element),
                           "expected the attribute name, with the name of a variable");
    else if (child == ENVIRONMENT)
        strings_add(reader->arena, &batch->environment,
                    arena_printf(reader->arena, "%s=%s", variable, element->text));
    else if (child == VARIATION)
        batch->starts_ranks = true;
    else
        return read_number(reader, element, (enum child)child, size);
    return BERTH_OK;
}

berth_status jsdl_read_application(struct batch_reader *reader, const struct element *application,
                                   struct jsdl_size *size)
{
    static const char *const kinds[] = {"POSIXApplication", "HPCProfileApplication", "SPMDApplication", NULL};
    struct strings arguments = {0};
    const char *program = NULL;
    bool found = false;

    element_foreach (kind, application) {
        if (strcmp(kind->space, JSDL_SPACE) == 0 &&
            word_index(kind->name, (const char *const[]){"ApplicationName", "ApplicationVersion",
                                                         "Description", NULL}) != NONE)
            continue;
        if (found || !is_application_space(kind->space) || word_index(kind->name, kinds) == NONE)
            return reader_fail(
                reader, element_origin(kind),
                "expected one POSIXApplication, HPCProfileApplication or SPMDApplication, in its namespace");
        found = true;
        element_foreach (child, kind)
            TRY(read_child(reader, child, size, &program, &arguments));
    }
    for (int i = NONE; program && i < arguments.count; i++)
        strings_add(reader->arena, &reader->batch->command, i == NONE ? program : arguments.item[i]);
    return BERTH_OK;
}
