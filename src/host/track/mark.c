#include "host/track/mark.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "util/process.h"

/* No limit that a person would set has this bit. */
#define MARK_BIT (INT64_C(1) << 62)

int64_t mark_of_token(const char *token)
{
    return MARK_BIT | (int64_t)(strtoull(token, NULL, 16) >> 2);
}

int64_t mark_read(int64_t pid)
{
    struct rlimit limit;
    int64_t soft = 0;

    if (prlimit((pid_t)pid, RLIMIT_LOCKS, NULL, &limit) == 0)
        soft = (int64_t)limit.rlim_cur;
    else if (errno != ESRCH)
        soft = process_soft_limit(pid, "Max file locks");
    return soft >= MARK_BIT ? soft : 0;
}

bool mark_is_known(int64_t pid, int64_t mark)
{
    struct rlimit limit;

    return pid > 0 && prlimit((pid_t)pid, RLIMIT_LOCKS, NULL, &limit) == 0 && limit.rlim_cur == (rlim_t)mark;
}

void mark_set(pid_t pid, const char *token)
{
    struct rlimit limit;

    if (prlimit(pid, RLIMIT_LOCKS, NULL, &limit) != 0)
        return;
    limit.rlim_cur = (rlim_t)mark_of_token(token);
    prlimit(pid, RLIMIT_LOCKS, &limit, NULL);
}

void mark_clear(void)
{
    struct rlimit limit;

    if (mark_read(0) && getrlimit(RLIMIT_LOCKS, &limit) == 0)
        setrlimit(RLIMIT_LOCKS, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}
