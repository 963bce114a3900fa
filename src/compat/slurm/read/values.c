#include "compat/slurm/read/values.h"

#include <string.h>

berth_status slurm_read_size(const struct batch_reader *reader, const struct setting *setting, int64_t *bytes)
{
    const char *cursor = setting ? setting->value : "";

    if (!setting)
        return BERTH_OK;
    if (number_scan(&cursor, bytes) && !*cursor && *bytes <= MAX_SIZE / MIB)
        *bytes *= MIB;
    else if (!*cursor || !strchr("KMGTkmgt", *cursor) || !scan_whole(setting->value, size_scan, bytes))
        return reader_expected(reader, setting, "a whole number of MiB, or one with K, M, G or T");
    *bytes = divide_up(*bytes, MIB) * MIB;
    return BERTH_OK;
}

/*
 * MINUTES, MINUTES:SECONDS, HOURS:MINUTES:SECONDS, or DAYS-HOURS[:MINUTES[:SECONDS]]. False if it is
 * none of them.
 */
static bool parse_time(const char *cursor, int64_t *total)
{
    int64_t fields[3] = {0};
    int64_t days = NONE;
    size_t count = 0;

    if (strchr(cursor, '-') && (!number_scan(&cursor, &days) || days > INT32_MAX || *cursor++ != '-'))
        return false;
    do {
        if (count == LENGTH(fields) || !number_scan(&cursor, &fields[count]) || fields[count++] > INT32_MAX)
            return false;
    } while (*cursor++ == ':');
    *total = days != NONE || count == 3 ? ((MAX(days, 0) * 24 + fields[0]) * 60 + fields[1]) * 60 + fields[2]
                                        : fields[0] * 60 + fields[1];
    return !cursor[-1];
}

berth_status slurm_read_time(const struct batch_reader *reader, const struct setting *setting,
                             int64_t *seconds)
{
    *seconds = 0;
    if (word_index(setting->value, (const char *const[]){"infinite", "unlimited", "-1", NULL}) != NONE ||
        parse_time(setting->value, seconds))
        return BERTH_OK;
    return reader_expected(reader, setting,
                           "MINUTES, [HOURS:]MINUTES:SECONDS or DAYS-HOURS[:MINUTES[:SECONDS]]");
}

enum { MAX_NESTING = 16 };

struct evaluation {
    const char *cursor;
    const struct strings *properties;
    int choice, choices;
    int depth;
    bool valid;
};

static bool evaluate(struct evaluation *evaluation, char end);

static bool evaluate_operand(struct evaluation *evaluation)
{
    const char *name = evaluation->cursor;
    size_t length = strcspn(name, "&,|()[]*!");

    if ((*name == '(' || *name == '[') && evaluation->depth++ < MAX_NESTING) {
        evaluation->cursor++;
        bool holds = evaluate(evaluation, *name == '(' ? ')' : ']');
        evaluation->cursor += evaluation->valid;
        evaluation->depth--;
        return holds;
    }
    evaluation->valid &= length > 0;
    evaluation->cursor += length;
    for (int i = 0; i < evaluation->properties->count; i++)
        if (strncmp(evaluation->properties->item[i], name, length) == 0 &&
            !evaluation->properties->item[i][length])
            return true;
    return false;
}

static bool evaluate(struct evaluation *evaluation, char end)
{
    bool holds = evaluate_operand(evaluation);
    int choices = 1;

    while (evaluation->valid && *evaluation->cursor && strchr("&,|", *evaluation->cursor)) {
        bool either = *evaluation->cursor++ == '|';
        bool next = evaluate_operand(evaluation);

        if (end != ']')
            holds = either ? holds || next : holds && next;
        else if (choices++ == evaluation->choice)
            holds = next;
        evaluation->valid &= either || end != ']';
    }
    evaluation->valid &= *evaluation->cursor == end && (choices == 1 || evaluation->choices == 1);
    evaluation->choices = MAX(evaluation->choices, choices);
    return holds;
}

int constraint_choices(const char *constraint)
{
    struct evaluation evaluation = {constraint, &(struct strings){0}, .choices = 1, .valid = true};

    evaluate(&evaluation, '\0');
    return evaluation.valid ? evaluation.choices : 0;
}

bool constraint_holds(const char *constraint, int choice, const struct strings *properties)
{
    return evaluate(&(struct evaluation){constraint, properties, choice, .choices = 1, .valid = true}, '\0');
}
