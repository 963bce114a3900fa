/*
 * Takes a CPU on this host for each of its threads, binds them, and gives the CPUs back.
 *
 *     cc threads.c -o threads -pthread $(pkg-config --cflags --libs berth)
 *     ./threads 2
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE /* for sched_getcpu() */
#endif
#include <berth/berth.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct worker {
    pthread_t thread;
    const berth_answer *grant;
    size_t task;
    berth_status status;
    berth_error error;
};

/* An answer serves one thread at a time. */
static pthread_mutex_t grant_lock = PTHREAD_MUTEX_INITIALIZER;

static void *work(void *argument)
{
    struct worker *worker = argument;

    pthread_mutex_lock(&grant_lock);
    worker->status = berth_answer_bind(worker->grant, worker->task, &worker->error);
    pthread_mutex_unlock(&grant_lock);
    if (worker->status == BERTH_OK)
        printf("thread %zu runs on CPU %d\n", worker->task, sched_getcpu());
    return NULL;
}

static berth_status run_workers(const berth_answer *grant, berth_error *error)
{
    size_t tasks = berth_answer_tasks(grant), started = 0;
    struct worker *workers = calloc(tasks, sizeof *workers);
    berth_status status = BERTH_OK;

    for (; workers && started < tasks; started++) {
        workers[started] = (struct worker){.grant = grant, .task = started};
        if (pthread_create(&workers[started].thread, NULL, work, &workers[started]) != 0)
            break;
    }
    if (started < tasks)
        status = berth_error_set(error, BERTH_FAILED, "cannot start thread %zu", started);
    for (size_t i = 0; i < started; i++) {
        pthread_join(workers[i].thread, NULL);
        if (workers[i].status != BERTH_OK)
            status = berth_error_set(error, workers[i].status, "%s", workers[i].error.message);
    }
    free(workers);
    return status;
}

/* Should this process die first, its lease closes, and the CPUs come free all the same. */
static berth_status run_job(berth_ledger *ledger, const berth_request *request, char **command,
                            berth_error *error)
{
    berth_answer *answer;
    int lease;
    berth_status status =
        berth_ledger_start(ledger, NULL, request, (const char *const *)command, 0, &answer, &lease, error);

    if (status != BERTH_OK)
        return status;
    status = berth_answer_status(answer);
    if (status == BERTH_OK) {
        status = run_workers(answer, error);
        if (berth_ledger_finish(ledger, answer, status != BERTH_OK, -1, error) != BERTH_OK)
            status = BERTH_FAILED;
    } else {
        berth_error_set(error, status, "%s", berth_answer_reason(answer));
    }
    if (lease >= 0)
        close(lease);
    berth_answer_free(answer);
    return status;
}

int main(int argc, char **argv)
{
    berth_config *config = NULL;
    berth_machine *machine = NULL;
    berth_ledger *ledger = NULL;
    berth_request *request = berth_request_new();
    berth_error error = {"out of memory"};

    berth_status status = request ? berth_request_set(request, "cpus", "1", &error) : BERTH_NO_MEMORY;
    if (status == BERTH_OK)
        status = berth_request_set(request, "tasks", argc > 1 ? argv[1] : "1", &error);
    if (status == BERTH_OK)
        status = berth_config_load(NULL, &config, &error);
    if (status == BERTH_OK)
        status = berth_machine_load(NULL, NULL, config, &machine, &error);
    if (status == BERTH_OK)
        status = berth_ledger_open(NULL, machine, BERTH_OPEN_CREATE, &ledger, &error);
    if (status == BERTH_OK)
        status = run_job(ledger, request, argv, &error);
    if (status != BERTH_OK)
        fprintf(stderr, "threads: %s\n", error.message);

    berth_ledger_close(ledger);
    berth_machine_free(machine);
    berth_config_free(config);
    berth_request_free(request);
    return status == BERTH_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
