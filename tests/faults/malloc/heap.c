#include "heap.h"

#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/numbers.h"

/* The sanitizer calls malloc() before it is ready to check anything. */
#define UNCHECKED __attribute__((no_sanitize("address", "undefined")))
#define WEAK(name) __asm__(name) __attribute__((weak))

void *libc_malloc(size_t size) __asm__("__libc_malloc");
void *libc_calloc(size_t count, size_t size) __asm__("__libc_calloc");
void *libc_realloc(void *memory, size_t size) __asm__("__libc_realloc");
void libc_free(void *memory) __asm__("__libc_free");
void *sanitizer_malloc(size_t size) WEAK("__interceptor_malloc");
void *sanitizer_calloc(size_t count, size_t size) WEAK("__interceptor_calloc");
void *sanitizer_realloc(void *memory, size_t size) WEAK("__interceptor_realloc");
void sanitizer_free(void *memory) WEAK("__interceptor_free");

enum { DEEPEST = 24 };

enum verdict { SPARED, FAILS, AS_ITS_CALLER };

static struct module {
    uintptr_t start, end;
    enum verdict verdict;
} modules[64];
static size_t module_count;

static struct {
    bool armed, lasting;
    long count, doomed;
    int64_t blocks;
    void *calls[DEEPEST];
    int depth;
} heap;

static enum verdict verdict_on(const char *path)
{
    if (strstr(path, "/libc.so") || strstr(path, "san.so"))
        return AS_ITS_CALLER;
    return !*path || strstr(path, "/libjansson") || strstr(path, "/libsqlite3") || strstr(path, "/libyaml")
               ? FAILS
               : SPARED;
}

static int add_module(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)size, (void)unused;
    for (int i = 0; i < info->dlpi_phnum && module_count < LENGTH(modules); i++) {
        uintptr_t start = info->dlpi_addr + info->dlpi_phdr[i].p_vaddr;

        if (info->dlpi_phdr[i].p_type == PT_LOAD && info->dlpi_phdr[i].p_flags & PF_X)
            modules[module_count++] =
                (struct module){start, start + info->dlpi_phdr[i].p_memsz, verdict_on(info->dlpi_name)};
    }
    return 0;
}

void heap_init(void)
{
    /* The first call loads the unwinder. */
    backtrace(heap.calls, DEEPEST);
    dl_iterate_phdr(add_module, NULL);
}

static enum verdict verdict_at(const void *code)
{
    for (size_t i = 0; i < module_count; i++)
        if ((uintptr_t)code >= modules[i].start && (uintptr_t)code < modules[i].end)
            return modules[i].verdict;
    return SPARED;
}

static bool may_fail(const void *caller)
{
    void *calls[DEEPEST];
    int at = 0;

    if (verdict_at(caller) != AS_ITS_CALLER)
        return verdict_at(caller) == FAILS;
    int depth = backtrace(calls, DEEPEST);
    while (at < depth && calls[at] != caller)
        at++;
    while (at < depth && verdict_at(calls[at]) == AS_ITS_CALLER)
        at++;
    return at < depth && verdict_at(calls[at]) == FAILS;
}

UNCHECKED static bool fails(const void *caller)
{
    if (!heap.armed || !may_fail(caller))
        return false;
    if (++heap.count == heap.doomed)
        heap.depth = backtrace(heap.calls, DEEPEST);
    else if (!heap.depth || !heap.lasting)
        return false;
    errno = ENOMEM;
    return true;
}

UNCHECKED static void *counted(void *memory)
{
    heap.blocks += memory != NULL;
    return memory;
}

UNCHECKED static void *allocate(size_t size, const void *caller)
{
    return fails(caller) ? NULL : counted((sanitizer_malloc ? sanitizer_malloc : libc_malloc)(size));
}

UNCHECKED void *malloc(size_t size)
{
    return allocate(size, __builtin_return_address(0));
}

UNCHECKED void *calloc(size_t nmemb, size_t size)
{
    return fails(__builtin_return_address(0))
               ? NULL
               : counted((sanitizer_calloc ? sanitizer_calloc : libc_calloc)(nmemb, size));
}

UNCHECKED void *realloc(void *ptr, size_t size)
{
    if (fails(__builtin_return_address(0)))
        return NULL;
    heap.blocks += !ptr - (ptr && !size);
    return (sanitizer_realloc ? sanitizer_realloc : libc_realloc)(ptr, size);
}

UNCHECKED void free(void *ptr)
{
    heap.blocks -= ptr != NULL;
    (sanitizer_free ? sanitizer_free : libc_free)(ptr);
}

/* The sanitizer's own would not come through malloc(). */
char *strdup(const char *s)
{
    size_t size = strlen(s) + 1;
    char *copy = allocate(size, __builtin_return_address(0));

    return copy ? memcpy(copy, s, size) : NULL;
}

void heap_plan(long number, bool lasting)
{
    heap.count = heap.depth = 0;
    heap.doomed = number;
    heap.lasting = lasting;
}

bool heap_arm(bool armed)
{
    bool was_armed = heap.armed;

    heap.armed = armed;
    return was_armed;
}

long heap_count(void)
{
    return heap.count;
}

int64_t heap_in_use(void)
{
    return heap.blocks;
}

void heap_print_failure(void)
{
    Dl_info own;
    Dl_info found;

    dladdr(&heap, &own);
    for (int i = 0; i < heap.depth; i++)
        if (dladdr(heap.calls[i], &found) && found.dli_fbase == own.dli_fbase)
            printf(" %#tx", (char *)heap.calls[i] - 1 - (char *)own.dli_fbase);
}
