#include "util/size.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "util/numbers.h"
#include "util/range.h"

static const char *const suffixes[] = {"", "Ki", "Mi", "Gi", "Ti", "Pi"};

static bool skip_letter(const char **cursor, char capital)
{
    bool found = **cursor == capital || **cursor == capital - 'A' + 'a';

    *cursor += found;
    return found;
}

static int64_t scan_unit(const char **cursor)
{
    int64_t unit = 1;

    *cursor += strspn(*cursor, " ");
    for (size_t i = 1; i < LENGTH(suffixes) && unit == 1; i++) {
        if (skip_letter(cursor, suffixes[i][0])) {
            unit <<= 10 * (int)i;
            skip_letter(cursor, 'I');
        }
    }
    skip_letter(cursor, 'B');
    return unit;
}

bool size_scan(const char **cursor, int64_t *bytes)
{
    const char *point = *cursor + strspn(*cursor, "0123456789");
    const char *fraction = "";
    size_t digits = 0;
    int64_t whole;

    if (!count_scan(cursor, &whole))
        return false;
    if (*cursor == point && *point == '.') {
        fraction = *cursor + 1;
        digits = strspn(fraction, "0123456789");
        if (!digits)
            return false;
        *cursor = fraction + digits;
    }
    int64_t unit = scan_unit(cursor);
    if (whole > MAX_SIZE / unit || (unit == 1 && strspn(fraction, "0") < digits))
        return false;
    int64_t part = 0;
    while (digits--)
        part = divide_up(part + (fraction[digits] - '0') * unit, 10);
    *bytes = whole * unit + part;
    return *bytes <= MAX_SIZE;
}

struct size_text size_exact(int64_t bytes)
{
    struct size_text size;
    size_t power = 0;

    for (; bytes && bytes % KIB == 0 && power + 1 < LENGTH(suffixes); power++)
        bytes /= KIB;
    snprintf(size.text, sizeof size.text, "%" PRId64 "%s", bytes, suffixes[power]);
    return size;
}

struct size_text size_rounded(int64_t bytes)
{
    struct size_text size;
    size_t power = 0;
    int64_t unit = 1;

    for (; bytes / unit >= KIB && power + 1 < LENGTH(suffixes); power++)
        unit *= KIB;
    int tenths = (int)(bytes % unit * 10 / unit);
    if (tenths && bytes / unit < 100)
        snprintf(size.text, sizeof size.text, "%" PRId64 ".%d%s", bytes / unit, tenths, suffixes[power]);
    else
        snprintf(size.text, sizeof size.text, "%" PRId64 "%s", bytes / unit, suffixes[power]);
    return size;
}
