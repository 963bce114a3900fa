#include "host/track/members.h"

#include <signal.h>

bool members_have(const struct members *members, const struct process *process)
{
    for (int i = 0; i < members->count; i++)
        if (members->item[i].pid == process->pid && members->item[i].start == process->start)
            return true;
    return false;
}

static bool has_member_parent(const struct members *members, const struct process *process)
{
    struct process parent;

    return members->count && process_read(process->parent, &parent) && members_have(members, &parent) &&
           !process_is_independent(process->pid);
}

/* Returns whether it found any that were new. */
static bool scan(struct members *members)
{
    int known = members->count;
    int64_t pid;

    for (struct dir folder = dir_open("/proc"); dir_next_id(&folder, &pid);) {
        struct process process;

        if (!process_read(pid, &process) || members_have(members, &process) ||
            !(has_member_parent(members, &process) || process_is_marked(&process, members->grant)))
            continue;
        struct process *items = arena_grow(&members->arena, members->item, members->count, sizeof process);
        if (items) {
            members->item = items;
            items[members->count++] = process;
        }
    }
    return members->count > known;
}

void members_find(struct members *members)
{
    /* A job may fork for ever. */
    enum { MAX_SCANS = 8 };

    for (int scans = 0; scans < MAX_SCANS && scan(members); scans++)
        continue;
}

int members_signal(struct members *members, uid_t user, pid_t spared, int signal)
{
    int signalled = 0;

    members_find(members);
    for (int i = 0; i < members->count; i++) {
        const struct process *member = &members->item[i];
        struct process now;

        if (member->pid != spared && (user == 0 || process_belongs_to(member->pid, user)) &&
            process_read(member->pid, &now) && now.start == member->start)
            signalled += kill((pid_t)member->pid, signal) == 0;
    }
    return signalled;
}
