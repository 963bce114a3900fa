#include "ledger/notify.h"

#include <sys/inotify.h>

#include "util/cleanup.h"

int notify_listen(const char *path, uint32_t events)
{
    CLEANUP(closep) int listener = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);

    return listener >= 0 && inotify_add_watch(listener, path, events) >= 0 ? take_descriptor(&listener) : -1;
}

bool notify_drain(int listener)
{
    char events[4096];
    bool any = false;

    while (listener >= 0 && read(listener, events, sizeof events) > 0)
        any = true;
    return any;
}
