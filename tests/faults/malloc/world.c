#include "world.h"

#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

static time_t now;
static unsigned char draws;

void world_reset(void)
{
    now = 1767225600;
    draws = 0;
}

void world_advance(int seconds)
{
    now += seconds;
}

int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
    if (clock_id == CLOCK_MONOTONIC)
        return (int)syscall(SYS_clock_gettime, clock_id, tp);
    *tp = (struct timespec){.tv_sec = now};
    return 0;
}

int gettimeofday(struct timeval *restrict tv, void *restrict tz)
{
    (void)tz;
    *tv = (struct timeval){.tv_sec = now};
    return 0;
}

time_t time(time_t *timer)
{
    return timer ? *timer = now : now;
}

/* Tokens mark processes, so those of walks that run side by side differ. */
ssize_t getrandom(void *buffer, size_t length, unsigned flags)
{
    pid_t group = getpgrp();

    (void)flags;
    memset(buffer, ++draws, length);
    memcpy(buffer, &group, length > sizeof group ? sizeof group : 0);
    return (ssize_t)length;
}

/* The answer would depend on which of this machine's name services is asked next. */
int getpwuid_r(uid_t uid, struct passwd *resultbuf, char *buffer, size_t buflen, struct passwd **result)
{
    snprintf(buffer, buflen, "user%u", uid);
    *resultbuf = (struct passwd){.pw_name = buffer, .pw_uid = uid};
    *result = resultbuf;
    return 0;
}

int fsync(int fd)
{
    (void)fd;
    return 0;
}

int fdatasync(int fildes)
{
    return fsync(fildes);
}
