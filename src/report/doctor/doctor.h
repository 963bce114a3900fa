/*
 * The checks of berth doctor: what a host lets berth enforce. Each check adds results, and with them the
 * advice and the commands that would fix a fault. No check changes the host.
 */
#pragma once

#include "report/doctor/host.h"
#include "report/report.h"

enum check_verdict { VERDICT_OK, VERDICT_WARNING, VERDICT_CONFLICT, VERDICT_UNKNOWN };

struct check_result {
    const char *check;
    enum check_verdict verdict;
    const char *reason;
    const char *advice; /* may be NULL */
    struct strings fix; /* lines for root's shell */
};

struct doctor {
    struct arena arena;
    struct host_files host;
    berth_ledger *ledger;
    const berth_machine *machine;
    struct check_result *results;
    int count;
};

/* A failure of any of these shows in the arena. The last two add to the latest result. */
void add_result(struct doctor *doctor, const char *check, enum check_verdict verdict, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
void add_advice(struct doctor *doctor, const char *format, ...) __attribute__((format(printf, 2, 3)));
void add_fix(struct doctor *doctor, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* For a file that has just failed to be read. */
void report_unreadable(struct doctor *doctor, const char *check, const char *path);

/* `word` as a shell reads it back. "" on failure. */
const char *doctor_quote(struct doctor *doctor, const char *word);

void check_binding(struct doctor *doctor);
void check_cgroups(struct doctor *doctor);
void check_huge_pages(struct doctor *doctor);
void check_balancing(struct doctor *doctor);
void check_locality(struct doctor *doctor);
void check_interrupts(struct doctor *doctor);
void check_kubelet(struct doctor *doctor);
void check_runtime(struct doctor *doctor);
void check_slurm(struct doctor *doctor);

/* Whether berth's plugin has claimed the host for Slurm. False, with errno, if not or if that is hidden. */
bool slurm_has_plugin(struct doctor *doctor);
