/* A small machine with a state and a ledger, for the tests of the typed calls. */
#pragma once

#include "unit.h"

#include <berth/berth.h>
#include <dirent.h>
#include <stdlib.h>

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

static inline int set_up(void **state)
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

static inline int tear_down(void **state)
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
static inline berth_job *job_of(struct client *client, const char *const *keys)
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

static inline berth_answer **next_answer(struct client *client)
{
    return &client->answers[client->answer_count++];
}

static inline berth_answer *place(struct client *client, const berth_mask *within, const char *const *keys)
{
    berth_answer **answer = next_answer(client);

    assert_int_equal(
        berth_state_place(client->state, job_of(client, keys), within, BERTH_EXPLAIN, answer, NULL),
        BERTH_OK);
    return *answer;
}
