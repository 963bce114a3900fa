/* libberth as another program sees it. */
#include "unit.h"

#include <berth/berth.h>
#include <stdlib.h>

#define GIB (UINT64_C(1) << 30)

static const char edge[] =
    "name: edge\n"
    "numa:\n"
    "  - {socket: 0, cores: 4, memory: 4Gi, hugepages: {1Gi: 16}}\n"
    "  - {socket: 1, cores: 8, memory: 4Gi, hugepages: {1Gi: 32}}\n"
    "devices: [{name: ens1f0, kind: nic, numa: 0, vfs: 8}]\n";

struct client {
    berth_config *config;
    berth_machine *machine;
    berth_ledger *ledger;
    berth_request *request;
};

static int set_up(void **state)
{
    static struct client client;

    assert_int_equal(berth_config_load(temporary_file("{}").path, &client.config, NULL), BERTH_OK);
    assert_int_equal(
        berth_machine_load(temporary_file(edge).path, NULL, client.config, &client.machine, NULL), BERTH_OK);
    assert_int_equal(berth_ledger_open("/nonexistent/ledger", client.machine, 0, &client.ledger, NULL),
                     BERTH_OK);
    client.request = berth_request_new();
    assert_int_equal(
        berth_request_read(client.request, temporary_file("{cpus: 8, hugepages: {1Gi: 32Gi}}").path, NULL),
        BERTH_OK);
    assert_int_equal(berth_request_set(client.request, "device", "vf=1", NULL), BERTH_OK);
    *state = &client;
    return 0;
}

static int tear_down(void **state)
{
    struct client *client = *state;

    berth_request_free(client->request);
    berth_ledger_close(client->ledger);
    berth_machine_free(client->machine);
    berth_config_free(client->config);
    return 0;
}

static void a_grant_can_be_read_field_by_field(void **state)
{
    const struct client *client = *state;
    berth_answer *answer;
    char **variables;
    int ids[3] = {-1, -1, -1};

    assert_int_equal(berth_ledger_plan(client->ledger, client->request, 0, &answer, NULL), BERTH_OK);
    assert_int_equal(berth_answer_status(answer), BERTH_OK);
    assert_int_equal(berth_answer_tasks(answer), 1);
    assert_int_equal(berth_answer_cpus(answer, 0, ids, 2), 8);
    assert_memory_equal(ids, ((int[]){4, 5, -1}), sizeof ids);
    assert_int_equal(berth_answer_home(answer, 0, ids, 3), 1);
    assert_int_equal(ids[0], 1);
    assert_int_equal(berth_answer_memory(answer, 0, 1, GIB), 32 * GIB);
    assert_int_equal(berth_answer_memory(answer, 0, 1, 0), 0);
    assert_string_equal(berth_answer_device(answer, 0, 0), "ens1f0v0");
    assert_null(berth_answer_device(answer, 0, 1));
    assert_string_equal(berth_answer_note(answer, 0), "vf ens1f0v0 is remote, distance 21");
    assert_int_equal(berth_answer_environment(answer, 0, &variables, NULL), BERTH_OK);
    assert_string_equal(variables[2], "BERTH_CPUS=4-11");
    assert_int_equal(berth_answer_bind(answer, 0, NULL), BERTH_INVALID);
    free(variables);
    berth_answer_free(answer);
}

static void a_refusal_is_an_answer_with_no_tasks(void **state)
{
    const struct client *client = *state;
    berth_answer *answer;
    char **variables;

    assert_int_equal(berth_request_set(client->request, "policy", "restricted", NULL), BERTH_OK);
    assert_int_equal(berth_ledger_plan(client->ledger, client->request, 0, &answer, NULL), BERTH_OK);
    assert_int_equal(berth_answer_status(answer), BERTH_NEVER);
    assert_non_null(strstr(berth_answer_reason(answer), "4 of the 8 cores"));
    assert_int_equal(berth_answer_cpus(answer, 0, NULL, 0), 0);
    assert_int_equal(berth_answer_environment(answer, 0, &variables, NULL), BERTH_INVALID);
    assert_null(variables);
    berth_answer_free(answer);
}

static void bad_input_is_a_status_and_a_message(void **state)
{
    const struct client *client = *state;
    berth_answer *answer;
    berth_error error;

    assert_int_equal(berth_request_set(client->request, "coers", "1", &error), BERTH_INVALID);
    assert_non_null(strstr(error.message, "did you mean \"cores\"?"));
    assert_int_equal(berth_request_set(client->request, "mem", "lots", &error), BERTH_OK);
    assert_int_equal(berth_ledger_plan(client->ledger, client->request, 0, &answer, &error), BERTH_INVALID);
    assert_null(answer);
    assert_non_null(strstr(error.message, "--mem: expected a size"));
}

TEST(destructors_accept_null)
{
    berth_config *config;

    assert_int_equal(berth_config_load("/nonexistent", &config, NULL), BERTH_INVALID);
    assert_null(config);
    berth_config_free(config);
    berth_machine_free(NULL);
    berth_request_free(NULL);
    berth_answer_free(NULL);
    berth_ledger_close(NULL);
    berth_replay_free(NULL);
}

static void only_a_ledger_is_drawn_and_only_as_a_picture(void **state)
{
    const struct client *client = *state;
    berth_answer *plan;
    char *text;

    assert_int_equal(berth_ledger_plan(client->ledger, client->request, 0, &plan, NULL), BERTH_OK);
    assert_int_equal(berth_answer_format(plan, BERTH_FORMAT_SVG, &text, NULL), BERTH_INVALID);
    assert_int_equal(berth_ledger_draw(client->ledger, plan, BERTH_FORMAT_TEXT, &text, NULL), BERTH_INVALID);
    assert_int_equal(berth_ledger_draw(client->ledger, plan, BERTH_FORMAT_SVG, &text, NULL), BERTH_OK);
    assert_memory_equal(text, "<svg ", 5);
    free(text);
    berth_answer_free(plan);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_grant_can_be_read_field_by_field, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_refusal_is_an_answer_with_no_tasks, set_up, tear_down),
        cmocka_unit_test_setup_teardown(bad_input_is_a_status_and_a_message, set_up, tear_down),
        cmocka_unit_test_setup_teardown(only_a_ledger_is_drawn_and_only_as_a_picture, set_up, tear_down),
        cmocka_unit_test(destructors_accept_null),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
