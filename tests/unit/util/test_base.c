/* The small parsers, from tables of input. A NULL result means that the input is rejected. */
#include "unit.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "util/dir.h"
#include "util/doc/field.h"
#include "util/doc/json.h"
#include "util/doc/json_line.h"
#include "util/numbers.h"

struct conversion {
    const char *input, *result;
};

static void check(const struct conversion *row, bool accepted, const char *result)
{
    if (accepted != (row->result != NULL) || (accepted && strcmp(result, row->result) != 0))
        complain("\"%s\" gave %s", row->input, accepted ? result : "a rejection");
}

TEST(sizes)
{
    static const struct conversion table[] = {
        {"0", "0"},
        {"4097", "4097"},
        {"1K", "1Ki"},
        {"32G", "32Gi"},
        {"32gi", "32Gi"},
        {"32GB", "32Gi"},
        {" 2 GiB ", "2Gi"},
        {"1.5G", "1536Mi"},
        {"0.001K", "2"},
        {"512B", "512"},
        {"1P", "1Pi"},
        {"1024.0", "1Ki"},
        {"1.0000000000000000000000001K", "1025"},
        {"", NULL},
        {"G", NULL},
        {"-1G", NULL},
        {"1.G", NULL},
        {"1.5", NULL},
        {"1,5G", NULL},
        {"1e9", "1000000000"},
        {"1e-3", NULL},
        {"1GG", NULL},
        {"2P", NULL},
        {"1.1P", NULL},
        {"99999999999999999999", NULL},
    };

    EACH (row, table) {
        int64_t bytes = 0;
        bool accepted = scan_whole(row->input, size_scan, &bytes);

        check(row, accepted, size_exact(accepted ? bytes : 0).text);
    }
    assert_string_equal(size_rounded(2 * GIB - 1).text, "1.9Gi");
}

TEST(ranges)
{
    static const struct conversion table[] = {
        {"8", "8"},         {"4-8", "4-8"},   {"4-", "4-"},         {"2, 4 - 8", "2,4-8"},
        {"8,2,5", "2,5,8"}, {"1-3,4", "1-4"}, {"6-,1,3-7", "1,3-"}, {"1,5,2-4", "1-5"},
        {"", NULL},         {"8-4", NULL},    {"-4", NULL},         {"4,", NULL},
        {"4 8", NULL},      {"1.5", NULL},    {"4--", NULL},
    };

    EACH (row, table) {
        struct range range = {0};
        struct strbuf text = {0};
        bool accepted = range_parse(row->input, number_scan, &range);

        strbuf_add_range(&text, &range);
        check(row, accepted, strbuf_string(&text));
        strbuf_free(&text);
    }
}

TEST(id_lists)
{
    static const struct conversion table[] = {
        {"", "none"},   {"0-3,8\n", "0-3,8"}, {"63,64,65", "63-65"}, {"5,1,5", "1,5"}, {"0-8191", "0-8191"},
        {"8192", NULL}, {"3-", NULL},         {"3-1", NULL},         {"a", NULL},      {"1,,2", NULL},
    };

    EACH (row, table) {
        struct idset set;
        bool accepted = idset_parse(row->input, &set);

        check(row, accepted, accepted ? idset_shortstr(&set).text : "");
    }
}

TEST(text_that_a_terminal_would_act_on_is_escaped)
{
    static const struct conversion table[] = {
        {"caf\xc3\xa9 \xe2\x82\xac \xf0\x9f\x9a\xa2", "caf\xc3\xa9 \xe2\x82\xac \xf0\x9f\x9a\xa2"},
        {"\033[2J\n", "\\x1b[2J\\x0a"},
        {"\xc2\x9b", "\\xc2\\x9b"},          /* CSI */
        {"\xc0\xaf", "\\xc0\\xaf"},          /* overlong */
        {"\xed\xa0\x80", "\\xed\\xa0\\x80"}, /* a surrogate */
        {"caf\xe9", "caf\\xe9"},             /* Latin-1 */
    };

    EACH (row, table) {
        char escaped[64];

        word_escape(row->input, escaped, sizeof escaped);
        assert_string_equal(escaped, row->result);
        assert_int_equal(word_is_name(row->input), strcmp(row->input, row->result) == 0);
    }
}

TEST(near_misses)
{
    static const char *const words[] = {"cores", "mem", "policy", "single-numa-node", NULL};
    static const struct conversion table[] = {
        {"coers", "cores"},   {"core", "cores"},  {"memory", "mem"}, {"single-numa", "single-numa-node"},
        {"POLICY", "policy"}, {"walltime", NULL}, {"x", NULL},
    };

    EACH (row, table) {
        const char *nearest = berth_suggest(row->input, words);

        check(row, nearest != NULL, nearest ? nearest : "");
    }
}

static int by_value(const void *left, const void *right)
{
    return compare(*(const int64_t *)left, *(const int64_t *)right);
}

TEST(sum_of_least_agrees_with_sorting)
{
    unsigned seed = 1;

    for (int round = 0; round < 5000; round++) {
        int64_t values[12];
        int64_t sorted[12];
        int count = rand_r(&seed) % 13;
        int wanted = rand_r(&seed) % 14;
        int64_t sum = 0;

        for (int i = 0; i < count; i++)
            values[i] = sorted[i] = rand_r(&seed) % 9 - 4;
        qsort(sorted, (size_t)count, sizeof *sorted, by_value);
        for (int i = 0; i < MIN(count, wanted); i++)
            sum += sorted[i];
        assert_int_equal(sum_of_least(values, count, wanted), sum);
    }
}

TEST(a_line_of_json_is_what_jansson_would_dump)
{
    static const char *const strings[] = {"",          "plain",       "a \"{quote", "back\\slash",
                                          "tab\t\x7f", "n\xc3\xa4me", NULL};
    static const int64_t numbers[] = {0, 9, 10, -1, -10, 1234567890123, INT64_MAX, INT64_MIN};
    struct strbuf line = {0};
    struct strbuf dumped = {0};
    json_t *items = json_array();

    line_open(&line, NULL, '{');
    line_open(&line, "items", '[');
    EACH (string, strings) {
        line_string(&line, NULL, *string);
        json_push(&items, json_string_or_null(*string));
    }
    EACH (number, numbers) {
        line_number(&line, NULL, *number);
        json_push(&items, json_integer(*number));
    }
    line_close(&line, ']');
    line_id_array(&line, "none", &(struct idset){0});
    line_id_list(&line, "cpus", &(struct idset){{0x10f}});
    line_close(&line, '}');
    strbuf_add_json(&dumped, json_pack("{sos[]ss}", "items", items, "none", "cpus", "0-3,8"));
    assert_string_equal(strbuf_string(&line), strbuf_string(&dumped));
    line_string(&line, NULL, "\xff");
    assert_true(line.failed);
    strbuf_free(&line);
    strbuf_free(&dumped);
}

TEST(json_that_is_refused_has_its_cause_named)
{
    static const struct conversion rows[] = {
        {"", "end of file"},
        {"[1 2]", "near '2', at byte 4"},
        {"{\"a\": 1, \"a\": 2}", "duplicate object key"},
        {"\"\\u0000\"", "\\u0000"},
        {"\"\xff\"", "byte 0xff"},
        {"[9223372036854775808]", "too big"},
        {"1 1", "end of file expected"},
    };
    berth_error error;
    json_t *json;

    EACH (row, rows) {
        assert_int_equal(json_read(row->input, strlen(row->input), &json, &error), BERTH_INVALID);
        if (!strstr(error.message, row->result))
            complain("%s gave %s", row->input, error.message);
        assert_int_equal(json_read_stored(row->input, &json, &error), BERTH_OK);
        assert_null(json);
    }
    assert_int_equal(json_read_stored("7", &json, &error), BERTH_OK);
    assert_int_equal(json_integer_value(json), 7);
    json_decref(json);
}

TEST(folders_are_listed_under_a_path_that_looks_like_a_pattern)
{
    static const char *const names[] = {"node2", "node10", "other"};
    CLEANUP(arena_free) struct arena arena = {0};
    char top[] = "/tmp/berth-[a]*\\-XXXXXX";

    assert_non_null(mkdtemp(top));
    struct dir empty = dir_open(top);
    assert_null(dir_next(&empty, "*"));
    assert_int_equal(empty.fault, 0);
    EACH (name, names)
        assert_int_equal(mkdir(arena_printf(&arena, "%s/%s", top, *name), 0700), 0);
    struct strings found = dir_match(&arena, top, "/node*");
    EACH (name, names)
        rmdir(arena_printf(&arena, "%s/%s", top, *name));
    rmdir(top);
    assert_int_equal(found.count, 2);
    for (int i = 0; i < 2; i++)
        assert_string_equal(found.item[i], arena_printf(&arena, "%s/%s", top, names[i]));
    assert_int_equal(dir_open(top).fault, ENOENT);
    assert_int_equal(dir_match(&arena, top, "*").count, 0);
    assert_false(arena.failed);
}

/* The loops skip empty blocks, so every gap between two ids is worth a try. */
TEST(a_set_finds_its_ids_across_gaps)
{
    for (int low = 0; low < MAX_IDS; low += 509) {
        for (int high = low + 1; high < MAX_IDS; high += 63) {
            struct idset other = idset_from_array(&high, 1);
            struct idset set = idset_from_array(&low, 1);

            idset_unite(&set, &other);
            assert_int_equal(idset_count(&set), 2);
            assert_int_equal(idset_next(&set, 0), low);
            assert_int_equal(idset_next(&set, low + 1), high);
            assert_int_equal(idset_next(&set, high + 1), NONE);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_set_finds_its_ids_across_gaps),
        cmocka_unit_test(sizes),
        cmocka_unit_test(ranges),
        cmocka_unit_test(id_lists),
        cmocka_unit_test(text_that_a_terminal_would_act_on_is_escaped),
        cmocka_unit_test(near_misses),
        cmocka_unit_test(sum_of_least_agrees_with_sorting),
        cmocka_unit_test(a_line_of_json_is_what_jansson_would_dump),
        cmocka_unit_test(json_that_is_refused_has_its_cause_named),
        cmocka_unit_test(folders_are_listed_under_a_path_that_looks_like_a_pattern),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
