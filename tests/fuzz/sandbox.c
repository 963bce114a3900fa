/*
 * An input can name any path, process or address. So the linker sends berth's own calls here, where files
 * come from the input itself. That is also how the readers of /proc and /sys get theirs.
 */
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fuzz.h"
#include "util/dir.h"

#define MARK "\n%% "

struct bytes {
    const char *start;
    size_t length;
};

static struct bytes offered;
static char scratch[PATH_MAX];

void sandbox_offer(const char *bytes, size_t length)
{
    offered = (struct bytes){bytes, length};
}

static const char *find_or_end(const char *from, const char *end, const char *needle)
{
    const char *found = memmem(from, (size_t)(end - from), needle, strlen(needle));

    return found ? found : end;
}

static bool find_file(const char *path, struct bytes *file)
{
    const char *end = offered.start + offered.length;
    struct bytes name = {INPUT_FILE, strlen(INPUT_FILE)};

    for (const char *start = offered.start;;) {
        const char *mark = find_or_end(start, end, MARK);

        *file = (struct bytes){start, (size_t)(mark - start) + (mark < end)};
        if (name.length <= strlen(path) &&
            memcmp(path + strlen(path) - name.length, name.start, name.length) == 0)
            return true;
        if (mark == end)
            return false;
        name.start = mark + strlen(MARK);
        start = find_or_end(name.start, end, "\n");
        name.length = (size_t)(start - name.start);
        start += start < end;
    }
}

char *sandbox_text(const char *path)
{
    struct bytes file;

    return find_file(path, &file) ? strndup(file.start, file.length) : NULL;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type;
    return place->level ? remove(path) : 0;
}

void sandbox_empty_scratch(void)
{
    expect(nftw(sandbox_scratch(), remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0, strerror(errno));
}

static void remove_scratch(void)
{
    sandbox_empty_scratch();
    rmdir(scratch);
}

const char *sandbox_scratch(void)
{
    if (!*scratch) {
        snprintf(scratch, sizeof scratch, "%s/berth-fuzz-XXXXXX",
                 getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
        expect(mkdtemp(scratch), strerror(errno));
        atexit(remove_scratch);
    }
    return scratch;
}

static bool is_scratch(const char *path)
{
    return *scratch && strncmp(path, scratch, strlen(scratch)) == 0 && !strstr(path, "..");
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names. */
int __real_open64(const char *path, int flags, ...);
int __real_access(const char *path, int mode);
int __real_stat64(const char *path, struct stat *status);
struct dir __wrap_dir_open(const char *path);
int __wrap_glob64(const char *pattern, int flags, int (*on_error)(const char *, int), glob_t *found);
int __wrap_open64(const char *path, int flags, ...);
int __wrap_stat64(const char *path, struct stat *status);
FILE *__wrap_fopen64(const char *path, const char *mode);
int __wrap_access(const char *path, int mode);
int __wrap_connect(int socket, const struct sockaddr *address, socklen_t length);
int __wrap_kill(pid_t pid, int signal);

int __wrap_stat64(const char *path, struct stat *status)
{
    struct bytes file;

    if (is_scratch(path) || !offered.start || !find_file(path, &file))
        return __real_stat64(path, status);
    *status = (struct stat){.st_mode = S_IFREG, .st_ino = (ino_t)(file.start - offered.start)};
    return 0;
}

int __wrap_open64(const char *path, int flags, ...)
{
    struct bytes file;

    if (is_scratch(path))
        return __real_open64(path, flags, 0600);
    expect((flags & O_ACCMODE) == O_RDONLY, path);
    errno = ENOENT;
    if (!find_file(path, &file))
        return -1;
    int descriptor = memfd_create("input", MFD_CLOEXEC);
    expect(pwrite(descriptor, file.start, file.length, 0) == (ssize_t)file.length, strerror(errno));
    return descriptor;
}

FILE *__wrap_fopen64(const char *path, const char *mode)
{
    expect(*mode == 'r', path);
    int descriptor = __wrap_open64(path, O_RDONLY | O_CLOEXEC);
    return descriptor < 0 ? NULL : fdopen(descriptor, "r");
}

/* An input holds no folders. opendir() itself is left alone, since libFuzzer lists its corpus with it. */
struct dir __wrap_dir_open(const char *path)
{
    (void)path;
    return (struct dir){.fault = ENOENT};
}

int __wrap_glob64(const char *pattern, int flags, int (*on_error)(const char *, int), glob_t *found)
{
    (void)pattern, (void)flags, (void)on_error, (void)found;
    return GLOB_NOMATCH;
}

int __wrap_access(const char *path, int mode)
{
    struct bytes file;

    if (is_scratch(path))
        return __real_access(path, mode);
    errno = ENOENT;
    return find_file(path, &file) ? 0 : -1;
}

int __wrap_connect(int socket, const struct sockaddr *address, socklen_t length)
{
    (void)socket, (void)address, (void)length;
    fuzz_fail(__FILE__, __LINE__, "no connection", "a target may not make one");
}

int __wrap_kill(pid_t pid, int signal)
{
    (void)pid, (void)signal;
    fuzz_fail(__FILE__, __LINE__, "no signal", "a target may not send one");
}
/* NOLINTEND(bugprone-reserved-identifier) */
