#include "util/index_list.h"

#include "util/numbers.h"
#include "util/range.h"

/* True too if `mark` does not come next, and then leaves `number` as it is. */
static bool scan_after(const char **cursor, char mark, int64_t *number)
{
    if (**cursor != mark)
        return true;
    ++*cursor;
    return number_scan(cursor, number) && *number <= MAX_INDEX;
}

bool index_list_parse(struct arena *arena, const char *text, struct index_list *list)
{
    *list = (struct index_list){0};
    do {
        struct index_run run = {.step = 1};

        if (!number_scan(&text, &run.first) || run.first > MAX_INDEX)
            return false;
        run.last = run.first;
        if (!scan_after(&text, '-', &run.last) || !scan_after(&text, ':', &run.step) ||
            run.last < run.first || !run.step ||
            !(list->run = arena_grow(arena, list->run, list->count, sizeof run)))
            return false;
        list->run[list->count++] = run;
    } while (*text == ',' && *++text);
    bool has_limit = *text == '%';
    return text[-1] != ',' && scan_after(&text, '%', &list->most_running) && !*text &&
           (!has_limit || list->most_running);
}

int64_t index_list_size(const struct index_list *list)
{
    int64_t size = 0;

    for (const struct index_run *run = list->run; run < list->run + list->count; run++)
        size += (run->last - run->first) / run->step + 1;
    return size;
}

int64_t index_list_next(const struct index_list *list, int64_t after)
{
    int64_t least = NONE;

    for (const struct index_run *run = list->run; run < list->run + list->count; run++) {
        int64_t next =
            run->first + (after < run->first ? 0 : ((after - run->first) / run->step + 1) * run->step);

        if (next <= run->last && (least == NONE || next < least))
            least = next;
    }
    return least;
}
