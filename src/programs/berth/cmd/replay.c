#include <stdio.h>
#include <stdlib.h>

#include "programs/berth/cli.h"
#include "programs/berth/lines.h"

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
    struct replay_session session = {0};
    berth_status status = load_and_compile(invocation);

    if (status == BERTH_OK) {
        session.replay = berth_replay_new(invocation->machine, invocation->explain ? BERTH_EXPLAIN : 0);
        status = session.replay ? read_lines(replay_line, &session, &invocation->error)
                                : berth_error_set(&invocation->error, BERTH_NO_MEMORY, "out of memory");
    }
    berth_replay_free(session.replay);
    if (status != BERTH_OK)
        return report_failure(invocation, status);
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
