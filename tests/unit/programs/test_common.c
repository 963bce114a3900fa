/* What the programs share. */
#include "unit.h"

#include <fcntl.h>
#include <jansson.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "programs/common/json_memory.h"
#include "programs/common/log.h"
#include "programs/common/options.h"

/* AddressSanitizer would otherwise end the process itself. */
const char *sanitizer_options(void) __asm__("__asan_default_options");
const char *sanitizer_options(void)
{
    return "allocator_may_return_null=1";
}

TEST(a_program_exits_with_a_message_when_jansson_gets_no_memory)
{
    const struct temporary errors = temporary_file("");
    char message[512] = "";
    int status;
    pid_t child = fork();

    if (child == 0) {
        dup2(open(errors.path, O_WRONLY), STDERR_FILENO);
        log_set_program("berthd");
        exit_if_json_lacks_memory();
        json_stringn_nocheck("", SIZE_MAX / 4);
        _exit(EXIT_SUCCESS);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    assert_int_equal(WEXITSTATUS(status), EXIT_FAILURE);
    assert_true(read(open(errors.path, O_RDONLY), message, sizeof message - 1) > 0);
    assert_non_null(strstr(message, "berthd: out of memory\n"));
}

TEST(options_are_matched_whole_and_read_in_both_forms)
{
    static const struct option options[] = {
        {"--name", "NAME", 1, 0, 0, ""}, {"--quiet", NULL, 0, 0, 0, ""}, {"--other", NULL, 2, 0, 0, ""}};
    static const struct {
        const char *first, *second;
        enum option_result result;
        int taken;
        const char *value;
    } rows[] = {
        {"--name", "-", OPTION_READ, 2, "-"},          {"--name=a=b", "c", OPTION_READ, 1, "a=b"},
        {"--name", NULL, OPTION_LACKS_VALUE, 1, ""},   {"--name", "--quiet", OPTION_LACKS_VALUE, 1, ""},
        {"--quiet", "a", OPTION_READ, 1, ""},          {"--quiet=a", NULL, OPTION_HAS_VALUE, 1, "a"},
        {"--other", NULL, OPTION_NOT_ACCEPTED, 1, ""}, {"--nam", "a", OPTION_UNKNOWN, 1, ""},
        {"--names", "a", OPTION_UNKNOWN, 1, ""},
    };
    const struct option_table table = {.item = options, .count = 3, .groups = 1};

    EACH (row, rows) {
        char *line[] = {(char *)row->first, (char *)row->second, NULL};
        char **words = line;
        const struct option *option;
        const char *value;

        assert_int_equal(option_read(&table, &words, &option, &value), row->result);
        assert_int_equal(words - line, row->taken);
        assert_string_equal(value, row->value);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_program_exits_with_a_message_when_jansson_gets_no_memory),
        cmocka_unit_test(options_are_matched_whole_and_read_in_both_forms),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
