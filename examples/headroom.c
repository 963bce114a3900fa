/*
 * Counts the jobs of one kind that an empty machine holds. A replay makes berth's decisions with no ledger.
 *
 *     cc headroom.c -o headroom $(pkg-config --cflags --libs berth)
 *     ./headroom machines/edge.yaml '{"cores": 3, "policy": "single-numa-node"}'
 */
#include <berth/berth.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static berth_status count_jobs(berth_replay *replay, const char *request, berth_error *error)
{
    for (unsigned jobs = 0;; jobs++) {
        char event[4096];
        const char *answer;
        int length = snprintf(event, sizeof event, "{\"alloc\": \"job%u\", \"request\": %s}", jobs, request);

        if (length < 0 || (size_t)length >= sizeof event)
            return berth_error_set(error, BERTH_INVALID, "the request is too long");
        berth_status status = berth_replay_event(replay, event, (size_t)length, &answer, error);
        if (status != BERTH_OK)
            return status;
        /* Only a refusal has this key. A larger program would use a JSON library. */
        if (strstr(answer, "\"reason\":")) {
            printf("%u jobs fit; the next gets %s\n", jobs, answer);
            return BERTH_OK;
        }
    }
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fputs("usage: headroom MACHINE REQUEST\n", stderr);
        return EXIT_FAILURE;
    }
    berth_config *config = NULL;
    berth_machine *machine = NULL;
    berth_replay *replay = NULL;
    berth_error error = {"out of memory"};

    berth_status status = berth_config_load(NULL, &config, &error);
    if (status == BERTH_OK)
        status = berth_machine_load(argv[1], NULL, config, &machine, &error);
    if (status == BERTH_OK) {
        replay = berth_replay_new(machine, 0);
        status = replay ? count_jobs(replay, argv[2], &error) : BERTH_NO_MEMORY;
    }
    if (status != BERTH_OK)
        fprintf(stderr, "headroom: %s\n", error.message);

    berth_replay_free(replay);
    berth_machine_free(machine);
    berth_config_free(config);
    return status == BERTH_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
