#include "programs/berth/queue/slurm.h"

#include <unistd.h>

#include "programs/berth/capture.h"
#include "programs/berth/supervise/supervise.h"

bool names_slurm_jobs(const struct invocation *invocation)
{
    struct descriptor_path path;

    for (int i = 0; i < invocation->operands.count; i++) {
        const char *job_id = invocation->operands.item[i];
        size_t digits = strspn(job_id, "0123456789");

        if (!digits || !strchr(".[_", job_id[digits]))
            return false;
    }
    if (invocation->state || berth_config_submits_locally(invocation->config))
        return false;
    CLEANUP(closep) int version = capture((const char *const[]){"squeue", "--version", NULL}, true, &path);
    return version >= 0;
}

const char *slurm_job_id(struct arena *arena, const char *job_id)
{
    int length = (int)strcspn(job_id, ".[");
    const char *index = job_id + length + 1;

    if (job_id[length] == '[' && *index != ']')
        return arena_printf(arena, "%.*s_%.*s", length, job_id, (int)strcspn(index, "]"), index);
    return arena_substring(arena, job_id, (size_t)length);
}

int slurm_act_on_jobs(struct invocation *invocation, const char *const *command)
{
    struct arena *arena = &invocation->arena;
    const char *program = command[0];
    struct strings words = {0};

    do
        strings_add(arena, &words, *command);
    while (*++command);
    for (int i = 0; i < invocation->operands.count; i++)
        strings_add(arena, &words, slurm_job_id(arena, invocation->operands.item[i]));
    words.item = arena_grow(arena, words.item, words.count, sizeof *words.item);
    TRY_OR_REPORT(invocation, arena->failed ? fail_memory(&invocation->error) : BERTH_OK);
    words.item[words.count] = NULL;
    execvp(program, (char *const *)words.item);
    return report_exec_failure(program);
}
