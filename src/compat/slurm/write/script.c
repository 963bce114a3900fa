/* A script for sbatch. Whatever a user wrote stays one word, to sbatch and to the shell. */
#include <ctype.h>
#include <string.h>

#include "compat/batch/convert.h"
#include "compat/slurm/read/options.h"

static bool has_control(const char *word)
{
    for (; *word; word++)
        if ((unsigned char)*word < ' ' || *word == '\x7f')
            return true;
    return false;
}

/* Within sbatch's quotes of either kind, a backslash escapes. */
static void add_directive(struct strbuf *text, struct conversion *conversion, const char *option)
{
    int name = (int)strcspn(option, "=");

    if (has_control(option)) {
        conversion_lose(conversion, "%.*s, because a directive cannot hold a control character", name,
                        option);
    } else if (!strpbrk(option, " \"'\\#")) {
        strbuf_printf(text, "#SBATCH %s\n", option);
    } else {
        strbuf_printf(text, "#SBATCH %.*s=\"", name, option);
        for (const char *at = option + name + 1; *at; at++)
            strbuf_printf(text, "%s%c", strchr("\"\\", *at) ? "\\" : "", *at);
        strbuf_add(text, "\"\n");
    }
}

/* The command line's options belong to the first component, and come after the script's so that they win. */
static void add_as_written(struct strbuf *text, struct conversion *conversion)
{
    const struct words *words = &conversion->batch->options;
    int first_end = 0;

    while (first_end < words->count && words->item[first_end].line &&
           !sbatch_is_separator(words->item[first_end].text))
        first_end++;
    for (int pass = 0, line = NONE; pass < 3; pass++) {
        for (int i = 0; i < words->count; i++) {
            const struct word *word = &words->item[i];
            bool quoted = !*word->text || strpbrk(word->text, " \"'\\#");

            if (pass != (i < first_end ? 0 : word->line ? 2 : 1))
                continue;
            if (word->line != line)
                strbuf_add(text, line == NONE ? "#SBATCH" : "\n#SBATCH");
            line = word->line;
            if (has_control(word->text))
                conversion_lose(conversion, "a control character in a directive");
            strbuf_add(text, quoted ? " \"" : " ");
            for (const char *at = word->text; *at; at++)
                strbuf_printf(text, "%s%c", strchr("\"\\", *at) ? "\\" : "",
                              iscntrl((unsigned char)*at) ? '?' : *at);
            strbuf_add(text, quoted ? "\"" : "");
        }
    }
    strbuf_add(text, words->count ? "\n" : "");
}

static void add_directives(struct strbuf *text, struct conversion *conversion)
{
    const struct job_spec *spec = &conversion->spec;

    if (spec->task_count > 1)
        conversion_lose(conversion,
                        "unlike tasks in one allocation; each kind becomes part of a heterogeneous job");
    for (int i = 0; i < spec->task_count; i++) {
        conversion->options = (struct strings){0};
        if (i)
            strbuf_add(text, "#SBATCH hetjob\n");
        sbatch_add_resources(conversion, &spec->tasks[i]);
        sbatch_add_hosts(conversion, &spec->tasks[i]);
        if (!i)
            sbatch_add_running(conversion);
        for (int j = 0; j < conversion->options.count; j++)
            add_directive(text, conversion, conversion->options.item[j]);
    }
}

/* sbatch passes on the submitter's whole environment, so a bare name needs nothing. */
static void add_environment(struct strbuf *text, struct conversion *conversion, bool in_shell)
{
    const struct strings *variables = &conversion->batch->environment;

    for (int i = 0; i < variables->count; i++) {
        const char *variable = variables->item[i];
        int length = (int)variable_name_length(variable);

        if (!strchr(variable, '='))
            continue;
        if (!in_shell || !length || variable[length] != '=') {
            conversion_lose(conversion, "the variable %.*s", (int)strcspn(variable, "="), variable);
            continue;
        }
        strbuf_printf(text, "export %.*s=", length, variable);
        strbuf_add_quoted(text, variable + length + 1);
        strbuf_add(text, "\n");
    }
}

static void add_command(struct strbuf *text, const struct conversion *conversion, bool in_shell)
{
    const struct batch *batch = conversion->batch;

    if (!batch->command.count || !in_shell)
        return;
    strbuf_add(text, batch->script ? "set --" : batch->starts_ranks ? "exec srun --" : "exec");
    for (int i = 0; i < batch->command.count; i++) {
        strbuf_add(text, " ");
        strbuf_add_quoted(text, batch->command.item[i]);
    }
    strbuf_add(text, "\n");
}

static void add_body(struct strbuf *text, struct conversion *conversion, const char *script)
{
    size_t start = text->length;
    bool in_head = true;

    for (const char *line = script; *line;) {
        size_t length = strcspn(line, "\n");

        /* Further down, it may be text that the script writes. */
        in_head &= !is_command(line);
        if (!in_head || !is_directive(line))
            strbuf_printf(text, "%.*s\n", (int)length, line);
        line += length + (line[length] == '\n');
    }
    const char *body = text->failed ? "" : strbuf_string(text) + start;
    for (const char *name = strstr(body, "PBS_"); name; name = strstr(name + 1, "PBS_"))
        if (name > body && strchr("${", name[-1]))
            conversion_lose(conversion, "$%.*s, which Slurm does not set", (int)variable_name_length(name),
                            name);
}

static bool is_posix_shell(const char *interpreter)
{
    static const char *const shells[] = {"sh", "bash", "dash", "ksh", "zsh"};

    for (const char *word = interpreter; *word; word += strspn(word, "/ \t")) {
        size_t length = strcspn(word, "/ \t");

        for (size_t i = 0; i < LENGTH(shells); i++)
            if (length == strlen(shells[i]) && strncmp(word, shells[i], length) == 0)
                return true;
        word += length;
    }
    return false;
}

void strbuf_add_sbatch_script(struct strbuf *text, struct conversion *conversion)
{
    const struct batch *batch = conversion->batch;
    const char *script = batch->script ? batch->script : "";
    const char *shell = batch->shell && !has_control(batch->shell) ? batch->shell : "/bin/sh";
    /* qsub -S takes a list of PATH@HOST. */
    const char *interpreter = arena_substring(&conversion->arena, shell, strcspn(shell, "@,"));

    if (strncmp(script, "#!", 2) == 0) {
        size_t length = strcspn(script, "\n");

        interpreter = arena_substring(&conversion->arena, script + 2, length - 2);
        script += length + (script[length] == '\n');
    }
    if (!interpreter)
        return;
    bool in_shell = is_posix_shell(interpreter);
    strbuf_printf(text, "#!%s\n", interpreter);
    (conversion->as_written ? add_as_written : add_directives)(text, conversion);
    add_environment(text, conversion, in_shell);
    add_command(text, conversion, in_shell);
    if (batch->command.count && !in_shell)
        conversion_lose(conversion, "the script's arguments; give them to sbatch");
    add_body(text, conversion, script);
    if (batch->interactive || batch->blocks || batch->umask)
        conversion_lose(conversion, "%s",
                        batch->interactive ? "-I"
                        : batch->blocks    ? "-W block"
                                           : "-W umask");
    for (int i = 0; i < batch->unrunnable.count; i++)
        conversion_lose(conversion, "%s", batch->unrunnable.item[i]);
}
