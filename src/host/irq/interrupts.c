#include "host/irq/interrupts.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host/irq/irqbalance.h"
#include "host/irq/records.h"
#include "model/machine/discover/isolated.h"
#include "util/file.h"

/* Not the folder itself, which any user could lock. */
#define LOCK RECORDS_FOLDER "/interrupts.lock"

/* The CPUs that the Kubernetes agent has asked for. Those of jobs show in their cgroups. */
#define POD_CPUS RECORDS_FOLDER "/isolated-pods"

static bool read_cpu_list(const char *path, struct idset *cpus)
{
    char line[MAX_ID_LIST];

    *cpus = (struct idset){0};
    return file_read_line(line, sizeof line, "%s", path) && idset_parse(line, cpus);
}

/* What the kernel gives a new interrupt: the online CPUs of the default, on its node if there are any. */
static struct idset inherited(const struct interrupt *interrupt, struct idset cpus,
                              const struct idset *online)
{
    char node[16] = "";
    char path[64];
    struct idset near;

    idset_intersect(&cpus, online);
    file_read_line(node, sizeof node, "/proc/irq/%s/node", interrupt->name);
    snprintf(path, sizeof path, "/sys/devices/system/node/node%s/cpulist", node);
    if (read_cpu_list(path, &near) && idset_overlaps(&cpus, &near))
        idset_intersect(&cpus, &near);
    return cpus;
}

/* One that appeared while the default was displaced goes back to what it would have got otherwise. */
static void recall_new_interrupt(struct interrupt *interrupt, const struct interrupt *by_default,
                                 const struct idset *online)
{
    struct idset given = inherited(interrupt, by_default->current, online);

    if (idset_equal(&interrupt->current, &by_default->current))
        interrupt->original = by_default->original;
    else if (idset_equal(&interrupt->current, &given))
        interrupt->original = inherited(interrupt, by_default->original, online);
}

static berth_status recall_originals(struct interrupts *all, const struct idset *online, berth_error *error)
{
    json_auto_t *records = NULL;

    TRY(interrupt_records_load(&records, error));
    for (int i = 0; records && i < all->count; i++) {
        struct interrupt *interrupt = &all->item[i];
        const json_t *record = json_object_get(records, interrupt->name);
        struct idset original;

        if (!record)
            recall_new_interrupt(interrupt, &all->item[0], online);
        else if (interrupt_record_recall(record, &interrupt->current, &original) &&
                 !idset_equal(&original, &interrupt->current))
            /* The kernel takes no affinity whose CPUs have all gone offline. */
            interrupt->original = idset_overlaps(&original, online) ? original : *online;
    }
    return BERTH_OK;
}

static struct idset avoiding(const struct idset *original, const struct idset *cpus,
                             const struct idset *online)
{
    struct idset rest = *original;

    if (!idset_overlaps(original, cpus) || idset_within(online, cpus))
        return rest;
    idset_subtract(&rest, cpus);
    if (!idset_overlaps(&rest, online)) {
        rest = *online;
        idset_subtract(&rest, cpus);
    }
    return rest;
}

static berth_status move(struct interrupt *interrupt, berth_error *error)
{
    struct idset shown;

    if (idset_equal(&interrupt->wanted, &interrupt->current))
        return BERTH_OK;
    if (!interrupt_write_mask(interrupt->path, &interrupt->wanted)) {
        interrupt->refused = errno == EIO || errno == EPERM;
        if (!interrupt->refused && errno != ENOENT)
            return fail_errno(error, BERTH_FAILED, "cannot set %s to %s", interrupt->path,
                              idset_named("CPU", &interrupt->wanted).text);
        interrupt->original = interrupt->current;
        return BERTH_OK;
    }
    interrupt->current = interrupt_read_mask(interrupt->path, &shown) ? shown : interrupt->wanted;
    if (!idset_within(&interrupt->current, &interrupt->wanted))
        return fail(error, BERTH_FAILED, "%s did not take: it is %s, not %s", interrupt->path,
                    idset_shortstr(&interrupt->current).text, idset_shortstr(&interrupt->wanted).text);
    return BERTH_OK;
}

static berth_status reconcile(struct interrupts *all, const struct idset *cpus, berth_error *error)
{
    berth_status status = BERTH_OK;
    struct idset online;

    if (!all->count || !read_cpu_list("/sys/devices/system/cpu/online", &online))
        return fail(error, BERTH_FAILED, "the kernel does not show which CPUs take interrupts");
    irqbalance_ban(cpus);
    TRY(recall_originals(all, &online, error));
    for (int i = 0; i < all->count; i++)
        all->item[i].wanted = avoiding(&all->item[i].original, cpus, &online);
    TRY(interrupt_records_save(all, error));
    for (int i = 0; i < all->count; i++) {
        if (move(&all->item[i], error) != BERTH_OK)
            status = BERTH_FAILED;
        all->item[i].wanted = all->item[i].current;
    }
    TRY(interrupt_records_save(all, error));
    return status;
}

static bool has_work(struct idset *cpus)
{
    read_cpu_list(POD_CPUS, cpus);
    isolated_cpus_find(cpus);
    return !idset_is_empty(cpus) || interrupt_records_exist() || irqbalance_has_ban();
}

static berth_status take_turn(int lock, berth_error *error)
{
    CLEANUP(arena_free) struct arena arena = {0};
    struct idset cpus;

    while (flock(lock, LOCK_EX) != 0)
        if (errno != EINTR)
            return fail_errno(error, BERTH_FAILED, "cannot lock " LOCK);
    if (!has_work(&cpus))
        return BERTH_OK;
    struct interrupts all = interrupts_list(&arena);
    return arena.failed ? fail_memory(error) : reconcile(&all, &cpus, error);
}

berth_status interrupts_steer(berth_error *error)
{
    struct idset cpus;

    /* Once there is a lock, its holder may be about to apply a set that is older than this caller's. */
    if (access(LOCK, W_OK) != 0 && !has_work(&cpus))
        return BERTH_OK;
    if (!records_make_folder())
        return fail_errno(error, BERTH_FAILED, "cannot move interrupts: cannot make " RECORDS_FOLDER);
    CLEANUP(closep) int lock = open(LOCK, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (lock < 0)
        return fail_errno(error, BERTH_FAILED, "cannot move interrupts: cannot open " LOCK);
    return take_turn(lock, error);
}

berth_status interrupts_steer_for_pods(const struct idset *cpus, berth_error *error)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const char *list = idset_string(&arena, cpus);

    if (!list)
        return fail_memory(error);
    /* A host that never had an isolated pod is left alone. */
    if (!*list && unlink(POD_CPUS) != 0 && !interrupt_records_exist())
        return BERTH_OK;
    if (*list && (!records_make_folder() || !file_replace(POD_CPUS, list)))
        return fail_errno(error, BERTH_FAILED, "cannot move interrupts: cannot write " POD_CPUS);
    return interrupts_steer(error);
}

void interrupts_find_on(const struct idset *cpus, struct arena *arena, struct strings *numbers)
{
    CLEANUP(arena_free) struct arena scratch = {0};
    struct interrupts all = interrupts_list(&scratch);
    berth_error ignored;
    json_auto_t *records = NULL;

    interrupt_records_load(&records, &ignored);
    for (int i = 1; i < all.count && !scratch.failed; i++)
        if (idset_overlaps(&all.item[i].current, cpus) &&
            !json_object_get(json_object_get(records, all.item[i].name), "refused"))
            strings_add(arena, numbers, all.item[i].name);
    arena->failed |= scratch.failed;
}
