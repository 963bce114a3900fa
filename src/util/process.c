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

bool process_read_usage(int64_t pid, struct process *process, struct process_usage *usage)
{
    /* The fields of /proc/PID/stat. */
    enum {
        PARENT = 4,
        FLAGS = 9,
        MINOR_FAULTS = 10,
        MAJOR_FAULTS = 12,
        TIMES = 14,
        THREADS = 20,
        START = 22,
        RESIDENT = 24,
        CPU = 39
    };
    enum { KERNEL_THREAD = 0x200000 };
    char line[1024];
    int64_t fields[CPU + 1] = {[START] = NONE};

    /* The name, field 2, may hold anything, so fields are counted from its end. */
    const char *name =
        file_read_line(line, sizeof line, "/proc/%" PRId64 "/stat", pid) ? strchr(line, '(') : NULL;
    const char *name_end = name ? strrchr(name, ')') : NULL;
    const char *field = name_end;
    bool zombie = field && field[1] && strchr("ZX", field[2]);
    for (int number = 3; field && number <= CPU && (field = strchr(field, ' ')); number++) {
        field++;
        number_scan(&field, &fields[number]);
    }
    *process = (struct process){pid, fields[PARENT], fields[START]};
    *usage = (struct process_usage){.threads = fields[THREADS],
                                    .resident_pages = fields[RESIDENT],
                                    .faults = fields[MINOR_FAULTS] + fields[MAJOR_FAULTS],
                                    .own_ticks = fields[TIMES] + fields[TIMES + 1],
                                    .ticks = fields[TIMES] + fields[TIMES + 1] + fields[TIMES + 2] +
                                             fields[TIMES + 3],
                                    .cpu = (int)(fields[CPU] % MAX_IDS),
                                    .is_running = name_end && name_end[1] && name_end[2] == 'R',
                                    .is_kernel = fields[FLAGS] & KERNEL_THREAD};
    if (name_end)
        memcpy(usage->name, name + 1, MIN((size_t)(name_end - name - 1), sizeof usage->name - 1));
    return process->start != NONE && !(zombie && fields[THREADS] <= 1);
}

bool process_read(int64_t pid, struct process *process)
{
    struct process_usage usage;

    return process_read_usage(pid, process, &usage);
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

/* Of a value such as "   152 kB", in bytes. NONE if there is none. */
static int64_t scan_kibibytes(const char *value)
{
    int64_t kibibytes;

    if (!value)
        return NONE;
    value += strspn(value, " \t");
    return number_scan(&value, &kibibytes) ? kibibytes * 1024 : NONE;
}

int64_t process_proportional_memory(int64_t pid)
{
    static const char *const keys[] = {"\nPss_Anon:", "\nPss_Shmem:", "\nSwapPss:"};
    struct excerpt rollup;
    int64_t total = 0;

    /* One read for all keys, since each read walks the page tables. */
    if (!find_in_file(pid, "smaps_rollup", keys[0], &rollup) || !rollup.found)
        return NONE;
    for (size_t i = 0; i < LENGTH(keys); i++) {
        const char *line = strstr(rollup.bytes, keys[i]);

        total += line ? MAX(scan_kibibytes(line + strlen(keys[i])), 0) : 0;
    }
    return total;
}

int64_t process_anonymous_memory(int64_t pid)
{
    struct excerpt status;
    int64_t bytes = scan_kibibytes(read_field(pid, "status", "RssAnon", &status));

    return MAX(bytes, 0);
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

int64_t process_soft_limit(int64_t pid, const char *name)
{
    struct excerpt lines;

    if (!find_in_file(pid, "limits", name, &lines) || !lines.found)
        return NONE;
    const char *value = lines.bytes + strlen(name);
    value += strspn(value, " ");
    return *value >= '0' && *value <= '9' ? strtoll(value, NULL, 10) : NONE;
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
