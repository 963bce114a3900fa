/* The script that a submitted job runs. Whatever a user wrote stays one word to the shell. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "compat/batch/submit/submission.h"
#include "compat/slurm/numbering.h"
#include "util/duration.h"

static const char head[] =
    "berth_folder=$(mktemp -d) || exit\n"
    "trap 'rm -rf \"$berth_folder\"' EXIT\n"
    "trap 'exit 143' HUP INT TERM\n";

/* The user's script gets these signals too, and the wrapper has to outlive it to remove its directory. */
static const char defer_signals[] = "trap : HUP INT TERM USR1 USR2\n";

/* Slurm writes the tasks of each host as 4(x2),3. */
static const char slot_lister[] =
    "berth_list_slots() {\n"
    "    scontrol show hostnames \"$1\" | awk -v counts=\"$2\" '\n"
    "        BEGIN {\n"
    "            for (run = 1; run <= split(counts, runs, \",\"); run++) {\n"
    "                split(runs[run], field, /[(x)]+/)\n"
    "                do slots[++hosts] = field[1]; while (--field[2] > 0)\n"
    "            }\n"
    "        }\n"
    "        { for (slot = 0; slot < slots[NR] + 0; slot++) print }' >>\"$PBS_NODEFILE\"\n"
    "}\n";

/* scontrol tells each host's GPUs as in "Nodes=a[1-2] CPU_IDs=0 Mem=0 GRES=gpu:big:2(IDX:0-1)". */
static const char slurm_gpu_lister[] =
    "scontrol --details show job \"$SLURM_JOB_ID\" | awk -v id=\"$SLURM_JOB_ID\" '\n"
    "    /^JobId=/ { own = $1 == \"JobId=\" id || $2 == \"HetJobId=\" id }\n"
    "    own && $1 ~ /^Nodes=/ {\n"
    "        for (rest = $0; match(rest, /[=,]gpu[^(,]*[(]IDX:[0-9,-]+/); rest = substr(rest, RSTART + "
    "RLENGTH)) {\n"
    "            split(substr(rest, RSTART, RLENGTH), part, \"IDX:\")\n"
    "            print substr($1, 7), part[2]\n"
    "        }\n"
    "    }' | while read -r berth_hosts berth_gpus; do\n"
    "    for berth_host in $(scontrol show hostnames \"$berth_hosts\"); do\n"
    "        scontrol show hostnames \"gpu[$berth_gpus]\" | sed \"s/^/$berth_host-/\"\n"
    "    done\n"
    "done >\"$PBS_GPUFILE\"\n";

static const char slot_counts[] =
    "export PBS_NP=$(($(wc -l <\"$PBS_NODEFILE\"))) PBS_NUM_NODES=$(($(sort -u \"$PBS_NODEFILE\" | wc -l)))\n"
    "export PBS_NUM_PPN=$(($(grep -cFx -e \"$(head -n 1 \"$PBS_NODEFILE\")\" \"$PBS_NODEFILE\")))\n"
    "export PBS_NODENUM=0 PBS_VNODENUM=0 PBS_TASKNUM=1\n";

static void add_export(struct strbuf *text, const char *prefix, const char *name, const char *value)
{
    if (!value)
        return;
    strbuf_printf(text, "export %s%.*s=", prefix, (int)variable_name_length(name), name);
    strbuf_add_quoted(text, value);
    strbuf_add(text, "\n");
}

static void add_slots(berth_submission *submission)
{
    const struct job_spec *spec = &submission->conversion.spec;
    struct strbuf *text = &submission->script;
    long long slots = 0;

    strbuf_add(text, "export PBS_NODEFILE=\"$berth_folder/nodes\"\n");
    if (submission->flags & BERTH_SUBMIT_LOCAL) {
        for (int i = 0; i < spec->task_count; i++)
            slots += (long long)spec->tasks[i].copies * MAX(spec->tasks[i].ranks, 1);
        strbuf_printf(text, "yes \"$BERTH_HOST\" 2>/dev/null | head -n %lld >\"$PBS_NODEFILE\"\n", slots);
        strbuf_add(text, "export PBS_JOBID=\"$BERTH_NAME\" PBS_QUEUE=local\n");
        return;
    }
    strbuf_add(text, slot_lister);
    if (submission->components == 1)
        strbuf_add(text, "berth_list_slots \"$SLURM_JOB_NODELIST\" \"$SLURM_TASKS_PER_NODE\"\n");
    for (int i = 0; submission->components > 1 && i < submission->components; i++)
        strbuf_printf(
            text,
            "berth_list_slots \"$SLURM_JOB_NODELIST_HET_GROUP_%d\" \"$SLURM_TASKS_PER_NODE_HET_GROUP_%d\"\n",
            i, i);
    strbuf_add(text, "export PBS_JOBID=\"$SLURM_JOB_ID\" PBS_QUEUE=\"$SLURM_JOB_PARTITION\"\n");
    if (submission->batch.array)
        strbuf_add(text, "PBS_ARRAYID=$SLURM_ARRAY_TASK_ID\n");
}

/* A line such as host-gpu3 for each GPU, numbered in the order of the bus. */
static void add_gpus(berth_submission *submission)
{
    const struct job_spec *spec = &submission->conversion.spec;
    const berth_machine *machine = submission->conversion.machine;
    struct strbuf *text = &submission->script;
    bool wanted = false;

    strbuf_add(text, "export PBS_GPUFILE=\"$berth_folder/gpus\"\n: >\"$PBS_GPUFILE\"\n");
    for (int i = 0; i < spec->task_count; i++)
        wanted |= task_wants_gpus(&spec->tasks[i]);
    if (wanted && !(submission->flags & BERTH_SUBMIT_LOCAL))
        strbuf_add(text, slurm_gpu_lister);
    for (int i = 0; wanted && submission->flags & BERTH_SUBMIT_LOCAL && i < machine->device_count; i++) {
        if (slurm_gpu_index(machine, i) == NONE)
            continue;
        strbuf_add(text, "case \",$BERTH_DEVICES,\" in *,");
        strbuf_add_quoted(text, machine->devices[i].name);
        strbuf_printf(text, ",*) echo \"$BERTH_HOST-gpu%d\" >>\"$PBS_GPUFILE\" ;; esac\n",
                      slurm_gpu_index(machine, i));
    }
}

static void add_pbs_variables(berth_submission *submission)
{
    static const char *const remembered[] = {"HOME", "LANG", "LOGNAME", "MAIL", "PATH", "SHELL", "TZ"};
    const struct batch *batch = &submission->batch;
    const struct job_spec *spec = &submission->conversion.spec;
    struct strbuf *text = &submission->script;
    char host[HOST_NAME_MAX + 1] = "";
    CLEANUP(freep) char *dir = get_current_dir_name();

    text->failed |= !dir && errno == ENOMEM;
    add_slots(submission);
    add_gpus(submission);
    strbuf_add(text, slot_counts);
    add_export(text, "PBS_", "ENVIRONMENT", batch->interactive ? "PBS_INTERACTIVE" : "PBS_BATCH");
    if (batch->umask)
        strbuf_printf(text, "umask %s\n", batch->umask);
    if (batch->array)
        strbuf_add(text, "export PBS_ARRAYID PBS_ARRAY_INDEX=\"$PBS_ARRAYID\"\n");
    if (spec->time_stated && spec->time != FOREVER)
        strbuf_printf(text, "export PBS_WALLTIME=%lld\n", (long long)divide_up(spec->time, 1000));
    gethostname(host, sizeof host - 1);
    add_export(text, "PBS_", "JOBNAME", batch->name);
    add_export(text, "PBS_", "SERVER", host);
    add_export(text, "PBS_O_", "HOST", host);
    strbuf_add(text, "export PBS_O_QUEUE=\"$PBS_QUEUE\"\n");
    if (batch->dir)
        strbuf_add(text, "export PBS_O_WORKDIR=\"$PWD\"\n");
    else
        add_export(text, "PBS_O_", "WORKDIR", dir);
    for (size_t i = 0; i < LENGTH(remembered); i++)
        add_export(text, "PBS_O_", remembered[i], getenv(remembered[i]));
    if (!batch->dir)
        strbuf_add(text, "cd || exit\n");
}

static void add_word(struct strbuf *text, const char *word)
{
    strbuf_add_quoted(text, word ? word : "");
    strbuf_add(text, " ");
}

/*
 * Names the interpreter, because the temporary directory may be mounted noexec. As in the kernel, all that
 * follows the interpreter on a #! line is one argument.
 */
static void add_interpreter(berth_submission *submission)
{
    const struct batch *batch = &submission->batch;
    const char *shell = batch->shell ? batch->shell : getenv("SHELL");
    struct arena *arena = &submission->conversion.arena;

    if (strncmp(batch->script, "#!", 2) != 0) {
        shell = shell && *shell ? shell : "/bin/sh";
        add_word(&submission->script, arena_substring(arena, shell, strcspn(shell, "@,")));
        return;
    }
    char *line = arena_substring(arena, batch->script + 2, strcspn(batch->script + 2, "\n"));
    line = line ? word_trim(line) : NULL;
    add_word(&submission->script, strsep(&line, " \t"));
    if (line)
        add_word(&submission->script, word_trim(line));
}

static void add_launch(berth_submission *submission)
{
    const struct batch *batch = &submission->batch;
    struct strbuf *text = &submission->script;

    if (batch->script) {
        strbuf_add(text, "printf %s ");
        add_word(text, batch->script);
        strbuf_add(text, ">\"$berth_folder/script\" || exit\n");
        strbuf_add(text, defer_signals);
        add_interpreter(submission);
        strbuf_add(text, "\"$berth_folder/script\" ");
    } else {
        if (batch->interactive)
            strbuf_add(text, defer_signals);
        /* Either keeps a word such as A=B or `if` from meaning something to the shell. */
        strbuf_add(text, batch->starts_ranks                   ? "srun -- "
                         : batch->dialect == BERTH_DIALECT_PBS ? "command -- "
                                                               : "exec ");
    }
    for (int i = 0; i < batch->command.count; i++)
        add_word(text, batch->command.item[i]);
    if (!text->failed)
        text->data[text->length - 1] = '\n';
}

/* Slurm was asked for another number of tasks than the job has ranks. srun and mpirun read these. */
static void export_rank_counts(berth_submission *submission)
{
    int all = submission->hosts * submission->ranks;

    if (!all)
        return;
    strbuf_printf(
        &submission->script,
        "export SLURM_NTASKS=%d SLURM_NPROCS=%d SLURM_NTASKS_PER_NODE=%d SLURM_TASKS_PER_NODE='%d(x%d)'\n",
        all, all, submission->ranks, submission->ranks, submission->hosts);
    strbuf_printf(&submission->script,
                  "export SLURM_CPUS_PER_TASK=%d SRUN_CPUS_PER_TASK=%d\nunset SLURM_TRES_PER_TASK\n",
                  submission->cpus_per_rank, submission->cpus_per_rank);
}

void submission_write_script(berth_submission *submission)
{
    const struct batch *batch = &submission->batch;
    struct strbuf *text = &submission->script;

    if (submission->as_written && batch->script) {
        const char *script = batch->script + strspn(batch->script, "\n");

        strbuf_printf(text, "%s%s%s", strncmp(script, "#!", 2) == 0 ? "" : "#!/bin/sh\n", script,
                      *script && strchr(script, '\0')[-1] == '\n' ? "" : "\n");
        return;
    }
    strbuf_add(text, "#!/bin/sh\n");
    export_rank_counts(submission);
    if (submission->books_first && submission->components == 1)
        strbuf_add(text, "BERTH_MAY_REQUEUE=1 srun true || exit\n");
    for (int i = 0; submission->books_first && submission->components > 1 && i < submission->components; i++)
        strbuf_printf(text, "BERTH_MAY_REQUEUE=1 srun --het-group=%d true || exit\n", i);
    if (batch->script || batch->dialect == BERTH_DIALECT_PBS)
        strbuf_add(text, head);
    if (batch->dialect == BERTH_DIALECT_PBS)
        add_pbs_variables(submission);
    for (int i = 0; i < batch->environment.count; i++)
        if (strchr(batch->environment.item[i], '='))
            add_export(text, "", batch->environment.item[i], strchr(batch->environment.item[i], '=') + 1);
    add_launch(submission);
}

bool submission_is_bare_command(const berth_submission *submission)
{
    const struct batch *batch = &submission->batch;

    return !batch->script && batch->dialect != BERTH_DIALECT_PBS && !batch->environment.count &&
           !batch->interactive;
}
