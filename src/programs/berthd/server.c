/* Accepting connections and handing out workers, so that no user can take them all. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ledger/rpc/rpc.h"
#include "programs/berthd/daemon.h"
#include "programs/common/log.h"
#include "util/duration.h"

enum {
    MAX_CLIENTS = 960, /* within the usual limit on descriptors */
    CLIENTS_PER_USER = 64,
    MAX_WORKERS = 256,
    WORKERS_PER_USER = 4,
    READ_MS = 10 * 1000,
    REAPER_PAUSE_MS = 1000,
};

#define ALL_SUBORDINATES ((uid_t)-1)

enum stage { READING, QUEUED, SERVED };

struct client {
    enum stage stage;
    uid_t uid;
    int socket;   /* until it is served */
    pid_t worker; /* from then on */
    int64_t deadline;
    struct strbuf line;
};

struct server {
    const berth_config *config;
    int listener, signals;
    bool stopping;
    pid_t reaper; /* 0 while there is none */
    int64_t reaper_due;
    struct client clients[MAX_CLIENTS]; /* oldest first */
    int count;
};

static void drop(struct server *server, struct client *client)
{
    if (client->stage != SERVED)
        close(client->socket);
    strbuf_free(&client->line);
    server->count--;
    memmove(client, client + 1, (size_t)(server->clients + server->count - client) * sizeof *client);
}

/* Of one user, or of all if `uid` is NULL. */
static int count_clients(const struct server *server, const uid_t *uid, enum stage at_least)
{
    int count = 0;

    for (int i = 0; i < server->count; i++)
        count += (!uid || server->clients[i].uid == *uid) && server->clients[i].stage >= at_least;
    return count;
}

/* When all places are taken, the slowest to speak gives way. */
static bool make_room(struct server *server)
{
    for (int i = 0; i < server->count && server->count == MAX_CLIENTS; i++)
        if (server->clients[i].stage == READING)
            drop(server, &server->clients[i]);
    return server->count < MAX_CLIENTS;
}

/* A client that is turned away in silence tries again. */
static void accept_clients(struct server *server)
{
    for (int turn = 0; turn < CLIENTS_PER_USER; turn++) {
        int socket = accept4(server->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        struct ucred peer;
        socklen_t size = sizeof peer;

        if (socket < 0)
            return;
        bool known = getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0;
        if (known && is_subordinate_id(peer.uid))
            peer.uid = ALL_SUBORDINATES;
        if (!known || count_clients(server, &peer.uid, READING) >= CLIENTS_PER_USER || !make_room(server))
            close(socket);
        else
            server->clients[server->count++] =
                (struct client){.uid = peer.uid, .socket = socket, .deadline = milliseconds_now() + READ_MS};
    }
}

/* False if the client is to be dropped. A line that is too long is cut, for the worker to call malformed. */
static bool read_some(struct client *client)
{
    char chunk[64 * 1024];
    ssize_t length = read(client->socket, chunk, sizeof chunk);

    if (length <= 0)
        return length < 0 && errno == EAGAIN;
    strbuf_append(&client->line, chunk, (size_t)length);
    if (client->line.length > MAX_CALL || memchr(chunk, '\n', (size_t)length))
        client->stage = QUEUED;
    if (client->line.length > MAX_CALL)
        strbuf_clear(&client->line);
    return !client->line.failed;
}

/* As fork(), with all of the server's descriptors but `kept` closed in the child. */
static pid_t fork_apart(const struct server *server, const struct client *kept)
{
    pid_t pid = fork();

    if (pid != 0)
        return pid;
    close(server->listener);
    close(server->signals);
    for (const struct client *client = server->clients; client < server->clients + server->count; client++)
        if (client != kept && client->stage != SERVED)
            close(client->socket);
    return 0;
}

/* SIGTERM stays blocked in a worker, so that stopping berthd leaves no call half done. */
static void start_workers(struct server *server)
{
    for (int i = 0; i < server->count; i++) {
        struct client *client = &server->clients[i];

        if (client->stage != QUEUED || count_clients(server, &client->uid, SERVED) >= WORKERS_PER_USER ||
            count_clients(server, NULL, SERVED) >= MAX_WORKERS)
            continue;
        client->worker = fork_apart(server, client);
        if (client->worker == 0) {
            worker_run(server->config, client->socket, &client->line);
            _exit(EXIT_SUCCESS);
        }
        if (client->worker < 0) {
            drop(server, &server->clients[i--]);
            continue;
        }
        close(client->socket);
        strbuf_free(&client->line);
        client->stage = SERVED;
    }
}

static void start_reaper(struct server *server)
{
    pid_t parent = getpid();
    sigset_t none;

    if (server->reaper || milliseconds_now() < server->reaper_due)
        return;
    server->reaper_due = milliseconds_now() + REAPER_PAUSE_MS;
    pid_t pid = fork_apart(server, NULL);
    if (pid != 0) {
        server->reaper = MAX(pid, 0);
        return;
    }
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() == parent)
        reaper_run(server->config);
    _exit(EXIT_FAILURE);
}

static void read_signals(struct server *server)
{
    struct signalfd_siginfo info;
    int status;

    while (read(server->signals, &info, sizeof info) == sizeof info)
        server->stopping |= info.ssi_signo != SIGCHLD;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (WIFSIGNALED(status) && WTERMSIG(status) != SIGALRM && !server->stopping)
            log_line("process %d of berthd ended by signal %d", (int)pid, WTERMSIG(status));
        server->reaper = pid == server->reaper ? 0 : server->reaper;
        for (int i = server->count - 1; i >= 0; i--)
            if (server->clients[i].worker == pid)
                drop(server, &server->clients[i]);
    }
}

static void await_news(struct server *server)
{
    enum { SIGNALS, LISTENER, CLIENTS };
    struct pollfd sources[CLIENTS + MAX_CLIENTS] = {{server->signals, POLLIN, 0},
                                                    {server->listener, POLLIN, 0}};
    int64_t until = server->reaper ? FOREVER : server->reaper_due;

    for (int i = 0; i < server->count; i++) {
        const struct client *client = &server->clients[i];

        /* Even a queued client is watched, for hanging up. */
        sources[CLIENTS + i] = (struct pollfd){client->stage == SERVED ? -1 : client->socket,
                                               client->stage == READING ? POLLIN : 0, 0};
        until = client->stage == READING ? MIN(until, client->deadline) : until;
    }
    poll(sources, (nfds_t)server->count + CLIENTS, poll_timeout(until));
    for (int i = server->count - 1; i >= 0; i--) {
        struct client *client = &server->clients[i];

        if ((sources[CLIENTS + i].revents && !(client->stage == READING && read_some(client))) ||
            (client->stage == READING && milliseconds_now() >= client->deadline))
            drop(server, client);
    }
    if (sources[SIGNALS].revents)
        read_signals(server);
    if (sources[LISTENER].revents)
        accept_clients(server);
}

berth_status server_run(const berth_config *config, int listener, berth_error *error)
{
    static struct server server;
    sigset_t handled;

    sigemptyset(&handled);
    sigaddset(&handled, SIGTERM);
    sigaddset(&handled, SIGINT);
    sigaddset(&handled, SIGCHLD);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &handled, NULL);
    server.config = config;
    server.listener = listener;
    server.signals = signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK);
    if (server.signals < 0)
        return fail_errno(error, BERTH_FAILED, "cannot watch for signals");
    while (!server.stopping) {
        start_reaper(&server);
        start_workers(&server);
        await_news(&server);
    }
    while (server.count)
        drop(&server, server.clients);
    if (server.reaper)
        kill(server.reaper, SIGTERM);
    while (wait(NULL) > 0)
        continue;
    return BERTH_OK;
}
