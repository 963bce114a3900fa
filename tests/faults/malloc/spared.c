/*
 * Calls within which no allocation is made to fail. The linker
 * sends the library's calls here.
 */
#include <dirent.h>
#include <glob.h>
#include <jansson.h>

#include "heap.h"

#define SPARE(type, name, parameters, arguments)                                                             \
    type real_##name parameters __asm__("__real_" #name);                                                    \
    type spared_##name parameters __asm__("__wrap_" #name);                                                  \
    type spared_##name parameters                                                                            \
    {                                                                                                        \
        bool was_armed = heap_arm(false);                                                                    \
        type result = real_##name arguments;                                                                 \
                                                                                                             \
        heap_arm(was_armed);                                                                                 \
        return result;                                                                                       \
    }

/* It may drop a character or overrun its buffer. */
SPARE(json_t *, json_loadb, (const char *text, size_t length, size_t flags, json_error_t *fault),
      (text, length, flags, fault))

/* glibc's may free a block twice. */
SPARE(int, glob64, (const char *pattern, int flags, int (*on_error)(const char *, int), glob_t *found),
      (pattern, flags, on_error, found))

/* Callers to which a listing is only advice take a failure for an empty folder. */
SPARE(DIR *, opendir, (const char *path), (path))
