/* berth rank: what --launch mpi has mpirun start. It runs the command as one rank, and reports its failure.
 */
#include <fcntl.h>
#include <sys/wait.h>

#include "programs/berth/supervise/supervise.h"
#include "util/doc/json.h"
#include "util/file.h"

/* The numbers of the operand. */
enum { SUPERVISOR, GRANT_FILE, FAILURES, RELAY, NUMBERS };

struct rank {
    int64_t number[NUMBERS];
    int index;
    struct strbuf file;
    struct grant grant;
    char **program;
};

static void rank_free(struct rank *rank)
{
    strbuf_free(&rank->file);
    grant_free(&rank->grant);
}

static int open_supervisors(const struct rank *rank, int which, int access)
{
    char path[64];

    snprintf(path, sizeof path, "/proc/%d/fd/%d", (int)rank->number[SUPERVISOR], (int)rank->number[which]);
    return open(path, access | O_CLOEXEC);
}

static berth_status read_file(struct invocation *invocation, struct rank *rank)
{
    enum { MAX_FILE = 1 << 30 };
    const char *cursor = invocation->operand;
    json_auto_t *json = NULL;

    for (int i = 0; i < NUMBERS; i++, cursor += *cursor == ',')
        if (!number_scan(&cursor, &rank->number[i]) || !getenv(TOKEN_VARIABLE))
            return reject(invocation, "this command is only for berth run --launch mpi");
    CLEANUP(closep) int file = open_supervisors(rank, GRANT_FILE, O_RDONLY);
    if (file < 0 || !file_drain(file, &rank->file, MAX_FILE) || !strchr(strbuf_string(&rank->file), '\n'))
        return fail(&invocation->error, BERTH_FAILED, "mpirun has started a rank out of reach of its job");
    char *word = strchr(rank->file.data, '\n') + 1;
    TRY(json_read(rank->file.data, (size_t)(word - rank->file.data), &json, &invocation->error));
    TRY(grant_from_json(invocation->machine, json, &rank->grant, &invocation->error));
    struct arena *arena = &rank->grant.placement.arena;
    rank->grant.token = arena_string(arena, getenv(TOKEN_VARIABLE));
    rank->program = arena_array(arena, char *, rank->file.data + rank->file.length - word + 1);
    for (int i = 0; rank->program && word < rank->file.data + rank->file.length; word += strlen(word) + 1)
        rank->program[i++] = word;
    return arena->failed ? fail_memory(&invocation->error) : BERTH_OK;
}

static berth_status find_index(struct invocation *invocation, struct rank *rank)
{
    for (const char *const *name = mpi_rank_variables; *name; name++) {
        const char *value = getenv(*name);
        int64_t index;

        if (value && scan_whole(value, number_scan, &index) && index < rank->grant.placement.task_count) {
            rank->index = (int)index;
            return BERTH_OK;
        }
    }
    return fail(&invocation->error, BERTH_FAILED,
                "this mpirun tells no rank; expected Open MPI, or MPICH or one of its kin");
}

/*
 * mpirun signals a rank's process group, so the command gets each signal itself. A signal that has reached
 * this process too tells that the job is being ended, and the command's end is then no failure of its own.
 */
static int run_command_as(const struct rank *rank)
{
    struct rank_failure failure = {rank->index, 0};
    sigset_t signals;
    sigset_t before;

    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, &before);
    signal(SIGCHLD, SIG_DFL);
    pid_t child = fork();
    if (child == 0) {
        sigprocmask(SIG_SETMASK, &before, NULL);
        execvp(rank->program[0], rank->program);
        _exit(report_exec_failure(rank->program[0]));
    }
    if (child < 0 || waitpid(child, &failure.wait_status, 0) < 0) {
        perror("berth: cannot start a rank");
        failure.wait_status = W_EXITCODE(EXIT_FAILURE, 0);
    }
    sigpending(&signals);
    if (failure.wait_status && !sigismember(&signals, SIGTERM) && !sigismember(&signals, SIGINT)) {
        CLEANUP(closep) int failures = open_supervisors(rank, FAILURES, O_WRONLY | O_NONBLOCK);

        (void)!write(failures, &failure, sizeof failure);
    }
    return exit_status_of_wait(failure.wait_status);
}

static int run(struct invocation *invocation)
{
    CLEANUP(rank_free) struct rank rank = {0};

    TRY_OR_REPORT(invocation, load_machine(invocation));
    TRY_OR_REPORT(invocation, read_file(invocation, &rank));
    TRY_OR_REPORT(invocation, find_index(invocation, &rank));
    TRY_OR_REPORT(invocation, enter_task(&rank.grant, rank.index, LAUNCH_MPI, &invocation->error));
    if (rank.number[RELAY])
        TRY_OR_REPORT(invocation, relay_connect((pid_t)rank.number[RELAY], rank.index, &invocation->error));
    return run_command_as(&rank);
}

const struct command rank_command = {
    .name = "rank",
    .usage = "JOB",
    .operand = "JOB",
    .description = "Runs one rank of a job of berth run --launch mpi. It is not for use by hand.",
    .examples = "  berth run --tasks 4 --launch mpi -- ./app\n",
    .takes = WITHOUT_JSON | WITHOUT_MACHINE,
    .run = run,
};
