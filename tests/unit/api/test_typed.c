/* The typed calls of libberth that need no ledger, as another program sees them. */
#include "client.h"

/* ---- Machines and answers ---- */

TEST(a_machine_tells_its_nodes_and_cores)
{
    const berth_machine *machine = ((struct client *)*state)->machine;
    uint64_t size;

    assert_int_equal(berth_machine_hosts(machine), 1);
    assert_ptr_equal(berth_machine_host(machine, 0), machine);
    assert_ids(berth_machine_nodes(machine, ids, ROOM), 2, 5);
    assert_ids(berth_machine_node_cpus(machine, 5, ids, ROOM), 4, 5, 6, 7);
    assert_ids(berth_machine_reserved_cpus(machine, ids, ROOM), 7);
    assert_int_equal(berth_machine_cpus(machine, NULL, 0), 8);
    assert_int_equal(berth_machine_allowed_cpus(machine, NULL, 0), 8);
    assert_int_equal(berth_machine_page_sizes(machine, &size, 1), 1);
    assert_int_equal(berth_machine_node_memory(machine, 2, size), 16 * GIB);
    assert_int_equal(berth_machine_node_memory(machine, 5, 0), 8 * GIB);
    assert_in_range(berth_machine_node_capacity(machine, 5, 0), 7 * GIB, 8 * GIB);
    assert_string_equal(berth_machine_node_kind(machine, 2), "dram");
    assert_int_equal(berth_machine_distance(machine, 2, 2), 10);
    assert_int_equal(berth_machine_distance(machine, 2, 5), 21);
    assert_int_equal(berth_machine_cores(machine), 8);
    assert_ids(berth_machine_core_cpus(machine, 6, ids, ROOM), 6);
    assert_int_equal(berth_machine_core_node(machine, 6), 5);
    assert_int_equal(berth_machine_core_socket(machine, 6), 1);
    assert_string_equal(berth_machine_core_kind(machine, 6), "performance");
}

TEST(a_machine_tells_its_devices)
{
    const berth_machine *machine = ((struct client *)*state)->machine;
    int vfs = 0;

    assert_int_equal(berth_machine_devices(machine), 4);
    for (size_t i = 0; i < berth_machine_devices(machine); i++) {
        if (strcmp(berth_machine_device_kind(machine, i), "gpu") == 0) {
            assert_string_equal(berth_machine_device_name(machine, i), "gpu0");
            assert_string_equal(berth_machine_device_pci(machine, i), "0000:81:00.0");
            assert_ids(berth_machine_device_nodes(machine, i, ids, ROOM), 5);
        }
        vfs += berth_machine_device_parent(machine, i) != NULL;
    }
    assert_int_equal(vfs, 2);
}

TEST(an_index_past_the_last_gives_nothing)
{
    struct client *client = *state;
    const berth_machine *machine = client->machine;
    const berth_answer *answer = place(client, NULL, KEYS("cores", "1"));

    assert_null(berth_machine_host(machine, 1));
    assert_null(berth_machine_node_kind(machine, 3));
    assert_int_equal(berth_machine_distance(machine, 2, -1), -1);
    assert_int_equal(berth_machine_core_l3(machine, 8), -1);
    assert_null(berth_machine_device_uuid(machine, 4));
    assert_int_equal(berth_machine_node_memory(machine, 2, 3), 0);
    assert_int_equal(berth_answer_held_cpus(answer, 1, ids, ROOM), 0);
    assert_null(berth_answer_device_kind(answer, 0, 0));
    assert_int_equal(berth_answer_device_nodes(answer, 0, 0, ids, ROOM), 0);
    assert_int_equal(berth_answer_container_task(answer, 0), -1);
    assert_int_equal(berth_state_cpus(client->state, 1, BERTH_USE_FREE, ids, ROOM), 0);
}

TEST(a_placement_tells_all_that_it_holds)
{
    const berth_answer *answer =
        place(*state, NULL,
              KEYS("cores", "1", "hugepages", "1Gi=2", "device", "gpu=1", "exclusive", "numa", "policy",
                   "memory=single-numa-node,gpu=best-effort"));
    uint64_t size;

    assert_true(berth_answer_is_optimal(answer));
    assert_false(berth_answer_holds_host(answer));
    assert_int_equal(berth_answer_kind(answer), BERTH_GRANT_NONE);
    assert_ids(berth_answer_held_cpus(answer, 0, ids, ROOM), 0, 1, 2, 3);
    assert_ids(berth_answer_held_nodes(answer, 0, ids, ROOM), 2);
    assert_ids(berth_answer_memory_nodes(answer, 0, ids, ROOM), 2);
    assert_string_equal(berth_answer_memory_mode(answer, 0), "bind");
    assert_int_equal(berth_answer_page_sizes(answer, 0, &size, 1), 1);
    assert_int_equal(berth_answer_memory(answer, 0, 2, size), 2 * GIB);
    assert_string_equal(berth_answer_device_kind(answer, 0, 0), "gpu");
    assert_string_equal(berth_answer_device_pci(answer, 0, 0), "0000:81:00.0");
    assert_ids(berth_answer_device_nodes(answer, 0, 0, ids, ROOM), 5);
    assert_int_equal(berth_answer_device_distance(answer, 0, 0), 21);
    assert_false(berth_answer_device_is_local(answer, 0, 0));
}

TEST(a_refusal_tells_what_is_short_and_what_would_fit)
{
    const berth_answer *answer = place(*state, NULL, KEYS("cores", "8"));

    assert_int_equal(berth_answer_status(answer), BERTH_NEVER);
    assert_string_equal(berth_answer_resource(answer), "cpu");
    assert_string_equal(berth_answer_suggestion(answer, 0), "--cores 7");
    assert_null(berth_answer_suggestion(answer, 1));
    assert_false(berth_answer_is_optimal(answer));
}

TEST(a_pod_tells_its_containers)
{
    const berth_answer *answer = place(*state, NULL, KEYS("file", pod));

    assert_string_equal(berth_answer_pod(answer), "u-1");
    assert_string_equal(berth_answer_container(answer, 1), "log");
    assert_int_equal(berth_answer_container_task(answer, 0), 0);
    assert_int_equal(berth_answer_container_cpus(answer, 0, ids, ROOM), 2);
    assert_int_equal(berth_answer_container_cpus(answer, 1, ids, ROOM), 0);
    assert_int_equal(berth_answer_container_nodes(answer, 0, ids, ROOM), 1);
    assert_null(berth_answer_container(answer, 2));
}

/* ---- States and masks ---- */

TEST(a_state_counts_what_is_booked_and_drained)
{
    struct client *client = *state;
    const berth_answer *first = place(client, NULL, KEYS("cpu-list", "0-2", "mem", "1Gi"));

    assert_int_equal(berth_state_book(client->state, first, NULL), BERTH_OK);
    assert_int_equal(berth_state_drain(client->state, "socket:1", NULL), BERTH_OK);
    berth_state *copy = berth_state_copy(client->state);
    assert_int_equal(berth_answer_status(place(client, NULL, KEYS("cores", "2"))), BERTH_BUSY);
    assert_int_equal(berth_state_release(client->state, first, NULL), BERTH_OK);
    assert_int_equal(berth_state_release(client->state, first, NULL), BERTH_INVALID);
    assert_int_equal(berth_state_resume(client->state, "host", NULL), BERTH_OK);
    assert_int_equal(berth_answer_status(place(client, NULL, KEYS("cores", "7"))), BERTH_OK);

    assert_ids(berth_state_cpus(copy, 0, BERTH_USE_HELD, ids, ROOM), 0, 1, 2);
    assert_ids(berth_state_cpus(copy, 0, BERTH_USE_FREE, ids, ROOM), 3);
    assert_ids(berth_state_cpus(copy, 0, BERTH_USE_DRAINED, ids, ROOM), 4, 5, 6, 7);
    assert_int_equal(berth_state_memory(copy, 0, BERTH_USE_HELD, 2, 0), GIB);
    assert_int_equal(berth_state_memory(copy, 0, BERTH_USE_FREE, 2, GIB), 16 * GIB);
    assert_true(berth_state_device(copy, 0, BERTH_USE_FREE, 0));
    assert_false(berth_state_device(copy, 0, BERTH_USE_HELD, 0));
    berth_state_free(copy);
}

TEST(a_mask_keeps_a_placement_within_it)
{
    struct client *client = *state;
    berth_mask *mask = berth_mask_new(client->machine);

    berth_mask_limit_cpus(mask, (const int[]){1, 5, 6}, 3);
    berth_mask_limit_memory(mask, 5, 0, GIB);
    assert_ids(berth_answer_cpus(place(client, mask, KEYS("cores", "2")), 0, ids, ROOM), 5, 6);
    assert_ids(berth_answer_cpus(place(client, mask, KEYS("cores", "1", "mem", "2Gi")), 0, ids, ROOM), 1);
    assert_int_equal(berth_answer_status(place(client, mask, KEYS("cores", "4"))), BERTH_BUSY);
    for (size_t i = 0; i < berth_machine_devices(client->machine); i++)
        berth_mask_exclude_device(mask, i);
    assert_int_equal(berth_answer_status(place(client, mask, KEYS("cores", "1", "device", "vf=1"))),
                     BERTH_BUSY);
    berth_mask_limit_to(mask, place(client, NULL, KEYS("cpu-list", "6")), false);
    assert_ids(berth_answer_cpus(place(client, mask, KEYS("cores", "1-")), 0, ids, ROOM), 6);
    berth_mask_free(mask);
}

TEST(a_job_that_holds_the_host_fits_within_its_own_answer)
{
    struct client *client = *state;
    berth_mask *mask = berth_mask_new(client->machine);

    berth_mask_limit_to(mask, place(client, NULL, KEYS("exclusive", "host")), true);
    assert_true(berth_answer_holds_host(place(client, mask, KEYS("exclusive", "host"))));
    berth_mask_free(mask);
}

TEST(a_state_of_one_host_takes_no_answer_over_two)
{
    struct client *client = *state;
    berth_request *request = client->requests[0] = berth_request_new();
    berth_machine *cluster;
    berth_answer *answer;
    berth_job *job;

    berth_config *plain;
    assert_int_equal(berth_config_load(temporary_file("{}").path, &plain, NULL), BERTH_OK);
    assert_int_equal(
        berth_machine_load(temporary_file("hosts: [{name: 'a[1-2]', machine: {numa: [{socket: 0, "
                                          "cores: 2, memory: 1Gi}]}}]")
                               .path,
                           NULL, plain, &cluster, NULL),
        BERTH_OK);
    assert_int_equal(berth_request_read(request, temporary_file("{tasks: 2, hosts: 2}").path, NULL),
                     BERTH_OK);
    assert_int_equal(berth_job_compile(request, cluster, &job, NULL), BERTH_OK);
    berth_state *all = berth_state_new(cluster);
    berth_state *one = berth_state_new(berth_machine_host(cluster, 0));
    assert_int_equal(berth_state_place(all, job, NULL, 0, &answer, NULL), BERTH_OK);
    assert_int_equal(berth_state_book(one, answer, NULL), BERTH_INVALID);
    assert_int_equal(berth_state_book(all, answer, NULL), BERTH_OK);
    assert_int_equal(berth_state_cpus(all, 1, BERTH_USE_HELD, NULL, 0), 1);
    berth_answer_free(answer);
    berth_job_free(job);
    berth_state_free(one);
    berth_state_free(all);
    berth_machine_free(cluster);
    berth_config_free(plain);
}

TEST(what_does_not_belong_together_is_refused)
{
    struct client *client = *state;
    berth_answer *refusal = place(client, NULL, KEYS("cores", "9"));
    berth_answer *placed = place(client, NULL, KEYS("cores", "1"));
    berth_machine *other;
    berth_answer *answer;

    assert_int_equal(berth_machine_load(temporary_file(description).path, NULL, client->config, &other, NULL),
                     BERTH_OK);
    berth_state *elsewhere = berth_state_new(other);
    assert_int_equal(berth_state_place(elsewhere, client->jobs[0], NULL, 0, &answer, NULL), BERTH_INVALID);
    assert_int_equal(berth_state_book(elsewhere, placed, NULL), BERTH_INVALID);
    assert_int_equal(berth_state_book(client->state, refusal, NULL), BERTH_INVALID);
    assert_int_equal(berth_state_place(client->state, client->jobs[0], NULL, 1U << 20, &answer, NULL),
                     BERTH_INVALID);
    assert_int_equal(berth_answer_add_note(refusal, "a note", NULL), BERTH_INVALID);
    assert_int_equal(berth_answer_hold_cpus(placed, (const int[]){99}, 1, NULL), BERTH_INVALID);
    assert_int_equal(berth_ledger_release_grant(client->ledger, placed, NULL), BERTH_INVALID);
    assert_int_equal(berth_ledger_allocate(client->ledger, &(berth_allocation){0}, &answer, NULL, NULL),
                     BERTH_INVALID);
    assert_int_equal(berth_ledger_allocate(client->ledger,
                                           &BERTH_ALLOCATION(.kind = BERTH_GRANT_NAMED, .name = "a"), &answer,
                                           NULL, NULL),
                     BERTH_INVALID);
    berth_state_free(elsewhere);
    berth_machine_free(other);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_machine_tells_its_nodes_and_cores, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_machine_tells_its_devices, set_up, tear_down),
        cmocka_unit_test_setup_teardown(an_index_past_the_last_gives_nothing, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_placement_tells_all_that_it_holds, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_refusal_tells_what_is_short_and_what_would_fit, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_pod_tells_its_containers, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_state_counts_what_is_booked_and_drained, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_mask_keeps_a_placement_within_it, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_job_that_holds_the_host_fits_within_its_own_answer, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_state_of_one_host_takes_no_answer_over_two, set_up, tear_down),
        cmocka_unit_test_setup_teardown(what_does_not_belong_together_is_refused, set_up, tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
