#include "util/process.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/file.h"
#include "util/numbers.h"
#include "util/range.h"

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

static int open_file(int64_t pid, const char *name)
{
    char path[64];

    snprintf(path, sizeof path, "/proc/%" PRId64 "/%s", pid, name);
    return open(path, O_RDONLY | O_CLOEXEC);
}

bool process_environment(int64_t pid, struct strbuf *environment)
{
    enum { MAX_SIZE = 16 << 20 };
    CLEANUP(closep) int descriptor = open_file(pid, "environ");

    if (descriptor < 0)
        return false;
    file_drain(descriptor, environment, MAX_SIZE);
    return true;
}

/* The part of a file that starts with some text. */
struct excerpt {
    bool found;
    char bytes[MAX_ID_LIST];
};

/*
 * Takes nothing from the heap: whether a job lives must not depend on free memory. The file is read as if a
 * newline came first. False, with errno, if it cannot be opened.
 */
static bool find_in_file(int64_t pid, const char *name, const char *text, struct excerpt *excerpt)
{
    CLEANUP(closep) int descriptor = open_file(pid, name);
    char *bytes = excerpt->bytes;
    size_t length = 1;

    if (descriptor < 0)
        return false;
    bytes[0] = '\n';
    excerpt->found = false;
    for (ssize_t more; (more = read(descriptor, bytes + length, sizeof excerpt->bytes - 1 - length)) > 0;) {
        length += (size_t)more;
        char *found = memmem(bytes, length, text, strlen(text));
        const char *kept = found ? found : bytes + length - MIN(length, strlen(text));

        length -= (size_t)(kept - bytes);
        memmove(bytes, kept, length);
        excerpt->found = found != NULL;
    }
    bytes[length] = '\0';
    return true;
}

bool process_search_environment(int64_t pid, const char *text, bool *found)
{
    struct excerpt excerpt;
    bool readable = find_in_file(pid, "environ", text, &excerpt);

    *found = readable && excerpt.found;
    return readable;
}

/* The rest of the line that starts with `key`, in `excerpt`; or NULL. */
static const char *read_field(int64_t pid, const char *name, const char *key, struct excerpt *excerpt)
{
    char start[64];

    snprintf(start, sizeof start, "\n%s:", key);
    if (!find_in_file(pid, name, start, excerpt) || !excerpt->found)
        return NULL;
    char *rest = excerpt->bytes + strlen(start);
    return strchr(rest, '\n') ? strsep(&rest, "\n") : NULL;
}

bool process_belongs_to(int64_t pid, uid_t uid)
{
    struct excerpt status;
    const char *ids = read_field(pid, "status", "Uid", &status);
    char expected[64];

    snprintf(expected, sizeof expected, "\t%u\t%u\t%u\t%u", uid, uid, uid, uid);
    return ids && strcmp(ids, expected) == 0;
}

bool process_id_list(int64_t pid, const char *key, struct idset *ids)
{
    struct excerpt status;
    const char *list = read_field(pid, "status", key, &status);

    return list && idset_parse(list, ids);
}

bool process_cgroup(int64_t pid, char *path, size_t size)
{
    struct excerpt lines;
    const char *found = read_field(pid, "cgroup", "0:", &lines);

    return found && (size_t)snprintf(path, size, "%s", found) < size;
}

int64_t process_pid_namespace(int64_t pid)
{
    struct stat link;
    char path[64];

    snprintf(path, sizeof path, "/proc/%" PRId64 "/ns/pid", pid);
    return stat(pid ? path : "/proc/self/ns/pid", &link) == 0 ? (int64_t)link.st_ino : 0;
}

bool thread_affinity(int64_t thread, struct idset *cpus)
{
    *cpus = (struct idset){0};
    return sched_getaffinity((pid_t)thread, sizeof *cpus, (cpu_set_t *)cpus) == 0;
}

struct dir process_threads(int64_t pid)
{
    char path[64];

    snprintf(path, sizeof path, "/proc/%" PRId64 "/task", pid);
    return dir_open(path);
}
