/* The locks that show which of the queue's processes live. */
#include <fcntl.h>
#include <sys/resource.h>

#include "programs/berth/queue/queue.h"

static int open_locks(const struct spool *spool)
{
    struct queue_path path;

    snprintf(path.text, sizeof path.text, "%s/locks", spool_folder(spool));
    return open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
}

int queue_lock(const struct spool *spool, int64_t lock)
{
    struct flock byte = {.l_type = F_WRLCK, .l_start = lock, .l_len = 1};
    CLEANUP(closep) int file = open_locks(spool);

    return file >= 0 && fcntl(file, F_OFD_SETLK, &byte) == 0 ? take_descriptor(&file) : -1;
}

void queue_unlock(int lock)
{
    fcntl(lock, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
}

void dispatcher_sign(int lock)
{
    (void)!pwrite(lock, &(pid_t){getpid()}, sizeof(pid_t), 0);
}

bool dispatcher_is_more_limited(const struct spool *spool)
{
    CLEANUP(closep) int file = open_locks(spool);
    struct rlimit own;
    struct rlimit its;
    pid_t pid;

    if (pread(file, &pid, sizeof pid, 0) != sizeof pid)
        return false;
    for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
        if (getrlimit((__rlimit_resource_t)resource, &own) != 0 ||
            prlimit(pid, (__rlimit_resource_t)resource, NULL, &its) != 0)
            return false;
        if (its.rlim_max < own.rlim_max)
            return true;
    }
    return getpriority(PRIO_PROCESS, (id_t)pid) > getpriority(PRIO_PROCESS, 0);
}
