/* The kernel's counters of free memory. */
#include <fcntl.h>
#include <inttypes.h>

#include "host/pages/pages.h"
#include "util/file.h"

#define NODE_FOLDER "/sys/devices/system/node/node%d"

/* 0 if the key is not there. */
static int64_t number_after(const char *text, const char *key)
{
    const char *value = strstr(text, key);

    return value ? strtoll(value + strlen(key), NULL, 10) : 0;
}

int64_t node_available_bytes(const berth_machine *machine, int node, int pool)
{
    static const char *const keys[] = {"MemFree:", "Active(file):", "Inactive(file):", "SReclaimable:"};
    int id = machine->nodes[node].id;
    char text[4096];
    int64_t kibibytes = 0;

    if (pool != ORDINARY)
        return file_read_line(text, sizeof text,
                              NODE_FOLDER "/hugepages/hugepages-%" PRId64 "kB/free_hugepages", id,
                              machine->page_size[pool] / KIB)
                   ? number_after(text, "") * machine->page_size[pool]
                   : NONE;
    if (!file_read_line(text, sizeof text, NODE_FOLDER "/meminfo", id) &&
        !(machine->node_count == 1 && file_read_line(text, sizeof text, "/proc/meminfo")))
        return NONE;
    for (size_t i = 0; i < LENGTH(keys); i++)
        kibibytes += number_after(text, keys[i]);
    return MIN(kibibytes, MAX_SIZE / KIB) * KIB;
}

int64_t host_oom_kills(void)
{
    CLEANUP(closep) int descriptor = open("/proc/vmstat", O_RDONLY | O_CLOEXEC);
    CLEANUP(strbuf_free) struct strbuf counters = {0};

    if (descriptor >= 0)
        file_drain(descriptor, &counters, MIB);
    return number_after(strbuf_string(&counters), "\noom_kill ");
}
