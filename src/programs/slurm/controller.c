#include "programs/slurm/controller.h"

/* From Slurm 26.05, this keeps the calls that take a job's number. */
#define SLURM_BACKWARD_COMPAT
#include <errno.h>
#include <slurm/slurm.h>
#include <slurm/slurm_errno.h>
#include <stdio.h>
#include <string.h>

#include "util/hostlist.h"

#define REASON_PREFIX "berth: "

#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(25, 11, 0)
#define JOB_NUMBER step_id.job_id
#else
#define JOB_NUMBER job_id
#endif

DEFINE_CLEANUP(job_info_msg_t *, slurm_free_job_info_msg)

/* The answer for an element of an array may hold others too. NULL, with errno, if there is no such job. */
static const job_info_t *load_job(uint32_t job, job_info_msg_t **jobs)
{
    if (slurm_load_job(jobs, job, SHOW_ALL) != SLURM_SUCCESS)
        return NULL;
    for (uint32_t i = 0; i < (*jobs)->record_count; i++)
        if ((*jobs)->job_array[i].JOB_NUMBER == job)
            return &(*jobs)->job_array[i];
    errno = ESLURM_INVALID_JOB_ID;
    return NULL;
}

bool controller_has_job(uint32_t job, const char *host)
{
    CLEANUP(slurm_free_job_info_msgp) job_info_msg_t *jobs = NULL;
    CLEANUP(arena_free) struct arena arena = {0};
    const job_info_t *info = load_job(job, &jobs);
    struct strings hosts = {0};

    if (!info)
        return errno != ESLURM_INVALID_JOB_ID;
    uint32_t state = info->job_state & JOB_STATE_BASE;
    return (state == JOB_RUNNING || state == JOB_SUSPENDED) &&
           (!host || !info->nodes || !hostlist_expand(&arena, info->nodes, &hosts) || arena.failed ||
            strings_find(&hosts, host) != -1);
}

bool controller_count_restarts(uint32_t job, uint32_t *restarts)
{
    CLEANUP(slurm_free_job_info_msgp) job_info_msg_t *jobs = NULL;
    const job_info_t *info = load_job(job, &jobs);

    *restarts = info ? info->restart_cnt : 0;
    return info != NULL;
}

static job_desc_msg_t update_of(uint32_t job)
{
    job_desc_msg_t update;

    slurm_init_job_desc_msg(&update);
    update.JOB_NUMBER = job;
    return update;
}

void controller_set_reason(uint32_t job, const char *reason)
{
    CLEANUP(slurm_free_job_info_msgp) job_info_msg_t *jobs = NULL;
    const job_info_t *info = load_job(job, &jobs);
    const char *comment = info && info->admin_comment ? info->admin_comment : "";
    job_desc_msg_t update = update_of(job);
    char text[1024];

    if (!info || (*comment ? strncmp(comment, REASON_PREFIX, strlen(REASON_PREFIX)) != 0 : !*reason))
        return;
    snprintf(text, sizeof text, "%s%s", *reason ? REASON_PREFIX : "", reason);
    update.admin_comment = text;
    slurm_update_job(&update);
}

static bool allow_requeue(uint32_t job, bool allowed)
{
    job_desc_msg_t update = update_of(job);

    update.requeue = allowed;
    return slurm_update_job(&update) == SLURM_SUCCESS;
}

bool controller_requeue(uint32_t job, bool has_not_begun)
{
    if (slurm_requeue(job, 0) == SLURM_SUCCESS)
        return true;
    if (errno != ESLURM_DISABLED || !has_not_begun || !allow_requeue(job, true))
        return false;
    bool requeued = slurm_requeue(job, 0) == SLURM_SUCCESS;
    int cause = errno;
    allow_requeue(job, false);
    errno = cause;
    return requeued;
}
