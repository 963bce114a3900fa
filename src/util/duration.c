#include "util/duration.h"

#include <string.h>
#include <time.h>

#include "util/numbers.h"
#include "util/range.h"

#define SECOND INT64_C(1000)
#define MAX_DURATION (SECOND * 86400 * 365 * 100)

/* In thousandths. */
static bool scan_decimal(const char **cursor, int64_t *value)
{
    if (!number_scan(cursor, value) || *value > MAX_DURATION / SECOND)
        return false;
    *value *= 1000;
    if (**cursor != '.')
        return true;
    for (int place = 100; *++*cursor >= '0' && **cursor <= '9'; place /= 10)
        *value += (int64_t)(**cursor - '0') * place;
    return true;
}

static bool parse_clock(const char *text, int64_t *total)
{
    for (int fields = 1; fields <= 3; fields++) {
        int64_t part;

        if (!scan_decimal(&text, &part) || (fields > 1 && part >= 60 * SECOND))
            return false;
        *total = *total * 60 + part;
        if (*text != ':')
            return !*text;
        text++;
    }
    return false;
}

static bool parse_units(const char *text, int64_t *total)
{
    static const char letters[] = "smhdSMHD";
    static const int64_t seconds[] = {1, 60, 3600, 86400};

    do {
        int64_t part;
        const char *letter = scan_decimal(&text, &part) && *text ? strchr(letters, *text++) : NULL;

        if (!letter || *total > MAX_DURATION)
            return false;
        *total += part * seconds[(letter - letters) % 4];
    } while (*text);
    return true;
}

berth_status field_duration(const struct doc *doc, int64_t *milliseconds, berth_error *error)
{
    int64_t total = 0;

    if (!doc)
        return BERTH_OK;
    const char *text = doc->text ? doc->text : "";
    if (word_is(text, "forever"))
        total = FOREVER;
    else if (!(strpbrk(text, "smhdSMHD") ? parse_units : parse_clock)(text, &total) || total > MAX_DURATION)
        return doc_expected(doc, error, "a time such as 90s, 10m, 1h30m or 1:30:00, or forever");
    *milliseconds = total;
    return BERTH_OK;
}

int64_t milliseconds_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * SECOND + now.tv_nsec / 1000000;
}

int64_t milliseconds_steady(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec / 1000000;
}

void milliseconds_sleep(int64_t duration)
{
    nanosleep(&(struct timespec){.tv_sec = duration / 1000, .tv_nsec = duration % 1000 * 1000000}, NULL);
}

int poll_timeout(int64_t moment)
{
    int64_t now = milliseconds_now();

    return moment == FOREVER ? -1 : moment <= now ? 0 : (int)MIN(moment - now, INT32_MAX);
}
