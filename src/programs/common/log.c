#include "programs/common/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "util/error.h"

static const char *prefix = "berth";

void log_set_program(const char *program)
{
    prefix = program;
}

void log_line(const char *format, ...)
{
    berth_error line;
    va_list arguments;

    va_start(arguments, format);
    error_vwrite(&line, format, arguments);
    va_end(arguments);
    fprintf(stderr, "%s: %s\n", prefix, line.message);
}
