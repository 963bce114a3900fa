/* What a batch site has: scripts, JSDL, options, the files that list its hosts, and workloads. */
#include <string.h>

#include "fuzz.h"

static bool translate(berth_dialect dialect, const char *const *options, const char *path)
{
    berth_request request = {0};
    berth_error error;
    bool read = taken(berth_request_translate(&request, dialect, options, path, &error), &error);

    if (read) {
        check_request(&request, fixture_host);
        check_request(&request, fixture_cluster);
    }
    arena_free(&request.arena);
    return read;
}

bool fuzz_script(char *input, size_t length)
{
    (void)input, (void)length;
    return translate(BERTH_DIALECT_NONE, NULL, INPUT_FILE);
}

/* qsub or sbatch, then a word on each line. The file job.sh, if there is one, is the script. */
bool fuzz_options(char *input, size_t length)
{
    const char *options[32] = {NULL};
    char *words = sandbox_text(INPUT_FILE);
    char *script = sandbox_text("job.sh");
    char *rest = word_trim(words);
    berth_dialect dialect = *strsep(&rest, "\n") == 'q' ? BERTH_DIALECT_PBS : BERTH_DIALECT_SLURM;

    (void)input, (void)length;
    for (size_t i = 0; rest && i < LENGTH(options) - 1; i++)
        options[i] = strsep(&rest, "\n");
    bool read = translate(dialect, options, script ? "job.sh" : NULL);
    free(script);
    free(words);
    return read;
}

/* What is imported has to load, unless it is only the groups of a lone mom.layout. */
bool fuzz_import(char *input, size_t length)
{
    char *layout = sandbox_text("--layout");
    const char *layouts[] = {layout ? word_trim(layout) : NULL, NULL};
    berth_machine *cluster = NULL;
    berth_error error;
    char *warnings;
    char *text;

    (void)input, (void)length;
    bool read = taken(berth_import(INPUT_FILE, layouts, &text, &warnings, &error), &error);
    if (read && strncmp(text, "hosts:", strlen("hosts:")) == 0) {
        expect(!strchr(warnings, '\033') && !strchr(text, '\033'), text);
        sandbox_offer(text, strlen(text));
        expect_ok(berth_machine_load(INPUT_FILE, NULL, fixture_config, &cluster, &error), &error);
        check_machine(cluster);
    }
    berth_machine_free(cluster);
    free(warnings);
    free(text);
    free(layout);
    return read;
}

/* The input's length picks among the settings, so that all are tried. */
static bool simulate(const char *kind, size_t length)
{
    static const berth_format formats[] = {BERTH_FORMAT_TEXT, BERTH_FORMAT_JSON, BERTH_FORMAT_HTML};
    const char *const settings[][2] = {
        {kind, INPUT_FILE},
        {"jobs", "8"},
        {"queue", length & 1 ? "fifo" : "none"},
        {"compare", length & 2 ? "own" : "models"},
        {length & 4 ? "load" : "seed", length & 4 ? "90%" : "1"},
    };
    berth_simulation *simulation = berth_simulation_new();
    berth_request flags = {0};
    berth_error error;
    char *text;

    for (size_t i = 0; i < LENGTH(settings); i++)
        expect_ok(berth_simulation_set(simulation, settings[i][0], settings[i][1], &error), &error);
    bool ran = taken(berth_simulation_run(simulation, length & 8 ? fixture_cluster : fixture_host, &flags,
                                          formats[length % LENGTH(formats)], &text, &error),
                     &error);
    expect(!ran || (!strstr(text, "nan") && !strstr(text, " inf ")), text);
    free(text);
    berth_simulation_free(simulation);
    return ran;
}

bool fuzz_trace(char *input, size_t length)
{
    (void)input;
    return simulate("trace", length);
}

bool fuzz_mix(char *input, size_t length)
{
    (void)input;
    return simulate("mix", length);
}
