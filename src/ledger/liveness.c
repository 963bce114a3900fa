#include "ledger/liveness.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

enum { LARGEST_ENVIRONMENT = 16 << 20 };

static berth_status token_new(struct token *token, berth_error *error)
{
    uint64_t random;

    if (getrandom(&random, sizeof random, 0) != sizeof random)
        return fail_errno(error, BERTH_FAILED, "cannot get random bytes");
    snprintf(token->text, sizeof token->text, "%016" PRIx64, random);
    return BERTH_OK;
}

static struct flock byte_of(const char *token, short type)
{
    return (struct flock){
        .l_type = type, .l_whence = SEEK_SET, .l_start = (off_t)(strtoull(token, NULL, 16) >> 2), .l_len = 1};
}

berth_status lease_take(const berth_ledger *ledger, struct token *token, int *lease, berth_error *error)
{
    *lease = -1;
    TRY(token_new(token, error));
    *lease = ledger_open_leases(ledger);
    if (*lease < 0)
        return fail_errno(error, BERTH_FAILED, "cannot open the leases in %s", ledger->folder);
    struct flock lock = byte_of(token->text, F_RDLCK);
    return fcntl(*lease, F_OFD_SETLK, &lock) == 0 ? BERTH_OK
                                                  : fail_errno(error, BERTH_FAILED, "cannot take a lease");
}

bool lease_is_held(int leases, const char *token)
{
    struct flock lock = byte_of(token, F_WRLCK);

    return leases >= 0 && (fcntl(leases, F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK);
}

bool process_read(int64_t pid, struct process *process)
{
    enum { PARENT_FIELD = 4, THREADS_FIELD = 20, START_FIELD = 22 };
    char line[1024];
    int64_t fields[START_FIELD + 1] = {[START_FIELD] = NONE};

    /* The name, field 2, may hold anything, so fields are counted from its end. */
    const char *field =
        file_read_line(line, sizeof line, "/proc/%" PRId64 "/stat", pid) ? strrchr(line, ')') : NULL;
    bool zombie = field && field[1] && strchr("ZX", field[2]);
    for (int number = 3; field && number <= START_FIELD && (field = strchr(field, ' ')); number++) {
        field++;
        number_scan(&field, &fields[number]);
    }
    *process = (struct process){pid, fields[PARENT_FIELD], fields[START_FIELD]};
    return process->start != NONE && !(zombie && fields[THREADS_FIELD] <= 1);
}

bool process_environment(int64_t pid, struct text *environment)
{
    char path[64];

    snprintf(path, sizeof path, "/proc/%" PRId64 "/environ", pid);
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    file_drain(descriptor, environment, LARGEST_ENVIRONMENT);
    close(descriptor);
    return true;
}

bool next_id(DIR *folder, int64_t *id)
{
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        if (scan_whole(entry->d_name, number_scan, id))
            return true;
    if (folder)
        closedir(folder);
    return false;
}

static int64_t start_time(int64_t pid)
{
    struct process process;

    return process_read(pid, &process) ? process.start : NONE;
}

static int64_t pid_namespace(void)
{
    struct stat namespace;

    return stat("/proc/self/ns/pid", &namespace) == 0 ? (int64_t) namespace.st_ino : 0;
}

void text_add_processes(struct text *text, const pid_t *pids, size_t count)
{
    text_printf(text, "%" PRId64, pid_namespace());
    for (size_t i = 0; i < count; i++) {
        int64_t start = start_time(pids[i]);

        if (start != NONE)
            text_printf(text, " %d:%" PRId64, (int)pids[i], start);
    }
    int adopts = 0;
    if (prctl(PR_GET_CHILD_SUBREAPER, &adopts) == 0 && adopts)
        text_printf(text, " keeper=%d:%" PRId64 ";", (int)getpid(), start_time(getpid()));
}

/* Sets `started` to the earliest of them. Numbers from another PID namespace mean nothing here. */
static bool first_process_lives(const char *processes, int64_t *started)
{
    int64_t namespace;
    int64_t pid;
    int64_t start;

    if (!processes || !number_scan(&processes, &namespace) || namespace != pid_namespace())
        return false;
    while (*processes++ == ' ' && number_scan(&processes, &pid) && *processes++ == ':' &&
           number_scan(&processes, &start)) {
        if (start_time(pid) == start)
            return true;
        *started = MIN(*started, start);
    }
    return false;
}

/* Another user's environment cannot be read. A later process of theirs on the job's very CPUs has to do. */
static bool looks_like_job(int64_t pid, const struct job_marks *job, int64_t started)
{
    static const char affinity_key[] = "Cpus_allowed_list:";
    char status[8192];
    char uid_key[32];
    struct idset cpus;

    snprintf(uid_key, sizeof uid_key, "\nUid:\t%u\t", job->uid);
    if (job->uid == geteuid() || start_time(pid) < started ||
        !file_read_line(status, sizeof status, "/proc/%" PRId64 "/status", pid) || !strstr(status, uid_key))
        return false;
    char *list = strstr(status, affinity_key);
    if (!list)
        return false;
    list[strcspn(list, "\n")] = '\0';
    return idset_parse(list + strlen(affinity_key), &cpus) && idset_within(&cpus, job->cpus);
}

static bool belongs_to_job(int64_t pid, const struct job_marks *job, int64_t started,
                           struct text *environment)
{
    char mark[64];

    text_clear(environment);
    if (!process_environment(pid, environment))
        return errno == EACCES && job->cpus && looks_like_job(pid, job, started);
    int length = snprintf(mark, sizeof mark, TOKEN_VARIABLE "=%.16s", job->token);
    return environment->failed || memmem(text_string(environment), environment->length, mark, (size_t)length);
}

static bool is_recorded(const struct process *process, const char *processes)
{
    char mark[80];
    int64_t namespace;

    if (!processes || !number_scan(&processes, &namespace) || namespace != pid_namespace())
        return false;
    int length = snprintf(mark, sizeof mark, " %" PRId64 ":%" PRId64, process->pid, process->start);
    const char *first = strstr(processes, mark);
    if (first && (!first[length] || first[length] == ' '))
        return true;
    length = snprintf(mark, sizeof mark, " keeper=%" PRId64 ":", process->parent);
    if (!strstr(processes, mark))
        return false;
    snprintf(mark + length, sizeof mark - (size_t)length, "%" PRId64 ";", start_time(process->parent));
    return strstr(processes, mark) != NULL;
}

bool process_is_marked(const struct process *process, const struct job_marks *job)
{
    struct text environment = {0};
    struct job_marks certain = {.token = job->token};
    bool marked = is_recorded(process, job->processes) ||
                  (belongs_to_job(process->pid, &certain, 0, &environment) && !environment.failed);

    text_free(&environment);
    return marked;
}

static bool any_process_belongs(const struct job_marks *job, int64_t started)
{
    struct text environment = {0};
    DIR *processes = opendir("/proc");
    bool found = !processes && errno != ENOENT;

    for (const struct dirent *entry; processes && !found && (entry = readdir(processes));) {
        int64_t pid;

        found =
            scan_whole(entry->d_name, number_scan, &pid) && belongs_to_job(pid, job, started, &environment);
    }
    if (processes)
        closedir(processes);
    text_free(&environment);
    return found;
}

bool job_is_alive(int leases, const struct job_marks *job)
{
    int64_t started = INT64_MAX;

    return lease_is_held(leases, job->token) || first_process_lives(job->processes, &started) ||
           any_process_belongs(job, started);
}
