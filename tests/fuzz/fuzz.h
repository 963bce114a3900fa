/* What the fuzz targets share. */
#pragma once

#include <stdlib.h>

#include "model/request/request.h"
#include "util/doc/json.h"
#include "util/numbers.h"

/* Returns whether the parser took the input. A zero byte follows `input`, which may hold others. */
typedef bool fuzz_target(char *input, size_t length);

fuzz_target fuzz_values, fuzz_hostlist;
fuzz_target fuzz_document, fuzz_request, fuzz_machine, fuzz_config, fuzz_cache, fuzz_answer, fuzz_replay;
fuzz_target fuzz_script, fuzz_options, fuzz_import, fuzz_trace, fuzz_mix;
fuzz_target fuzz_kernel, fuzz_berthd, fuzz_plugin;
fuzz_target fuzz_nri, fuzz_watch, fuzz_kubeconfig, fuzz_checkpoint, fuzz_extender, fuzz_grpc, fuzz_claims;

_Noreturn void fuzz_fail(const char *file, int line, const char *claim, const char *detail);
#define expect(claim, detail) ((claim) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #claim, detail))

/* From a dictionary in libFuzzer's format, without escapes. `path` may be NULL. */
void mutator_load_words(const char *path);

/* ---- The sandbox ---- */

/*
 * Makes these bytes the only files that berth's code can open, outside the scratch folder. A line "%% NAME"
 * starts the file whose path ends in NAME, which may be empty. What comes before the first such line is
 * INPUT_FILE.
 */
void sandbox_offer(const char *bytes, size_t length);
#define INPUT_FILE "input"

/* The text of one of those files, which the caller frees; or NULL. */
char *sandbox_text(const char *path);

/* A real folder, which is removed at exit. */
const char *sandbox_scratch(void);
void sandbox_empty_scratch(void);

/* ---- Fixtures ---- */

extern const char fixture_description[];
extern berth_config *fixture_config;
extern berth_machine *fixture_host, *fixture_cluster;
void fixtures_load(void);

/* ---- Properties ---- */

/* Whether `status` is BERTH_OK. Otherwise it has to be BERTH_INVALID, with a message that is safe to show. */
bool taken(berth_status status, const berth_error *error);

/* Fails unless `status` is BERTH_OK. `error` is read after the call. */
#define expect_ok(status, error) expect((status) == BERTH_OK, (error)->message)

void check_answer(const berth_answer *answer);

/* Plans it, and writes it out in each form. Returns whether it is valid on the machine. */
bool check_request(const berth_request *request, const berth_machine *machine);

/* Reports on it, and plans on it. */
void check_machine(const berth_machine *machine);

/* That too, and reads its description back as the scheduler reads what an agent publishes. */
void check_described_machine(const berth_machine *machine);
