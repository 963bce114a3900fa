/* berth top: shows what the jobs really use. On a terminal it goes on, and otherwise it prints one sample. */
#include "report/top/top.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>

#include "programs/berth/cli.h"
#include "util/doc/json.h"
#include "util/duration.h"

enum { FIRST_SAMPLE_MS = 500, INTERVAL_MS = 2000 };

struct top {
    struct invocation *invocation;
    struct reading reading;
    struct nvml nvml;
    struct termios settings;
    bool has_keys; /* whether standard input is the terminal, and `settings` are its own */
};

static void top_free(struct top *top)
{
    reading_free(&top->reading);
    nvml_close(&top->nvml);
}

static berth_status render(struct top *top, int rows, struct strbuf *text)
{
    CLEANUP(top_sample_free) struct top_sample sample = {0};
    struct invocation *invocation = top->invocation;

    TRY(top_sample_take(invocation->ledger, &top->reading, &top->nvml, &sample, &invocation->error));
    if (invocation->format == BERTH_FORMAT_JSON) {
        strbuf_add_json(text, top_to_json(&sample));
        strbuf_add(text, "\n");
    } else {
        strbuf_add_top(text, &sample, rows);
    }
    return text->failed ? fail_memory(&invocation->error) : BERTH_OK;
}

/* The alternate screen, with no cursor and no wrapping, and keys as they are typed. */
static void enter_screen(struct top *top)
{
    top->has_keys = tcgetpgrp(STDIN_FILENO) == getpgrp() && tcgetattr(STDIN_FILENO, &top->settings) == 0;
    struct termios raw = top->settings;
    raw.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    if (top->has_keys)
        tcsetattr(STDIN_FILENO, TCSANOW, &raw);
    fputs("\033[?1049h\033[?25l\033[?7l", stdout);
    fflush(stdout);
}

static void leave_screen(const struct top *top)
{
    fputs("\033[?7h\033[?25h\033[?1049l", stdout);
    fflush(stdout);
    if (top->has_keys)
        tcsetattr(STDIN_FILENO, TCSANOW, &top->settings);
}

/* Each line overwrites the old one, since clearing the screen would flicker. */
static berth_status draw(struct top *top)
{
    CLEANUP(strbuf_free) struct strbuf text = {0};
    struct winsize size = {0};

    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    TRY(render(top, size.ws_row, &text));
    fputs("\033[H", stdout);
    char *rest = text.data;
    for (int row = 1; *rest && (!size.ws_row || row <= size.ws_row); row++)
        printf("%s\033[K%s", row > 1 ? "\n" : "", strsep(&rest, "\n"));
    fputs("\033[J", stdout);
    fflush(stdout);
    return BERTH_OK;
}

/* Returns whether to go on. A new size of the window shows soon, but a shorter sample would be too coarse. */
static bool wait_for_next(struct top *top, int signals, int64_t due)
{
    while (milliseconds_steady() < due) {
        struct pollfd sources[] = {{signals, POLLIN, 0}, {top->has_keys ? STDIN_FILENO : -1, POLLIN, 0}};
        struct signalfd_siginfo signal = {0};
        char key = 0;

        poll(sources, LENGTH(sources), (int)MAX(due - milliseconds_steady(), 0));
        if (sources[1].revents && (read(STDIN_FILENO, &key, 1) != 1 || key == 'q'))
            return false;
        if (!sources[0].revents || read(signals, &signal, sizeof signal) != sizeof signal)
            continue;
        if (signal.ssi_signo != SIGWINCH && signal.ssi_signo != SIGTSTP)
            return false;
        if (signal.ssi_signo == SIGTSTP) {
            leave_screen(top);
            raise(SIGSTOP);
            enter_screen(top);
        }
        due = top->reading.taken_at + FIRST_SAMPLE_MS;
    }
    return true;
}

static berth_status show_live(struct top *top)
{
    static const int handled[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH};
    berth_status status = BERTH_OK;
    sigset_t set;

    sigemptyset(&set);
    for (size_t i = 0; i < LENGTH(handled); i++)
        sigaddset(&set, handled[i]);
    CLEANUP(closep) int signals = signalfd(-1, &set, SFD_CLOEXEC);
    if (signals < 0)
        return fail_errno(&top->invocation->error, BERTH_FAILED, "cannot watch for signals");
    sigprocmask(SIG_BLOCK, &set, NULL);
    enter_screen(top);
    for (int pause = FIRST_SAMPLE_MS;
         status == BERTH_OK && wait_for_next(top, signals, milliseconds_steady() + pause);
         pause = INTERVAL_MS)
        status = draw(top);
    leave_screen(top);
    return status;
}

static int run(struct invocation *invocation)
{
    CLEANUP(top_free) struct top top = {invocation, .has_keys = false};
    CLEANUP(strbuf_free) struct strbuf text = {0};
    const char *terminal = getenv("TERM");

    TRY_OR_REPORT(invocation, leave_job_first(invocation));
    TRY_OR_REPORT(invocation, load_machine(invocation));
    TRY_OR_REPORT(invocation, berth_machine_check_live(invocation->machine, &invocation->error));
    TRY_OR_REPORT(invocation, open_ledger(invocation, 0));
    TRY_OR_REPORT(invocation, reading_take(&top.reading, &invocation->error));
    if (invocation->format == BERTH_FORMAT_TEXT && isatty(STDOUT_FILENO) && terminal &&
        !word_is(terminal, "dumb")) {
        TRY_OR_REPORT(invocation, show_live(&top));
        return EXIT_SUCCESS;
    }
    milliseconds_sleep(FIRST_SAMPLE_MS);
    TRY_OR_REPORT(invocation, render(&top, 0, &text));
    return report_text(text.data);
}

const struct command top_command = {
    .name = "top",
    .summary = "show what the jobs really use, live",
    .usage = "[OPTIONS]",
    .description =
        "Shows each core's holder and load, in tenths, and each grant's CPUs in use, memory and GPU use.\n"
        "It marks a grant that sits idle, and with ! a core on which a stranger runs. q ends it.\n"
        "With --json, or into a pipe, it prints one sample.",
    .examples =
        "  berth top\n"
        "  berth top --json | jq -r '.[] | select(.idle) | .name'\n",
    .takes = TAKES_STATE,
    .run = run,
};
