/* Loads what most subcommands need: the config, the machine, the compiled job and the ledger. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "programs/berth/queue/queue.h"

berth_status load_machine(struct invocation *invocation)
{
    berth_error *error = &invocation->error;

    if (!invocation->config)
        TRY(berth_config_load(invocation->config_path, &invocation->config, error));
    return berth_machine_load(invocation->machine_path, invocation->sysfs, invocation->config,
                              &invocation->machine, error);
}

berth_status compile_request(struct invocation *invocation)
{
    bool warns = !invocation->job && !invocation->quiet;

    berth_job_free(invocation->job);
    TRY(berth_job_compile(invocation->request, invocation->machine, &invocation->job, &invocation->error));
    for (size_t i = 0; warns && berth_job_warning(invocation->job, i); i++)
        fprintf(stderr, "berth: warning: %s\n", berth_job_warning(invocation->job, i));
    return BERTH_OK;
}

berth_status load_and_compile(struct invocation *invocation)
{
    TRY(load_machine(invocation));
    return invocation->request ? compile_request(invocation) : BERTH_OK;
}

void job_record_set(struct job_record *record, const berth_answer *answer)
{
    snprintf(record->name, sizeof record->name, "%s", berth_answer_name(answer));
    snprintf(record->token, sizeof record->token, "%s", answer->grant.token);
    record->since = berth_answer_since(answer);
    record->joined = answer->joined;
    if (berth_answer_kind(answer) == BERTH_GRANT_NONE)
        record->queued = true;
    else
        record->granted = true;
}

static void print_waiting(const berth_answer *answer, void *context)
{
    const struct invocation *invocation = context;
    const char *reason = berth_answer_reason(answer);

    if (invocation->record)
        job_record_set(invocation->record, answer);
    if (invocation->quiet)
        return;
    fprintf(stderr, "berth: %s is waiting: %s\n", berth_answer_name(answer),
            reason ? reason : berth_answer_note(answer, 0));
}

static void export_path(const char *variable, const char *path)
{
    CLEANUP(freep) char *folder = path && *path && *path != '/' ? getcwd(NULL, 0) : NULL;
    CLEANUP(strbuf_free) struct strbuf absolute = {0};

    if (!path || !*path)
        return;
    strbuf_printf(&absolute, "%s%s%s", folder ? folder : "", folder ? "/" : "", path);
    if (!absolute.failed)
        setenv(variable, absolute.data, true);
}

const char *config_file(const struct invocation *invocation)
{
    const char *path = invocation->config_path;
    struct stat config;

    return path && stat(path, &config) == 0 && S_ISREG(config.st_mode) ? path : NULL;
}

void export_settings(const struct invocation *invocation)
{
    export_path("BERTH_STATE", invocation->state ? invocation->state : getenv("BERTH_STATE"));
    export_path("BERTH_CONFIG", invocation->config_path ? config_file(invocation) : getenv("BERTH_CONFIG"));
}

berth_status open_ledger(struct invocation *invocation, unsigned flags)
{
    if (!invocation->machine)
        TRY(load_and_compile(invocation));
    TRY(berth_ledger_open(invocation->state, invocation->machine, flags, &invocation->ledger,
                          &invocation->error));
    berth_ledger_on_wait(invocation->ledger, print_waiting, invocation);
    if (!invocation->has_resumed_queue)
        queue_resume(invocation);
    invocation->has_resumed_queue = true;
    return BERTH_OK;
}

berth_status open_ledger_to_read(struct invocation *invocation)
{
    TRY(load_and_compile(invocation));
    berth_status status = open_ledger(invocation, 0);
    if (status != BERTH_INVALID || !invocation->machine_path || invocation->state || !getenv("BERTH_STATE"))
        return status;
    fprintf(stderr, "berth: warning: passing over BERTH_STATE: %s\n", invocation->error.message);
    unsetenv("BERTH_STATE");
    return open_ledger(invocation, 0);
}

void close_ledger(struct invocation *invocation)
{
    berth_ledger_close(TAKE(invocation->ledger));
}

void invocation_free(struct invocation *invocation)
{
    berth_ledger_close(invocation->ledger);
    berth_job_free(invocation->job);
    berth_machine_free(invocation->machine);
    berth_config_free(invocation->config);
    berth_request_free(invocation->request);
    berth_simulation_free(invocation->simulation);
    free(invocation->batch_options);
    free(invocation->layouts);
    arena_free(&invocation->arena);
}
