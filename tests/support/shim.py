"""A library that, preloaded into berth or berthd, makes a call lie or fail, or kills the process at an exact step."""

import shutil
import subprocess

import pytest

SOURCE = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* Every argument here is a word, so one signature passes them all on. */
#define WORDS long a, long b, long c, long d, long e, long f, long g
/* The label keeps each apart from the declaration in the headers. */
#define SHIM(name) long shim_##name(WORDS) __asm__(#name); long shim_##name(WORDS)
#define NEXT(name) ((long (*)(WORDS))dlsym(RTLD_NEXT, #name))(a, b, c, d, e, f, g)

static int is_set(const char *variable, const char *value)
{
    return getenv(variable) && strcmp(getenv(variable), value) == 0;
}

SHIM(sched_setaffinity)
{
    return is_set("SHIM_IGNORE", "affinity") ? 0 : NEXT(sched_setaffinity);
}

SHIM(syscall)
{
    if (a == SYS_set_mempolicy && is_set("SHIM_IGNORE", "policy"))
        return 0;
    if (a == SYS_set_mempolicy && is_set("SHIM_FORBID", "policy")) {
        errno = EPERM;
        return -1;
    }
    return NEXT(syscall);
}

static long redirect(long path)
{
    return getenv("SHIM_VAR_TMP") && strcmp((char *)path, "/var/tmp") == 0 ? (long)getenv("SHIM_VAR_TMP") : path;
}

SHIM(fchmod)
{
    if (getenv("SHIM_APPEAR") && b & S_ISVTX)
        rename(getenv("SHIM_APPEAR"), getenv("SHIM_APPEAR_AS"));
    return NEXT(fchmod);
}

#define REDIRECT(name) SHIM(name) { a = redirect(a); return NEXT(name); }
REDIRECT(open) REDIRECT(open64) REDIRECT(opendir)

/* Not from unistd.h, which would rename some of the calls below. */
pid_t getpid(void);

/* Asked at the start, since the keeper changes its name. */
static int in_berth;
static pid_t berthd;

__attribute__((constructor)) static void start(void)
{
    in_berth = strcmp(program_invocation_short_name, "berth") == 0;
    berthd = strcmp(program_invocation_short_name, "berthd") == 0 ? getpid() : 0;
}

static int is_victim(void)
{
    return in_berth || (berthd && berthd != getpid());
}

/* The keeper has no standard error once its job runs. */
static void leave_trace(void)
{
    if (getenv("SHIM_TRACE"))
        mkdir(getenv("SHIM_TRACE"), 0700);
}

static void step(const char *name)
{
    static int steps;
    const char *last = getenv("SHIM_KILL_AT");

    if (last && is_victim() && (atoi(last) ? ++steps == atoi(last) : strstr(name, last) != NULL)) {
        fprintf(stderr, "killed at %s\n", name);
        leave_trace();
        raise(SIGKILL);
    }
}

static int finds_no_room(void)
{
    static int writes;
    const char *first = getenv("SHIM_FULL_FROM");

    if (!first || !is_victim() || ++writes < atoi(first))
        return 0;
    leave_trace();
    errno = ENOSPC;
    return 1;
}

#define STEP(name) SHIM(name) { step(#name); return NEXT(name); }
#define WRITE(name) SHIM(name) { step(#name); return finds_no_room() ? -1 : NEXT(name); }
WRITE(mknod) WRITE(pwrite) WRITE(pwrite64) WRITE(fsync) WRITE(fdatasync)
STEP(fchmodat) STEP(unlink) STEP(ftruncate) STEP(ftruncate64) STEP(pipe2) STEP(sqlite3_close)
"""


class Shim:
    def __init__(self, folder):
        if not shutil.which("cc"):
            pytest.skip("needs a C compiler")
        self.path = folder / "shim.so"
        command = ["cc", "-shared", "-fPIC", "-w", "-x", "c", "-", "-o", self.path, "-ldl"]
        subprocess.run(command, input=SOURCE, text=True, check=True)

    def env(self, berth, **settings):
        """`kill_at=N` is SIGKILL before the Nth call that changes a file, or ends the work on one.

        `kill_at=NAME` is before the first call with that in its name.
        `full_from=N` fails the Nth call that may need room on the disk, and all later ones.
        `trace=PATH` is a folder that is made just before the fault.
        `var_tmp=PATH` takes the place of /var/tmp, where users' own ledgers publish their grants.
        `appear=PATH` is renamed to `appear_as` just as a grant is published there.
        Of berthd, only the children meet faults.
        """
        # AddressSanitizer otherwise insists on being the first library.
        sanitizer = berth.env.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
        settings = {f"SHIM_{key.upper()}": str(value) for key, value in settings.items()}
        return berth.env | {"LD_PRELOAD": str(self.path), "ASAN_OPTIONS": sanitizer} | settings
