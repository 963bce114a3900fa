#include <stdio.h>
#include <string.h>

#include "programs/berthd/daemon.h"

static struct arena arena;
static struct span *spans;
static int span_count;

void subordinate_ids_load(void)
{
    FILE *file = fopen("/etc/subuid", "re");
    char line[512];

    while (file && fgets(line, sizeof line, file)) {
        const char *cursor = strchr(line, ':');
        int64_t first;
        int64_t count;

        /* A single id is how an administrator lends out a real account. */
        if (!cursor || *cursor++ != ':' || !number_scan(&cursor, &first) || *cursor++ != ':' ||
            !number_scan(&cursor, &count) || count < 2 || !first)
            continue;
        struct span *grown = arena_grow(&arena, spans, span_count, sizeof *spans);
        if (grown) {
            spans = grown;
            spans[span_count++] = (struct span){first, first + MIN(count, UINT32_MAX) - 1};
        }
    }
    if (file)
        fclose(file);
}

bool is_subordinate_id(uid_t uid)
{
    for (int i = 0; i < span_count; i++)
        if (uid >= spans[i].low && uid <= spans[i].high)
            return true;
    return false;
}
