#include "programs/kube/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "util/error.h"

void kube_log(const char *format, ...)
{
    berth_error line;
    va_list arguments;

    va_start(arguments, format);
    error_vwrite(&line, format, arguments);
    va_end(arguments);
    fprintf(stderr, "berth-kube: %s\n", line.message);
}
