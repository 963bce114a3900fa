/* The relay of --label. It has a pipe for each stream of each rank, whose ends lie at known descriptors. */
#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "host/track/mark.h"
#include "programs/berth/launch/launch.h"

enum { LINK = STDERR_FILENO + 1, FIRST_PIPE, CHUNK = 64 * 1024, LONGEST_LINE = 1024 * 1024 };

static int pipe_end(int stream, int end)
{
    return FIRST_PIPE + 2 * stream + end;
}

struct relay {
    int streams;            /* two for each rank */
    struct pollfd *sources; /* the streams, and then the link */
    struct strbuf *unended; /* by stream, the line so far */
    struct strbuf lines;
};

/* If nobody reads the output any more, the ranks are to get SIGPIPE as they would without the relay. */
static void flush(struct relay *relay, int stream)
{
    int target = STDOUT_FILENO + stream % 2;

    for (size_t done = 0; done < relay->lines.length;) {
        ssize_t count = write(target, relay->lines.data + done, relay->lines.length - done);

        if (count < 0 && errno != EAGAIN) {
            close(take_descriptor(&relay->sources[stream].fd));
            break;
        }
        if (count < 0)
            poll(&(struct pollfd){.fd = target, .events = POLLOUT}, 1, -1);
        done += (size_t)MAX(count, 0);
    }
    strbuf_clear(&relay->lines);
}

static void end_line(struct relay *relay, int stream, char ending)
{
    struct strbuf *line = &relay->unended[stream];

    strbuf_printf(&relay->lines, "[%d] ", stream / 2);
    strbuf_append(&relay->lines, strbuf_string(line), line->length);
    strbuf_append(&relay->lines, &ending, 1);
    strbuf_clear(line);
}

/* Returns how many bytes it has read. A progress bar ends its lines with a carriage return alone. */
static ssize_t copy(struct relay *relay, int stream)
{
    static char bytes[CHUNK];
    ssize_t count = read(relay->sources[stream].fd, bytes, sizeof bytes);
    struct strbuf *line = &relay->unended[stream];

    for (ssize_t i = 0; i < count; i++) {
        bool returns = bytes[i] == '\r' && line->length && i + 1 < count && bytes[i + 1] != '\n';

        if (bytes[i] == '\n' || returns)
            end_line(relay, stream, bytes[i]);
        else if (bytes[i] != '\r' || line->length || i + 1 == count || bytes[i + 1] == '\n')
            strbuf_append(line, &bytes[i], 1);
        if (line->length >= LONGEST_LINE)
            end_line(relay, stream, '\n');
    }
    flush(relay, stream);
    return count;
}

static void end_stream(struct relay *relay, int stream)
{
    if (relay->unended[stream].length)
        end_line(relay, stream, '\n');
    flush(relay, stream);
}

/* The tasks have ended. What their orphans write later is still copied, but nobody waits for it. */
static void catch_up(struct relay *relay)
{
    for (int stream = 0; stream < relay->streams; stream++) {
        int waiting = 0;

        close(pipe_end(stream, 1));
        ioctl(relay->sources[stream].fd, FIONREAD, &waiting);
        for (ssize_t count = 1; waiting > 0 && count > 0; waiting -= (int)count)
            count = copy(relay, stream);
        end_stream(relay, stream);
    }
    close(take_descriptor(&relay->sources[relay->streams].fd));
}

static void serve(struct relay *relay)
{
    for (bool is_open = true; is_open;) {
        poll(relay->sources, (nfds_t)relay->streams + 1, -1);
        is_open = false;
        for (int stream = 0; stream < relay->streams; stream++) {
            if (relay->sources[stream].revents && copy(relay, stream) <= 0) {
                end_stream(relay, stream);
                close(take_descriptor(&relay->sources[stream].fd));
            }
        }
        if (relay->sources[relay->streams].revents)
            catch_up(relay);
        for (int source = 0; source <= relay->streams; source++)
            is_open |= relay->sources[source].fd >= 0;
    }
}

/* Returns errno, or 0. With all later descriptors closed, each new pipe lands where pipe_end() says. */
static int set_up(struct relay *relay, struct arena *arena)
{
    struct rlimit files;
    int ends[2];

    closefrom(FIRST_PIPE);
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    relay->sources = arena_array(arena, struct pollfd, relay->streams + 1);
    relay->unended = arena_array(arena, struct strbuf, relay->streams);
    if (arena->failed)
        return ENOMEM;
    for (int stream = 0; stream < relay->streams; stream++) {
        if (pipe2(ends, O_CLOEXEC) != 0)
            return errno;
        relay->sources[stream] = (struct pollfd){.fd = ends[0], .events = POLLIN};
    }
    relay->sources[relay->streams] = (struct pollfd){.fd = LINK, .events = POLLIN};
    return 0;
}

_Noreturn static void run_relay(int ranks, int link)
{
    struct relay relay = {.streams = 2 * ranks};
    struct arena arena = {0};

    /* By this name, and with no mark, it is known to be no part of the job, and so outlasts the job's end. */
    prctl(PR_SET_NAME, KEEPER_NAME);
    mark_clear();
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(link, LINK);
    int cause = set_up(&relay, &arena);
    if (write(LINK, &cause, sizeof cause) == sizeof cause && !cause)
        serve(&relay);
    _exit(EXIT_SUCCESS);
}

berth_status relay_start(int ranks, pid_t *relay, int *link, berth_error *error)
{
    int ends[2];
    int cause = ECHILD;

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return fail_errno(error, BERTH_FAILED, "cannot label the output");
    *link = ends[0];
    *relay = fork();
    if (*relay == 0)
        run_relay(ranks, ends[1]);
    closep(&ends[1]);
    if (*relay > 0 && read(*link, &cause, sizeof cause) == sizeof cause && !cause)
        return BERTH_OK;
    errno = *relay > 0 ? cause : errno;
    return fail_errno(error, BERTH_FAILED, "cannot label the output");
}

berth_status relay_connect(pid_t relay, int rank, berth_error *error)
{
    for (int stream = 0; stream < 2; stream++) {
        char path[64];

        snprintf(path, sizeof path, "/proc/%d/fd/%d", (int)relay, pipe_end(2 * rank + stream, 1));
        CLEANUP(closep) int end = open(path, O_WRONLY | O_CLOEXEC);
        if (end < 0 || dup2(end, STDOUT_FILENO + stream) < 0)
            return fail_errno(error, BERTH_FAILED, "cannot label the output of rank %d", rank);
    }
    /* Python holds back what it prints to a pipe, and would lose it when another rank fails. */
    return setenv("PYTHONUNBUFFERED", "1", false) == 0 ? BERTH_OK : fail_memory(error);
}
