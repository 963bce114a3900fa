/*
 * The berth command. main() finds the subcommand by its name, parse_options() in options.c reads the flags
 * into a `struct invocation`, and then the subcommand's `run` function does the work.
 *
 * Each subcommand is in cmd/, in the file of its name; exec is with run, resume with drain, qsub with
 * submit, qdel with cancel, and qrls with qhold. cmd/run.c lists the steps from the flags of `berth run` to
 * the job's cpuset.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "programs/berth/cli.h"
#include "programs/common/json_memory.h"

static const struct command *const commands[] = {
    &topo_command,    &plan_command,    &run_command,     &alloc_command,    &exec_command,
    &adopt_command,   &release_command, &cancel_command,  &resize_command,   &rebalance_command,
    &list_command,    &top_command,     &history_command, &audit_command,    &doctor_command,
    &metrics_command, &drain_command,   &resume_command,  &replay_command,   &simulate_command,
    &submit_command,  &wait_command,    &logs_command,    &dispatch_command, &qsub_command,
    &qstat_command,   &qdel_command,    &qhold_command,   &qrls_command,     &convert_command,
    &import_command,  &export_command,
};

enum { COMMANDS = sizeof commands / sizeof(const struct command *) };

static void print_overview(FILE *stream)
{
    fputs(
        "berth gives each job its own cores, NUMA memory, huge pages and devices.\n\n"
        "Usage: berth COMMAND [OPTIONS]\n\nCommands:\n",
        stream);
    for (size_t i = 0; i < COMMANDS; i++)
        fprintf(stream, "  %-10s%s\n", commands[i]->name, commands[i]->summary);
    fputs(
        "\nExamples:\n"
        "  berth topo\n"
        "  berth run --cores 4 --mem 8G --policy single-numa-node -- ./app\n\n"
        "berth COMMAND --help tells more; berth --version tells the version.\n"
        "Exit status: 0 success, 2 bad usage or input, 69 never, 75 busy or undecided, 1 anything else.\n",
        stream);
}

static void print_help(const struct command *command)
{
    printf("Usage: berth %s %s\n\n%s\n", command->name, command->usage, command->description);
    print_options(command);
    printf("\nExamples:\n%s", command->examples);
}

static berth_status find_command(struct invocation *invocation, const char *name)
{
    const char *names[COMMANDS + 1] = {NULL};

    /* It is listed nowhere, since only mpirun has a use for it. */
    if (strcmp(name, rank_command.name) == 0) {
        invocation->command = &rank_command;
        return BERTH_OK;
    }
    for (size_t i = 0; i < COMMANDS; i++) {
        names[i] = commands[i]->name;
        if (strcmp(name, names[i]) == 0) {
            invocation->command = commands[i];
            return BERTH_OK;
        }
    }
    const char *nearest = berth_suggest(name, names);
    if (name[0] == '-')
        berth_error_set(&invocation->error, BERTH_INVALID,
                        "%s: options follow the command; berth --help lists the commands", name);
    else if (nearest)
        berth_error_set(&invocation->error, BERTH_INVALID, "unknown command \"%s\"; did you mean \"%s\"?",
                        name, nearest);
    else
        berth_error_set(&invocation->error, BERTH_INVALID,
                        "unknown command \"%s\"; berth --help lists the commands", name);
    return BERTH_INVALID;
}

static int dispatch(struct invocation *invocation, char **words)
{
    if (!words[0]) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    if (strcmp(words[0], "--version") == 0) {
        printf("berth %s\n", berth_version());
        return EXIT_SUCCESS;
    }
    invocation->help =
        strcmp(words[0], "--help") == 0 || strcmp(words[0], "-h") == 0 || strcmp(words[0], "help") == 0;
    words += invocation->help;
    if (!words[0]) {
        print_overview(stdout);
        return EXIT_SUCCESS;
    }
    TRY_OR_REPORT(invocation, find_command(invocation, words[0]));
    TRY_OR_REPORT(invocation, parse_options(invocation, words + 1));
    if (!invocation->help)
        return invocation->command->run(invocation);
    print_help(invocation->command);
    return EXIT_SUCCESS;
}

/*
 * If a standard stream were closed, the ledger's file would get its descriptor and berth's output. The
 * placeholder closes on exec, so the job still finds the stream closed.
 */
static void occupy_standard_streams(void)
{
    for (int descriptor = 0; descriptor <= STDERR_FILENO; descriptor++)
        if (fcntl(descriptor, F_GETFD) < 0 && open("/dev/null", O_RDONLY | O_CLOEXEC) < 0)
            return;
}

int main(int argc, char **argv)
{
    /* A link with one of these names stands for that command. */
    static const char *const linked[] = {"qsub", "qstat", "qdel", "qhold", "qrls", NULL};
    struct invocation invocation = {.arguments = argv};
    char **words = argv;

    exit_if_json_lacks_memory();
    occupy_standard_streams();
    if (argc > 0 && word_index(basename(argv[0]), linked) != NONE)
        words[0] = basename(argv[0]);
    else
        words += argc > 0;
    int status = dispatch(&invocation, words);
    invocation_free(&invocation);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        perror("berth: cannot write the answer");
        return EXIT_FAILURE;
    }
    return status;
}
