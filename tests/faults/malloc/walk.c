/*
 * walk_allocations FIRST STRIDE SHARED... -- SETUP... -- STEP...
 *
 * Runs a scenario again and again, and fails allocation FIRST of its steps, then FIRST + STRIDE and so on,
 * each once and lastingly. The shared steps load what all runs use, and the setup comes before each run.
 * Prints a line for each run that goes wrong, and then the counts. test_malloc_failure.py has the
 * scenarios.
 */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "heap.h"
#include "steps.h"
#include "util/arena.h"
#include "util/numbers.h"
#include "world.h"

enum { MAX_STEPS = 64, RUN_SECONDS = 60 };

enum part { SHARED, SETUP, FAULTY, PARTS };

struct outcome {
    berth_status status;
    char *results;
    char *ledger;
};

static struct step steps[PARTS][MAX_STEPS];
static int step_count[PARTS];
static struct session shared;

/* With no fault: after the setup, and then after each step. */
static struct outcome expected[MAX_STEPS + 1];

/* Outlasts a child that crashes. */
static struct progress {
    long number;
    bool lasting;
    long injected, wrong;
} * progress;

static void complain(const char *step, const char *what, const char *detail)
{
    printf("wrong: allocation %ld, %s, in %s: %s%.300s @", progress->number,
           progress->lasting ? "lastingly" : "once", step, what, detail);
    heap_print_failure();
    printf("\n");
    fflush(stdout);
    progress->wrong++;
}

static void report_crash(int number)
{
    heap_arm(false);
    complain("some step", "", strsignal(number));
    _exit(EXIT_FAILURE);
}

static char *capture(void (*describe)(const struct session *, FILE *), const struct session *session)
{
    char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);

    describe(session, out);
    fclose(out);
    return text;
}

static struct outcome take(const struct step *step, struct session *session)
{
    heap_arm(true);
    berth_status status = step_take(step, session);
    heap_arm(false);
    return (struct outcome){
        status, status == BERTH_OK ? capture(session_describe, session) : strdup(session->error.message),
        NULL};
}

static void prepare(enum part part, struct session *session)
{
    world_reset();
    for (int i = 0; i < step_count[part]; i++) {
        if (step_take(&steps[part][i], session) != BERTH_OK) {
            fprintf(stderr, "%s: %s\n", steps[part][i].words[0], session->error.message);
            exit(EXIT_FAILURE);
        }
    }
}

static struct session begin(long number, bool lasting)
{
    heap_plan(number, lasting);
    return (struct session){.config = shared.config, .machine = shared.machine};
}

/* Returns how many allocations the steps make. */
static long run_without_fault(void)
{
    struct session session = begin(0, false);

    prepare(SETUP, &session);
    for (int i = 0; i <= step_count[FAULTY]; i++) {
        free(expected[i].results);
        free(expected[i].ledger);
        expected[i] = i ? take(&steps[FAULTY][i - 1], &session) : (struct outcome){0};
        expected[i].ledger = capture(session_describe_ledger, &session);
    }
    session_end(&session, &shared);
    return heap_count();
}

/* Cuts `found` down to where it first differs. */
static const char *difference(char *found, const char *wanted)
{
    size_t same = 0;

    while (found[same] && found[same] == wanted[same])
        same++;
    found[same + strcspn(found + same, "\n")] = '\0';
    while (same && found[same - 1] != '\n' && strlen(found + same) < 200)
        same--;
    return found + same;
}

static bool tells_of_memory(struct outcome outcome)
{
    return outcome.status == BERTH_NO_MEMORY
               ? *outcome.results
               : outcome.status == BERTH_FAILED && strstr(outcome.results, strerror(ENOMEM));
}

/* Returns whether the step gave what it gives with no fault. */
static bool judge_step(int index, struct session *session)
{
    const struct step *step = &steps[FAULTY][index];
    const struct outcome *wanted = &expected[index + 1];
    struct outcome found = take(step, session);
    bool same = found.status == wanted->status && strcmp(found.results, wanted->results) == 0;

    if (!same && !tells_of_memory(found))
        complain(step->words[0], found.status == BERTH_OK ? "another result: " : "another error: ",
                 difference(found.results, wanted->results));
    free(found.results);
    return same;
}

static bool has_line(const char *text, const char *line)
{
    for (const char *found = text; (found = strstr(found, line)); found++)
        if ((found == text || found[-1] == '\n') && found[strlen(line)] == '\n')
            return true;
    return false;
}

/* After `done` good steps. One that failed has left each report as it was, or as it should be. */
static void judge_ledger(int done, const struct session *session)
{
    char *found = capture(session_describe_ledger, session);

    for (char *rest = found, *line; (line = strsep(&rest, "\n"));)
        if (*line && !has_line(expected[done].ledger, line) &&
            !has_line(expected[MIN(done + 1, step_count[FAULTY])].ledger, line))
            complain("the end", "another ledger: ", line);
    free(found);
}

static int count_descriptors(void)
{
    int count = 0;

    for (int descriptor = 0; descriptor < 16; descriptor++)
        count += fcntl(descriptor, F_GETFD) >= 0;
    return count;
}

static void run_with_fault(void)
{
    struct session session = begin(progress->number, progress->lasting);
    int descriptors = count_descriptors();
    int64_t in_use = heap_in_use();
    long wrong = progress->wrong;
    int done = 0;

    alarm(RUN_SECONDS);
    prepare(SETUP, &session);
    while (done < step_count[FAULTY] && judge_step(done, &session))
        done++;
    progress->injected += heap_count() >= progress->number;
    if (wrong == progress->wrong)
        judge_ledger(done, &session);
    session_end(&session, &shared);
    if (wrong == progress->wrong && (heap_in_use() > in_use || count_descriptors() > descriptors))
        complain("the end", "a leak", "");
}

static void advance(long stride)
{
    progress->number += progress->lasting ? stride : 0;
    progress->lasting = !progress->lasting;
}

/* In a child, so that the walk goes on after a crash. */
static void walk(long stride, long last)
{
    for (int status; progress->number <= last; advance(stride)) {
        fflush(stdout);
        if (fork() == 0) {
            /* What the report calls is not safe in a handler, but the run is lost by then. */
            const struct sigaction reporting = {.sa_handler = report_crash};

            sigaction(SIGSEGV, &reporting, NULL);
            sigaction(SIGABRT, &reporting, NULL);
            sigaction(SIGALRM, &reporting, NULL);
            for (; progress->number <= last; advance(stride))
                run_with_fault();
            _exit(EXIT_SUCCESS);
        }
        progress->wrong += wait(&status) < 0 || status != 0;
    }
}

static bool arenas_can_fail(void)
{
    struct arena arena = {0};

    heap_plan(2, false);
    heap_arm(true);
    bool can_fail = arena_new(&arena, int) && !arena_new(&arena, int);
    heap_arm(false);
    arena_free(&arena);
    return can_fail;
}

static bool read_scenario(char **words)
{
    enum part part = SHARED;

    for (; *words; words++)
        if (strcmp(*words, "--") == 0
                ? ++part == PARTS
                : step_count[part] == MAX_STEPS || !step_parse(*words, &steps[part][step_count[part]++]))
            return false;
    return part == FAULTY;
}

int main(int argc, char **argv)
{
    heap_init();
    progress = mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (argc < 4 || !read_scenario(argv + 3) || progress == MAP_FAILED || !arenas_can_fail())
        return fputs("a bad scenario, or arenas that pool their allocations\n", stderr), EXIT_FAILURE;
    prepare(SHARED, &shared);
    /* The first run fills the caches of the C library, SQLite and berth. */
    run_without_fault();
    long allocations = run_without_fault();
    for (int i = 1; i <= step_count[FAULTY]; i++)
        if (expected[i].status != BERTH_OK)
            printf("refused: %s\n", expected[i].results);
    progress->number = (strtol(argv[1], NULL, 10) - 1) % MAX(allocations, 1) + 1;
    walk(MAX(strtol(argv[2], NULL, 10), 1), allocations);
    printf("%ld allocations, %ld faults\n", allocations, progress->injected);
    session_end(&shared, &(struct session){0});
    return progress->wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
