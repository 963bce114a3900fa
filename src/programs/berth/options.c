/*
 * The table of every subcommand's flags, and the parser that fills a `struct invocation` from it.
 *
 * A flag of a request, such as --cores 4, is not interpreted here. berth_request_set() stores it as the key
 * "cores", and compile_request() in invocation.c checks it once the machine is known.
 */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "host/devices/gpus.h"
#include "programs/berth/cli.h"
#include "programs/common/options.h"
#include "util/error.h"
#include "util/numbers.h"

enum action {
    REQUEST_KEY,
    REQUEST_SWITCH,
    WAIT,
    REQUEST_FILE,
    PATH_OR_NAME,
    LIST_ITEM,
    SWITCH,
    JSON,
    FORMAT,
    ENFORCE,
    ISOLATE,
    GPU_IDS,
    LAUNCHER,
    LAYOUT,
    SIMULATION_KEY
};

/* Groups of options beyond those of `enum takes`, which a command has unless it says otherwise. */
enum { TAKES_JSON = 1 << 28, TAKES_MACHINE = 1 << 29, TAKES_FORMAT = 1 << 30 };

#define KEY(name, value, help)                                                                               \
    {                                                                                                        \
        name, value, TAKES_REQUEST, REQUEST_KEY, 0, help                                                     \
    }
#define FIELD(name) offsetof(struct invocation, name)

static const struct option options[] = {
    {"--request", "FILE", TAKES_REQUEST, REQUEST_FILE, 0,
     "these keys as YAML or JSON, a Pod, JSDL, or a #PBS or #SBATCH\nscript; flags override the file. -l and "
     "-L of qsub, and the flags\nof sbatch, work on the command line too"},
    KEY("--cores", "N", "whole cores: 8, or a range such as 4-8, 4- or 2,4-8"),
    KEY("--cpus", "N", "exactly this many CPUs (hardware threads); takes ranges too"),
    KEY("--slots", "N", "as a batch system counts: cores with smt off, or the site's threads"),
    KEY("--cpu-list", "LIST", "exactly these CPUs: 0-3,8"),
    KEY("--range", "END", "a range gets the most (default) or the least that fits"),
    KEY("--smt", "MODE", "on (default), off (one CPU a core) or share (siblings stay free)"),
    KEY("--sockets", "N", "exactly this many sockets, evenly"),
    KEY("--cores-per-socket", "N", "exactly this many cores in each socket"),
    KEY("--numa-nodes", "N", "exactly this many nodes, evenly"),
    KEY("--core-kind", "KIND", "performance or efficiency, on a hybrid CPU"),
    KEY("--mem", "SIZE", "ordinary memory: 512M, 1.5G"),
    KEY("--mem-mode", "MODE", "bind (default), interleave or preferred"),
    KEY("--mem-kind", "KIND", "dram (default), hbm, cxl, gpu, nvm or other"),
    KEY("--hugepages", "PAGE=AMOUNT", "1Gi=32Gi; an amount without a unit counts pages"),
    KEY("--device", "KIND[:NAME]=N", "nic, vf, gpu, nvme, accel or a site's kind: vf:ens1f0=1"),
    KEY("--devices", "KIND[:NAME]=N", NULL),
    KEY("--gpu-mem", "SIZE", "only GPUs with at least this much memory"),
    KEY("--near", "DEVICE", "place as if this device were asked for, without taking it"),
    KEY("--policy", "[RESOURCE=]POLICY",
        "for cpu, memory, hugepages, near or a device, or for all:\n"
        "best-effort, none, local-first, spread, or the hard restricted,\n"
        "single-numa-node, single-socket, single-l3, single-group\n"
        "and single-pcie-switch"),
    KEY("--tasks", "N", "this many copies, each with its own home; all or none"),
    KEY("--spread-tasks", "LEVEL", "deal the tasks evenly over each l3, numa or socket"),
    KEY("--hosts", "N", "in a cluster, share the tasks out over so many hosts: 2, 1-4 or any"),
    KEY("--tasks-per-host", "N", "with so many on each: 4, or 1-4"),
    KEY("--ranks", "N", "the MPI processes in each task, for a batch job"),
    KEY("--exclusive", "LEVEL", "hold all of each l3, numa, socket or host that gives CPUs"),
    KEY("--on", "LEVEL:LIST", "the CPUs lie on these nodes or sockets: numa:1, socket:0-1"),
    KEY("--with", "NAME:LEVEL", "the CPUs lie in an l3, numa or socket where that grant has CPUs"),
    KEY("--apart", "NAME:LEVEL", "the CPUs lie in none where it has"),
    {"--movable", NULL, TAKES_REQUEST, REQUEST_SWITCH, 0, "berth rebalance may move the job, pages and all"},
    KEY("--host-has", "KEY=VALUE", "only on such a host: sockets=2,cpus=16-"),
    KEY("--partition", "NAMES", "only on a host in one of these partitions"),
    KEY("--latency", "N", "the cores wake up within so many microseconds; 0 keeps them awake"),
    KEY("--governor", "NAME", "the cores' cpufreq governor, such as performance"),
    KEY("--time", "TIME", "end the job, or the named grant, after this long: 90s, 10m, 1h30m"),
    {"--wait", NULL, TAKES_NAME, WAIT, 0, "queue until there is room; --wait=TIME gives up after that long"},
    {"--prefer-for", "TIME", TAKES_NAME, REQUEST_KEY, 0,
     "wait this long for a placement that meets every preference"},
    {"--name", "NAME", TAKES_NAME, PATH_OR_NAME, FIELD(name), "what to call the grant"},
    {"--enforce", "HOW", TAKES_ENFORCEMENT, ENFORCE, 0,
     "affinity, or cgroup, which the job cannot leave or overdraw"},
    {"--isolate", NULL, TAKES_ENFORCEMENT, ISOLATE, 0,
     "keep other processes, interrupts and load balancing off the job's cores"},
    {"--launch", "HOW", TAKES_LAUNCHER, LAUNCHER, 0, "mpi or torch: the tasks are the ranks of one program"},
    {"--fail-fast", NULL, TAKES_PROGRAM, SWITCH, FIELD(fail_fast), "end all tasks when one fails"},
    {"--label", NULL, TAKES_PROGRAM, SWITCH, FIELD(label),
     "start each line of output with its task's number"},
    {"--gpu-ids", "HOW", TAKES_PROGRAM, GPU_IDS, 0,
     "name the job's GPUs by numbers or by uuids ($BERTH_GPU_IDS)"},
    {"--local", NULL, TAKES_SCRIPT, SWITCH, FIELD(local), "queue the job on this host, without Slurm"},
    {"--array", "INDEXES", TAKES_SCRIPT, PATH_OR_NAME, FIELD(array),
     "a job for each $BERTH_ARRAY_INDEX; 1-200%8 runs 8 at a time"},
    {"--after", "NAME", TAKES_SCRIPT, LIST_ITEM, FIELD(after),
     "start once this job, or this whole array, has succeeded"},
    {"--retries", "N", TAKES_SCRIPT, PATH_OR_NAME, FIELD(retries),
     "try a job that fails or is lost up to N more times"},
    {"--dry-run", NULL, TAKES_SCRIPT, SWITCH, FIELD(dry_run),
     "print the command and its script, and submit nothing"},
    {"--dry-run", NULL, TAKES_DRY_RUN, SWITCH, FIELD(dry_run), "show the moves, and make none"},
    {"--replace", NULL, TAKES_REPLACE, SWITCH, FIELD(replace),
     "become the command, with the same process id"},
    {"--name", "NAME", TAKES_FILTERS, PATH_OR_NAME, FIELD(name), "only this job, or the jobs of this array"},
    {"--user", "USER", TAKES_FILTERS, PATH_OR_NAME, FIELD(user), "only this user's jobs"},
    {"--since", "WHEN", TAKES_FILTERS, PATH_OR_NAME, FIELD(since),
     "not those that ended before: 2h, 14:00 or 2030-01-31"},
    {"--until", "WHEN", TAKES_FILTERS, PATH_OR_NAME, FIELD(until), "not those that started after"},
    {"--follow", NULL, TAKES_FOLLOW, SWITCH, FIELD(follow), "go on until the job has ended; -f for short"},
    {"-f", NULL, TAKES_FOLLOW, SWITCH, FIELD(follow), NULL},
    {"--all", NULL, TAKES_ALL, SWITCH, FIELD(all), "all your jobs, queued or running"},
    {"--expand", NULL, TAKES_EXPANSION, SWITCH, FIELD(expand_arrays),
     "a line for each job of an array; -t for short"},
    {"-t", NULL, TAKES_EXPANSION, SWITCH, FIELD(expand_arrays), NULL},
    {"--detach", NULL, TAKES_DETACH, SWITCH, FIELD(detach), "return at once, and go on in the background"},
    {"--trace", "FILE", TAKES_SIMULATION, PATH_OR_NAME, FIELD(trace),
     "jobs in the Standard Workload Format, perhaps as .gz"},
    {"--mix", "FILE", TAKES_SIMULATION, SIMULATION_KEY, 0, "a weighted list of requests to draw jobs from"},
    {"--compare", "POLICIES", TAKES_SIMULATION, SIMULATION_KEY, 0,
     "one run: with these policies, the jobs' own (default),\nmodel:NAME, or one for each of the models"},
    {"--load", "N%", TAKES_SIMULATION, SIMULATION_KEY, 0,
     "the share of all cores that is asked for (a mix: 90%)"},
    {"--jobs", "N", TAKES_SIMULATION, SIMULATION_KEY, 0, "how many (a mix: 10000; a trace: all)"},
    {"--seed", "N", TAKES_SIMULATION, SIMULATION_KEY, 0, "for a mix (1)"},
    {"--queue", "HOW", TAKES_SIMULATION, SIMULATION_KEY, 0,
     "fifo (a trace), or none to refuse what does not fit (a mix)"},
    {"--to", "TARGET", TAKES_TARGET, PATH_OR_NAME, FIELD(target), "berth or slurm"},
    {"--layout", "HOST=FILE", TAKES_LAYOUTS, LAYOUT, 0, "a mom.layout, whose lines become the host's groups"},
    {"--repair", NULL, TAKES_REPAIR, SWITCH, FIELD(repair), "restore affinities and migrate pages"},
    {"--root", "DIR", TAKES_ROOT, PATH_OR_NAME, FIELD(root),
     "examine this copy of a host's files; needs --machine"},
    {"--explain", NULL, TAKES_EXPLAIN, SWITCH, FIELD(explain), "list what would fit after each refusal"},
    {"--quiet", NULL, TAKES_PROGRAM, SWITCH, FIELD(quiet), "print no notes, and nothing about waiting"},
    {"--verbose", NULL, TAKES_PROGRAM, SWITCH, FIELD(verbose), "show the grant on standard error"},
    {"--json", NULL, TAKES_JSON, JSON, 0, "answer in JSON"},
    {"--format", "FORMAT", TAKES_FORMAT, FORMAT, 0, ""},
    {"--machine", "FILE", TAKES_MACHINE, PATH_OR_NAME, FIELD(machine_path),
     "hwloc XML or a description, in place of this host"},
    {"--sysfs", "DIR", TAKES_MACHINE, PATH_OR_NAME, FIELD(sysfs),
     "read huge pages and VF parents from this copy of /sys"},
    {"--config", "FILE", TAKES_MACHINE, PATH_OR_NAME, FIELD(config_path),
     "the site's config ($BERTH_CONFIG, /etc/berth/config.yaml)"},
    {"--state", "DIR", TAKES_STATE, PATH_OR_NAME, FIELD(state),
     "the ledger's folder ($BERTH_STATE, the host's, your own)"},
    {"--help", NULL, 0, SWITCH, FIELD(help), "show this text"},
    {"-h", NULL, 0, SWITCH, FIELD(help), NULL},
};

static struct option_table table_of(const struct command *command)
{
    enum { HELP_COLUMN = 30 };
    unsigned groups = command->takes | (command->takes & WITHOUT_JSON ? 0 : TAKES_JSON) |
                      (command->takes & WITHOUT_MACHINE ? 0 : TAKES_MACHINE) |
                      (command->formats ? TAKES_FORMAT : 0);

    return (struct option_table){options, LENGTH(options), groups, HELP_COLUMN};
}

void print_options(const struct command *command)
{
    const struct option_table table = table_of(command);
    const struct format_list formats = list_formats(command);
    unsigned section = ~0U;

    option_foreach (option, &table) {
        if (!option->help || !option_is_accepted(&table, option))
            continue;
        if (section != (option->groups & TAKES_REQUEST))
            puts(option->groups & TAKES_REQUEST ? "\nRequest:" : "\nOptions:");
        section = option->groups & TAKES_REQUEST;
        option_print(stdout, &table, option, option->action == FORMAT ? formats.text : option->help);
    }
}

static berth_status reject_unknown(struct invocation *invocation, const struct option_table *table,
                                   const char *word)
{
    const char *names[LENGTH(options) + 1] = {NULL};
    char typed[64];
    size_t count = 0;

    snprintf(typed, sizeof typed, "%.*s", (int)strcspn(word, "="), word);
    option_foreach (option, table)
        if (option->help && option_is_accepted(table, option))
            names[count++] = option->name + 2;
    const char *nearest = berth_suggest(typed + strspn(typed, "-"), names);
    if (nearest)
        return reject(invocation, "unknown option %s; did you mean --%s?", typed, nearest);
    return reject(invocation, "unknown option %s; berth %s --help lists the options", typed,
                  invocation->command->name);
}

static berth_status set_enforcement(struct invocation *invocation, const char *name)
{
    bool cgroup = strcasecmp(name, "cgroup") == 0;

    if (!cgroup && strcasecmp(name, "affinity") != 0)
        return reject(invocation, "--enforce: found \"%s\"; expected affinity or cgroup", name);
    invocation->enforcement &= ~(unsigned)(BERTH_ENFORCE_CGROUP | BERTH_ENFORCE_AFFINITY);
    invocation->enforcement |= cgroup ? BERTH_ENFORCE_CGROUP : BERTH_ENFORCE_AFFINITY;
    return BERTH_OK;
}

static berth_status set_launcher(struct invocation *invocation, const char *name)
{
    if (!word_is(name, "mpi") && !word_is(name, "torch"))
        return reject(invocation, "--launch: found \"%s\"; expected mpi or torch", name);
    invocation->launcher = word_is(name, "mpi") ? LAUNCH_MPI : LAUNCH_TORCH;
    invocation->enforcement |= BERTH_LAUNCHED;
    invocation->fail_fast = true;
    return BERTH_OK;
}

static berth_status add_layout(struct invocation *invocation, const char *layout)
{
    const char **layouts = reallocarray(invocation->layouts, invocation->layout_count + 2, sizeof *layouts);

    if (!layouts)
        return fail_memory(&invocation->error);
    invocation->layouts = layouts;
    layouts[invocation->layout_count++] = layout;
    layouts[invocation->layout_count] = NULL;
    return BERTH_OK;
}

static berth_status apply_option(struct invocation *invocation, const struct option *option,
                                 const char *value)
{
    void *field = (char *)invocation + option->field;

    switch (option->action) {
    case REQUEST_KEY:
    case WAIT:
        return berth_request_set(invocation->request, option->name + 2, value, &invocation->error);
    case REQUEST_SWITCH:
        return berth_request_set(invocation->request, option->name + 2, "true", &invocation->error);
    case REQUEST_FILE:
        if (invocation->request_path)
            return reject(invocation, "--request is given twice; expected one file");
        invocation->request_path = value;
        return BERTH_OK;
    case PATH_OR_NAME:
        *(const char **)field = value;
        return BERTH_OK;
    case LIST_ITEM:
        strings_add(&invocation->arena, field, value);
        return BERTH_OK;
    case SWITCH:
        *(bool *)field = true;
        return BERTH_OK;
    case ENFORCE:
        return set_enforcement(invocation, value);
    case LAUNCHER:
        return set_launcher(invocation, value);
    case GPU_IDS:
        return setenv(GPU_IDS_VARIABLE, value, true) == 0 ? BERTH_OK : fail_memory(&invocation->error);
    case SIMULATION_KEY:
        return berth_simulation_set(invocation->simulation, option->name + 2, value, &invocation->error);
    case LAYOUT:
        return add_layout(invocation, value);
    case ISOLATE:
        invocation->enforcement |= BERTH_ISOLATE;
        return BERTH_OK;
    default:
        return set_format(invocation, option->action == JSON ? "json" : value);
    }
}

/* Moves `words` past the option and its value. */
static berth_status read_option(struct invocation *invocation, char ***words)
{
    const struct option_table table = table_of(invocation->command);
    const char *word = **words;
    const struct option *option;
    const char *value;
    enum option_result result = option_read(&table, words, &option, &value);

    if (result == OPTION_UNKNOWN)
        return reject_unknown(invocation, &table, word);
    if (result == OPTION_NOT_ACCEPTED)
        return reject(invocation, "%s does not take %s", invocation->command->name, option->name);
    if (result == OPTION_LACKS_VALUE)
        return reject(invocation, "%s needs a value: %s %s", option->name, option->name, option->value);
    if (result == OPTION_HAS_VALUE && option->action != WAIT)
        return reject(invocation, "%s takes no value", option->name);
    if (result == OPTION_READ && option->action == WAIT) {
        if (**words && isdigit((unsigned char)***words))
            return reject(invocation, "--wait takes its time after an equals sign: --wait=%s", **words);
        value = "forever";
    }
    return apply_option(invocation, option, value);
}

static berth_status check_complete(struct invocation *invocation)
{
    const struct command *command = invocation->command;
    bool needs_operand = command->operand && !(command->takes & TAKES_NO_OPERAND_TOO);
    bool needs_program = command->takes & TAKES_PROGRAM && !(command->takes & TAKES_SCRIPT);
    const char *missing = NULL;

    if (needs_operand && !invocation->operand)
        missing = command->operand;
    else if (needs_program && !invocation->program)
        missing = "COMMAND";
    const char *gpu_ids = getenv(GPU_IDS_VARIABLE);
    if (gpu_ids && *gpu_ids && gpu_ids_chosen() == GPU_IDS_BEST)
        return reject(invocation,
                      "--gpu-ids or " GPU_IDS_VARIABLE ": found \"%s\"; expected numbers or uuids", gpu_ids);
    if (missing)
        return reject(invocation, "%s is missing; usage: berth %s %s", missing, command->name,
                      command->usage);
    return BERTH_OK;
}

/* The script is the request's file. With none, qsub reads standard input. */
static berth_status take_script(struct invocation *invocation, char **end, bool options_ended)
{
    invocation->program_is_command = options_ended && invocation->program;
    if (invocation->program && !options_ended) {
        if (invocation->request_path)
            return reject(invocation, "found both --request and a script; a command goes after --");
        invocation->request_path = *invocation->program++;
    } else if (!invocation->program) {
        invocation->program = end;
        if (!invocation->request_path && !invocation->command->dialect)
            return reject(invocation, "SCRIPT is missing; usage: berth %s %s", invocation->command->name,
                          invocation->command->usage);
        if (!invocation->request_path && !invocation->interactive)
            invocation->request_path = "-";
    }
    return BERTH_OK;
}

static bool is_own(const char *word, bool *has_value)
{
    const struct option *option =
        option_find(&(struct option_table){.item = options, .count = LENGTH(options)}, word);

    /* The same letter is the time for sbatch. */
    if (option && option->groups == TAKES_EXPANSION)
        return false;
    *has_value = option && option->value && !strchr(word, '=');
    return option != NULL;
}

berth_status parse_options(struct invocation *invocation, char **words)
{
    const struct command *command = invocation->command;
    bool options_ended = false;

    if ((command->takes & TAKES_REQUEST && !(invocation->request = berth_request_new())) ||
        (command->takes & TAKES_SIMULATION && !(invocation->simulation = berth_simulation_new())))
        return fail_memory(&invocation->error);
    if (invocation->request)
        TRY(choose_dialect(invocation, words, is_own));
    while (*words && !invocation->program) {
        if (!options_ended && strcmp(*words, "--") == 0)
            options_ended = *words++ != NULL;
        else if (!options_ended && (*words)[0] == '-' && (*words)[1])
            TRY(take_batch_option(invocation, &words) ? BERTH_OK : read_option(invocation, &words));
        else if (command->operand && (!invocation->operands.count || command->takes & TAKES_OPERANDS))
            strings_add(&invocation->arena, &invocation->operands, *words++);
        else if (command->takes & TAKES_PROGRAM)
            invocation->program = words;
        else
            return reject(invocation, "unexpected \"%s\"; usage: berth %s %s", *words, command->name,
                          command->usage);
    }
    if (invocation->arena.failed)
        return fail_memory(&invocation->error);
    invocation->operand = invocation->operands.count ? invocation->operands.item[0] : NULL;
    if (invocation->help)
        return BERTH_OK;
    TRY(check_complete(invocation));
    if (command->takes & TAKES_SCRIPT)
        TRY(take_script(invocation, words, options_ended));
    return invocation->request ? read_request(invocation) : BERTH_OK;
}
