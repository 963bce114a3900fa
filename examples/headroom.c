/*
 * Counts the jobs of one kind that an empty machine holds. A state makes berth's decisions in memory, with no
 * ledger.
 *
 *     cc headroom.c -o headroom $(pkg-config --cflags --libs berth)
 *     ./headroom machines/edge.yaml cores 3 policy single-numa-node
 */
#include <berth/berth.h>
#include <stdio.h>
#include <stdlib.h>

static void print_free_cpus(const berth_machine *machine, const berth_state *state)
{
    for (size_t host = 0; host < berth_machine_hosts(machine); host++)
        printf("%s has %zu of its %zu CPUs left\n", berth_machine_name(berth_machine_host(machine, host)),
               berth_state_cpus(state, host, BERTH_USE_FREE, NULL, 0),
               berth_machine_cpus(berth_machine_host(machine, host), NULL, 0));
}

/* The job was compiled once, and is placed until it is refused. */
static berth_status count_jobs(berth_state *state, const berth_job *job, berth_error *error)
{
    for (unsigned jobs = 0;; jobs++) {
        berth_answer *answer;
        berth_status status = berth_state_place(state, job, NULL, 0, &answer, error);

        if (status != BERTH_OK)
            return status;
        bool fits = berth_answer_status(answer) == BERTH_OK;
        if (fits)
            status = berth_state_book(state, answer, error);
        else
            printf("%u jobs fit; the next is refused: %s\n", jobs, berth_answer_reason(answer));
        berth_answer_free(answer);
        if (!fits || status != BERTH_OK)
            return status;
    }
}

int main(int argc, char **argv)
{
    if (argc < 2 || argc % 2) {
        fputs("usage: headroom MACHINE [KEY VALUE]...\n", stderr);
        return EXIT_FAILURE;
    }
    berth_request *request = berth_request_new();
    berth_config *config = NULL;
    berth_machine *machine = NULL;
    berth_state *state = NULL;
    berth_job *job = NULL;
    berth_error error = {"out of memory"};

    berth_status status = request ? berth_config_load(NULL, &config, &error) : BERTH_NO_MEMORY;
    for (int i = 2; i < argc && status == BERTH_OK; i += 2)
        status = berth_request_set(request, argv[i], argv[i + 1], &error);
    if (status == BERTH_OK)
        status = berth_machine_load(argv[1], NULL, config, &machine, &error);
    if (status == BERTH_OK)
        status = berth_job_compile(request, machine, &job, &error);
    if (status == BERTH_OK)
        status = (state = berth_state_new(machine)) ? count_jobs(state, job, &error) : BERTH_NO_MEMORY;
    if (status == BERTH_OK)
        print_free_cpus(machine, state);
    else
        fprintf(stderr, "headroom: %s\n", error.message);

    berth_state_free(state);
    berth_job_free(job);
    berth_machine_free(machine);
    berth_config_free(config);
    berth_request_free(request);
    return status == BERTH_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
