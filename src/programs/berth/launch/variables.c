/* What a task's process is told of its part of the job. */
#include "host/affinity.h"
#include "host/environment.h"
#include "programs/berth/launch/launch.h"

static berth_status export_all(const struct arena *arena, const struct strings *variables, berth_error *error)
{
    for (int i = 0; !arena->failed && i < variables->count; i++) {
        char *name = (char *)variables->item[i];
        char *value = strchr(name, '=');

        *value++ = '\0';
        if (setenv(name, value, true) != 0)
            return fail_memory(error);
    }
    return arena->failed ? fail_memory(error) : BERTH_OK;
}

berth_status enter_task(const struct grant *grant, int rank, enum launcher launcher, berth_error *error)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const struct placement *placement = &grant->placement;
    const struct task_alloc *alloc =
        rank == NONE ? placement_total(placement, &arena) : &placement->tasks[rank];
    struct strings variables = {0};
    struct task_alloc shown;

    if (!alloc)
        return fail_memory(error);
    TRY(affinity_enter(grant, alloc, error));
    environment_of(grant, alloc, rank, &arena, &variables);
    if (rank == NONE) {
        unsetenv("BERTH_RANK");
        strings_add(&arena, &variables, arena_printf(&arena, TOKEN_VARIABLE "=%s", grant->token));
    } else if (rank_sees_other_gpus(placement, rank, launcher, &arena, &shown)) {
        environment_show_gpus(grant, &shown, &arena, &variables);
    }
    return export_all(&arena, &variables, error);
}

berth_status set_torch_variables(const struct grant *grant, int rank, int port, berth_error *error)
{
    const struct number_text own = number_text(rank);
    const struct number_text size = number_text(grant->placement.task_count);
    const struct number_text port_text = number_text(port);
    const struct {
        const char *name, *value;
        bool replaces;
    } variables[] = {
        {"RANK", own.text, true},
        {"LOCAL_RANK", own.text, true},
        {"ROLE_RANK", own.text, true},
        {"GROUP_RANK", "0", true},
        {"WORLD_SIZE", size.text, true},
        {"LOCAL_WORLD_SIZE", size.text, true},
        {"ROLE_WORLD_SIZE", size.text, true},
        {"GROUP_WORLD_SIZE", "1", true},
        {"ROLE_NAME", "default", true},
        {"MASTER_ADDR", "127.0.0.1", true},
        {"MASTER_PORT", port_text.text, true},
        {"TORCHELASTIC_RUN_ID", grant->token, true},
        {"TORCHELASTIC_RESTART_COUNT", "0", true},
        {"TORCHELASTIC_MAX_RESTARTS", "0", true},
        {"TORCHELASTIC_USE_AGENT_STORE", "False", true},
        {"TORCH_NCCL_ASYNC_ERROR_HANDLING", "1", false},
    };

    for (size_t i = 0; i < LENGTH(variables); i++)
        if (setenv(variables[i].name, variables[i].value, variables[i].replaces) != 0)
            return fail_memory(error);
    return BERTH_OK;
}
