/* What a job takes over from the process that submitted it, which may be long gone when the job starts. */
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "compat/batch/submit/submission.h"
#include "compat/transfer.h"
#include "programs/berth/capture.h"
#include "programs/berth/queue/queue.h"
#include "util/doc/json.h"

static const char *const stream_keys[] = {"input", "output", "errors"};

static const struct {
    const char *key;
    __rlimit_resource_t resource;
} limits[] = {{"as", RLIMIT_AS},         {"core", RLIMIT_CORE},   {"cpu", RLIMIT_CPU},
              {"data", RLIMIT_DATA},     {"fsize", RLIMIT_FSIZE}, {"memlock", RLIMIT_MEMLOCK},
              {"nofile", RLIMIT_NOFILE}, {"nproc", RLIMIT_NPROC}, {"stack", RLIMIT_STACK}};

static void put(struct arena *arena, struct strings *work, const char *key, const char *value)
{
    if (value)
        strings_add(arena, work, arena_printf(arena, "%s=%s", key, value));
}

const char *work_value(const struct strings *work, const char *key)
{
    size_t length = strlen(key);

    for (int i = 0; i < work->count; i++)
        if (strncmp(work->item[i], key, length) == 0 && work->item[i][length] == '=')
            return work->item[i] + length + 1;
    return NULL;
}

static void describe_process(struct arena *arena, struct strings *work)
{
    struct idset cpus = {0};
    struct rlimit limit;
    mode_t mask = umask(0);

    umask(mask);
    put(arena, work, "umask", number_text(mask).text);
    put(arena, work, "nice", number_text(getpriority(PRIO_PROCESS, 0)).text);
    if (sched_getaffinity(0, sizeof cpus, (cpu_set_t *)&cpus) == 0)
        put(arena, work, "cpus", idset_string(arena, &cpus));
    for (size_t i = 0; i < LENGTH(limits); i++)
        if (getrlimit(limits[i].resource, &limit) == 0)
            put(arena, work, limits[i].key, arena_printf(arena, "%ju", (uintmax_t)limit.rlim_cur));
}

berth_status work_describe(struct invocation *invocation, const berth_submission *submission,
                           struct arena *arena, struct strings *work)
{
    const char *given = berth_submission_folder(submission);
    CLEANUP(freep) char *folder = realpath(given ? given : ".", NULL);
    CLEANUP(strbuf_free) struct strbuf request = {0};

    if (!folder)
        return reject(invocation, "cannot work in %s: %s", given ? given : "this folder", strerror(errno));
    strbuf_add_json(&request, request_to_json(invocation->job->request));
    put(arena, work, "request", strbuf_string(&request));
    put(arena, work, "flags", number_text(invocation->enforcement).text);
    put(arena, work, "folder", folder);
    put(arena, work, "launcher", number_text(invocation->launcher).text);
    put(arena, work, "fail-fast", invocation->fail_fast ? "" : NULL);
    put(arena, work, "label", invocation->label ? "" : NULL);
    if (!submission_is_bare_command(submission))
        put(arena, work, "script", berth_submission_script(submission));
    for (const char *const *word = berth_submission_command(submission); *word; word++)
        put(arena, work, "word", *word);
    for (int stream = 0; stream <= STDERR_FILENO; stream++)
        put(arena, work, stream_keys[stream],
            submission_file_pattern(submission, stream, invocation->name, arena));
    describe_process(arena, work);
    return request.failed || arena->failed ? fail_memory(&invocation->error) : BERTH_OK;
}

const char *work_file(struct arena *arena, const struct strings *work, int stream, int64_t index)
{
    const char *file = file_pattern_fill(work_value(work, stream_keys[stream]), index, arena);

    return !file || *file == '/' ? file : arena_printf(arena, "%s/%s", work_value(work, "folder"), file);
}

/* A log is only ever added to. */
berth_status work_open_streams(const struct strings *work, struct spool_job *job, struct arena *arena,
                               berth_error *error)
{
    for (int stream = 0; stream <= STDERR_FILENO; stream++) {
        const char *path = work_file(arena, work, stream, job->target.index);
        int mode = stream == STDIN_FILENO ? O_RDONLY : O_WRONLY | O_CREAT | O_APPEND;
        CLEANUP(closep) int file = path ? open(path, mode | O_CLOEXEC | O_NOCTTY, 0666) : -1;

        if (path && file < 0)
            return fail_errno(error, BERTH_FAILED, "cannot open %s", path);
        if (path || stream == STDERR_FILENO)
            dup2(path ? file : STDOUT_FILENO, stream);
        if (stream != STDIN_FILENO) {
            job->logs[stream - 1] = path;
            job->log_from[stream - 1] = path ? MAX(lseek(file, 0, SEEK_END), 0) : 0;
        }
    }
    return arena->failed ? fail_memory(error) : BERTH_OK;
}

berth_status use_script(struct invocation *invocation, const char *script)
{
    struct descriptor_path path;

    if (memory_file(script, &path) < 0)
        return fail_errno(&invocation->error, BERTH_FAILED, "cannot start the job");
    char *words[] = {arena_string(&invocation->arena, "/bin/sh"), arena_string(&invocation->arena, path.text),
                     NULL};
    invocation->program = arena_copy(&invocation->arena, words, LENGTH(words), sizeof *words);
    return invocation->arena.failed ? fail_memory(&invocation->error) : BERTH_OK;
}

bool export_array_index(int64_t index)
{
    const struct number_text number = number_text(index);

    return setenv("BERTH_ARRAY_INDEX", number.text, true) == 0 &&
           setenv("PBS_ARRAYID", number.text, true) == 0;
}

/* A priority or a limit that the dispatcher cannot raise stays as it has it. */
berth_status work_restore_process(const struct strings *work, const struct strings *environment,
                                  berth_error *error)
{
    const char *folder = work_value(work, "folder");
    const char *value;
    struct idset cpus;
    struct rlimit limit;

    clearenv();
    for (int i = 0; i < environment->count; i++)
        if (putenv((char *)environment->item[i]) != 0)
            return fail_memory(error);
    if (setenv("PWD", folder, true) != 0)
        return fail_memory(error);
    if ((value = work_value(work, "umask")))
        umask((mode_t)strtol(value, NULL, 10));
    if ((value = work_value(work, "nice")))
        setpriority(PRIO_PROCESS, 0, (int)strtol(value, NULL, 10));
    if ((value = work_value(work, "cpus")) && idset_parse(value, &cpus))
        sched_setaffinity(0, sizeof cpus, (const cpu_set_t *)&cpus);
    for (size_t i = 0; i < LENGTH(limits); i++) {
        if (!(value = work_value(work, limits[i].key)) || getrlimit(limits[i].resource, &limit) != 0)
            continue;
        limit.rlim_cur = MIN((rlim_t)strtoumax(value, NULL, 10), limit.rlim_max);
        setrlimit(limits[i].resource, &limit);
    }
    return chdir(folder) == 0 ? BERTH_OK : fail_errno(error, BERTH_FAILED, "cannot work in %s", folder);
}
