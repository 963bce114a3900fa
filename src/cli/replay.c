#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/cli.h"

enum { CHUNK = 64 * 1024, LONGEST_LINE = 16 << 20 };

struct player {
    struct invocation *invocation;
    berth_replay *replay;
    char *buffer;
    size_t length, capacity;
    bool malformed;
};

static berth_status play_line(struct player *player, const char *line, size_t length)
{
    const char *answer;
    berth_status status =
        berth_replay_event(player->replay, line, length, &answer, &player->invocation->error);

    if (answer)
        puts(answer);
    player->malformed |= status == BERTH_INVALID;
    return status == BERTH_INVALID ? BERTH_OK : status;
}

/* Plays the whole lines in the buffer, and keeps the rest. */
static berth_status play_buffer(struct player *player)
{
    berth_status status = BERTH_OK;
    const char *line = player->buffer;
    const char *end = player->buffer + player->length;

    for (const char *newline; status == BERTH_OK && (newline = memchr(line, '\n', (size_t)(end - line)));
         line = newline + 1)
        status = play_line(player, line, (size_t)(newline - line));
    player->length = (size_t)(end - line);
    memmove(player->buffer, line, player->length);
    return status;
}

static berth_status make_room(struct player *player)
{
    if (player->length > LONGEST_LINE)
        return berth_error_set(&player->invocation->error, BERTH_INVALID, "an event is longer than %d MiB",
                               LONGEST_LINE >> 20);
    if (player->capacity - player->length >= CHUNK)
        return BERTH_OK;
    char *larger = realloc(player->buffer, 2 * player->capacity + CHUNK);
    if (!larger)
        return berth_error_set(&player->invocation->error, BERTH_NO_MEMORY, "out of memory");
    player->buffer = larger;
    player->capacity = 2 * player->capacity + CHUNK;
    return BERTH_OK;
}

/* Answers are flushed before each read, so that a program can hold a dialogue without slowing a batch. */
static berth_status play(struct player *player)
{
    for (;;) {
        berth_status status = make_room(player);

        if (status != BERTH_OK || !player->buffer || fflush(stdout) != 0)
            return status;
        ssize_t length =
            read(STDIN_FILENO, player->buffer + player->length, player->capacity - player->length);
        if (length == 0)
            return play_line(player, player->buffer, player->length);
        if (length < 0 && errno == EAGAIN)
            poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, -1);
        else if (length < 0 && errno != EINTR)
            return berth_error_set(&player->invocation->error, BERTH_FAILED, "cannot read the events: %s",
                                   strerror(errno));
        player->length += length > 0 ? (size_t)length : 0;
        status = play_buffer(player);
        if (status != BERTH_OK)
            return status;
    }
}

static int replay(struct invocation *invocation)
{
    struct player player = {.invocation = invocation};
    berth_status status = load_machine(invocation);

    if (status == BERTH_OK) {
        player.replay = berth_replay_new(invocation->machine, invocation->explain ? BERTH_EXPLAIN : 0);
        status = player.replay ? play(&player)
                               : berth_error_set(&invocation->error, BERTH_NO_MEMORY, "out of memory");
    }
    berth_replay_free(player.replay);
    free(player.buffer);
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
