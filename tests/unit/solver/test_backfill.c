/* The queue's policy and the quotas, with no ledger, process or clock. */
#include "unit.h"

#include <limits.h>

#include "solver/place.h"
#include "solver/queue/quota.h"
#include "util/duration.h"

#define NOW INT64_C(1000000000)
#define MINUTE INT64_C(60000)

enum { MAX_JOBS = 16, ALICE = 1, BOB = 2 };

static const char description[] =
    "numa:\n"
    "  - {socket: 0, cores: 4, memory: 4Gi}\n"
    "  - {socket: 1, cores: 4, memory: 4Gi}\n";

struct host {
    berth_config *config;
    berth_machine *machine;
    struct arena arena;
    struct drains drains;
    struct host_usage usage;
    struct grant grants[MAX_JOBS];
    struct queued_job waiters[MAX_JOBS];
    struct queue queue;
    berth_answer *answer; /* the last */
};

static int set_up(void **state)
{
    struct host *host = *state = calloc(1, sizeof *host);

    assert_int_equal(berth_config_load(temporary_file("{}").path, &host->config, NULL), BERTH_OK);
    assert_int_equal(
        berth_machine_load(temporary_file(description).path, NULL, host->config, &host->machine, NULL),
        BERTH_OK);
    assert_true(usage_init(&host->usage, host->machine, &host->drains, &host->arena));
    host->queue = (struct queue){NOW, &host->usage, host->grants, 0, host->waiters, 0, NULL};
    return 0;
}

static int tear_down(void **state)
{
    struct host *host = *state;

    for (int i = 0; i < MAX_JOBS; i++) {
        grant_free(&host->grants[i]);
        reservation_free(&host->waiters[i].reservation);
    }
    berth_answer_free(host->answer);
    drains_free(&host->drains);
    arena_free(&host->arena);
    berth_machine_free(host->machine);
    berth_config_free(host->config);
    free(host);
    return 0;
}

static const berth_job *job_of(struct host *host, const char *yaml)
{
    berth_request *request = arena_new(&host->arena, berth_request);
    berth_job *job = arena_new(&host->arena, berth_job);

    assert_int_equal(doc_parse(&host->arena, "test", yaml, &request->document, NULL), BERTH_OK);
    assert_int_equal(job_compile(request, host->machine, &host->arena, job, NULL), BERTH_OK);
    return job;
}

/* Places a newcomer behind all waiters. */
static berth_status try_job(struct host *host, const char *yaml)
{
    answer_replace(&host->answer, NULL);
    assert_int_equal(queue_place(&host->queue, job_of(host, yaml), 0, &host->answer, NULL), BERTH_OK);
    return host->answer->status;
}

static const char *last_cpus(struct host *host)
{
    return idset_string(&host->arena, &host->answer->grant.placement.tasks->cpus);
}

/* A job of Alice's that ends so many minutes from now, or at no known time if that is 0. */
static struct grant *run(struct host *host, const char *yaml, int minutes)
{
    struct grant *grant = &host->grants[host->queue.grant_count++];

    assert_int_equal(try_job(host, yaml), BERTH_OK);
    assert_true(grant_copy(grant, &host->answer->grant));
    grant->kind = BERTH_GRANT_JOB;
    grant->uid = ALICE;
    grant->expires = minutes ? (NOW + minutes * MINUTE) / 1000 : 0;
    usage_book(&host->usage, &grant->placement);
    return grant;
}

static struct queued_job *enqueue(struct host *host, const char *name, uid_t uid, const char *yaml)
{
    struct queued_job *waiter = &host->waiters[host->queue.ahead_count];

    *waiter =
        (struct queued_job){.name = name, .uid = uid, .deadlines = {0, FOREVER}, .job = job_of(host, yaml)};
    assert_int_equal(queue_reserve(&host->queue, waiter->job, INT_MAX, false, &waiter->reservation, NULL),
                     BERTH_OK);
    host->queue.ahead_count++;
    return waiter;
}

static const char *reserved_cpus(struct host *host, const struct reservation *reservation)
{
    return reservation->count == 1 ? idset_string(&host->arena, &reservation->places->tasks->cpus)
                                   : "not one place";
}

/* ---- Reservations ---- */

TEST(a_reservation_is_the_place_that_time_limits_free_first)
{
    struct host *host = *state;

    run(host, "cpu-list: 0-2", 30);
    run(host, "cpu-list: 4-6", 10);
    const struct reservation *reservation =
        &enqueue(host, "big", BOB, "{cores: 4, policy: single-numa-node}")->reservation;
    assert_int_equal(reservation->start, NOW + 10 * MINUTE);
    assert_string_equal(reserved_cpus(host, reservation), "4-7");
    assert_int_equal(try_job(host, "cores: 1"), BERTH_OK);
    assert_string_equal(last_cpus(host), "3");
}

TEST(without_time_limits_every_place_is_reserved)
{
    struct host *host = *state;

    run(host, "cpu-list: 0,4", 0);
    const struct reservation *reservation =
        &enqueue(host, "big", BOB, "{cores: 4, policy: single-numa-node}")->reservation;
    assert_int_equal(reservation->start, 0);
    assert_int_equal(reservation->count, 2);
    assert_int_equal(try_job(host, "{cores: 1, time: 1s}"), BERTH_BUSY);
    assert_non_null(strstr(host->answer->refusal.reason, "kept for big"));
}

TEST(a_range_reserves_its_least)
{
    struct host *host = *state;

    run(host, "cores: 8", 5);
    const struct reservation *reservation = &enqueue(host, "range", BOB, "cores: 2-8")->reservation;
    assert_string_equal(reserved_cpus(host, reservation), "0-1");
}

TEST(a_job_that_needs_a_drain_lifted_reserves_nothing)
{
    struct host *host = *state;

    assert_int_equal(drains_change(&host->drains, host->machine, DRAIN, "socket:1", NULL), BERTH_OK);
    assert_int_equal(enqueue(host, "big", BOB, "cores: 6")->reservation.count, 0);
    assert_int_equal(try_job(host, "cores: 4"), BERTH_OK);
}

TEST(a_user_with_a_quota_reserves_one_place_clear_of_lasting_grants)
{
    struct host *host = *state;
    CLEANUP(reservation_free) struct reservation reservation = {0};

    run(host, "cpu-list: 0", 0)->kind = BERTH_GRANT_NAMED;
    run(host, "cpu-list: 4", 0);
    assert_int_equal(queue_reserve(&host->queue, job_of(host, "{cores: 4, policy: single-numa-node}"),
                                   INT_MAX, true, &reservation, NULL),
                     BERTH_OK);
    assert_string_equal(reserved_cpus(host, &reservation), "4-7");
}

/* ---- Backfill ---- */

TEST(only_a_job_that_ends_by_the_shadow_time_may_use_a_reservation)
{
    struct host *host = *state;

    run(host, "cores: 6", 10);
    enqueue(host, "big", BOB, "cores: 8");
    assert_int_equal(try_job(host, "{cores: 2, time: 10m}"), BERTH_OK);
    assert_int_equal(try_job(host, "{cores: 2, time: 601s}"), BERTH_BUSY);
    assert_int_equal(try_job(host, "cores: 2"), BERTH_BUSY);
}

TEST(the_shadow_time_is_that_of_the_first_waiter)
{
    struct host *host = *state;

    run(host, "cpu-list: 0-2", 10);
    run(host, "cpu-list: 4-6", 60);
    enqueue(host, "first", BOB, "cpu-list: 0-3");
    enqueue(host, "second", BOB, "cpu-list: 4-7");
    assert_int_equal(try_job(host, "{cpu-list: '7', time: 10m}"), BERTH_OK);
    assert_int_equal(try_job(host, "{cpu-list: '7', time: 30m}"), BERTH_BUSY);
}

TEST(a_waiter_that_fits_now_goes_first_however_short_the_newcomer)
{
    struct host *host = *state;
    const struct grant *ended = run(host, "cores: 8", 10);

    enqueue(host, "early", BOB, "cores: 7");
    usage_unbook(&host->usage, &ended->placement);
    host->queue.grant_count = 0;
    assert_int_equal(try_job(host, "{cores: 2, time: 1s}"), BERTH_BUSY);
    assert_int_equal(try_job(host, "{cores: 1, time: 1s}"), BERTH_OK);
}

TEST(a_waiter_that_is_passive_or_has_given_up_holds_up_no_one)
{
    struct host *host = *state;

    run(host, "cores: 1", 0);
    struct queued_job *waiter = enqueue(host, "big", BOB, "cores: 8");
    assert_int_equal(try_job(host, "cores: 1"), BERTH_BUSY);
    waiter->passive = true;
    assert_int_equal(try_job(host, "cores: 1"), BERTH_OK);
    waiter->passive = false;
    waiter->deadlines.give_up_at = NOW - 1;
    assert_int_equal(try_job(host, "cores: 1"), BERTH_OK);
}

TEST(the_depth_counts_for_each_user_alone)
{
    struct host *host = *state;

    run(host, "cpu-list: 0,4", 0);
    for (int i = 0; i < RESERVATION_DEPTH; i++)
        enqueue(host, "many", ALICE, "cpu-list: 0-1");
    struct queued_job *last = enqueue(host, "last", ALICE, "cpu-list: 4-5");
    assert_int_equal(try_job(host, "cpu-list: '5'"), BERTH_OK);
    last->uid = BOB;
    assert_int_equal(try_job(host, "cpu-list: '5'"), BERTH_BUSY);
}

struct pass {
    const char *fits; /* y or n, by position */
    char calls[MAX_JOBS];
};

static berth_status note_start(void *context, int position, bool *started, berth_error *error)
{
    struct pass *pass = context;

    (void)error;
    *started = pass->fits[position] == 'y';
    pass->calls[strlen(pass->calls)] = (char)('0' + position);
    return BERTH_OK;
}

static berth_status note_reservation(void *context, int position, berth_error *error)
{
    struct pass *pass = context;

    (void)position, (void)error;
    pass->calls[strlen(pass->calls)] = 'r';
    return BERTH_OK;
}

TEST(a_pass_goes_past_a_waiter_only_with_backfill)
{
    struct pass strict = {.fits = "ynyn"};
    struct pass backfill = strict;
    int started;

    assert_int_equal(queue_schedule(4, &(struct schedule_hooks){note_start, NULL, &strict}, &started, NULL),
                     BERTH_OK);
    assert_string_equal(strict.calls, "01");
    assert_int_equal(started, 1);
    assert_int_equal(
        queue_schedule(4, &(struct schedule_hooks){note_start, note_reservation, &backfill}, &started, NULL),
        BERTH_OK);
    assert_string_equal(backfill.calls, "01r23r");
    assert_int_equal(started, 2);
}

/* ---- Waiting on ---- */

TEST(a_job_holds_out_for_its_preferences_until_its_deadline)
{
    struct host *host = *state;
    const struct deadlines deadlines = {NOW + MINUTE, NOW + 2 * MINUTE};
    int max_unmet;

    run(host, "cpu-list: 0,4", 0);
    assert_int_equal(try_job(host, "cores: 4"), BERTH_OK);
    assert_int_equal(queue_tolerance(&host->queue, job_of(host, "cores: 4"), deadlines, &max_unmet, NULL),
                     BERTH_OK);
    assert_true(queue_keeps_waiting(&host->queue, host->answer, deadlines, max_unmet));
    assert_int_equal(queue_next_deadline(&host->queue, deadlines), NOW + MINUTE);
    host->queue.now += MINUTE;
    assert_int_equal(queue_tolerance(&host->queue, job_of(host, "cores: 4"), deadlines, &max_unmet, NULL),
                     BERTH_OK);
    assert_false(queue_keeps_waiting(&host->queue, host->answer, deadlines, max_unmet));
}

TEST(a_refused_job_waits_until_it_gives_up_unless_it_can_never_fit)
{
    struct host *host = *state;
    const struct deadlines deadlines = {0, NOW + 5 * MINUTE};

    run(host, "cores: 1", 1);
    run(host, "cores: 1", 2)->kind = BERTH_GRANT_NAMED;
    assert_int_equal(queue_next_deadline(&host->queue, deadlines), NOW + 2 * MINUTE);
    assert_int_equal(try_job(host, "cores: 9"), BERTH_NEVER);
    assert_false(queue_keeps_waiting(&host->queue, host->answer, deadlines, INT_MAX));
    assert_int_equal(try_job(host, "cores: 8"), BERTH_BUSY);
    assert_true(queue_keeps_waiting(&host->queue, host->answer, deadlines, INT_MAX));
    host->queue.now = deadlines.give_up_at;
    assert_false(queue_keeps_waiting(&host->queue, host->answer, deadlines, INT_MAX));
}

/* ---- Quotas ---- */

/* Under a cap of 4 CPUs. */
static berth_status try_capped(struct host *host, uid_t uid, const char *yaml, bool *capped)
{
    int *devices = arena_array(&host->arena, int, host->config->kinds.count);
    const struct caps caps = {.cpus = 4, .memory = NONE, .huge_memory = NONE, .devices = devices};

    answer_replace(&host->answer, NULL);
    assert_int_equal(quota_place((struct quota){uid, &caps}, &host->queue, job_of(host, yaml), 0,
                                 &host->answer, capped, NULL),
                     BERTH_OK);
    return host->answer->status;
}

TEST(a_quota_counts_what_its_user_holds)
{
    struct host *host = *state;
    bool capped;

    run(host, "cores: 3", 0);
    assert_int_equal(try_capped(host, BOB, "cores: 2", &capped), BERTH_OK);
    assert_false(capped);
    assert_int_equal(try_capped(host, ALICE, "cores: 2", &capped), BERTH_BUSY);
    assert_true(capped);
    assert_string_equal(host->answer->refusal.reason,
                        "your cap on cpu is 4, and this takes 2 beside the 3 that you hold");
    assert_int_equal(try_capped(host, BOB, "cores: 5", &capped), BERTH_NEVER);
}

TEST(a_range_gets_the_most_that_its_quota_leaves)
{
    struct host *host = *state;
    bool capped;

    run(host, "cores: 1", 0);
    assert_int_equal(try_capped(host, ALICE, "cores: 1-8", &capped), BERTH_OK);
    assert_int_equal(berth_answer_cpus(host->answer, 0, NULL, 0), 3);
    assert_int_equal(try_capped(host, ALICE, "{cores: 1-8, sockets: 2}", &capped), BERTH_OK);
    assert_int_equal(berth_answer_cpus(host->answer, 0, NULL, 0), 2);
    /* No count under the cap divides between the sockets, which is no fault of the request. */
    assert_int_equal(try_capped(host, ALICE, "{cores: 3-8, sockets: 2}", &capped), BERTH_BUSY);
}

TEST(an_earlier_step_of_the_order_decides)
{
    const struct score narrow = {.step = {[STEP_WIDTH] = 1, [STEP_DISTANCE_SUM] = 900}};
    const struct score wide = {.step = {[STEP_WIDTH] = 2}};
    struct score sum = narrow;

    assert_true(score_compare(&narrow, &wide, STEPS) < 0);
    assert_int_equal(score_compare(&narrow, &wide, STEP_WIDTH), 0);
    score_add(&sum, &wide, 2);
    assert_int_equal(sum.step[STEP_WIDTH], 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_reservation_is_the_place_that_time_limits_free_first, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(without_time_limits_every_place_is_reserved, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_range_reserves_its_least, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_job_that_needs_a_drain_lifted_reserves_nothing, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_user_with_a_quota_reserves_one_place_clear_of_lasting_grants,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(only_a_job_that_ends_by_the_shadow_time_may_use_a_reservation, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(the_shadow_time_is_that_of_the_first_waiter, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_waiter_that_fits_now_goes_first_however_short_the_newcomer, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_waiter_that_is_passive_or_has_given_up_holds_up_no_one, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(the_depth_counts_for_each_user_alone, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_pass_goes_past_a_waiter_only_with_backfill, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_job_holds_out_for_its_preferences_until_its_deadline, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_refused_job_waits_until_it_gives_up_unless_it_can_never_fit, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_quota_counts_what_its_user_holds, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_range_gets_the_most_that_its_quota_leaves, set_up, tear_down),
        cmocka_unit_test_setup_teardown(an_earlier_step_of_the_order_decides, set_up, tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
