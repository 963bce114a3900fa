/*
 * The one way to release what a function holds: a variable is declared with its destructor, which runs when
 * the variable goes out of scope. So any return, TRY() included, is safe.
 *
 *     CLEANUP(arena_free) struct arena scratch = {0};
 *     CLEANUP(closep) int descriptor = open(path, O_RDONLY);
 *     json_auto_t *json = json_object();      Jansson brings its own
 *
 * Such a variable is always initialised where it is declared. TAKE() hands its value on instead.
 */
#pragma once

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define CLEANUP(destructor) __attribute__((cleanup(destructor)))

/* Defines NAMEp, for a variable that holds what NAME() frees. It leaves errno alone. */
#define DEFINE_CLEANUP(type, name)                                                                           \
    static inline void name##p(type *variable)                                                               \
    {                                                                                                        \
        int cause = errno;                                                                                   \
        if (*variable)                                                                                       \
            name(*variable);                                                                                 \
        errno = cause;                                                                                       \
    }

/* The value of a pointer variable, which becomes NULL. */
#define TAKE(pointer)                                                                                        \
    __extension__({                                                                                          \
        __typeof__(pointer) taken = (pointer);                                                               \
        (pointer) = NULL;                                                                                    \
        taken;                                                                                               \
    })

/* For any pointer from malloc(). */
static inline void freep(void *variable)
{
    free(*(void **)variable);
}

/* For a descriptor, or -1. It leaves errno alone. */
static inline void closep(const int *descriptor)
{
    int cause = errno;

    if (*descriptor >= 0)
        close(*descriptor);
    errno = cause;
}

/* The value of a descriptor variable, which becomes -1. */
static inline int take_descriptor(int *descriptor)
{
    int taken = *descriptor;

    *descriptor = -1;
    return taken;
}
