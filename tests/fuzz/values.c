/* Single values. Each that has a writer has to read back from it. */
#include <string.h>

#include "compat/pod/quantity.h"
#include "fuzz.h"
#include "model/config/policy.h"
#include "util/duration.h"
#include "util/hostlist.h"
#include "util/index_list.h"
#include "util/moment.h"

static bool try_set(const char *input)
{
    struct idset set, again;
    struct strbuf text = {0};

    if (!idset_parse(input, &set))
        return false;
    strbuf_add_idset(&text, &set);
    expect(idset_parse(strbuf_string(&text), &again) && idset_equal(&set, &again), strbuf_string(&text));
    strbuf_free(&text);
    return true;
}

static bool try_size(const char *input)
{
    int64_t bytes, again;

    if (!scan_whole(input, size_scan, &bytes))
        return false;
    expect(scan_whole(size_exact(bytes).text, size_scan, &again) && again == bytes, size_exact(bytes).text);
    expect(scan_whole(size_rounded(bytes).text, size_scan, &again) && again <= bytes,
           size_rounded(bytes).text);
    return true;
}

static bool try_range(const char *input)
{
    struct range range = {0}, again = {0};
    struct strbuf text = {0};

    if (!range_parse(input, count_scan, &range))
        return false;
    for (int i = 0; i < range.count; i++)
        expect(range.span[i].low <= range.span[i].high &&
                   (!i || range.span[i].low - 1 > range.span[i - 1].high),
               "spans are sorted and apart");
    strbuf_add_range(&text, &range);
    expect(range_parse(strbuf_string(&text), count_scan, &again) && again.count == range.count &&
               memcmp(again.span, range.span, (size_t)range.count * sizeof *range.span) == 0,
           strbuf_string(&text));
    strbuf_free(&text);
    return true;
}

static bool try_fields(const char *input)
{
    static berth_status (*const readers[])(const struct doc *, int64_t *, berth_error *) = {
        field_duration, field_quantity, field_milliquantity, field_size};
    struct doc doc = {.type = DOC_SCALAR, .line = 1, .source = "values", .key = "key", .text = input};
    struct policy_table policies = {0};
    struct arena arena = {0};
    berth_error error;
    bool any = taken(policy_table_read(&arena, &doc, &policies, &error), &error);

    for (size_t i = 0; i < LENGTH(readers); i++) {
        int64_t value = NONE;
        bool read = taken(readers[i](&doc, &value, &error), &error);

        expect(!read || value >= 0, input);
        any |= read;
    }
    arena_free(&arena);
    return any;
}

static bool try_schedule(const char *input)
{
    struct arena arena = {0};
    struct index_list list = {0};
    int64_t moment;
    bool is_array = index_list_parse(&arena, input, &list);

    for (int64_t index = -1, steps = 0; is_array && steps < MIN(index_list_size(&list), 3); steps++) {
        int64_t next = index_list_next(&list, index);

        expect((next > index && next <= MAX_INDEX) || (next == -1 && steps), input);
        index = MAX(index, next);
    }
    arena_free(&arena);
    return is_array + moment_parse(input, MOMENT_AGO, &moment) + moment_parse(input, MOMENT_AHEAD, &moment) >
           0;
}

bool fuzz_values(char *input, size_t length)
{
    (void)length;
    input[strcspn(input, "\n")] = '\0';
    return try_set(input) + try_size(input) + try_range(input) + try_fields(input) + try_schedule(input) > 0;
}

bool fuzz_hostlist(char *input, size_t length)
{
    struct strings names = {0}, again = {0};
    struct arena arena = {0};
    struct strbuf text = {0};

    (void)length;
    input[strcspn(input, "\n")] = '\0';
    bool read = hostlist_expand(&arena, input, &names);
    if (read) {
        strbuf_add_hostlist(&text, &names);
        expect(hostlist_expand(&arena, strbuf_string(&text), &again) && again.count == names.count,
               text.data);
        for (int i = 0; i < names.count; i++)
            expect(strcmp(names.item[i], again.item[i]) == 0, text.data);
    }
    strbuf_free(&text);
    arena_free(&arena);
    return read;
}
