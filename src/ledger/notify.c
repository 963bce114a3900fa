#include "ledger/notify.h"

#include <string.h>
#include <sys/inotify.h>

#include "util/cleanup.h"

int notify_listen(const char *path, uint32_t events)
{
    CLEANUP(closep) int listener = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);

    return listener >= 0 && inotify_add_watch(listener, path, events) >= 0 ? take_descriptor(&listener) : -1;
}

bool notify_drain(int listener)
{
    _Alignas(struct inotify_event) char events[4096];
    bool any = false;

    for (ssize_t length; listener >= 0 && (length = read(listener, events, sizeof events)) > 0;) {
        for (const char *next = events; next < events + length;) {
            const struct inotify_event *event = (const void *)next;

            any |= !event->len || strncmp(event->name, PUBLISHED_PREFIX, strlen(PUBLISHED_PREFIX)) == 0;
            next += sizeof *event + event->len;
        }
    }
    return any;
}
