/* The hosts that a task may use, as options of sbatch. */
#include <string.h>

#include "compat/batch/convert.h"
#include "solver/cluster/host.h"
#include "util/hostlist.h"

void sbatch_add_joined(struct conversion *conversion, const char *option, const struct strings *words,
                       const char *separator)
{
    struct strbuf list = {0};

    for (int i = 0; i < words->count; i++) {
        strbuf_separate(&list, 0, separator);
        strbuf_add(&list, words->item[i]);
    }
    conversion_add_text(conversion, option, &list);
}

bool queue_is_overridden(const char *queue, const struct strings *partitions)
{
    size_t length = queue ? strcspn(queue, "@") : 0;

    return length && partitions->count &&
           (partitions->count > 1 || strncmp(*partitions->item, queue, length) != 0 ||
            (*partitions->item)[length]);
}

static bool selects_hardware(const struct host_filter *filter)
{
    for (int i = 0; i < HOST_MEASURES; i++)
        if (filter->measure[i].count)
            return true;
    return filter->arches.count || filter->names.count;
}

void sbatch_exclude(struct conversion *conversion, const struct strings *hosts)
{
    struct strbuf list = {0};

    strbuf_add_hostlist(&list, hosts);
    conversion_add_text(conversion, "--exclude", &list);
}

static void exclude_others(struct conversion *conversion, const struct task *task)
{
    const berth_machine *cluster = conversion->machine;
    struct strings others = {0};

    for (int i = 0; i < cluster->host_count; i++)
        if (!host_matches(cluster->hosts[i], conversion->spec.host, NULL) ||
            !host_matches(cluster->hosts[i], task->host, NULL))
            strings_add(&conversion->arena, &others, cluster->hosts[i]->name);
    sbatch_exclude(conversion, &others);
}

static bool names_its_one_host(const struct conversion *conversion, const struct task *task,
                               const struct host_filter *filter)
{
    struct host_filter rest = *filter;

    rest.names.count = 0;
    return filter->names.count == 1 && !strpbrk(filter->names.item[0], "*?[") && !selects_hardware(&rest) &&
           (task->copies == 1 || !conversion->spec.hosts.count);
}

void sbatch_add_hosts(struct conversion *conversion, const struct task *task)
{
    const struct host_filter *filters[] = {conversion->spec.host, task->host};
    struct strings properties = {0};
    bool by_list = false;

    for (size_t i = 0; i < LENGTH(filters); i++) {
        const struct host_filter *filter = filters[i];

        for (int j = 0; filter && j < filter->properties.count; j++)
            strings_intern(&conversion->arena, &properties, filter->properties.item[j]);
        if (filter && names_its_one_host(conversion, task, filter))
            conversion_add_option(conversion, "--nodelist=%s", filter->names.item[0]);
        else
            by_list |= filter && selects_hardware(filter);
    }
    sbatch_add_joined(conversion, "--constraint", &properties, "&");
    if (filters[0] && filters[0]->partitions.count)
        sbatch_add_joined(conversion, "--partition", &filters[0]->partitions, ",");
    else if (conversion->batch->queue)
        conversion_add_option(conversion, "--partition=%.*s", (int)strcspn(conversion->batch->queue, "@"),
                              conversion->batch->queue);
    if (filters[0] && queue_is_overridden(conversion->batch->queue, &filters[0]->partitions))
        conversion_lose(conversion, "a queue beside a partition");
    if (by_list && conversion->machine->host_count)
        exclude_others(conversion, task);
    else if (by_list)
        conversion_lose(conversion, "host-has; with a cluster as --machine, it becomes a list of hosts");
}
