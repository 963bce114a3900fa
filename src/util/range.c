#include "util/range.h"

#include <inttypes.h>
#include <string.h>

#include "util/numbers.h"

/* Leaves room for sums of many values. */
#define MAX_NUMBER (INT64_C(1) << 58)

static void skip_blanks(const char **cursor)
{
    *cursor += strspn(*cursor, " \t\n");
}

bool number_scan(const char **cursor, int64_t *value)
{
    const char *start = *cursor;

    for (*value = 0; **cursor >= '0' && **cursor <= '9'; ++*cursor) {
        *value = *value * 10 + (**cursor - '0');
        if (*value > MAX_NUMBER)
            return false;
    }
    return *cursor != start;
}

bool count_scan(const char **cursor, int64_t *value)
{
    enum { MAX_DIGITS = 18 };
    int64_t exponent = 0;

    if (!number_scan(cursor, value))
        return false;
    const char *fraction = *cursor + (**cursor == '.');
    const char *end = fraction + strspn(fraction, "0123456789");
    const char *digits = *end == 'e' || *end == 'E' ? end + 1 + (end[1] == '+') : NULL;
    if (digits && number_scan(&digits, &exponent))
        *cursor = digits;
    else if (fraction == end || fraction + strspn(fraction, "0") < end)
        return true;
    else
        *cursor = end;
    for (exponent = MIN(exponent, MAX_DIGITS + 1); exponent && *value <= MAX_NUMBER; exponent--)
        *value = *value * 10 + (fraction < end ? *fraction++ - '0' : 0);
    return *value <= MAX_NUMBER && fraction + strspn(fraction, "0") >= end;
}

static bool scan_among_blanks(const char **cursor, scanner *scan, int64_t *value)
{
    skip_blanks(cursor);
    if (!scan(cursor, value))
        return false;
    skip_blanks(cursor);
    return true;
}

bool scan_whole(const char *word, scanner *scan, int64_t *value)
{
    return scan_among_blanks(&word, scan, value) && !*word;
}

bool span_scan(const char **cursor, scanner *scan, struct span *span)
{
    if (!scan_among_blanks(cursor, scan, &span->low))
        return false;
    span->high = span->low;
    if (**cursor != '-')
        return true;
    ++*cursor;
    skip_blanks(cursor);
    if (**cursor == ',' || !**cursor) {
        span->high = RANGE_OPEN;
        return true;
    }
    return scan_among_blanks(cursor, scan, &span->high) && span->low <= span->high;
}

static bool insert(struct range *range, struct span span)
{
    int first = 0;

    while (first < range->count && range->span[first].high < span.low - 1)
        first++;
    int end = first;
    for (; end < range->count && range->span[end].low - 1 <= span.high; end++) {
        span.low = MIN(span.low, range->span[end].low);
        span.high = MAX(span.high, range->span[end].high);
    }
    if (end == first && range->count == MAX_SPANS)
        return false;
    memmove(&range->span[first + 1], &range->span[end], (size_t)(range->count - end) * sizeof span);
    range->span[first] = span;
    range->count += 1 - (end - first);
    return true;
}

bool range_parse(const char *list, scanner *scan, struct range *range)
{
    for (;;) {
        struct span span;

        if (!span_scan(&list, scan, &span) || !insert(range, span))
            return false;
        if (*list != ',')
            return !*list;
        list++;
    }
}

struct range range_exactly(int64_t value)
{
    return (struct range){.count = 1, .span = {{value, value}}};
}

bool range_has(const struct range *range, int64_t value)
{
    for (int i = 0; i < range->count; i++)
        if (value >= range->span[i].low && value <= range->span[i].high)
            return true;
    return false;
}

void strbuf_add_range(struct strbuf *text, const struct range *range)
{
    for (int i = 0; i < range->count; i++) {
        const struct span *span = &range->span[i];

        strbuf_printf(text, "%s%" PRId64, i ? "," : "", span->low);
        if (span->high == RANGE_OPEN)
            strbuf_add(text, "-");
        else if (span->high != span->low)
            strbuf_printf(text, "-%" PRId64, span->high);
    }
}
