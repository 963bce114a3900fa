/* The names that --format takes. */
#include <stdio.h>
#include <strings.h>

#include "programs/berth/cli.h"

static const struct format {
    const char *name;
    berth_format format;
    unsigned needs;
} formats[] = {
    {"text", BERTH_FORMAT_TEXT, 0},
    {"json", BERTH_FORMAT_JSON, 0},
    {"env", BERTH_FORMAT_ENV, FORMATS_FOR_TOOLS},
    {"numactl", BERTH_FORMAT_NUMACTL, FORMATS_FOR_TOOLS},
    {"docker", BERTH_FORMAT_DOCKER, FORMATS_FOR_TOOLS},
    {"dpdk", BERTH_FORMAT_DPDK, FORMATS_FOR_TOOLS},
    {"rankfile", BERTH_FORMAT_RANKFILE, FORMATS_FOR_TOOLS},
    {"systemd", BERTH_FORMAT_SYSTEMD, FORMATS_FOR_TOOLS},
    {"svg", BERTH_FORMAT_SVG, FORMAT_SVG},
    {"html", BERTH_FORMAT_HTML, FORMAT_HTML},
};

enum { FORMATS = sizeof formats / sizeof formats[0] };

static bool offers(const struct command *command, const struct format *format)
{
    return (command->formats & format->needs) == format->needs;
}

/* NULL ends them. */
static void find_names(const struct command *command, const char *names[static FORMATS + 1])
{
    for (const struct format *format = formats; format < formats + FORMATS; format++)
        if (offers(command, format))
            *names++ = format->name;
    *names = NULL;
}

struct format_list list_formats(const struct command *command)
{
    const char *names[FORMATS + 1];
    struct format_list list = {""};
    size_t used = 0;

    find_names(command, names);
    for (size_t i = 0; names[i] && used < sizeof list.text; i++)
        used += (size_t)snprintf(list.text + used, sizeof list.text - used, "%s%s",
                                 !i             ? ""
                                 : names[i + 1] ? ", "
                                                : " or ",
                                 names[i]);
    return list;
}

berth_status set_format(struct invocation *invocation, const char *name)
{
    const char *names[FORMATS + 1];

    for (const struct format *format = formats; format < formats + FORMATS; format++) {
        if (strcasecmp(name, format->name) != 0 || !offers(invocation->command, format))
            continue;
        if (invocation->format != BERTH_FORMAT_TEXT && invocation->format != format->format)
            return reject(invocation, "--json and --format ask for two formats; expected one");
        invocation->format = format->format;
        return BERTH_OK;
    }
    find_names(invocation->command, names);
    const char *nearest = berth_suggest(name, names);
    if (nearest)
        return reject(invocation, "--format: found \"%s\"; did you mean \"%s\"?", name, nearest);
    return reject(invocation, "--format: found \"%s\"; expected %s", name,
                  list_formats(invocation->command).text);
}

bool wants_picture(const struct invocation *invocation)
{
    return invocation->format == BERTH_FORMAT_SVG || invocation->format == BERTH_FORMAT_HTML;
}
