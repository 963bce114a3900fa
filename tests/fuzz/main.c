/* One program for all targets, since each would be a large one to link. FUZZ_TARGET chooses. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "fuzz.h"

static const struct target {
    const char *name;
    fuzz_target *run;
} targets[] = {
    {"answer", fuzz_answer},         {"berthd", fuzz_berthd},     {"cache", fuzz_cache},
    {"checkpoint", fuzz_checkpoint}, {"config", fuzz_config},     {"document", fuzz_document},
    {"extender", fuzz_extender},     {"hostlist", fuzz_hostlist}, {"import", fuzz_import},
    {"jsdl", fuzz_script},           {"kernel", fuzz_kernel},     {"kubeconfig", fuzz_kubeconfig},
    {"machine", fuzz_machine},       {"mix", fuzz_mix},           {"nri", fuzz_nri},
    {"options", fuzz_options},       {"plugin", fuzz_plugin},     {"pod", fuzz_request},
    {"replay", fuzz_replay},         {"request", fuzz_request},   {"script", fuzz_script},
    {"topology", fuzz_machine},      {"trace", fuzz_trace},       {"values", fuzz_values},
    {"watch", fuzz_watch},           {"grpc", fuzz_grpc},         {"claims", fuzz_claims},
};

static const struct target *target;
static long tried, accepted;
static int report; /* standard error, which libFuzzer is told to close so that logs stay quiet */

int LLVMFuzzerInitialize(int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

/* hwloc does not free the object that it was reading when it refuses XML. */
const char *leaks_of_others(void) __asm__("__lsan_default_suppressions");
const char *leaks_of_others(void)
{
    return "leak:hwloc_alloc_setup_object";
}

void fuzz_fail(const char *file, int line, const char *claim, const char *detail)
{
    dprintf(report, "%s:%d: expected %s: %s\n", file, line, claim, detail);
    abort();
}

static void sum_up(void)
{
    dprintf(report, "tried %ld accepted %ld\n", tried, accepted);
}

int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    const char *name = getenv("FUZZ_TARGET");

    (void)count, (void)arguments;
    report = dup(STDERR_FILENO);
    for (size_t i = 0; name && i < LENGTH(targets); i++)
        if (strcmp(targets[i].name, name) == 0)
            target = &targets[i];
    expect(target, "FUZZ_TARGET has to name a folder of tests/fuzz/seeds");
    json_object_seed(1);
    mutator_load_words(getenv("FUZZ_WORDS"));
    fixtures_load();
    atexit(sum_up);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    char *input = calloc(length + 1, 1);

    expect(input, "out of memory");
    memcpy(input, bytes, length);
    sandbox_offer((const char *)bytes, length);
    tried++;
    accepted += target->run(input, length);
    free(input);
    return 0;
}
