/* The typed calls of libberth on a ledger, as another program sees them. */
#include "client.h"

#include <poll.h>
#include <sys/wait.h>
#include <time.h>

static berth_answer *alloc(struct client *client, const char *name, const char *const *keys)
{
    const berth_allocation allocation =
        BERTH_ALLOCATION(.kind = BERTH_GRANT_NAMED, .name = name, .job = job_of(client, keys));
    berth_answer **answer = next_answer(client);

    assert_int_equal(berth_ledger_allocate(client->ledger, &allocation, answer, NULL, NULL), BERTH_OK);
    return *answer;
}

/* The ledger's grants, and then its waiters with a question mark. */
static const char *names_in(struct client *client)
{
    static char names[256];
    berth_snapshot *snapshot;
    int length = 0;

    *names = '\0';
    assert_int_equal(berth_ledger_snapshot(client->ledger, &snapshot, NULL), BERTH_OK);
    for (size_t i = 0; i < berth_snapshot_grants(snapshot); i++) {
        berth_answer *grant;

        assert_int_equal(berth_snapshot_grant(snapshot, i, &grant, NULL), BERTH_OK);
        length += snprintf(names + length, 32, "%s ", berth_answer_name(grant));
        berth_answer_free(grant);
    }
    for (size_t i = 0; i < berth_snapshot_waiters(snapshot); i++)
        length += snprintf(names + length, 32, "%s? ", berth_snapshot_waiter_name(snapshot, i));
    berth_snapshot_free(snapshot);
    return names;
}

/* ---- Ledgers ---- */

TEST(a_snapshot_has_the_grants_and_stays_as_it_was)
{
    struct client *client = *state;
    const berth_answer *db = alloc(client, "db", KEYS("cpu-list", "0-1", "time", "1h"));
    berth_answer **copy = next_answer(client);
    berth_snapshot *snapshot;

    assert_int_equal(berth_ledger_snapshot(client->ledger, &snapshot, NULL), BERTH_OK);
    assert_int_equal(berth_ledger_release_grant(client->ledger, db, NULL), BERTH_OK);
    assert_string_equal(names_in(client), "");
    assert_ptr_equal(berth_snapshot_machine(snapshot), client->machine);
    assert_ids(berth_state_cpus(berth_snapshot_state(snapshot), 0, BERTH_USE_HELD, ids, ROOM), 0, 1);
    assert_int_equal(berth_snapshot_grant(snapshot, 1, copy, NULL), BERTH_INVALID);
    assert_int_equal(berth_snapshot_grant(snapshot, 0, copy, NULL), BERTH_OK);
    berth_snapshot_free(snapshot);
    assert_int_equal(berth_answer_kind(*copy), BERTH_GRANT_NAMED);
    assert_int_equal(berth_answer_owner(*copy), geteuid());
    assert_in_range(berth_answer_since(*copy), time(NULL) - 600, time(NULL));
    assert_in_range(berth_answer_expires(*copy) - berth_answer_since(*copy), 3599, 3602);
    assert_null(berth_answer_command(*copy));
    assert_null(berth_answer_problem(*copy, 0));
}

TEST(releasing_a_grant_spares_a_later_one_of_its_name)
{
    struct client *client = *state;
    const berth_answer *first = alloc(client, "db", KEYS("cores", "1"));

    assert_int_equal(berth_ledger_release(client->ledger, "db", NULL, NULL), BERTH_OK);
    alloc(client, "db", KEYS("cores", "2"));
    assert_int_equal(berth_ledger_release_grant(client->ledger, first, NULL), BERTH_OK);
    assert_string_equal(names_in(client), "db ");
}

struct choice {
    const berth_state *state; /* NULL for the snapshot's */
    const berth_job *job;
    bool replaces;
};

static berth_status choose(berth_snapshot *snapshot, void *context, berth_answer **answer, berth_error *error)
{
    const struct choice *choice = context;

    if (choice->replaces)
        assert_int_equal(berth_snapshot_replace(snapshot, 0, error), BERTH_OK);
    return berth_state_place(choice->state ? choice->state : berth_snapshot_state(snapshot), choice->job,
                             NULL, 0, answer, error);
}

static berth_status allocate_by(struct client *client, berth_grant_kind kind, struct choice choice)
{
    const berth_allocation allocation =
        BERTH_ALLOCATION(.kind = kind, .name = "chosen", .choose = choose, .context = &choice, .owner = 1234);
    berth_answer **answer = next_answer(client);
    berth_status status = berth_ledger_allocate(client->ledger, &allocation, answer, NULL, NULL);

    return status == BERTH_OK ? berth_answer_status(*answer) : status;
}

TEST(a_chooser_replaces_a_grant_only_if_it_books_another)
{
    struct client *client = *state;

    alloc(client, "old", KEYS("cores", "7"));
    assert_int_equal(allocate_by(client, BERTH_GRANT_SLURM,
                                 (struct choice){NULL, job_of(client, KEYS("cores", "9")), true}),
                     BERTH_NEVER);
    assert_string_equal(names_in(client), "old ");
    assert_int_equal(allocate_by(client, BERTH_GRANT_SLURM,
                                 (struct choice){NULL, job_of(client, KEYS("cores", "2")), true}),
                     BERTH_OK);
    assert_string_equal(names_in(client), "chosen ");
    const berth_answer *grant = client->answers[client->answer_count - 1];
    assert_int_equal(berth_answer_owner(grant), 1234);
    assert_string_equal(berth_answer_enforcement(grant), "slurm");
}

TEST(a_chooser_cannot_book_what_another_grant_holds)
{
    struct client *client = *state;
    const char *const *const rivals[] = {
        KEYS("cpu-list", "0"),
        KEYS("cpu-list", "1", "device", "gpu=1"),
        KEYS("cpu-list", "1", "hugepages", "1Gi=8"),
    };

    alloc(client, "db", KEYS("cpu-list", "0", "device", "gpu=1", "hugepages", "1Gi=9"));
    EACH (keys, rivals)
        assert_int_equal(allocate_by(client, BERTH_GRANT_SLURM,
                                     (struct choice){client->state, job_of(client, *keys), false}),
                         BERTH_INVALID);
    assert_string_equal(names_in(client), "db ");
}

static berth_status choose_after_a_look(berth_snapshot *snapshot, void *context, berth_answer **answer,
                                        berth_error *error)
{
    struct client *client = context;

    assert_int_equal(berth_ledger_find(client->ledger, "db", answer, NULL), BERTH_INVALID);
    return berth_state_place(berth_snapshot_state(snapshot), client->jobs[0], NULL, 0, answer, error);
}

TEST(a_chooser_that_calls_its_ledger_does_not_end_the_transaction)
{
    struct client *client = *state;
    const berth_allocation allocation = BERTH_ALLOCATION(.kind = BERTH_GRANT_SLURM, .name = "chosen",
                                                         .choose = choose_after_a_look, .context = client);

    alloc(client, "db", KEYS("cores", "1"));
    assert_int_equal(berth_ledger_allocate(client->ledger, &allocation, next_answer(client), NULL, NULL),
                     BERTH_OK);
    assert_string_equal(names_in(client), "db chosen ");
}

TEST(a_chooser_cannot_take_a_node_on_which_another_grant_has_memory)
{
    struct client *client = *state;

    alloc(client, "db", KEYS("cpu-list", "4", "hugepages", "1Gi=1", "policy", "memory=best-effort"));
    const struct choice choice = {client->state, job_of(client, KEYS("cpu-list", "0", "exclusive", "numa")),
                                  false};
    assert_int_equal(allocate_by(client, BERTH_GRANT_SLURM, choice), BERTH_INVALID);
}

TEST(only_its_taker_releases_a_pod)
{
    struct client *client = *state;

    assert_int_equal(
        allocate_by(client, BERTH_GRANT_POD, (struct choice){.job = job_of(client, KEYS("file", pod))}),
        BERTH_OK);
    assert_int_equal(berth_ledger_release(client->ledger, "chosen", NULL, NULL), BERTH_FAILED);
    assert_int_equal(berth_ledger_release_grant(client->ledger, client->answers[0], NULL), BERTH_OK);
    assert_string_equal(names_in(client), "");
}

/* ---- Waits ---- */

static berth_wait *submit(struct client *client, const char *name, const char *cores)
{
    const berth_allocation allocation =
        BERTH_ALLOCATION(.kind = BERTH_GRANT_NAMED, .name = name,
                         .job = job_of(client, KEYS("cores", cores, "wait", "forever")));
    berth_wait *wait;

    assert_int_equal(berth_ledger_submit(client->ledger, &allocation, &wait, NULL), BERTH_OK);
    return wait;
}

static bool is_readable(const berth_wait *wait, int timeout)
{
    return poll(&(struct pollfd){.fd = berth_wait_descriptor(wait), .events = POLLIN}, 1, timeout) == 1;
}

TEST(a_wait_is_woken_through_its_descriptor)
{
    struct client *client = *state;
    berth_answer **answer = next_answer(client);
    bool done;

    alloc(client, "all", KEYS("cores", "7"));
    berth_wait *wait = submit(client, "next", "2");
    assert_int_equal(berth_answer_status(berth_wait_last_answer(wait)), BERTH_BUSY);
    /* After its first tries it has nothing to do for a long time. */
    while (berth_wait_timeout(wait) < 10000) {
        is_readable(wait, berth_wait_timeout(wait));
        assert_int_equal(berth_wait_step(wait, &done, answer, NULL, NULL), BERTH_OK);
        assert_false(done);
    }
    assert_string_equal(names_in(client), "all next? ");
    assert_false(is_readable(wait, 0));
    assert_int_equal(berth_ledger_release(client->ledger, "all", NULL, NULL), BERTH_OK);
    assert_true(is_readable(wait, 0));
    assert_int_equal(berth_wait_step(wait, &done, answer, NULL, NULL), BERTH_OK);
    assert_true(done);
    assert_string_equal(berth_answer_name(*answer), "next");
    assert_int_equal(berth_wait_step(wait, &done, next_answer(client), NULL, NULL), BERTH_INVALID);
    berth_wait_free(wait);
    assert_string_equal(names_in(client), "next ");
}

TEST(freeing_a_wait_withdraws_it)
{
    struct client *client = *state;

    alloc(client, "most", KEYS("cores", "6"));
    berth_wait *granted = submit(client, "unseen", "1");
    berth_wait *queued = submit(client, "late", "2");
    berth_wait *repeated = submit(client, "unseen", "1");
    berth_wait_free(repeated);
    assert_string_equal(names_in(client), "most unseen late? ");
    pid_t child = fork();
    if (child == 0) {
        berth_wait_free(queued);
        _exit(0);
    }
    assert_int_equal(waitpid(child, NULL, 0), child);
    assert_string_equal(names_in(client), "most unseen late? ");
    berth_wait_free(queued);
    berth_wait_free(granted);
    assert_string_equal(names_in(client), "most ");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_snapshot_has_the_grants_and_stays_as_it_was, set_up, tear_down),
        cmocka_unit_test_setup_teardown(releasing_a_grant_spares_a_later_one_of_its_name, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_chooser_replaces_a_grant_only_if_it_books_another, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_chooser_cannot_book_what_another_grant_holds, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_chooser_that_calls_its_ledger_does_not_end_the_transaction, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_chooser_cannot_take_a_node_on_which_another_grant_has_memory,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(only_its_taker_releases_a_pod, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_wait_is_woken_through_its_descriptor, set_up, tear_down),
        cmocka_unit_test_setup_teardown(freeing_a_wait_withdraws_it, set_up, tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
