/* The screen of berth top, for a host larger than any that the tests run on. */
#include "unit.h"

#include "report/top/top.h"
#include "util/doc/json.h"

static void a_host_of_256_cores_fits_80_by_24(void **state)
{
    CLEANUP(top_sample_free) struct top_sample sample = {0};
    CLEANUP(strbuf_free) struct strbuf text = {0};
    json_auto_t *nodes = json_array();
    berth_config *config;
    berth_machine *machine;
    int rows = 0;

    (void)state;
    for (int node = 0; node < 2; node++)
        json_array_append_new(
            nodes, json_pack("{sisisiss}", "id", node, "cores", 128, "threads", 2, "memory", "1Ti"));
    json_auto_t *description = json_pack("{sO}", "numa", nodes);
    assert_int_equal(berth_config_load(NULL, &config, NULL), BERTH_OK);
    assert_int_equal(machine_from_json("test", description, config, &machine, NULL), BERTH_OK);
    sample.snapshot = snapshot_new(machine);
    sample.busy = arena_array(&sample.arena, double, MAX_IDS);
    sample.jobs = arena_array(&sample.arena, struct job_use, 200);
    for (int i = 0; i < 200; i++) {
        struct grant grant = {.name = "a-name-that-is-longer-than-its-column",
                              .placement = {.machine = machine, .task_count = 1}};

        grant.placement.tasks = arena_new(&grant.placement.arena, struct task_alloc);
        core_add_cpus(&machine->cores[i], &grant.placement.tasks->cpus);
        grant.placement.tasks->held = grant.placement.tasks->cpus;
        assert_true(snapshot_add_grant(sample.snapshot, &grant));
        sample.jobs[i] =
            (struct job_use){512, 1023 * GIB + MIB * 900, 1023 * GIB + MIB * 900, 100, true, NULL, 0};
    }
    strbuf_add_top(&text, &sample, 24);
    for (const char *line = text.data; *line; line += strcspn(line, "\n") + 1, rows++)
        assert_in_range(strcspn(line, "\n"), 0, 80);
    assert_in_range(rows, 20, 24);
    assert_null(strstr(text.data, "more cores"));
    assert_non_null(strstr(text.data, "more grants"));
    berth_snapshot_free(TAKE(sample.snapshot));
    berth_machine_free(machine);
    berth_config_free(config);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_host_of_256_cores_fits_80_by_24)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
