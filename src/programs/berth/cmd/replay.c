#include <stdio.h>
#include <stdlib.h>

#include "programs/berth/cli.h"
#include "programs/berth/lines.h"

struct player {
    berth_replay *replay;
    bool malformed;
};

static berth_status play_line(void *context, const char *line, size_t length, berth_error *error)
{
    struct player *player = context;
    const char *answer;
    berth_status status = berth_replay_event(player->replay, line, length, &answer, error);

    if (answer)
        puts(answer);
    player->malformed |= status == BERTH_INVALID;
    return status == BERTH_INVALID ? BERTH_OK : status;
}

static int replay(struct invocation *invocation)
{
    struct player player = {0};
    berth_status status = load_machine(invocation);

    if (status == BERTH_OK) {
        player.replay = berth_replay_new(invocation->machine, invocation->explain ? BERTH_EXPLAIN : 0);
        status = player.replay ? read_lines(play_line, &player, &invocation->error)
                               : berth_error_set(&invocation->error, BERTH_NO_MEMORY, "out of memory");
    }
    berth_replay_free(player.replay);
    if (status != BERTH_OK)
        return report_failure(invocation, status);
    return player.malformed ? EXIT_USAGE : EXIT_SUCCESS;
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
