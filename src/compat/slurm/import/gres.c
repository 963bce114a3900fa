/* Slurm's generic resources, as slurm.conf and sinfo list them. */
#include <ctype.h>
#include <string.h>

#include "compat/batch/import/import.h"
#include "compat/slurm/numbering.h"
#include "util/word.h"

/* More than this is an amount of something, such as bandwidth. */
enum { MAX_GRES = 1024 };

/* The sockets of "(S:0,2)" do not say which device is on which. */
static void drop_sockets(char *list)
{
    bool inside = false;
    char *to = list;

    for (const char *from = list; *from; from++) {
        inside |= *from == '(';
        if (!inside)
            *to++ = *from;
        inside &= *from != ')';
    }
    *to = '\0';
}

static berth_status add_entry(struct site *site, const char *list, char *type, struct site_host *host)
{
    const char *kind = strsep(&type, ":");
    char *last = type && strrchr(type, ':') ? strrchr(type, ':') + 1 : type;
    bool counted = last && isdigit((unsigned char)*last);
    int count = 1;

    /* These stand for devices that are counted already. */
    if (strncmp(kind, LOCAL_GRES, strlen(LOCAL_GRES)) == 0 || word_is(kind, "(null)"))
        return BERTH_OK;
    if (counted && (site_read_number(site, "Gres", last, 0, &count) != BERTH_OK || count > MAX_GRES)) {
        site_warn(site,
                  arena_printf(&site->arena, "the Gres %s is an amount, not devices, and is left out", kind));
        return BERTH_OK;
    }
    if (!word_is_name(kind))
        return site_fail(site, "Gres: expected KIND[:TYPE][:COUNT], found \"%s\"", list);
    bool typed = type && !(counted && last == type) && !word_is(strsep(&(char *){type}, ":"), "no_consume");
    if (typed && !word_is_name(type))
        return site_fail(site, "Gres: expected KIND[:TYPE][:COUNT], found \"%s\"", list);
    return site_add_devices(site, host->devices, kind, typed ? type : NULL, count, NULL);
}

berth_status slurm_read_gres(struct site *site, const char *list, struct site_host *host)
{
    char *rest = arena_string(&site->arena, list);

    host->devices = site_new_list(site);
    if (rest)
        drop_sockets(rest);
    while (rest && *rest) {
        TRY(site_count_items(site, 1));
        TRY(add_entry(site, list, strsep(&rest, ","), host));
    }
    return BERTH_OK;
}
