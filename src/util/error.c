#include "util/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "util/word.h"

__attribute__((format(printf, 3, 0))) static void compose(berth_error *error, int cause, const char *format,
                                                          va_list arguments)
{
    char raw[sizeof error->message];
    char buffer[128];

    if (!error)
        return;
    vsnprintf(raw, sizeof raw, format, arguments);
    if (cause) {
        size_t length = strlen(raw);
        snprintf(raw + length, sizeof raw - length, ": %s", strerror_r(cause, buffer, sizeof buffer));
    }
    word_escape(raw, error->message, sizeof error->message);
}

void error_vwrite(berth_error *error, const char *format, va_list arguments)
{
    compose(error, 0, format, arguments);
}

void error_write(berth_error *error, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    compose(error, 0, format, arguments);
    va_end(arguments);
}

void error_write_errno(berth_error *error, const char *format, ...)
{
    int cause = errno;
    va_list arguments;

    va_start(arguments, format);
    compose(error, cause, format, arguments);
    va_end(arguments);
}

berth_status berth_error_set(berth_error *error, berth_status status, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    compose(error, 0, format, arguments);
    va_end(arguments);
    return status;
}
