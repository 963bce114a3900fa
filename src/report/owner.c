/* Formats a grant's owner, start time and age. */
#include <inttypes.h>
#include <time.h>

#include "report/report.h"
#include "util/doc/json.h"

struct shortstr utc_time(int64_t seconds)
{
    time_t moment = (time_t)seconds;
    struct shortstr text = {""};
    struct tm parts;

    if (gmtime_r(&moment, &parts))
        strftime(text.text, sizeof text.text, "%Y-%m-%dT%H:%M:%SZ", &parts);
    return text;
}

void put_owner(json_t **json, uid_t uid, int64_t since, const char *command)
{
    json_put(json, "uid", json_integer(uid));
    json_put(json, "user", json_string(user_name(uid).text));
    json_put(json, "since", json_string(utc_time(since).text));
    json_put(json, "command", json_string_or_null(command));
}

void strbuf_add_age(struct strbuf *text, int64_t seconds)
{
    static const struct {
        int64_t seconds;
        char letter;
    } units[] = {{86400, 'd'}, {3600, 'h'}, {60, 'm'}, {1, 's'}};
    size_t unit = 0;

    while (unit + 1 < LENGTH(units) && seconds < 2 * units[unit].seconds)
        unit++;
    strbuf_printf(text, "%" PRId64 "%c", MAX(seconds, 0) / units[unit].seconds, units[unit].letter);
}
