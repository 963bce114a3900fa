#include "programs/common/json_memory.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "programs/common/log.h"

static void *allocate_or_exit(size_t size)
{
    void *memory = malloc(size);

    if (memory)
        return memory;
    log_line("out of memory");
    /* exit() would tear down libraries that other threads are using. */
    fflush(stdout);
    _exit(EXIT_FAILURE);
}

void exit_if_json_lacks_memory(void)
{
    json_set_alloc_funcs(allocate_or_exit, free);
}
