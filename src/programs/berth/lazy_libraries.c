/*
 * Loads hwloc, Expat, libyaml and SQLite when the command first calls them. A plain run has its topology from
 * the cache and reads no document, and a client of berthd opens no database.
 *
 * Each function here stands in for the library's own, and the compiler checks it against the header. One that
 * is missing here makes the linker load its library at the start, as for any program.
 */
#include <dlfcn.h>
#include <errno.h>
#include <expat.h>
#include <hwloc.h>
#include <sqlite3.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>
#include <yaml.h>

#include "programs/common/log.h"

struct library {
    const char *name;
    void *handle;
};

static struct library expat = {"libexpat.so.1", NULL};
static struct library hwloc = {"libhwloc.so.15", NULL};
static struct library sqlite = {"libsqlite3.so.0", NULL};
static struct library yaml = {"libyaml-0.so.2", NULL};

static void *look_up(struct library *library, const char *function)
{
    /* The first call may be one that asks why another has failed. */
    int cause = errno;

    if (!library->handle)
        library->handle = dlopen(library->name, RTLD_LAZY | RTLD_GLOBAL);
    /* As the linker would, so that a preloaded library comes first. */
    void *found = library->handle ? dlsym(RTLD_NEXT, function) : NULL;
    if (!found) {
        log_line("cannot load %s: %s", library->name, dlerror());
        fflush(stdout);
        _exit(EXIT_FAILURE);
    }
    errno = cause;
    return found;
}

/* From a list of up to eight types: a list of parameters, or of the arguments that pass them on. */
#define EACH_1(form, type) form(type, arg1)
#define EACH_2(form, type, ...) form(type, arg2), EACH_1(form, __VA_ARGS__)
#define EACH_3(form, type, ...) form(type, arg3), EACH_2(form, __VA_ARGS__)
#define EACH_4(form, type, ...) form(type, arg4), EACH_3(form, __VA_ARGS__)
#define EACH_5(form, type, ...) form(type, arg5), EACH_4(form, __VA_ARGS__)
#define EACH_6(form, type, ...) form(type, arg6), EACH_5(form, __VA_ARGS__)
#define EACH_7(form, type, ...) form(type, arg7), EACH_6(form, __VA_ARGS__)
#define EACH_8(form, type, ...) form(type, arg8), EACH_7(form, __VA_ARGS__)
#define NINTH(a, b, c, d, e, f, g, h, ninth, ...) ninth
#define EACH(form, ...)                                                                                      \
    NINTH(__VA_ARGS__, EACH_8, EACH_7, EACH_6, EACH_5, EACH_4, EACH_3, EACH_2, EACH_1, none)                 \
    (form, __VA_ARGS__)
#define PARAMETER(type, name) type name
#define ARGUMENT(type, name) name

#define FIND_REAL(library, name)                                                                             \
    static __typeof__(name) *real;                                                                           \
    if (!real)                                                                                               \
    real = look_up(&(library), #name)

#define FUNCTION(library, type, name, ...)                                                                   \
    type name(EACH (PARAMETER, __VA_ARGS__))                                                                 \
    {                                                                                                        \
        FIND_REAL(library, name);                                                                            \
        return real(EACH (ARGUMENT, __VA_ARGS__));                                                           \
    }

#define PROCEDURE(library, name, ...)                                                                        \
    void name(EACH (PARAMETER, __VA_ARGS__))                                                                 \
    {                                                                                                        \
        FIND_REAL(library, name);                                                                            \
        real(EACH (ARGUMENT, __VA_ARGS__));                                                                  \
    }

typedef void sql_function(sqlite3_context *, int, sqlite3_value **);
typedef void sql_final(sqlite3_context *);
typedef int sql_log_hook(void *, sqlite3 *, const char *, int);

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the macros number them
FUNCTION(expat, const XML_LChar *, XML_ErrorString, enum XML_Error)
FUNCTION(expat, XML_Index, XML_GetCurrentByteIndex, XML_Parser)
FUNCTION(expat, XML_Size, XML_GetCurrentLineNumber, XML_Parser)
FUNCTION(expat, enum XML_Error, XML_GetErrorCode, XML_Parser)
FUNCTION(expat, enum XML_Status, XML_Parse, XML_Parser, const char *, int, int)
FUNCTION(expat, XML_Parser, XML_ParserCreate, const XML_Char *)
FUNCTION(expat, XML_Parser, XML_ParserCreateNS, const XML_Char *, XML_Char)
PROCEDURE(expat, XML_ParserFree, XML_Parser)
PROCEDURE(expat, XML_SetCharacterDataHandler, XML_Parser, XML_CharacterDataHandler)
PROCEDURE(expat, XML_SetElementHandler, XML_Parser, XML_StartElementHandler, XML_EndElementHandler)
PROCEDURE(expat, XML_SetStartDoctypeDeclHandler, XML_Parser, XML_StartDoctypeDeclHandler)
PROCEDURE(expat, XML_SetUserData, XML_Parser, void *)
FUNCTION(expat, enum XML_Status, XML_StopParser, XML_Parser, XML_Bool)

FUNCTION(hwloc, int, hwloc_bitmap_first, hwloc_const_bitmap_t)
FUNCTION(hwloc, int, hwloc_bitmap_isequal, hwloc_const_bitmap_t, hwloc_const_bitmap_t)
FUNCTION(hwloc, int, hwloc_bitmap_isset, hwloc_const_bitmap_t, unsigned)
FUNCTION(hwloc, int, hwloc_bitmap_next, hwloc_const_bitmap_t, int)
FUNCTION(hwloc, int, hwloc_bitmap_weight, hwloc_const_bitmap_t)
FUNCTION(hwloc, int, hwloc_cpukinds_get_by_cpuset, hwloc_topology_t, hwloc_const_bitmap_t, unsigned long)
FUNCTION(hwloc, int, hwloc_cpukinds_get_info, hwloc_topology_t, unsigned, hwloc_bitmap_t, int *, unsigned *,
         struct hwloc_info_s **, unsigned long)
FUNCTION(hwloc, int, hwloc_cpukinds_get_nr, hwloc_topology_t, unsigned long)
FUNCTION(hwloc, int, hwloc_distances_get_by_name, hwloc_topology_t, const char *, unsigned *,
         struct hwloc_distances_s **, unsigned long)
FUNCTION(hwloc, int, hwloc_distances_get_by_type, hwloc_topology_t, hwloc_obj_type_t, unsigned *,
         struct hwloc_distances_s **, unsigned long, unsigned long)
PROCEDURE(hwloc, hwloc_distances_release, hwloc_topology_t, struct hwloc_distances_s *)
FUNCTION(hwloc, unsigned, hwloc_get_nbobjs_by_depth, hwloc_topology_t, int)
FUNCTION(hwloc, hwloc_obj_t, hwloc_get_obj_by_depth, hwloc_topology_t, int, unsigned)
FUNCTION(hwloc, int, hwloc_get_type_depth, hwloc_topology_t, hwloc_obj_type_t)
PROCEDURE(hwloc, hwloc_topology_destroy, hwloc_topology_t)
FUNCTION(hwloc, hwloc_const_cpuset_t, hwloc_topology_get_allowed_cpuset, hwloc_topology_t)
FUNCTION(hwloc, hwloc_const_nodeset_t, hwloc_topology_get_allowed_nodeset, hwloc_topology_t)
FUNCTION(hwloc, int, hwloc_topology_init, hwloc_topology_t *)
FUNCTION(hwloc, int, hwloc_topology_load, hwloc_topology_t)
FUNCTION(hwloc, int, hwloc_topology_set_components, hwloc_topology_t, unsigned long, const char *)
FUNCTION(hwloc, int, hwloc_topology_set_flags, hwloc_topology_t, unsigned long)
FUNCTION(hwloc, int, hwloc_topology_set_io_types_filter, hwloc_topology_t, enum hwloc_type_filter_e)
FUNCTION(hwloc, int, hwloc_topology_set_xmlbuffer, hwloc_topology_t, const char *, int)

FUNCTION(sqlite, int, sqlite3_bind_parameter_count, sqlite3_stmt *)
FUNCTION(sqlite, int, sqlite3_bind_text, sqlite3_stmt *, int, const char *, int, sqlite3_destructor_type)
FUNCTION(sqlite, int, sqlite3_busy_timeout, sqlite3 *, int)
FUNCTION(sqlite, int, sqlite3_changes, sqlite3 *)
FUNCTION(sqlite, int, sqlite3_close, sqlite3 *)
FUNCTION(sqlite, int, sqlite3_column_count, sqlite3_stmt *)
FUNCTION(sqlite, int, sqlite3_column_int, sqlite3_stmt *, int)
FUNCTION(sqlite, sqlite3_int64, sqlite3_column_int64, sqlite3_stmt *, int)
FUNCTION(sqlite, const unsigned char *, sqlite3_column_text, sqlite3_stmt *, int)
FUNCTION(sqlite, int, sqlite3_column_type, sqlite3_stmt *, int)
FUNCTION(sqlite, int, sqlite3_create_function, sqlite3 *, const char *, int, int, void *, sql_function *,
         sql_function *, sql_final *)
FUNCTION(sqlite, int, sqlite3_db_readonly, sqlite3 *, const char *)
FUNCTION(sqlite, const char *, sqlite3_errmsg, sqlite3 *)
FUNCTION(sqlite, int, sqlite3_exec, sqlite3 *, const char *, sqlite3_callback, void *, char **)
FUNCTION(sqlite, int, sqlite3_extended_errcode, sqlite3 *)
FUNCTION(sqlite, int, sqlite3_finalize, sqlite3_stmt *)
FUNCTION(sqlite, int, sqlite3_get_autocommit, sqlite3 *)
FUNCTION(sqlite, sqlite3_int64, sqlite3_last_insert_rowid, sqlite3 *)
FUNCTION(sqlite, int, sqlite3_open_v2, const char *, sqlite3 **, int, const char *)
FUNCTION(sqlite, int, sqlite3_prepare_v2, sqlite3 *, const char *, int, sqlite3_stmt **, const char **)
FUNCTION(sqlite, int, sqlite3_reset, sqlite3_stmt *)
PROCEDURE(sqlite, sqlite3_result_error_nomem, sqlite3_context *)
PROCEDURE(sqlite, sqlite3_result_int64, sqlite3_context *, sqlite3_int64)
FUNCTION(sqlite, int, sqlite3_step, sqlite3_stmt *)
FUNCTION(sqlite, int, sqlite3_system_errno, sqlite3 *)
FUNCTION(sqlite, int, sqlite3_value_bytes, sqlite3_value *)
FUNCTION(sqlite, const unsigned char *, sqlite3_value_text, sqlite3_value *)
FUNCTION(sqlite, int, sqlite3_value_type, sqlite3_value *)
FUNCTION(sqlite, int, sqlite3_wal_checkpoint_v2, sqlite3 *, const char *, int, int *, int *)
FUNCTION(sqlite, void *, sqlite3_wal_hook, sqlite3 *, sql_log_hook *, void *)

FUNCTION(yaml, int, yaml_document_add_mapping, yaml_document_t *, const yaml_char_t *, yaml_mapping_style_t)
FUNCTION(yaml, int, yaml_document_add_scalar, yaml_document_t *, const yaml_char_t *, const yaml_char_t *,
         int, yaml_scalar_style_t)
FUNCTION(yaml, int, yaml_document_add_sequence, yaml_document_t *, const yaml_char_t *, yaml_sequence_style_t)
FUNCTION(yaml, int, yaml_document_append_mapping_pair, yaml_document_t *, int, int, int)
FUNCTION(yaml, int, yaml_document_append_sequence_item, yaml_document_t *, int, int)
PROCEDURE(yaml, yaml_document_delete, yaml_document_t *)
FUNCTION(yaml, int, yaml_document_initialize, yaml_document_t *, yaml_version_directive_t *,
         yaml_tag_directive_t *, yaml_tag_directive_t *, int, int)
PROCEDURE(yaml, yaml_emitter_delete, yaml_emitter_t *)
FUNCTION(yaml, int, yaml_emitter_dump, yaml_emitter_t *, yaml_document_t *)
FUNCTION(yaml, int, yaml_emitter_flush, yaml_emitter_t *)
FUNCTION(yaml, int, yaml_emitter_initialize, yaml_emitter_t *)
FUNCTION(yaml, int, yaml_emitter_open, yaml_emitter_t *)
PROCEDURE(yaml, yaml_emitter_set_output, yaml_emitter_t *, yaml_write_handler_t *, void *)
PROCEDURE(yaml, yaml_emitter_set_unicode, yaml_emitter_t *, int)
PROCEDURE(yaml, yaml_emitter_set_width, yaml_emitter_t *, int)
PROCEDURE(yaml, yaml_event_delete, yaml_event_t *)
PROCEDURE(yaml, yaml_parser_delete, yaml_parser_t *)
FUNCTION(yaml, int, yaml_parser_initialize, yaml_parser_t *)
FUNCTION(yaml, int, yaml_parser_parse, yaml_parser_t *, yaml_event_t *)
PROCEDURE(yaml, yaml_parser_set_input_string, yaml_parser_t *, const unsigned char *, size_t)

// NOLINTEND(readability-inconsistent-declaration-parameter-name)

/* Only for the options that are switches, which is all that berth sets. */
int sqlite3_db_config(sqlite3 *db, int op, ...)
{
    va_list arguments;

    FIND_REAL(sqlite, sqlite3_db_config);
    va_start(arguments, op);
    int value = va_arg(arguments, int);
    int *result = va_arg(arguments, int *);
    va_end(arguments);
    return real(db, op, value, result);
}
