/* The typed calls of libberth, as another program sees them. */
#include "unit.h"

#include <berth/berth.h>
#include <dirent.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>

#define GIB (UINT64_C(1) << 30)
#define KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* A call that fills an array of ids gives exactly these. */
#define assert_ids(call, ...)                                                                                \
    do {                                                                                                     \
        const int expected[] = {__VA_ARGS__};                                                                \
        assert_int_equal(call, sizeof expected / sizeof *expected);                                          \
        assert_memory_equal(ids, expected, sizeof expected);                                                 \
    } while (0)

enum { ROOM = 32, MAX_OBJECTS = 16 };

static int ids[ROOM];

/* Node 2 has the CPUs 0-3, and node 5 the CPUs 4-7. */
static const char description[] =
    "name: edge\n"
    "numa:\n"
    "  - {id: 2, socket: 0, cores: 4, memory: 4Gi, hugepages: {1Gi: 16}}\n"
    "  - {id: 5, socket: 1, cores: 4, memory: 8Gi}\n"
    "devices: [{name: ens1f0, kind: nic, numa: 2, vfs: 2}, {name: gpu0, kind: gpu, numa: 5, pci: "
    "'0000:81:00.0'}]\n";

static const char pod[] =
    "{apiVersion: v1, kind: Pod, metadata: {name: web, uid: u-1}, spec: {containers: [{name: app, resources:"
    " {limits: {cpu: 2, memory: 1Gi}}}, {name: log, resources: {limits: {cpu: 500m, memory: 1Mi}}}]}}";

/* It frees whatever a test has made through it. */
struct client {
    char folder[32];
    berth_config *config;
    berth_machine *machine;
    berth_state *state;
    berth_ledger *ledger;
    berth_request *requests[MAX_OBJECTS];
    berth_job *jobs[MAX_OBJECTS];
    berth_answer *answers[MAX_OBJECTS];
    int job_count, answer_count;
};

static int set_up(void **state)
{
    struct client *client = *state = calloc(1, sizeof *client);

    snprintf(client->folder, sizeof client->folder, "/tmp/berth-api-XXXXXX");
    assert_non_null(mkdtemp(client->folder));
    assert_int_equal(berth_config_load(temporary_file("reserved: {cpus: 7}").path, &client->config, NULL),
                     BERTH_OK);
    assert_int_equal(
        berth_machine_load(temporary_file(description).path, NULL, client->config, &client->machine, NULL),
        BERTH_OK);
    assert_int_equal(
        berth_ledger_open(client->folder, client->machine, BERTH_OPEN_CREATE, &client->ledger, NULL),
        BERTH_OK);
    client->state = berth_state_new(client->machine);
    return 0;
}

static int tear_down(void **state)
{
    struct client *client = *state;
    DIR *folder = opendir(client->folder);

    for (int i = 0; i < MAX_OBJECTS; i++) {
        berth_answer_free(client->answers[i]);
        berth_job_free(client->jobs[i]);
        berth_request_free(client->requests[i]);
    }
    berth_ledger_close(client->ledger);
    berth_state_free(client->state);
    berth_machine_free(client->machine);
    berth_config_free(client->config);
    for (const struct dirent *entry; (entry = readdir(folder));)
        unlinkat(dirfd(folder), entry->d_name, 0);
    closedir(folder);
    rmdir(client->folder);
    free(client);
    return 0;
}

/* From keys and values, or from a file's content under the key "file". */
static berth_job *job_of(struct client *client, const char *const *keys)
{
    berth_request *request = client->requests[client->job_count] = berth_request_new();

    for (; *keys; keys += 2)
        assert_int_equal(strcmp(keys[0], "file") == 0
                             ? berth_request_read(request, temporary_file(keys[1]).path, NULL)
                             : berth_request_set(request, keys[0], keys[1], NULL),
                         BERTH_OK);
    assert_int_equal(berth_job_compile(request, client->machine, &client->jobs[client->job_count], NULL),
                     BERTH_OK);
    return client->jobs[client->job_count++];
}

static berth_answer **next_answer(struct client *client)
{
    return &client->answers[client->answer_count++];
}

static berth_answer *place(struct client *client, const berth_mask *within, const char *const *keys)
{
    berth_answer **answer = next_answer(client);

    assert_int_equal(
        berth_state_place(client->state, job_of(client, keys), within, BERTH_EXPLAIN, answer, NULL),
        BERTH_OK);
    return *answer;
}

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
