/* The locks that show which of the queue's processes live. */
#include <fcntl.h>

#include "programs/berth/queue/queue.h"

int queue_lock(const struct spool *spool, int64_t lock)
{
    struct queue_path path;
    struct flock byte = {.l_type = F_WRLCK, .l_start = lock, .l_len = 1};

    snprintf(path.text, sizeof path.text, "%s/locks", spool_folder(spool));
    CLEANUP(closep) int file = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    return file >= 0 && fcntl(file, F_OFD_SETLK, &byte) == 0 ? take_descriptor(&file) : -1;
}
