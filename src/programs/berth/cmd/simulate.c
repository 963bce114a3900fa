/* berth simulate: runs a workload under several policies, and compares them. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "programs/berth/capture.h"
#include "programs/berth/cli.h"

/* A terminal gets one line that changes, and a log a new line now and then. */
enum { QUIET_SECONDS = 2, LOG_SECONDS = 10 };

struct progress {
    time_t next;
    bool on_terminal, shown;
};

static void show_progress(const char *strategy, size_t done, size_t total, void *context)
{
    struct progress *progress = context;
    time_t now = time(NULL);

    if (now < progress->next)
        return;
    progress->next = now + (progress->on_terminal ? 1 : LOG_SECONDS);
    progress->shown = true;
    fprintf(stderr, "%sberth: %s: %zu of %zu jobs%s", progress->on_terminal ? "\r\033[K" : "", strategy, done,
            total, progress->on_terminal ? "" : "\n");
}

/* The archives hand out their traces compressed, and a browser may unpack one but keep its name. */
static berth_status open_trace(struct invocation *invocation)
{
    const char *trace = invocation->trace;
    const char *suffix = strrchr(trace, '.');
    struct descriptor_path path;

    if (!suffix || strcasecmp(suffix, ".gz") != 0)
        return berth_simulation_set(invocation->simulation, "trace", trace, &invocation->error);
    if (access(trace, R_OK) != 0)
        return berth_error_set(&invocation->error, BERTH_INVALID, "cannot read %s: %s", trace,
                               strerror(errno));
    if (capture((const char *const[]){"gzip", "-dcf", "--", trace, NULL}, true, &path) < 0)
        return berth_error_set(&invocation->error, BERTH_INVALID,
                               "cannot unpack %s: it is damaged or cut short, or gzip is not installed",
                               trace);
    TRY(berth_simulation_set(invocation->simulation, "trace", path.text, &invocation->error));
    return berth_simulation_set(invocation->simulation, "label", trace, &invocation->error);
}

static int simulate(struct invocation *invocation)
{
    struct progress progress = {.next = time(NULL) + QUIET_SECONDS, .on_terminal = isatty(STDERR_FILENO)};
    CLEANUP(freep) char *text = NULL;

    TRY_OR_REPORT(invocation, load_machine(invocation));
    if (invocation->trace)
        TRY_OR_REPORT(invocation, open_trace(invocation));
    berth_simulation_on_progress(invocation->simulation, show_progress, &progress);
    berth_status status =
        berth_simulation_run(invocation->simulation, invocation->machine, invocation->request,
                             invocation->format, &text, &invocation->error);
    if (progress.shown && progress.on_terminal)
        fputs("\r\033[K", stderr);
    return status == BERTH_OK ? report_text(text) : report_failure(invocation, status);
}

const struct command simulate_command = {
    .name = "simulate",
    .summary = "play a trace or a mix of jobs over a machine, and compare policies",
    .usage = "--trace FILE | --mix FILE [--compare POLICIES]... [REQUEST] [OPTIONS]",
    .description =
        "Runs the jobs once for each --compare, with no ledger. Flags of a request apply to every job.",
    .examples =
        "  berth simulate --machine ran.yaml --mix telecom.yaml --compare own --compare models\n"
        "  berth simulate --machine smp.yaml --trace jobs.swf.gz --load 80% \\\n"
        "      --compare best-effort --compare restricted --format html > report.html\n",
    .takes = TAKES_REQUEST | TAKES_SIMULATION,
    .formats = FORMAT_HTML,
    .run = simulate,
};
