/* When a job of qsub's may start, in the terms of sbatch. */
#include <ctype.h>
#include <string.h>
#include <time.h>

#include "compat/batch/submit/submission.h"

#define DIGITS "0123456789"

/* KIND:ID[:ID...], where an ID may have a server's name or an array's brackets after its number. */
static berth_status add_dependency(struct strbuf *list, char *clause, berth_error *error)
{
    static const char *const kinds[] = {"after", "afterok", "afternotok", "afterany", NULL};
    char *kind = strsep(&clause, ":");
    char *suffix = strstr(kind, "array");

    if (suffix && !suffix[strlen("array")])
        *suffix = '\0';
    if (word_index(kind, kinds) == NONE || !clause)
        return fail(error, BERTH_INVALID,
                    "-W depend: found \"%s\"; expected after, afterok, afternotok or afterany, and :JOB",
                    kind);
    strbuf_separate(list, 0, ",");
    strbuf_add(list, kinds[word_index(kind, kinds)]);
    while (clause) {
        const char *job_id = strsep(&clause, ":");
        int length = (int)strspn(job_id, DIGITS);

        if (!length || !(strchr(".", job_id[length]) || strncmp(job_id + length, "[]", 2) == 0))
            return fail(error, BERTH_INVALID, "-W depend: expected the number of a job, found \"%s\"",
                        job_id);
        strbuf_printf(list, ":%.*s", length, job_id);
    }
    return BERTH_OK;
}

static berth_status translate_dependencies(struct arena *arena, struct batch *batch, berth_error *error)
{
    CLEANUP(strbuf_free) struct strbuf list = {0};

    for (char *rest = arena_string(arena, batch->depend); rest;)
        TRY(add_dependency(&list, strsep(&rest, ","), error));
    if (list.length)
        strings_add(arena, &batch->sbatch_options, arena_printf(arena, "--dependency=%s", list.data));
    arena->failed |= list.failed;
    batch->depend = NULL;
    return BERTH_OK;
}

static int two_digits(const char *text)
{
    return (text[0] - '0') * 10 + text[1] - '0';
}

/* With no year, it means the first day, month or year that has such a moment still to come. */
static bool complete_moment(struct tm *moment, size_t digits, time_t now)
{
    enum { MAX_TRIES = 9 }; /* leap days can be 8 years apart */

    for (int tries = 0; tries < MAX_TRIES; tries++) {
        struct tm trial = *moment;
        time_t seconds = mktime(&trial);
        /* mktime() makes 31 April into 1 May. */
        bool exists = seconds != -1 && (digits == 4 || trial.tm_mday == moment->tm_mday);

        if (digits >= 10 || (exists && seconds >= now)) {
            *moment = trial;
            return exists;
        }
        ++*(digits == 4 ? &moment->tm_mday : digits == 6 ? &moment->tm_mon : &moment->tm_year);
    }
    return false;
}

/* [[[[CC]YY]MM]DD]hhmm[.SS] */
static bool read_moment(const char *text, struct tm *moment)
{
    size_t length = strspn(text, DIGITS);
    const char *end = text + length;
    time_t now = time(NULL);

    if (length < 4 || length > 12 || length % 2 || !localtime_r(&now, moment) ||
        (*end && (*end != '.' || strspn(end + 1, DIGITS) != 2 || end[3])))
        return false;
    moment->tm_sec = *end ? two_digits(end + 1) : 0;
    moment->tm_min = two_digits(end - 2);
    moment->tm_hour = two_digits(end - 4);
    moment->tm_mday = length >= 6 ? two_digits(end - 6) : moment->tm_mday;
    moment->tm_mon = length >= 8 ? two_digits(end - 8) - 1 : moment->tm_mon;
    if (length >= 10)
        moment->tm_year = two_digits(end - 10) + 100 * (length == 12 ? two_digits(text) - 19 : 1);
    moment->tm_isdst = -1;
    if (moment->tm_sec > 59 || moment->tm_min > 59 || moment->tm_hour > 23 || moment->tm_mday < 1 ||
        moment->tm_mday > 31 || moment->tm_mon < 0 || moment->tm_mon > 11)
        return false;
    return complete_moment(moment, length, now);
}

berth_status translate_start_time(struct arena *arena, struct batch *batch, berth_error *error)
{
    struct tm moment;
    char option[64];

    if (batch->start_time) {
        if (!read_moment(batch->start_time, &moment))
            return fail(error, BERTH_INVALID,
                        "-a: expected a moment that exists, as [[[[CC]YY]MM]DD]hhmm[.SS]; found \"%s\"",
                        batch->start_time);
        strftime(option, sizeof option, "--begin=%Y-%m-%dT%H:%M:%S", &moment);
        strings_add(arena, &batch->sbatch_options, option);
        batch->start_time = NULL;
    }
    return BERTH_OK;
}

berth_status translate_start(struct arena *arena, struct batch *batch, berth_error *error)
{
    TRY(translate_start_time(arena, batch, error));
    return translate_dependencies(arena, batch, error);
}
