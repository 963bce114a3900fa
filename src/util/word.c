#include "util/word.h"

#include <berth/berth.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/numbers.h"

enum { MAX_COMPARED = 63 };

static bool acts_on_terminal(uint32_t point)
{
    bool control = point < 0x20 || (point >= 0x7f && point < 0xa0);
    bool reorders = (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);

    return control || reorders;
}

size_t word_decode(const char *bytes, uint32_t *point)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    uint32_t code = (unsigned char)bytes[0];
    size_t length = code < 0x80 ? 1 : code < 0xc0 ? 0 : code < 0xe0 ? 2 : code < 0xf0 ? 3 : 4;

    if (length == 0 || code > 0xf4)
        return 0;
    if (length > 1)
        code &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if (((unsigned char)bytes[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | ((unsigned char)bytes[i] & 0x3f);
    }
    *point = code;
    return code >= least[length] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff) ? length : 0;
}

/* The length of the printable character at `bytes`, or 0 if there is none. */
static size_t printable_length(const char *bytes)
{
    uint32_t point;
    size_t length = word_decode(bytes, &point);

    return length && !acts_on_terminal(point) ? length : 0;
}

bool word_is_name(const char *word)
{
    if (!*word || strlen(word) > MAX_NAME_LENGTH)
        return false;
    while (*word) {
        size_t length = printable_length(word);
        if (!length)
            return false;
        word += length;
    }
    return true;
}

bool word_is_listable(const char *word)
{
    return word_is_name(word) && !strchr(word, ',') && *word != ' ' && word[strlen(word) - 1] != ' ';
}

void word_escape(const char *word, char *escaped, size_t size)
{
    size_t used = 0;

    while (*word && used + sizeof "\\xNN" <= size) {
        size_t length = printable_length(word);

        if (length) {
            memcpy(escaped + used, word, length);
            used += length;
            word += length;
        } else {
            used += (size_t)snprintf(escaped + used, size - used, "\\x%02x", (unsigned char)*word++);
        }
    }
    escaped[used] = '\0';
}

static int lower(char letter)
{
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

char *word_lower(char *word)
{
    for (char *letter = word; letter && *letter; letter++)
        *letter = (char)lower(*letter);
    return word;
}

bool word_is(const char *word, const char *expected)
{
    for (; lower(*word) == lower(*expected); word++, expected++)
        if (!*word)
            return true;
    return false;
}

int word_index(const char *word, const char *const *words)
{
    for (int i = 0; words[i]; i++)
        if (word_is(word, words[i]))
            return i;
    return NONE;
}

int word_count(const char *const *words)
{
    int count = 0;

    while (words[count])
        count++;
    return count;
}

/* Insertions, deletions, changes and swaps of neighbours each cost 1. */
static int edit_distance(const char *left, int left_length, const char *right, int right_length)
{
    unsigned char cost[MAX_COMPARED + 1][MAX_COMPARED + 1] = {{0}};

    for (int i = 0; i <= left_length; i++) {
        for (int j = 0; j <= right_length; j++) {
            int best = i + j;

            if (i && j) {
                best = cost[i - 1][j - 1] + (lower(left[i - 1]) != lower(right[j - 1]));
                best = MIN(best, MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
            }
            if (i > 1 && j > 1 && left[i - 1] == right[j - 2] && left[i - 2] == right[j - 1])
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (unsigned char)best;
        }
    }
    return cost[left_length][right_length];
}

const char *word_nearest(const char *typed, const char *const *words, int count)
{
    int length = (int)strnlen(typed, MAX_COMPARED);
    int allowed = length < 5 ? 1 : length < 10 ? 2 : 3;
    int least = allowed + 1;
    const char *nearest = NULL;

    for (int i = 0; i < count && length > 1; i++) {
        int other = (int)strnlen(words[i], MAX_COMPARED);
        int distance =
            abs(length - other) > allowed ? allowed + 1 : edit_distance(typed, length, words[i], other);
        int shared = MIN(length, other);

        if (shared >= 3 && strncmp(typed, words[i], (size_t)shared) == 0)
            distance = MIN(distance, allowed); /* "memory" for "mem" */
        if (distance < least) {
            least = distance;
            nearest = words[i];
        }
    }
    return nearest;
}

const char *berth_suggest(const char *typed, const char *const *words)
{
    return word_nearest(typed, words, word_count(words));
}

struct shortstr word_advice(const char *typed, const char *const *words, int count)
{
    struct shortstr advice = {"there are none"};
    const char *nearest = word_nearest(typed, words, count);
    size_t used = 0;

    if (nearest) {
        snprintf(advice.text, sizeof advice.text, "did you mean \"%s\"?", nearest);
        return advice;
    }
    for (int i = 0; i < count && used < sizeof advice.text; i++) {
        const char *before = i == 0 ? "expected " : i == count - 1 ? " or " : ", ";
        used += (size_t)snprintf(advice.text + used, sizeof advice.text - used, "%s%s", before, words[i]);
    }
    return advice;
}

char *word_trim(char *word)
{
    static const char blanks[] = " \t\r\n";

    word += strspn(word, blanks);
    for (size_t length = strlen(word); length && strchr(blanks, word[length - 1]);)
        word[--length] = '\0';
    return word;
}

size_t variable_name_length(const char *word)
{
    return *word >= '0' && *word <= '9'
               ? 0
               : strspn(word, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_");
}
