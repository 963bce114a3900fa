/*
 * berth run and berth exec, the two subcommands that start processes.
 *
 * From a flag such as --cores 4 to the job's cpuset (options.c and supervise/ are in programs/berth/):
 *
 *   1. options.c stores the flag in the request.
 *   2. run(), below, loads the machine, and start() compiles the request into a job (solver/compile.c).
 *   3. supervise_job() in supervise/proxy.c forks the supervisor, which does the rest.
 *   4. supervise/supervisor.c calls take_grant(), below, and so berth_ledger_allocate() in ledger/allocate.c.
 *      In one transaction, ledger/local/allocate.c loads the ledger, asks the queue (ledger/local/queue.c,
 *      solver/queue/) and so solver/place.c for CPUs, memory and devices, and records them as a grant.
 *   5. supervise/tasks.c forks a process for each task, and hands their pids to berth_ledger_confine(). Under
 *      cgroup enforcement, that goes through ledger/local/confine.c and host/enforcement.c to
 *      host/cgroup/cgroup.c, which writes cpuset.cpus and cpuset.mems and moves the processes in.
 *   6. Each task sets its own affinity and memory policy with affinity_enter() in host/affinity.c, and
 *      executes the command. Under affinity enforcement there is no cgroup, and this step alone binds it.
 *   7. When the job's last process has ended, the supervisor releases the grant with berth_ledger_finish().
 *
 * If berthd keeps the ledger, the ledger's calls go through ledger/rpc/, and berthd runs the same code.
 * berth exec has no request to compile, and in step 4 joins an existing grant with find_grant().
 */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "programs/berth/supervise/supervise.h"

static berth_status take_grant(struct invocation *invocation, berth_answer **grant, int *lease)
{
    TRY(open_ledger(invocation, BERTH_OPEN_CREATE));
    TRY(share_free_machine(invocation));
    const berth_allocation allocation =
        BERTH_ALLOCATION(.kind = BERTH_GRANT_JOB, .name = invocation->name, .job = invocation->job,
                         .flags = BERTH_EXPLAIN | invocation->enforcement,
                         .command = (const char *const *)invocation->program);
    return berth_ledger_allocate(invocation->ledger, &allocation, grant, lease, &invocation->error);
}

static berth_status find_grant(struct invocation *invocation, berth_answer **grant, int *lease)
{
    bool left;

    *lease = -1;
    TRY(open_ledger(invocation, 0));
    TRY(leave_job(invocation, &left));
    return berth_ledger_join(invocation->ledger, invocation->operand, invocation->enforcement, grant,
                             &invocation->error);
}

/*
 * Runs the command with no new grant, because berth has placed the surrounding job already. `rule` is a key
 * of the request that can therefore not be honoured, or NULL.
 */
static int run_in_place(struct invocation *invocation, const char *rule)
{
    if (rule)
        return report_failure(
            invocation,
            reject(invocation,
                   "this job is placed already; give --%s when it is submitted, as on a #BERTH line", rule));
    if (!invocation->quiet)
        fputs("berth: note: this job is placed already, so the command runs where it is\n", stderr);
    execvp(invocation->program[0], invocation->program);
    return report_exec_failure(invocation->program[0]);
}

static int start(struct invocation *invocation)
{
    TRY_OR_REPORT(invocation, compile_request(invocation));
    return supervise_job(invocation, take_grant, NULL);
}

/* Inside a job of Torque or OpenPBS, a request that states no size takes the job's slots on this host. */
static int run_in_pbs_job(struct invocation *invocation, const char *pbs_job)
{
    static const char *const rules[] = {"policy",    "hugepages", "devices", "near",  "tasks",
                                        "exclusive", "on",        "with",    "apart", "mem-kind",
                                        "core-kind", "time",      NULL};
    const char *const *rule = rules;
    char name[256];
    bool sized;

    while (*rule && !berth_request_has(invocation->request, *rule))
        rule++;
    berth_status status =
        berth_request_size_from_pbs(invocation->request, invocation->machine, &sized, &invocation->error);
    if (sized && getenv("BERTH_TOKEN"))
        return run_in_place(invocation, *rule);
    TRY_OR_REPORT(invocation, status);
    /* The epilogue finds grants by these names. Only one at a time can have all of the job's slots. */
    if (sized)
        snprintf(name, sizeof name, "pbs-%.200s", pbs_job);
    else
        snprintf(name, sizeof name, "pbs-%.200s+%d", pbs_job, (int)getpid());
    if (!invocation->name)
        invocation->name = name;
    int exit_status = start(invocation);
    invocation->name = NULL;
    return exit_status;
}

static int run(struct invocation *invocation)
{
    const char *pbs_job = getenv("PBS_JOBID");

    if (invocation->replace)
        return replace_with_command(invocation);
    TRY_OR_REPORT(invocation, load_machine(invocation));
    TRY_OR_REPORT(invocation, berth_machine_check_live(invocation->machine, &invocation->error));
    if (invocation->command == &exec_command)
        return supervise_job(invocation, find_grant, NULL);
    /* Ranks share out what is free, which inside a job of berth's is that job's grant. */
    if (invocation->launcher && getenv(TOKEN_VARIABLE))
        return start(invocation);
    return pbs_job && *pbs_job ? run_in_pbs_job(invocation, pbs_job) : start(invocation);
}

const struct command run_command = {
    .name = "run",
    .summary = "run a command on cores, memory and devices of its own",
    .usage = "[REQUEST] [OPTIONS] -- COMMAND [ARGUMENT...]",
    .description =
        "Takes a grant, runs the command bound to it, and releases it when the job's last process ends.\n"
        "Inside a job it is a step, and takes a part of that job's grant.\n"
        "The job finds its grant in BERTH_* variables. The exit status is the command's: 128+N after\n"
        "signal N, and 126 or 127 if it could not be started. With --tasks it is the highest of them.",
    .examples =
        "  berth run --cpus 2 -- make -j2\n"
        "  berth run --cores 1 --mem 1G --policy cpu=single-numa-node,memory=single-numa-node -- ./app\n"
        "  berth run --tasks 4 --device gpu=1 -- sh -c './train --rank $BERTH_RANK'\n"
        "  berth run --tasks 8 --launch mpi -- ./solver\n",
    .takes = TAKES_STATE | TAKES_REQUEST | TAKES_NAME | TAKES_PROGRAM | TAKES_ENFORCEMENT | TAKES_LAUNCHER,
    .run = run,
};

const struct command exec_command = {
    .name = "exec",
    .summary = "run a command inside a named grant",
    .usage = "NAME [OPTIONS] -- COMMAND [ARGUMENT...]",
    .operand = "NAME",
    .description =
        "Runs the command as berth run does, bound to a grant that already exists, which stays afterwards.\n"
        "A grant with tasks runs one process for each.",
    .examples =
        "  berth alloc --name db --cores 2 --mem 4G\n"
        "  berth exec db -- postgres -D data\n"
        "  berth exec --replace db -- postgres -D data\n",
    .takes = TAKES_STATE | TAKES_PROGRAM | TAKES_ENFORCEMENT | TAKES_REPLACE,
    .run = run,
};
