#include "compat/slurm/import/lines.h"

#include <string.h>

#include "util/word.h"

enum { MAX_INCLUDE_DEPTH = 8, MAX_INCLUDES = 4096, MAX_INCLUDED_MIB = 64 };

static const char *const keys[] = {
    /* clang-format off */
    "NodeName", "PartitionName", "NodeSet", "Nodes", "Boards", "Sockets", "SocketsPerBoard", "CoresPerSocket",
    "ThreadsPerCore", "CPUs", "RealMemory", "MemSpecLimit", "CoreSpecCount", "CpuSpecList", "Features", "Gres",
    "Weight", "State", "Default", "OverSubscribe", "SelectType", "SelectTypeParameters", "DefMemPerCPU",
    "DefMemPerNode", "MaxMemPerCPU", "Name", "Type", "File", "Count", "Cores", NULL,
    /* clang-format on */
};

struct conf_reader {
    struct site *site;
    conf_line_handler *handle;
    void *context;
    int depth, includes;
    size_t included_bytes;
};

/* NONE for one that berth has no use for. */
static int find_key(const char *word)
{
    return word_is(word, "Shared")    ? OVERSUBSCRIBE
           : word_is(word, "Procs")   ? CPUS
           : word_is(word, "Feature") ? FEATURES
                                      : word_index(word, keys);
}

/* Slurm adds keys with each release, so only a near miss is worth a word. */
static void warn_of_near_miss(struct site *site, const char *key)
{
    const char *nearest = word_nearest(key, keys + BOARDS, STATE - BOARDS);

    if (nearest)
        site_warn(site, arena_printf(&site->arena, "%s is passed over; did you mean %s?", key, nearest));
}

static berth_status split_pairs(struct site *site, char *text, struct conf_line *line)
{
    while (text && *(text += strspn(text, " \t"))) {
        const char *word = text;
        char *end = text += strcspn(text, "= \t");

        text += strspn(text, " \t");
        bool has_value = *text == '=';
        *end = '\0';
        TRY(site_check_characters(site, word));
        if (!has_value)
            return site_fail(site, "expected KEY=VALUE, found \"%s\"", word);
        text += 1 + strspn(text + 1, " \t");
        bool quoted = *text == '"';
        text += quoted;
        if (quoted && !strchr(text, '"'))
            return site_fail(site, "%s: a quote is not closed", word);
        const char *value = strsep(&text, quoted ? "\"" : " \t");
        int key = find_key(word);
        TRY(site_check_characters(site, key == NONE && quoted ? NULL : value));
        TRY(site_count_items(site, 1));
        if (key != NONE)
            line->value[key] = value;
        else if (line->kind == NODE_NAME)
            warn_of_near_miss(site, word);
    }
    return BERTH_OK;
}

static berth_status read_lines(struct conf_reader *reader, char *content);

static berth_status include(struct conf_reader *reader, const char *path)
{
    struct site *site = reader->site;
    const char *source = site->source;
    const char *slash = strrchr(source, '/');
    int line = site->line;
    char *content;

    if (reader->depth == MAX_INCLUDE_DEPTH)
        return site_fail(site, "Include: more than %d files deep", MAX_INCLUDE_DEPTH);
    if (++reader->includes > MAX_INCLUDES || reader->included_bytes > (size_t)MAX_INCLUDED_MIB << 20)
        return site_fail(site, "Include: more than %d files, or %d MiB, in all", MAX_INCLUDES,
                         MAX_INCLUDED_MIB);
    if (*path != '/')
        path = arena_printf(&site->arena, "%.*s/%s", slash ? (int)(slash - source) : 1, slash ? source : ".",
                            path);
    TRY(path ? site_open(site, path, &content) : fail_memory(site->error));
    reader->included_bytes += strlen(content);
    reader->depth++;
    TRY(read_lines(reader, content));
    reader->depth--;
    site->source = source;
    site->line = line;
    return BERTH_OK;
}

static berth_status read_line(struct conf_reader *reader, char *text)
{
    struct site *site = reader->site;
    size_t length = strcspn(text, "= \t");
    char first[64] = "";

    memcpy(first, text, MIN(length, sizeof first - 1));
    TRY(site_check_characters(site, first));
    if (word_is(first, "Include"))
        return include(reader, word_trim(text + length));
    int kind = word_is(first, "AutoDetect") && strcasestr(text, " Name=") ? GRES_NAME : find_key(first);
    if (kind == NONE)
        return BERTH_OK;
    /* As in a line that an editor has wrapped, or in the output of scontrol show node. */
    if (kind > NODE_SET && kind <= OVERSUBSCRIBE)
        return site_fail(
            site, "%s belongs on the line of a node or a partition; a line that goes on ends in \\", first);
    struct conf_line line = {.kind = (enum conf_key)kind, .source = site->source, .number = site->line};
    TRY(split_pairs(site, text, &line));
    return reader->handle(reader->context, &line);
}

static berth_status read_lines(struct conf_reader *reader, char *content)
{
    char *begun = NULL; /* where the lines so far have been joined */
    char *end = NULL;

    for (char *text; (text = site_next_line(reader->site, &content));) {
        size_t length = strcspn(text, "#");

        while (length && strchr(" \t", text[length - 1]))
            length--;
        bool continues = length && text[length - 1] == '\\';
        if (!begun)
            begun = end = text;
        memmove(end, text, length - continues);
        end += length - continues;
        *end = '\0';
        if (continues && content)
            continue;
        if (end > begun)
            TRY(read_line(reader, word_trim(begun)));
        begun = NULL;
    }
    return BERTH_OK;
}

berth_status slurm_lines_read(struct site *site, char *content, conf_line_handler *handle, void *context)
{
    return read_lines(&(struct conf_reader){.site = site, .handle = handle, .context = context}, content);
}
