/* Reporting a failure, and passing one up. */
#pragma once

#include <berth/berth.h>
#include <stdarg.h>

#include "util/cleanup.h"

void error_write(berth_error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

void error_vwrite(berth_error *error, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));

/* Appends the text of errno to the message. */
void error_write_errno(berth_error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Macros, so that static analysis sees which status comes back. */
#define fail(error, status, ...) (error_write(error, __VA_ARGS__), (berth_status)(status))
#define fail_errno(error, status, ...) (error_write_errno(error, __VA_ARGS__), (berth_status)(status))
#define fail_memory(error) fail(error, BERTH_NO_MEMORY, "out of memory")

#define TRY(call)                                                                                            \
    do {                                                                                                     \
        berth_status tried = (call);                                                                         \
        if (tried != BERTH_OK)                                                                               \
            return tried;                                                                                    \
    } while (0)
