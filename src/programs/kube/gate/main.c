/*
 * berth-gate's processes. A runtime starts a plugin once, and neither restarts it nor takes it back after a
 * missed deadline. So a second process waits for the first to end, and from then on serves through the
 * runtime's socket, for as long as that runtime lives.
 */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "programs/kube/gate/gate.h"
#include "programs/kube/host/handover.h"
#include "programs/kube/host/kubelet.h"
#include "util/file.h"

enum { RETRY_MS = 50, HANDSHAKE_CHECK_MS = 1000, EXIT_USAGE = 2 };

/* Until the connection ends. With a `descriptor` of -1 it connects by itself. */
static int serve(struct gate *gate, int descriptor)
{
    CLEANUP(nri_freep) struct nri *nri = nri_new(gate->nri_socket, &gate_plugin, gate);
    berth_error error = {"out of memory"};
    berth_status status = !nri             ? BERTH_NO_MEMORY
                          : descriptor < 0 ? nri_serve(nri, &error)
                                           : nri_adopt(nri, descriptor, &error);

    while (status == BERTH_OK) {
        poll(&(struct pollfd){.fd = nri_descriptor(nri), .events = POLLIN}, 1,
             gate->lock < 0 ? HANDSHAKE_CHECK_MS : -1);
        status = nri_serve(nri, &error);
    }
    fprintf(stderr, GATE_NAME ": %s\n", error.message);
    return EXIT_FAILURE;
}

static bool ends_within(int process, int timeout)
{
    return poll(&(struct pollfd){.fd = process, .events = POLLIN}, 1, timeout) > 0;
}

static void stand_by(struct gate *gate, int first, int runtime)
{
    while (!ends_within(first, -1))
        continue;
    while (!ends_within(runtime, RETRY_MS) && access(gate->program, F_OK) == 0) {
        pid_t child = fork();

        if (child == 0)
            _exit(serve(gate, -1));
        if (child > 0)
            waitpid(child, NULL, 0);
    }
}

static const char *variable(const char *name, const char *otherwise)
{
    return getenv(name) ? getenv(name) : otherwise;
}

int main(int argc, char **argv)
{
    /* A runtime passes on none of its variables, so only the tests set these three. */
    struct gate gate = {.nri_socket = variable("BERTH_GATE_SOCKET", NRI_SOCKET),
                        .kubelet_dir = variable("BERTH_GATE_KUBELET", KUBELET_DIR),
                        .cgroups = variable("BERTH_GATE_CGROUPS", "/sys/fs/cgroup"),
                        .program = argv[0],
                        .lock = -1};
    int64_t descriptor;

    if (argc != 1 || !scan_whole(variable("NRI_PLUGIN_SOCKET", ""), number_scan, &descriptor)) {
        fputs(GATE_NAME " is started by the container runtime, as /opt/nri/plugins/" GATE_INDEX "-" GATE_NAME
                        "\n",
              stderr);
        return EXIT_USAGE;
    }
    signal(SIGPIPE, SIG_IGN);
    /* It has to answer in time on a host that is overloaded or out of memory. */
    setpriority(PRIO_PROCESS, 0, PRIO_MIN);
    file_write_line("/proc/self/oom_score_adj", "-1000");
    CLEANUP(closep) int self = (int)syscall(SYS_pidfd_open, getpid(), 0);
    CLEANUP(closep) int runtime = (int)syscall(SYS_pidfd_open, getppid(), 0);
    if (self < 0 || runtime < 0 || fork() != 0)
        return serve(&gate, (int)descriptor);
    close((int)descriptor);
    stand_by(&gate, self, runtime);
    return EXIT_SUCCESS;
}
