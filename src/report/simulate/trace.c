/*
 * The Standard Workload Format: 18 numbers for each job, where -1 is unknown, and comments after a
 * semicolon.
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "report/simulate/workload.h"
#include "util/doc/json.h"
#include "util/doc/syntax_hint.h"
#include "util/file.h"

enum field {
    SUBMITTED = 1,
    RAN = 3,
    PROCESSORS = 4,
    USED_KIB = 6,
    ASKED_PROCESSORS = 7,
    ASKED_KIB = 9,
    STATUS = 10,
    FIELDS = 18
};

/* A job that was interrupted has a line for each stretch, with these statuses, beside one for the whole. */
enum { FIRST_STRETCH_STATUS = 2, LAST_STRETCH_STATUS = 4 };

struct trace_reader {
    const struct workload_source *source;
    struct workload *workload;
    const berth_state *idle;
    json_t *known; /* each kind's index, by its size */
    int line;
};

/* strtod() would follow the caller's locale. */
static bool scan_field(const char **cursor, double *value)
{
    bool negative = **cursor == '-';
    int64_t whole;

    *cursor += negative;
    if (!number_scan(cursor, &whole))
        return false;
    *value = (double)whole;
    if (**cursor == '.') {
        double place = 1;

        while (*++*cursor >= '0' && **cursor <= '9')
            *value += (**cursor - '0') * (place /= 10);
    }
    if (negative)
        *value = -*value;
    return strchr(" \t\n;", **cursor) != NULL;
}

/* NONE on failure. */
static int kind_of(struct trace_reader *reader, int slots, int64_t bytes)
{
    char key[48];

    snprintf(key, sizeof key, "%d %lld", slots, (long long)bytes);
    const json_t *known = json_object_get(reader->known, key);
    if (known)
        return (int)json_integer_value(known);
    int index = (int)json_array_size(reader->workload->kinds);
    json_t *kind = json_pack("{si}", "slots", slots);
    if (bytes)
        json_put(&kind, "mem", json_integer(bytes));
    if (reader->idle->count > 1)
        json_put(&kind, "hosts", json_string("any"));
    json_push(&reader->workload->kinds, kind);
    json_put(&reader->known, key, json_integer(index));
    return reader->known && reader->workload->kinds ? index : NONE;
}

static bool ends_line(const char *cursor)
{
    return strchr(";\n", cursor[strspn(cursor, " \t")]) != NULL;
}

static berth_status reject_field(const struct trace_reader *reader, int index, const char *start,
                                 berth_error *error)
{
    char found[48];

    snprintf(found, sizeof found, "%.*s", (int)MIN(strcspn(start, " \t\n"), sizeof found), start);
    return fail(
        error, BERTH_INVALID,
        "%s:%d: field %d: expected a number, found \"%s\"%s; a job has %d of them, with blanks between",
        reader->source->label, reader->line, index + 1, found, syntax_hint_in_characters(found).text, FIELDS);
}

static berth_status read_fields(const struct trace_reader *reader, const char *cursor, double fields[FIELDS],
                                berth_error *error)
{
    for (int i = 0; i < FIELDS; i++) {
        const char *start = cursor += strspn(cursor, " \t");

        if (!scan_field(&cursor, &fields[i]))
            return reject_field(reader, i, start, error);
    }
    if (!ends_line(cursor))
        return fail(error, BERTH_INVALID, "%s:%d: found more than the %d fields of a job",
                    reader->source->label, reader->line, FIELDS);
    return BERTH_OK;
}

static berth_status read_job(struct trace_reader *reader, const char *line, berth_error *error)
{
    double fields[FIELDS] = {0};

    TRY(read_fields(reader, line, fields, error));
    if (fields[STATUS] >= FIRST_STRETCH_STATUS && fields[STATUS] <= LAST_STRETCH_STATUS)
        return BERTH_OK;
    double slots = fields[ASKED_PROCESSORS] > 0 ? fields[ASKED_PROCESSORS] : fields[PROCESSORS];
    double kib = fields[ASKED_KIB] > 0 ? fields[ASKED_KIB] : MAX(fields[USED_KIB], 0);
    if (slots > floor(slots))
        return fail(error, BERTH_INVALID, "%s:%d: expected a whole number of processors",
                    reader->source->label, reader->line);
    if (slots < 1 || fields[RAN] < 0 || fields[SUBMITTED] < 0) {
        reader->workload->skipped++;
        return BERTH_OK;
    }
    if (slots > MAX_COUNT || kib * slots * (double)KIB > (double)MAX_SIZE)
        return fail(error, BERTH_INVALID, "%s:%d: a job has at most %d processors and 1Pi of memory",
                    reader->source->label, reader->line, MAX_COUNT);
    int kind = kind_of(reader, (int)slots, (int64_t)ceil(kib * slots / (double)KIB) * MIB);
    struct job_arrival *arrival = kind == NONE ? NULL : workload_add(reader->workload);
    if (!arrival)
        return fail_memory(error);
    *arrival = (struct job_arrival){fields[SUBMITTED], fields[RAN], kind, reader->line};
    return BERTH_OK;
}

static int by_time(const void *one, const void *other)
{
    const struct job_arrival *left = one;
    const struct job_arrival *right = other;

    if (left->time != right->time)
        return left->time < right->time ? -1 : 1;
    return compare(left->line, right->line);
}

static void start_clock(struct workload *workload)
{
    qsort(workload->arrivals, (size_t)workload->count, sizeof *workload->arrivals, by_time);
    for (int i = workload->count - 1; i >= 0; i--)
        workload->arrivals[i].time -= workload->arrivals->time;
}

/* The cores that a kind of job holds; 0 if it never fits. Flags and the site change what a slot is. */
static berth_status cores_held(const struct trace_reader *reader, json_t *kind, int *cores,
                               berth_error *error)
{
    CLEANUP(request_clear) berth_request request = {0};

    TRY(workload_request(kind, reader->source->flags, NULL, &request, error));
    return plan_cores(reader->idle, &request, cores, NULL, error);
}

static berth_status sum_core_seconds(const struct trace_reader *reader, double *sum, berth_error *error)
{
    struct workload *workload = reader->workload;
    int *cores = arena_array(&workload->arena, int, json_array_size(workload->kinds));

    if (!cores)
        return fail_memory(error);
    for (size_t i = 0; i < json_array_size(workload->kinds); i++)
        TRY(cores_held(reader, json_array_get(workload->kinds, i), &cores[i], error));
    for (int i = 0; i < workload->count; i++)
        *sum += cores[workload->arrivals[i].kind] * workload->arrivals[i].length;
    return BERTH_OK;
}

/* Reaches the load that --load asks for by moving the arrivals closer together, or apart. */
static berth_status scale_to_load(const struct trace_reader *reader, berth_error *error)
{
    struct workload *workload = reader->workload;
    double span = workload->arrivals[workload->count - 1].time;
    double work = 0;

    TRY(sum_core_seconds(reader, &work, error));
    if (span <= 0 || work <= 0)
        return fail(error, BERTH_INVALID, "--load cannot be met: in %s, %s", reader->source->label,
                    span <= 0 ? "all jobs arrive at once" : "no job that takes any time can ever fit");
    double stretch = work / (reader->source->load * state_cores(reader->idle) * span);
    for (int i = 0; i < workload->count; i++)
        workload->arrivals[i].time *= stretch;
    return BERTH_OK;
}

static berth_status read_lines(struct trace_reader *reader, const char *line, berth_error *error)
{
    int most = reader->source->jobs ? reader->source->jobs : MAX_ARRIVALS;

    for (; *line && reader->workload->count < most; line += *line == '\n') {
        reader->line++;
        if (!ends_line(line))
            TRY(read_job(reader, line, error));
        line += strcspn(line, "\n");
    }
    if (!reader->workload->count)
        return fail(error, BERTH_INVALID, "%s has no job that ran", reader->source->label);
    start_clock(reader->workload);
    return reader->source->load > 0 ? scale_to_load(reader, error) : BERTH_OK;
}

static void trace_reader_free(struct trace_reader *reader)
{
    json_decref(reader->known);
}

berth_status workload_from_trace(const struct workload_source *source, const berth_state *idle,
                                 struct workload *workload, berth_error *error)
{
    CLEANUP(trace_reader_free)
    struct trace_reader reader = {
        .source = source, .workload = workload, .idle = idle, .known = json_object()};
    CLEANUP(strbuf_free) struct strbuf content = {0};

    *workload = (struct workload){.kinds = json_array()};
    TRY(file_read_text(source->path, &content, error));
    return read_lines(&reader, strbuf_string(&content), error);
}
