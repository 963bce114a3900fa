/* berth replay: answers JSON events from standard input, with no ledger. */
#include <stdio.h>
#include <stdlib.h>

#include "programs/berth/cli.h"
#include "programs/berth/lines.h"

DEFINE_CLEANUP(berth_replay *, berth_replay_free)

struct replay_session {
    berth_replay *replay;
    bool malformed;
};

static berth_status replay_line(void *context, const char *line, size_t length, berth_error *error)
{
    struct replay_session *session = context;
    const char *answer;
    berth_status status = berth_replay_event(session->replay, line, length, &answer, error);

    if (answer)
        puts(answer);
    session->malformed |= status == BERTH_INVALID;
    return status == BERTH_INVALID ? BERTH_OK : status;
}

static int replay(struct invocation *invocation)
{
    TRY_OR_REPORT(invocation, load_and_compile(invocation));
    CLEANUP(berth_replay_freep)
    berth_replay *state = berth_replay_new(invocation->machine, invocation->explain ? BERTH_EXPLAIN : 0);
    struct replay_session session = {.replay = state};

    if (!state)
        return report_failure(invocation, fail_memory(&invocation->error));
    TRY_OR_REPORT(invocation, read_lines(replay_line, &session, &invocation->error));
    return session.malformed ? EXIT_USAGE : EXIT_SUCCESS;
}

const struct command replay_command = {
    .name = "replay",
    .summary = "answer a stream of JSON events, with no ledger",
    .usage = "[OPTIONS] < EVENTS",
    .description =
        "Reads one JSON event a line and prints one JSON answer a line, starting from an empty machine:\n"
        "  {\"alloc\": \"a\", \"request\": {\"cores\": 2}}\n"
        "  {\"release\": \"a\"}   {\"drain\": \"numa:1\"}   {\"resume\": \"host\"}\n"
        "Exits 0 whatever was refused, and 2 if a line was malformed.",
    .examples =
        "  echo '{\"alloc\": \"a\", \"request\": {\"cpus\": 2}}' | berth replay\n"
        "  berth replay --machine examples/machines/ran.yaml --explain < events.jsonl\n",
    .takes = TAKES_EXPLAIN,
    .run = replay,
};
