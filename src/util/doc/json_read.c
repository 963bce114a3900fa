#include "util/doc/json_read.h"

#include <errno.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>

#include "util/strbuf.h"

enum { DEEPEST = 2047 };

struct reader {
    const char *start, *at, *end;
    /* The keys that wait for their values, each with its NUL, and then the token that is being read. */
    struct strbuf stack;
    int depth, deepest;
    berth_error *error;
};

static berth_status read_value(struct reader *reader, json_t **json);

static berth_status expected(const struct reader *reader, const char *what)
{
    if (reader->at == reader->end)
        return fail(reader->error, BERTH_INVALID, "expected %s, but the text ends", what);
    return fail(reader->error, BERTH_INVALID, "expected %s at byte %td", what,
                reader->at - reader->start + 1);
}

static berth_status made(const struct reader *reader, json_t *value, json_t **json)
{
    *json = value;
    return value ? BERTH_OK : fail_memory(reader->error);
}

static bool take(struct reader *reader, char wanted)
{
    bool found = reader->at < reader->end && *reader->at == wanted;

    reader->at += found;
    return found;
}

static void skip_blanks(struct reader *reader)
{
    while (take(reader, ' ') || take(reader, '\n') || take(reader, '\r') || take(reader, '\t'))
        continue;
}

static bool take_mark(struct reader *reader, char mark)
{
    skip_blanks(reader);
    return take(reader, mark);
}

static bool take_word(struct reader *reader, const char *word)
{
    size_t length = strlen(word);
    bool found = (size_t)(reader->end - reader->at) >= length && memcmp(reader->at, word, length) == 0;

    reader->at += found ? length : 0;
    return found;
}

static bool take_digits(struct reader *reader)
{
    const char *first = reader->at;

    while (reader->at < reader->end && *reader->at >= '0' && *reader->at <= '9')
        reader->at++;
    return reader->at > first;
}

/* Four hexadecimal digits; 0 if there are none. */
static unsigned long take_code_unit(struct reader *reader)
{
    char digits[5] = "";

    if (reader->end - reader->at >= 4)
        memcpy(digits, reader->at, 4);
    if (strspn(digits, "0123456789abcdefABCDEF") != 4)
        return 0;
    reader->at += 4;
    return strtoul(digits, NULL, 16);
}

static void add_code_point(struct strbuf *text, unsigned long code)
{
    static const unsigned char leads[] = {0, 0xc0, 0xe0, 0xf0};
    int trailing = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    char bytes[4];

    for (int i = trailing; i > 0; i--, code >>= 6)
        bytes[i] = (char)(0x80 | (code & 0x3f));
    bytes[0] = (char)(leads[trailing] | code);
    strbuf_append(text, bytes, (size_t)trailing + 1);
}

/* After the backslash. */
static berth_status read_escape(struct reader *reader)
{
    static const char letters[] = "\"\\/bfnrt";
    static const char meanings[] = "\"\\/\b\f\n\r\t";

    for (int i = 0; letters[i]; i++) {
        if (take(reader, letters[i])) {
            strbuf_append(&reader->stack, &meanings[i], 1);
            return BERTH_OK;
        }
    }
    unsigned long code = take(reader, 'u') ? take_code_unit(reader) : 0;
    if (code >= 0xd800 && code < 0xdc00 && take_word(reader, "\\u")) {
        unsigned long low = take_code_unit(reader);

        code = low >= 0xdc00 && low < 0xe000 ? 0x10000 + ((code - 0xd800) << 10) + (low - 0xdc00) : 0;
    }
    if (!code || (code >= 0xd800 && code < 0xe000))
        return expected(reader, "the escape of a character");
    add_code_point(&reader->stack, code);
    return BERTH_OK;
}

/* After the quote. Pushes it on the stack. */
static berth_status read_string(struct reader *reader)
{
    for (;;) {
        const char *first = reader->at;

        while (reader->at < reader->end && (unsigned char)*reader->at >= ' ' && *reader->at != '"' &&
               *reader->at != '\\')
            reader->at++;
        strbuf_append(&reader->stack, first, (size_t)(reader->at - first));
        if (!take(reader, '\\'))
            break;
        TRY(read_escape(reader));
    }
    strbuf_append(&reader->stack, "", 1);
    if (reader->stack.failed)
        return fail_memory(reader->error);
    return take(reader, '"') ? BERTH_OK : expected(reader, "the end of a string");
}

/* Jansson refuses a string for its encoding or for lack of memory, and only the second sets errno. */
static berth_status explain_refusal(const struct reader *reader)
{
    return errno == ENOMEM ? fail_memory(reader->error) : expected(reader, "UTF-8 in the string that ends");
}

static berth_status read_number(struct reader *reader, json_t **json)
{
    const char *first = reader->at;
    size_t top = reader->stack.length;

    take(reader, '-');
    if (!take(reader, '0') && !take_digits(reader))
        return expected(reader, "a value");
    const char *whole_end = reader->at;
    if (take(reader, '.') && !take_digits(reader))
        return expected(reader, "a digit");
    if (take(reader, 'e') || take(reader, 'E')) {
        if (!take(reader, '+'))
            take(reader, '-');
        if (!take_digits(reader))
            return expected(reader, "a digit");
    }
    strbuf_append(&reader->stack, first, (size_t)(reader->at - first));
    if (reader->stack.failed)
        return fail_memory(reader->error);
    errno = 0;
    if (reader->at == whole_end) {
        long long whole = strtoll(reader->stack.data + top, NULL, 10);

        return errno ? expected(reader, "a smaller number") : made(reader, json_integer(whole), json);
    }
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    if (!plain)
        return fail_memory(reader->error);
    double real = strtod_l(reader->stack.data + top, NULL, plain);
    freelocale(plain);
    return isfinite(real) ? made(reader, json_real(real), json) : expected(reader, "a smaller number");
}

static berth_status read_item(struct reader *reader, json_t *array)
{
    json_t *value;

    TRY(read_value(reader, &value));
    return json_array_append_new(array, value) == 0 ? BERTH_OK : fail_memory(reader->error);
}

static berth_status read_member(struct reader *reader, json_t *object)
{
    size_t key = reader->stack.length;
    json_t *value;

    if (!take_mark(reader, '"'))
        return expected(reader, "a key in quotes");
    TRY(read_string(reader));
    if (json_object_get(object, reader->stack.data + key))
        return fail(reader->error, BERTH_INVALID, "duplicate key \"%s\"", reader->stack.data + key);
    if (!take_mark(reader, ':'))
        return expected(reader, "a colon");
    TRY(read_value(reader, &value));
    reader->stack.length = key;
    errno = 0;
    return json_object_set_new(object, reader->stack.data + key, value) == 0 ? BERTH_OK
                                                                             : explain_refusal(reader);
}

/* After the bracket. */
static berth_status read_container(struct reader *reader, char closing, json_t **json)
{
    if (reader->depth - 1 > reader->deepest)
        return fail(reader->error, BERTH_INVALID, "nested more than %d deep", reader->deepest);
    TRY(made(reader, closing == '}' ? json_object() : json_array(), json));
    if (take_mark(reader, closing))
        return BERTH_OK;
    do
        TRY(closing == '}' ? read_member(reader, *json) : read_item(reader, *json));
    while (take_mark(reader, ','));
    return take(reader, closing) ? BERTH_OK
                                 : expected(reader, closing == '}' ? "a comma or }" : "a comma or ]");
}

static berth_status read_any(struct reader *reader, json_t **json)
{
    size_t top = reader->stack.length;

    if (take_mark(reader, '"')) {
        TRY(read_string(reader));
        errno = 0;
        *json = json_string(reader->stack.data + top);
        return *json ? BERTH_OK : explain_refusal(reader);
    }
    if (take(reader, '{'))
        return read_container(reader, '}', json);
    if (take(reader, '['))
        return read_container(reader, ']', json);
    if (take_word(reader, "true"))
        return made(reader, json_true(), json);
    if (take_word(reader, "false"))
        return made(reader, json_false(), json);
    return take_word(reader, "null") ? made(reader, json_null(), json) : read_number(reader, json);
}

/* Leaves the stack as it was, and nothing in `json` after a failure. */
static berth_status read_value(struct reader *reader, json_t **json)
{
    size_t top = reader->stack.length;

    *json = NULL;
    reader->depth++;
    berth_status status = read_any(reader, json);
    reader->depth--;
    reader->stack.length = top;
    if (status == BERTH_OK && !reader->depth) {
        skip_blanks(reader);
        status = reader->at == reader->end ? BERTH_OK : expected(reader, "the end");
    }
    if (status != BERTH_OK) {
        json_decref(*json);
        *json = NULL;
    }
    return status;
}

berth_status json_read_within(const char *text, size_t length, int deepest, json_t **json, size_t *stop,
                              berth_error *error)
{
    struct reader reader = {
        .start = text, .at = text, .end = text + length, .deepest = deepest, .error = error};
    berth_status status = read_value(&reader, json);

    *stop = (size_t)(reader.at - text);
    strbuf_free(&reader.stack);
    return status;
}

berth_status json_read(const char *text, size_t length, json_t **json, berth_error *error)
{
    size_t stop;

    return json_read_within(text, length, DEEPEST, json, &stop, error);
}

berth_status json_read_stored(const char *text, json_t **json, berth_error *error)
{
    *json = NULL;
    return text && json_read(text, strlen(text), json, NULL) == BERTH_NO_MEMORY ? fail_memory(error)
                                                                                : BERTH_OK;
}
