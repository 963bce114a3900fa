/* Prepares what a job's ranks need, and ends them all when one fails. */
#include <fcntl.h>
#include <netinet/in.h>
#include <sys/wait.h>

#include "programs/berth/capture.h"
#include "programs/berth/supervise/supervise.h"
#include "util/duration.h"

const char *const mpi_rank_variables[] = {"OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", NULL};

/* While the socket is bound, the kernel gives its port to no other job. It never listens, so rank 0 can. */
static berth_status reserve_port(struct launch *launch, berth_error *error)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_ANY)};
    socklen_t length = sizeof address;

    launch->port_holder = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (launch->port_holder < 0 || bind(launch->port_holder, (struct sockaddr *)&address, length) != 0 ||
        setsockopt(launch->port_holder, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        getsockname(launch->port_holder, (struct sockaddr *)&address, &length) != 0)
        return fail_errno(error, BERTH_FAILED, "cannot find a port for the ranks to meet at");
    launch->port = ntohs(address.sin_port);
    return BERTH_OK;
}

/*
 * The command goes to the ranks in a file, after the grant, since mpirun would take a word such as ":" for
 * its own. The host is named because inside a batch job mpirun would use the job's other hosts too.
 */
static berth_status prepare_mpirun(struct launch *launch, struct invocation *invocation,
                                   const struct grant *grant)
{
    struct arena *arena = &launch->arena;
    CLEANUP(strbuf_free) struct strbuf json = {0};
    CLEANUP(freep) char *self = realpath("/proc/self/exe", NULL);
    struct descriptor_path path;
    int ranks = grant->placement.task_count;

    strbuf_add_grant(&json, grant);
    strbuf_add(&json, "\n");
    for (char **word = invocation->program; *word; word++)
        strbuf_append(&json, *word, strlen(*word) + 1);
    if (!self || json.failed || pipe2(launch->failures, O_CLOEXEC | O_NONBLOCK) != 0 ||
        (launch->grant_file = memory_file("", &path)) < 0 ||
        fcntl(launch->grant_file, F_SETFD, FD_CLOEXEC) != 0 ||
        write(launch->grant_file, json.data, json.length) != (ssize_t)json.length)
        return fail_errno(&invocation->error, BERTH_FAILED, "cannot start mpirun");
    const char *const words[] = {"mpirun",
                                 "-n",
                                 arena_printf(arena, "%d", ranks),
                                 "-host",
                                 arena_printf(arena, "localhost:%d", ranks),
                                 arena_string(arena, self),
                                 rank_command.name,
                                 arena_printf(arena, "%d,%d,%d,%d", (int)getpid(), launch->grant_file,
                                              launch->failures[1], launch->relay),
                                 NULL};
    launch->program = arena_copy(arena, words, LENGTH(words), sizeof *words);
    return arena->failed ? fail_memory(&invocation->error) : BERTH_OK;
}

berth_status launch_prepare(struct launch *launch, struct invocation *invocation, const struct grant *grant)
{
    *launch = (struct launch){.program = invocation->program,
                              .grant_file = -1,
                              .failures = {-1, -1},
                              .port_holder = -1,
                              .relay_link = -1,
                              .failure.rank = NONE};
    if (invocation->label)
        TRY(relay_start(grant->placement.task_count, &launch->relay, &launch->relay_link,
                        &invocation->error));
    if (invocation->launcher == LAUNCH_TORCH)
        return reserve_port(launch, &invocation->error);
    return invocation->launcher == LAUNCH_MPI ? prepare_mpirun(launch, invocation, grant) : BERTH_OK;
}

void launch_free(struct launch *launch)
{
    const int descriptors[] = {launch->grant_file, launch->failures[0], launch->failures[1],
                               launch->port_holder, launch->relay_link};

    for (size_t i = 0; i < LENGTH(descriptors); i++)
        closep(&descriptors[i]);
    arena_free(&launch->arena);
}

berth_status launch_enter(const struct launch *launch, const struct invocation *invocation,
                          const struct grant *grant, int task, berth_error *error)
{
    if (invocation->launcher == LAUNCH_MPI) {
        /* Those of an outer launcher, such as srun, would be the same for all ranks. */
        for (const char *const *name = mpi_rank_variables; *name; name++)
            unsetenv(*name);
        return enter_task(grant, NONE, LAUNCH_MPI, error);
    }
    TRY(enter_task(grant, task, invocation->launcher, error));
    if (invocation->launcher == LAUNCH_TORCH)
        TRY(set_torch_variables(grant, task, launch->port, error));
    return launch->relay ? relay_connect(launch->relay, task, error) : BERTH_OK;
}

void launch_note_failure(struct launch *launch, struct rank_failure failure, const char *job,
                         int error_stream)
{
    /* mpirun may end the job itself, and first has to pass on the failed rank's last words. */
    enum { MPIRUN_MS = 500 };

    if (launch->failure.rank != NONE)
        return;
    launch->failure = failure;
    launch->next_signal = SIGTERM;
    launch->next_signal_at = milliseconds_steady() + (launch->failures[0] >= 0 ? MPIRUN_MS : 0);
    if (WIFSIGNALED(failure.wait_status))
        dprintf(error_stream, "berth: rank %d of %s was ended by signal %d (%s), so all ranks end\n",
                failure.rank, job, WTERMSIG(failure.wait_status), strsignal(WTERMSIG(failure.wait_status)));
    else
        dprintf(error_stream, "berth: rank %d of %s failed with status %d, so all ranks end\n", failure.rank,
                job, WEXITSTATUS(failure.wait_status));
}

int launch_run(struct launch *launch, struct tree_roots roots, const char *job, int error_stream)
{
    struct rank_failure failure;

    while (launch->failures[0] >= 0 && read(launch->failures[0], &failure, sizeof failure) == sizeof failure)
        launch_note_failure(launch, failure, job, error_stream);
    if (launch->failure.rank == NONE)
        return -1;
    if (milliseconds_steady() >= launch->next_signal_at) {
        CLEANUP(process_tree_free) struct process_tree tree = {0};

        /* Other commands in the same named grant go on. */
        roots.marked_by = NULL;
        process_tree_read(&tree, roots);
        process_tree_signal(&tree, launch->next_signal);
        launch->next_signal_at =
            milliseconds_steady() + (launch->next_signal == SIGTERM ? GRACE_MS : WATCH_INTERVAL_MS);
        launch->next_signal = SIGKILL;
    }
    return (int)MAX(launch->next_signal_at - milliseconds_steady(), 0);
}
