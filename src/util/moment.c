#include "util/moment.h"

#include <string.h>
#include <time.h>

#include "util/duration.h"
#include "util/numbers.h"
#include "util/range.h"

/* A unit may be cut short anywhere, and is seconds if it is missing. */
static bool read_length(const char *text, int64_t *seconds)
{
    enum { MAX_COUNT = 1000 * 1000 * 1000 };
    static const struct {
        const char *name;
        int64_t seconds;
    } units[] = {{"seconds", 1}, {"minutes", 60}, {"hours", 3600}, {"days", 86400}, {"weeks", 604800}};

    if (!number_scan(&text, seconds) || *seconds > MAX_COUNT)
        return false;
    for (size_t i = 0; i < LENGTH(units); i++) {
        if (strncmp(units[i].name, text, strlen(text)) == 0) {
            *seconds *= units[i].seconds;
            return true;
        }
    }
    return false;
}

bool moment_parse(const char *text, enum moment_direction direction, int64_t *moment)
{
    static const char *const forms[] = {"%H:%M", "%T",       "%F",    "%FT%H:%M",
                                        "%FT%T", "%F %H:%M", "%F %T", "%FT%TZ"};
    time_t now = time(NULL);
    int64_t seconds = 0;

    if (strcmp(text, "now") == 0 || read_length(text + (strncmp(text, "now+", 4) == 0 ? 4 : 0), &seconds)) {
        *moment = milliseconds_now() + (*text == 'n' ? 1 : direction) * seconds * 1000;
        return true;
    }
    for (size_t i = 0; i < LENGTH(forms); i++) {
        struct tm parts;

        localtime_r(&now, &parts);
        parts.tm_hour = parts.tm_min = parts.tm_sec = 0;
        const char *end = strptime(text, forms[i], &parts);
        if (!end || *end)
            continue;
        parts.tm_isdst = -1;
        if (forms[i][1] != 'F' && (mktime(&parts) - now) * direction < 0)
            parts.tm_mday += direction;
        *moment = (int64_t)(end[-1] == 'Z' ? timegm(&parts) : mktime(&parts)) * 1000;
        return true;
    }
    return false;
}
