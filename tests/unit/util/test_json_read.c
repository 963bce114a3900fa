/* The JSON reader, against Jansson's. */
#include "unit.h"

#include <stdlib.h>

#include "util/doc/json_read.h"

static const char *const samples[] = {
    "{\"a\": [1, -0, 2.5e-3, 1E+2, true, false, null], \"b\": {\"a\": \"\", \"\": {}}, \"c\": []}",
    "\t\"\\\" \\\\ \\/ \\b\\f\\n\\r\\t \\u0041\\u00e9\\u20AC\\ud83d\\ude00 \xc3\xa9\xf0\x9f\x98\x80\"\r\n",
    "[9223372036854775807, -9223372036854775808, 1e308, 1e-999]",
};

/* Returns whether the text is valid. */
static bool agrees(const char *text, size_t length)
{
    json_t *theirs = json_loadb(text, length, JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, NULL);
    bool valid = theirs != NULL;
    json_t *ours;
    berth_status status = json_read(text, length, &ours, NULL);

    if (valid ? status != BERTH_OK || !json_equal(ours, theirs) : status != BERTH_INVALID || ours)
        complain("they differ on %.*s\n", (int)length, text);
    json_decref(ours);
    json_decref(theirs);
    return valid;
}

TEST(agrees_on_samples_with_any_end_cut_off_or_any_byte_changed)
{
    EACH (sample, samples) {
        size_t length = strlen(*sample);
        char *copy = strdup(*sample);

        assert_true(agrees(copy, length));
        for (size_t at = 0; at < length; copy[at] = (*sample)[at], at++) {
            agrees(copy, at);
            for (int byte = 1; byte < 256; byte++) {
                copy[at] = (char)byte;
                agrees(copy, length);
            }
        }
        free(copy);
    }
}

TEST(says_what_it_expected_where)
{
    static const char *const faults[][2] = {
        {"", "expected a value, but the text ends"},
        {"[1 2]", "expected a comma or ] at byte 4"},
        {"{\"a\" 1}", "expected a colon at byte 6"},
        {"{\"a\": 1, \"a\": 2}", "duplicate key \"a\""},
        {"\"\\u0000\"", "expected the escape of a character at byte 8"},
        {"[9223372036854775808]", "expected a smaller number at byte 21"},
        {"1 1", "expected the end at byte 3"},
    };
    berth_error error;
    json_t *json;

    EACH (fault, faults) {
        assert_int_equal(json_read((*fault)[0], strlen((*fault)[0]), &json, &error), BERTH_INVALID);
        assert_string_equal(error.message, (*fault)[1]);
    }
    assert_int_equal(json_read("1\0", 2, &json, &error), BERTH_INVALID);
}

TEST(nests_2048_deep)
{
    enum { DEEPEST = 2048 };
    char text[2 * (DEEPEST + 1)];

    memset(text, '[', DEEPEST + 1);
    memset(text + DEEPEST + 1, ']', DEEPEST + 1);
    assert_true(agrees(text + 1, sizeof text - 2));
    assert_false(agrees(text, sizeof text));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(agrees_on_samples_with_any_end_cut_off_or_any_byte_changed),
        cmocka_unit_test(says_what_it_expected_where),
        cmocka_unit_test(nests_2048_deep),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
