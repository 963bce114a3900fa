/* What the programs share. */
#include "unit.h"

#include <fcntl.h>
#include <jansson.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "programs/common/json_memory.h"
#include "programs/common/log.h"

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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_program_exits_with_a_message_when_jansson_gets_no_memory),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
