/* The verifier has to catch a wrong grant. Each case checks one request's grant against another request. */
#include "unit.h"

#include "solver/place.h"
#include "solver/verify/verify.h"

/* CPUs 0-7, 8-15 and 16-23, in cores of two. */
static const char description[] =
    "numa:\n"
    "  - {socket: 0, cores: 4, threads: 2, cores-per-l3: 2, memory: 4Gi, hugepages: {1Gi: 2}}\n"
    "  - {socket: 0, cores: 4, threads: 2, memory: 4Gi}\n"
    "  - {socket: 1, cores: 4, threads: 2, memory: 4Gi}\n"
    "  - {kind: hbm, near: 0, memory: 1Gi}\n"
    "groups: {left: 0-1}\n"
    "devices:\n"
    "  - {name: gpu0, kind: gpu, numa: 0, switch: a}\n"
    "  - {name: gpu1, kind: gpu, numa: 0, switch: b}\n";

static const struct {
    const char *granted, *asked, *rule;
} mismatches[] = {
    {"cores: 2", "cores: 3", "the number of CPUs is wrong"},
    {"cpu-list: 0-1", "cpu-list: 2-3", "not those listed"},
    {"cpu-list: 0", "cores: 1", "not wholly held"},
    {"cores: 1", "{cores: 1, smt: off}", "siblings are granted"},
    {"{cpus: 2, smt: off}", "cpus: 2", "partly used"},
    {"cores: 1", "{cores: 1, core-kind: efficiency}", "wrong kind"},
    {"cpu-list: 0-3", "{cores: 2, sockets: 2}", "shape over sockets"},
    {"cpu-list: '0-5,8-9'", "{cores: 4, numa-nodes: 2}", "shape over nodes"},
    {"cpu-list: 6-9", "{cores: 2, policy: cpu=single-numa-node}", "not one node"},
    {"cpu-list: 14-17", "{cores: 2, policy: cpu=single-socket}", "not in one socket"},
    {"cpu-list: 2-5", "{cores: 2, policy: cpu=single-l3}", "not under one L3"},
    {"cpu-list: 14-17", "{cores: 2, policy: cpu=single-group}", "no one group"},
    {"cpu-list: 6-9", "{cores: 2, policy: cpu=restricted}", "wider than it has to be"},
    {"mem: 1G", "mem: 2G", "amount of memory is wrong"},
    {"mem: 6G", "{mem: 6G, policy: memory=restricted}", "off the home"},
    {"mem: 9G", "{mem: 9G, policy: memory=single-socket}", "outside its policy"},
    {"{cpu-list: 2-9, mem: 8G}", "{cores: 4, mem: 8G, policy: memory=restricted}", "its share of memory"},
    {"{mem: 1G, policy: none}", "mem: 1G", "not bound"},
    {"{mem: 1G, mem-kind: hbm}", "mem: 1G", "wrong kind"},
    {"hugepages: 1Gi=1", "hugepages: 1Gi=2", "number of huge pages"},
    {"hugepages: 1Gi=1", "cores: 1", "were not asked for"},
    {"{cores: 1, devices: gpu=1}", "{cores: 1, devices: gpu=2}", "number of devices"},
    {"{cores: 1, devices: gpu=1}", "cores: 1", "was not asked for"},
    {"{cpu-list: 8-9, devices: gpu=1}", "{cores: 1, devices: gpu=1, policy: gpu=restricted}",
     "outside its policy"},
    {"{cores: 1, devices: gpu=2}", "{cores: 1, devices: gpu=2, policy: single-pcie-switch}",
     "several switches"},
    {"cpu-list: 8-9", "{near: gpu0, policy: near=restricted}", "not near"},
    {"cores: 1", "exclusive: numa", "exclusive memory is not held"},
    {"cpu-list: 2-3", "exclusive: numa", "not wholly held"},
    {"exclusive: socket", "exclusive: host", "host is shared"},
    {"tasks: 2", "tasks: 3", "number of tasks"},
};

struct fixture {
    berth_config *config;
    berth_machine *machine;
    struct arena arena;
    struct drains drains;
    struct host_usage usage;
};

static void set_up(struct fixture *fixture)
{
    *fixture = (struct fixture){0};
    assert_int_equal(berth_config_load(temporary_file("{}").path, &fixture->config, NULL), BERTH_OK);
    assert_int_equal(
        berth_machine_load(temporary_file(description).path, NULL, fixture->config, &fixture->machine, NULL),
        BERTH_OK);
    assert_true(usage_init(&fixture->usage, fixture->machine, &fixture->drains, &fixture->arena));
}

static void tear_down(struct fixture *fixture)
{
    drains_free(&fixture->drains);
    arena_free(&fixture->arena);
    berth_machine_free(fixture->machine);
    berth_config_free(fixture->config);
}

static berth_request request_of(struct fixture *fixture, const char *yaml)
{
    berth_request request = {0};

    assert_int_equal(doc_parse(&fixture->arena, "test", yaml, &request.document, NULL), BERTH_OK);
    return request;
}

static berth_answer *grant_for(struct fixture *fixture, const char *yaml)
{
    berth_request request = request_of(fixture, yaml);
    berth_answer *grant;
    berth_job job;

    assert_int_equal(job_compile(&request, fixture->machine, &fixture->arena, &job, NULL), BERTH_OK);
    assert_int_equal(place(&fixture->usage, &job, NULL, 0, &grant, NULL), BERTH_OK);
    assert_int_equal(berth_answer_status(grant), BERTH_OK);
    return grant;
}

static void expect_broken(struct fixture *fixture, const berth_answer *grant, const char *yaml,
                          const char *rule)
{
    berth_request request = request_of(fixture, yaml);
    berth_error error = {"it passed"};
    struct job_spec spec;

    assert_int_equal(spec_compile(&request, fixture->machine, &fixture->arena, &spec, NULL), BERTH_OK);
    if (placement_verify(&grant->grant.placement, &spec, &fixture->usage, &error) != BERTH_FAILED ||
        !strstr(error.message, rule))
        complain("%s should break \"%s\", but %s", yaml, rule, error.message);
}

TEST(each_hard_rule_is_checked)
{
    struct fixture fixture;

    set_up(&fixture);
    EACH (row, mismatches) {
        berth_answer *grant = grant_for(&fixture, row->granted);

        expect_broken(&fixture, grant, row->asked, row->rule);
        berth_answer_free(grant);
    }
    tear_down(&fixture);
}

TEST(what_is_taken_is_not_granted_again)
{
    static const char asked[] = "{cpu-list: 0-1, mem: 3G, devices: 'gpu:gpu0=1'}";
    static const struct {
        const char *rival, *rule;
    } rivals[] = {
        {"cpu-list: 1", "a CPU is held"},
        {"{cpu-list: 2, mem: 2G}", "memory is not free"},
        {"{cpu-list: 2, devices: 'gpu:gpu0=1'}", "a device is not free"},
    };
    struct fixture fixture;

    set_up(&fixture);
    berth_answer *grant = grant_for(&fixture, asked);
    EACH (row, rivals) {
        berth_answer *rival = grant_for(&fixture, row->rival);

        usage_book(&fixture.usage, &rival->grant.placement);
        expect_broken(&fixture, grant, asked, row->rule);
        usage_unbook(&fixture.usage, &rival->grant.placement);
        berth_answer_free(rival);
    }
    assert_int_equal(drains_change(&fixture.drains, fixture.machine, DRAIN, "cpu:0", NULL), BERTH_OK);
    expect_broken(&fixture, grant, asked, "drained");
    berth_answer_free(grant);
    tear_down(&fixture);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_hard_rule_is_checked),
        cmocka_unit_test(what_is_taken_is_not_granted_again),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
