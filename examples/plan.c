/*
 * Says where a request would go on a machine, without taking anything.
 *
 *     cc plan.c -o plan $(pkg-config --cflags --libs berth)
 *     ./plan machines/edge.yaml cpus 8 hugepages 1Gi=32Gi device vf=1
 */
#include <berth/berth.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_NODES = 1024 };

static void print_task(const berth_answer *grant, size_t task)
{
    int home[MOST_NODES];
    size_t nodes = berth_answer_home(grant, task, home, MOST_NODES);
    const char *device;

    printf("task %zu: %zu CPUs on node", task, berth_answer_cpus(grant, task, NULL, 0));
    for (size_t i = 0; i < nodes && i < MOST_NODES; i++)
        printf(" %d", home[i]);
    for (size_t i = 0; (device = berth_answer_device(grant, task, i)); i++)
        printf(", %s", device);
    putchar('\n');
}

/* A refusal is an answer too, not a failure of the call. */
static int print_answer(const berth_answer *answer)
{
    const char *note;

    if (berth_answer_status(answer) != BERTH_OK) {
        printf("refused: %s\n", berth_answer_reason(answer));
        return EXIT_FAILURE;
    }
    for (size_t task = 0; task < berth_answer_tasks(answer); task++)
        print_task(answer, task);
    for (size_t i = 0; (note = berth_answer_note(answer, i)); i++)
        printf("note: %s\n", note);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    if (argc % 2 != 0) {
        fputs("usage: plan MACHINE [KEY VALUE]...\n", stderr);
        return EXIT_FAILURE;
    }
    berth_config *config = NULL;
    berth_machine *machine = NULL;
    berth_ledger *ledger = NULL;
    berth_answer *answer = NULL;
    berth_request *request = berth_request_new();
    berth_error error = {"out of memory"};

    berth_status status = request ? berth_config_load(NULL, &config, &error) : BERTH_NO_MEMORY;
    for (int i = 2; i < argc && status == BERTH_OK; i += 2)
        status = berth_request_set(request, argv[i], argv[i + 1], &error);
    if (status == BERTH_OK)
        status = berth_machine_load(argv[1], NULL, config, &machine, &error);
    if (status == BERTH_OK)
        status = berth_ledger_open(NULL, machine, 0, &ledger, &error);
    if (status == BERTH_OK)
        status = berth_ledger_plan(ledger, request, 0, &answer, &error);
    if (status != BERTH_OK)
        fprintf(stderr, "plan: %s\n", error.message);
    int exit_status = status == BERTH_OK ? print_answer(answer) : EXIT_FAILURE;

    /* Each object goes before the one that it was made from. */
    berth_answer_free(answer);
    berth_ledger_close(ledger);
    berth_machine_free(machine);
    berth_config_free(config);
    berth_request_free(request);
    return exit_status;
}
