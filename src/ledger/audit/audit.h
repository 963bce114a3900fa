/* Holds the kernel's view against the ledger. */
#pragma once

#include "host/pages/pages.h"
#include "host/track/members.h"
#include "ledger/ledger.h"

struct audit {
    struct arena arena;
    const berth_machine *machine;
    berth_snapshot *snapshot;
    const struct caller *caller;
    bool repair;
    /* By grant. A grant with no members has an incomplete usage. */
    struct members *members;
    struct page_usage *usages;
    struct findings *findings;
};

/* A broken guarantee, unless the caller changes that. NULL if memory ran out. */
struct finding *audit_report(struct audit *audit, const char *kind, const struct grant *grant,
                             const char *format, ...) __attribute__((format(printf, 4, 5)));

/* Whether repairs are asked for, and the caller may move this process. */
bool audit_repairs(const struct audit *audit, int64_t pid);

/* The task that a process of the job belongs to, as near as can be told; the total if it cannot be. */
const struct task_alloc *audit_task_of(struct audit *audit, const struct grant *grant,
                                       const struct process *process);

void audit_threads(struct audit *audit, int grant_index);
void audit_strangers(struct audit *audit);
void audit_devices(struct audit *audit);
void audit_isolation(struct audit *audit, int grant_index);

/* Fills in the job's usage. */
void audit_pages(struct audit *audit, int grant_index);
void audit_huge_pages(struct audit *audit);
