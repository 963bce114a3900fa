#include "model/alloc/grant.h"

void grant_free(struct grant *grant)
{
    placement_free(&grant->placement);
    *grant = (struct grant){.placement = grant->placement};
}

static struct strings copy_strings(struct arena *arena, const struct strings *strings)
{
    struct strings copy = {0};

    for (int i = 0; i < strings->count; i++)
        strings_add(arena, &copy, strings->item[i]);
    return copy;
}

bool grant_copy(struct grant *copy, const struct grant *grant)
{
    const char **strings[] = {&copy->name,    &copy->token,        &copy->boot,           &copy->request,
                              &copy->command, &copy->enforcement,  &copy->cgroup,         &copy->processes,
                              &copy->keeper,  &copy->holder,       &copy->joined,         &copy->parent,
                              &copy->step_of, &copy->housekeeping, &copy->power.governor, &copy->previous,
                              &copy->mover};
    struct arena *arena = &copy->placement.arena;

    *copy = *grant;
    placement_copy(&copy->placement, &grant->placement);
    for (size_t i = 0; i < LENGTH(strings); i++)
        *strings[i] = arena_string(arena, *strings[i]);
    copy->caveats = copy_strings(arena, &grant->caveats);
    copy->visible_devices = copy_strings(arena, &grant->visible_devices);
    copy->problems = copy_strings(arena, &grant->problems);
    return !arena->failed;
}

bool grant_set_placement(struct grant *grant, const struct placement *placement)
{
    struct placement *own = &grant->placement;
    int count = own->task_count;

    own->task_count = 0;
    own->notes = (struct strings){0};
    own->optimal = true;
    own->has_tasks = placement->has_tasks;
    own->whole_host = placement->whole_host;
    bool copied = placement_append(own, placement);
    if (!own->task_count)
        own->task_count = count;
    return copied;
}

const char *grant_kind_name(berth_grant_kind kind)
{
    static const char *const names[] = {[BERTH_GRANT_NONE] = "plan",
                                        [BERTH_GRANT_NAMED] = "named",
                                        [BERTH_GRANT_JOB] = "job",
                                        [BERTH_GRANT_POD] = "pod",
                                        [BERTH_GRANT_SLURM] = "slurm"};

    return names[kind];
}

void grant_set_visible_devices(struct grant *grant, const struct task_alloc *part)
{
    for (int i = 0; part && grant->filters_devices && i < part->device_count; i++)
        strings_add(&grant->placement.arena, &grant->visible_devices,
                    part->devices[i].pci ? part->devices[i].pci : part->devices[i].name);
}

static const char *const outcome_names[] = {
    [OUTCOME_UNKNOWN] = "unknown",     [OUTCOME_LOST] = "lost",
    [OUTCOME_COMPLETED] = "completed", [OUTCOME_FAILED] = "failed",
    [OUTCOME_TIMEOUT] = "timeout",     [OUTCOME_OUT_OF_MEMORY] = "out-of-memory",
    [OUTCOME_CANCELLED] = "cancelled", NULL};

const char *outcome_name(enum outcome outcome)
{
    return outcome_names[outcome];
}

enum outcome outcome_named(const char *name)
{
    return name ? (enum outcome)MAX(word_index(name, outcome_names), 0) : OUTCOME_UNKNOWN;
}

struct idset grant_quiet_cpus(const struct grant *grant)
{
    struct idset cpus = grant->isolated ? placement_held_cpus(&grant->placement) : (struct idset){0};
    struct idset housekeeping;

    if (grant->housekeeping && idset_parse(grant->housekeeping, &housekeeping))
        idset_subtract(&cpus, &housekeeping);
    return cpus;
}
