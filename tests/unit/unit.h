/* cmocka, after the headers that it needs, and a file to load things from. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* The library has a macro of this name, and cmocka's fail_msg() would expand to it. */
#undef fail
#define complain(...) (print_error(__VA_ARGS__), _fail(__FILE__, __LINE__))

#define TEST(name) static void name(__attribute__((unused)) void **state)
#define EACH(row, table)                                                                                     \
    for (const __typeof__((table)[0]) *row = table; row < (table) + sizeof(table) / sizeof *(table); row++)

struct temporary {
    char path[32];
};

/* A file in memory, which lasts as long as the test program. */
static inline struct temporary temporary_file(const char *content)
{
    struct temporary file;
    int descriptor = memfd_create("test", 0);

    assert_int_equal(write(descriptor, content, strlen(content)), strlen(content));
    snprintf(file.path, sizeof file.path, "/proc/self/fd/%d", descriptor);
    return file;
}
