/* JSDL's RangeValue: a union of exact values, bounds and ranges of doubles. */
#include <inttypes.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>

#include "compat/jsdl/jsdl.h"
#include "util/doc/syntax_hint.h"

static const int64_t BEYOND = 2 * MAX_SIZE;

berth_status jsdl_read_bool(const struct batch_reader *reader, const struct element *element,
                            const char *text, bool *value)
{
    int index = word_index(text, (const char *const[]){"false", "true", "0", "1", NULL});

    *value = index % 2;
    return index == NONE
               ? reader_fail(reader, element_origin(element), "expected true or false, found \"%s\"", text)
               : BERTH_OK;
}

/* The library's caller may have set a locale with a decimal comma. */
static berth_status read_double(const struct batch_reader *reader, const struct element *element,
                                const char *text, double *value)
{
    locale_t plain = newlocale(LC_NUMERIC_MASK, "C", (locale_t)0);
    char *end = NULL;

    if (!plain)
        return fail_memory(reader->error);
    *value = strtod_l(text, &end, plain);
    freelocale(plain);
    if (end == text || end[strspn(end, " ")] || *value != *value || strpbrk(text, "xX"))
        return reader_fail(reader, element_origin(element), "expected a number, found \"%s\"%s", text,
                           syntax_hint_in_characters(text).text);
    return BERTH_OK;
}

/* The nearest whole number on the inner side of a bound. */
static int64_t round_inward(double bound, bool is_lower, bool strict)
{
    bound = MAX(MIN(bound, (double)BEYOND), -1.0);
    int64_t whole = (int64_t)bound;
    bool outside = is_lower ? (double)whole < bound : (double)whole > bound;

    return outside || (strict && (double)whole == bound) ? whole + (is_lower ? 1 : -1) : whole;
}

static berth_status read_bound(const struct batch_reader *reader, const struct element *element,
                               bool is_lower, struct span *span)
{
    const char *exclusive = element_attribute(element, "exclusiveBound");
    bool strict = false;
    double bound;

    TRY(read_double(reader, element, element->text, &bound));
    if (exclusive)
        TRY(jsdl_read_bool(reader, element, exclusive, &strict));
    *(is_lower ? &span->low : &span->high) = round_inward(bound, is_lower, strict);
    return BERTH_OK;
}

static berth_status read_exact(const struct batch_reader *reader, const struct element *element,
                               struct span *span)
{
    const char *stated = element_attribute(element, "epsilon");
    double epsilon = 0;
    double value;

    TRY(read_double(reader, element, element->text, &value));
    if (stated)
        TRY(read_double(reader, element, stated, &epsilon));
    epsilon = MAX(MIN(epsilon, (double)BEYOND), -(double)BEYOND);
    *span = (struct span){round_inward(value - epsilon, true, false),
                          round_inward(value + epsilon, false, false)};
    return BERTH_OK;
}

static berth_status read_part(const struct batch_reader *reader, const struct element *part,
                              struct span *span)
{
    enum { EXACT, LOWER, UPPER, RANGE };
    static const char *const names[] = {"Exact", "LowerBoundedRange", "UpperBoundedRange", "Range", NULL};
    int kind = word_index(part->name, names);
    int lower = 0;
    int upper = 0;
    int count = 0;

    if (kind == NONE)
        return reader_fail(reader, element_origin(part), "%s",
                           word_advice(part->name, names, word_count(names)).text);
    if (kind != RANGE)
        return kind == EXACT ? read_exact(reader, part, span) : read_bound(reader, part, kind == LOWER, span);
    element_foreach (bound, part) {
        bool is_lower = word_is(bound->name, "LowerBound");

        lower += is_lower;
        upper += word_is(bound->name, "UpperBound");
        count++;
        TRY(read_bound(reader, bound, is_lower, span));
    }
    return lower == 1 && upper == 1 && count == 2
               ? BERTH_OK
               : reader_fail(reader, element_origin(part), "expected one LowerBound and one UpperBound");
}

static berth_status add_span(const struct batch_reader *reader, const struct element *element,
                             struct span span, struct range *range)
{
    const char *text = span.high >= BEYOND - 1
                           ? arena_printf(reader->arena, "%" PRId64 "-", span.low)
                           : arena_printf(reader->arena, "%" PRId64 "-%" PRId64, span.low, span.high);

    if (!text)
        return fail_memory(reader->error);
    if (span.low <= MIN(span.high, MAX_SIZE) && !range_parse(text, number_scan, range))
        return reader_fail(reader, element_origin(element), "more than %d ranges", MAX_SPANS);
    return BERTH_OK;
}

berth_status jsdl_read_range(const struct batch_reader *reader, const struct element *element, int64_t least,
                             struct range *range)
{
    int open_ends = 0;

    *range = (struct range){0};
    /* A bare number is not valid, but real files have it. */
    for (const struct element *part = element->first ? element->first : element; part;
         part = part == element ? NULL : part->next) {
        struct span span = {least, BEYOND};

        TRY(part == element ? read_exact(reader, part, &span) : read_part(reader, part, &span));
        span.low = MAX(span.low, least);
        TRY(add_span(reader, element, span, range));
        open_ends += strcasestr(part->name, "BoundedRange") != NULL;
    }
    if (open_ends > 1)
        reader_warn(reader, arena_printf(reader->arena,
                                         "%s: either of its two bounds is enough; Range makes both hold",
                                         element->name));
    return range->count ? BERTH_OK
                        : reader_fail(reader, element_origin(element),
                                      "matches no whole number from %" PRId64 " up", least);
}
