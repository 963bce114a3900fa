/*
 * Changing bytes at random nearly always breaks the syntax, and then only libyaml, Jansson or Expat is tried.
 * So most changes here are of a whole word or line.
 */
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "fuzz.h"

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t length, size_t room);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t length, size_t room, unsigned seed);

/* The edges of berth's types and limits, and text that has to stay text. */
static const char *const edges[] = {
    /* clang-format off */
    "-1", "0", "1", "2", "3", "7", "64", "1025", "8191", "8192", "65536", "1000000", "2147483647", "4294967296",
    "1125899906842624", "999999999999999999", "9223372036854775807", "1e308", "0.5", "1P", "1-", "0-8191",
    "", "null", "true", "\"\"", "[]", "{}", "\\u0000", "\\u001b", "\\n", "\033[2J", "\xc2\xa0", "\xe2\x80\xa8", "\xff",
    /* clang-format on */
};

static struct arena arena;
static struct strings words;

void mutator_load_words(const char *path)
{
    FILE *file = path ? freopen(path, "r", stdin) : NULL; /* fopen() leads to the sandbox */
    char line[64];

    while (file && fgets(line, sizeof line, file))
        strings_add(&arena, &words, strtok(line, "\"\n"));
}

static bool is_in_word(uint8_t byte)
{
    return isalnum(byte) || byte == '-' || byte == '_' || byte == '.';
}

static bool is_in_number(uint8_t byte)
{
    return isdigit(byte);
}

static bool is_in_line(uint8_t byte)
{
    return byte != '\n';
}

struct piece {
    size_t start, end;
};

/* The first run of such bytes from a random place on. */
static struct piece pick(const uint8_t *bytes, size_t length, bool (*is_in)(uint8_t), unsigned *seed)
{
    size_t at = (size_t)rand_r(seed) % length;

    while (at < length && !is_in(bytes[at]))
        at++;
    struct piece piece = {at, at};
    while (piece.start && is_in(bytes[piece.start - 1]))
        piece.start--;
    while (piece.end < length && is_in(bytes[piece.end]))
        piece.end++;
    return piece;
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t length, size_t room, unsigned seed)
{
    enum {
        NUMBER_TO_EDGE,
        WORD_TO_EDGE,
        WORD_TO_KNOWN,
        WORD_TO_OTHER,
        DROP_LINE,
        COPY_LINE,
        BYTES,
        ALL = BYTES + 2
    };
    int change = length ? rand_r(&seed) % ALL : BYTES;
    struct strbuf result = {0};

    if (change >= BYTES)
        return LLVMFuzzerMutate(bytes, length, room);
    bool (*is_in)(uint8_t) = change == NUMBER_TO_EDGE ? is_in_number
                             : change < DROP_LINE     ? is_in_word
                                                      : is_in_line;
    struct piece old = pick(bytes, length, is_in, &seed);
    struct piece other = pick(bytes, length, is_in, &seed);
    strbuf_append(&result, (const char *)bytes, old.start);
    if (change <= WORD_TO_EDGE)
        strbuf_add(&result, edges[(size_t)rand_r(&seed) % LENGTH(edges)]);
    else if (change == WORD_TO_KNOWN && words.count)
        strbuf_add(&result, words.item[rand_r(&seed) % words.count]);
    else if (change != DROP_LINE)
        strbuf_append(&result, (const char *)bytes + other.start, other.end - other.start);
    if (change == COPY_LINE) {
        strbuf_add(&result, "\n");
        old.end = old.start;
    }
    strbuf_append(&result, (const char *)bytes + old.end, length - old.end);
    length = MIN(result.length, room);
    memcpy(bytes, strbuf_string(&result), length);
    strbuf_free(&result);
    return length;
}
