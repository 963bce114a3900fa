/* Strangers on a job's GPUs and VFIO devices. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "host/devices/files.h"
#include "ledger/audit/audit.h"
#include "util/file.h"

/* A job's device file, and the last process that was found to have it open. */
struct watch {
    struct device_file file;
    int grant_index;
    int64_t opener;
};

struct watches {
    struct watch *item;
    int count;
};

static void watch_entry(struct audit *audit, int grant_index, struct watches *watches)
{
    const struct grant *grant = &audit->snapshot->grants[grant_index];
    struct device_files files = {0};

    for (int i = 0; i < grant->placement.task_count; i++)
        device_files_find("/sys", "/proc", &grant->placement.tasks[i], &audit->arena, &files);
    for (int i = 0; i < files.count; i++) {
        struct watch *items = arena_grow(&audit->arena, watches->item, watches->count, sizeof *items);

        if (!items)
            return;
        watches->item = items;
        items[watches->count++] = (struct watch){files.item[i], grant_index, NONE};
    }
}

static void mark_open_files(int64_t pid, struct watches *watches)
{
    char path[64];
    int64_t descriptor;

    snprintf(path, sizeof path, "/proc/%" PRId64 "/fd", pid);
    for (struct dir folder = dir_open(path); dir_next_id(&folder, &descriptor);) {
        struct statx file;

        snprintf(path, sizeof path, "/proc/%" PRId64 "/fd/%" PRId64, pid, descriptor);
        /* A plain stat would wait for the server of each remote file. */
        if (statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_TYPE, &file) != 0 || !S_ISCHR(file.stx_mode))
            continue;
        for (int i = 0; i < watches->count; i++)
            if (watches->item[i].file.number == makedev(file.stx_rdev_major, file.stx_rdev_minor))
                watches->item[i].opener = pid;
    }
}

/* The job may have started the process since its members were listed. */
static bool is_member(const struct members *members, struct process process)
{
    if (process_is_marked(&process, members->grant))
        return true;
    while (!members_have(members, &process))
        if (!process_read(process.parent, &process))
            return false;
    return true;
}

/* The devices of two jobs can be in one VFIO group. */
static bool is_entitled(const struct audit *audit, const struct watches *watches, dev_t number,
                        const struct process *process)
{
    for (int i = 0; i < watches->count; i++)
        if (watches->item[i].file.number == number &&
            is_member(&audit->members[watches->item[i].grant_index], *process))
            return true;
    return false;
}

/* nvidia-persistenced and display managers leave root for accounts of their own. */
static bool is_system_process(int64_t pid)
{
    enum { FIRST_USER = 1000 };
    static const char key[] = "\nUid:\t";
    char status[1024];
    int64_t uid;

    const char *cursor =
        file_read_line(status, sizeof status, "/proc/%" PRId64 "/status", pid) ? strstr(status, key) : NULL;
    if (!cursor)
        return false;
    cursor += strlen(key);
    return number_scan(&cursor, &uid) && uid < FIRST_USER;
}

static void report(struct audit *audit, const struct watch *watch)
{
    /* Monitors and display servers hold every GPU open. A VFIO group has room for one user only. */
    bool tolerated = !watch->file.vfio && is_system_process(watch->opener);
    char name[64];

    if (!file_read_line(name, sizeof name, "/proc/%" PRId64 "/comm", watch->opener))
        return;
    struct finding *finding =
        audit_report(audit, "stranger", &audit->snapshot->grants[watch->grant_index],
                     "process %" PRId64 " (%s) is not the job's, and has its %s %s open", watch->opener, name,
                     watch->file.device->kind, watch->file.device->name);
    if (finding)
        finding->broken = !tolerated;
}

static void find_openers(struct audit *audit, struct watches *watches, int64_t pid)
{
    const struct granted_device *reported = NULL; /* a device's files lie side by side */

    mark_open_files(pid, watches);
    for (int i = 0; i < watches->count; i++) {
        const struct watch *watch = &watches->item[i];
        struct process process;

        if (watch->opener != pid || watch->file.device == reported || !process_read(pid, &process) ||
            is_entitled(audit, watches, watch->file.number, &process))
            continue;
        report(audit, watch);
        reported = watch->file.device;
    }
}

void audit_devices(struct audit *audit)
{
    struct watches watches = {0};
    int64_t pid;

    for (int grant_index = 0; grant_index < audit->snapshot->count; grant_index++)
        if (audit->members[grant_index].count)
            watch_entry(audit, grant_index, &watches);
    for (struct dir folder = dir_open(watches.count ? "/proc" : NULL); dir_next_id(&folder, &pid);)
        find_openers(audit, &watches, pid);
}
