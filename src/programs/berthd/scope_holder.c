/* The process that users see as "(sentinel)". It keeps a job's systemd scope in existence. */
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "host/cgroup/cgroup.h"
#include "programs/berthd/daemon.h"

/* berthd kills it when the job has ended. This is for a berthd that never comes back. */
enum { LOOK_SECONDS = 60, EMPTY_LOOKS = 2 };

pid_t scope_holder_start(const char *cgroup)
{
    pid_t pid = fork();
    sigset_t none;

    if (pid != 0)
        return MAX(pid, 0);
    closefrom(0);
    setsid();
    prctl(PR_SET_NAME, SENTINEL_NAME);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    for (int empty = 0; empty < EMPTY_LOOKS; empty = cgroup_is_populated(cgroup) ? 0 : empty + 1)
        sleep(LOOK_SECONDS);
    _exit(EXIT_SUCCESS);
}
