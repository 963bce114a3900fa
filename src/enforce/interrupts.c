/*
 * While any interrupt is displaced, a file records each one's original affinity and what berth left it at.
 * Before the kernel is written it also records what berth is about to set, so that the next call knows either
 * value as berth's own, wherever this one was killed.
 */
#include "enforce/interrupts.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/folder.h"
#include "base/json.h"
#include "base/json_read.h"
#include "base/numbers.h"
#include "base/range.h"

#define FOLDER "/run/berth"
#define RECORDS FOLDER "/interrupts.json"
#define NEW_RECORDS RECORDS ".new"
/* Not the folder itself, which any user could lock. */
#define LOCK FOLDER "/interrupts.lock"

/* The kernel's masks are groups of 32 bits in hexadecimal, with commas. The default has no other format. */
enum { GROUP_BITS = 32, LONGEST_MASK = MAX_IDS / GROUP_BITS * 9 + 1 };

struct interrupt {
    const char *name; /* its number, or "default" */
    const char *path;
    struct idset original, current, wanted;
    bool refused;
};

struct interrupts {
    struct interrupt *item; /* the default is first */
    int count;
};

static bool read_mask(const char *path, struct idset *cpus)
{
    char line[LONGEST_MASK];
    int group = 0;

    *cpus = (struct idset){0};
    if (!file_read_line(line, sizeof line, "%s", path))
        return false;
    for (char *comma = line; comma && group < MAX_IDS / GROUP_BITS; group++) {
        comma = strrchr(line, ',');
        cpus->word[group / 2] |= (uint64_t)strtoul(comma ? comma + 1 : line, NULL, 16)
                                 << group % 2 * GROUP_BITS;
        if (comma)
            *comma = '\0';
    }
    return true;
}

/* False with errno. */
static bool write_mask(const char *path, const struct idset *cpus)
{
    char line[LONGEST_MASK];
    size_t length = 0;

    for (int group = MAX_IDS / GROUP_BITS - 1; group >= 0; group--) {
        uint32_t bits = (uint32_t)(cpus->word[group / 2] >> group % 2 * GROUP_BITS);

        if (bits || length)
            length += (size_t)snprintf(line + length, sizeof line - length,
                                       length ? ",%08" PRIx32 : "%" PRIx32, bits);
    }
    int descriptor = open(path, O_WRONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    bool written = write(descriptor, line, length) >= 0;
    int reason = errno;
    close(descriptor);
    errno = reason;
    return written;
}

/* Recent kernels show the file of an unmovable interrupt as read-only. Older ones only refuse the write. */
static void add_if_movable(struct arena *arena, struct interrupts *all, const char *name, const char *path)
{
    struct idset current;
    struct stat file;

    if (!path || stat(path, &file) != 0 || !(file.st_mode & S_IWUSR) || !read_mask(path, &current))
        return;
    struct interrupt *items = arena_grow(arena, all->item, all->count, sizeof *items);
    if (!items)
        return;
    all->item = items;
    items[all->count++] =
        (struct interrupt){arena_string(arena, name), path, current, current, current, false};
}

/* None on a kernel that has no affinities. */
static struct interrupts list_interrupts(struct arena *arena)
{
    struct interrupts all = {0};
    int64_t number;

    add_if_movable(arena, &all, "default", "/proc/irq/default_smp_affinity");
    struct folder folder = folder_open(all.count ? "/proc/irq" : NULL);
    if (folder.descriptor < 0)
        return (struct interrupts){0};
    while (folder_next_id(&folder, &number))
        add_if_movable(arena, &all, number_text(number).text,
                       arena_printf(arena, "/proc/irq/%" PRId64 "/smp_affinity", number));
    return all;
}

/* ---- The records ---- */

/* NULL if there are none. */
static berth_status load_records(json_t **records, berth_error *error)
{
    enum { LARGEST = 1 << 30 };
    int descriptor = open(RECORDS, O_RDONLY | O_CLOEXEC);
    struct text content = {0};
    berth_error why;

    *records = NULL;
    if (descriptor < 0)
        return errno == ENOENT ? BERTH_OK : fail_errno(error, BERTH_FAILED, "cannot read " RECORDS);
    berth_status status = file_drain(descriptor, &content, LARGEST)
                              ? json_read(text_string(&content), content.length, records, &why)
                              : fail_errno(&why, BERTH_FAILED, "the read failed");
    close(descriptor);
    text_free(&content);
    return status == BERTH_OK ? BERTH_OK
                              : fail(error, BERTH_FAILED, "cannot read " RECORDS ": %s", why.message);
}

static bool recorded(const json_t *record, const char *key, struct idset *cpus)
{
    const char *list = json_string_value(json_object_get(record, key));

    *cpus = (struct idset){0};
    return list && idset_parse(list, cpus);
}

static bool is_as_left(const json_t *record, const struct idset *current)
{
    struct idset left;

    return (recorded(record, "current", &left) && idset_equal(&left, current)) ||
           (recorded(record, "wanted", &left) && idset_equal(&left, current));
}

/* Those that are not displaced are recorded too, which tells them from interrupts that appear later. */
static json_t *records_of(const struct interrupts *all)
{
    json_t *records = json_object();

    for (int i = 0; i < all->count; i++) {
        const struct interrupt *interrupt = &all->item[i];
        json_t *record = json_object();

        json_put(&record, "original", json_id_list(&interrupt->original));
        json_put(&record, "current", json_id_list(&interrupt->current));
        if (!idset_equal(&interrupt->wanted, &interrupt->current))
            json_put(&record, "wanted", json_id_list(&interrupt->wanted));
        if (interrupt->refused)
            json_put(&record, "refused", json_true());
        json_put(&records, interrupt->name, record);
    }
    return records;
}

static bool any_displaced(const struct interrupts *all)
{
    for (const struct interrupt *one = all->item; one < all->item + all->count; one++)
        if (!idset_equal(&one->current, &one->original) || !idset_equal(&one->wanted, &one->original))
            return true;
    return false;
}

/* There is no sync, since affinities do not outlast a reboot either. */
static berth_status replace_records(const struct text *content, berth_error *error)
{
    FILE *file = fopen(NEW_RECORDS, "we");
    bool written = file && fchmod(fileno(file), 0644) == 0 && fputs(text_string(content), file) != EOF;

    if (!file || fclose(file) != 0 || !written || rename(NEW_RECORDS, RECORDS) != 0)
        return fail_errno(error, BERTH_FAILED, "cannot write " RECORDS);
    return BERTH_OK;
}

static berth_status save_records(const struct interrupts *all, berth_error *error)
{
    struct text content = {0};

    if (!any_displaced(all)) {
        unlink(NEW_RECORDS);
        return unlink(RECORDS) == 0 || errno == ENOENT
                   ? BERTH_OK
                   : fail_errno(error, BERTH_FAILED, "cannot remove " RECORDS);
    }
    text_add_json(&content, records_of(all));
    text_add(&content, "\n");
    berth_status status = content.failed ? fail_memory(error) : replace_records(&content, error);
    text_free(&content);
    return status;
}

/* ---- Moving ---- */

static bool read_cpu_list(const char *path, struct idset *cpus)
{
    char line[LONGEST_ID_LIST];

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
static void recall_newcomer(struct interrupt *interrupt, const struct interrupt *by_default,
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
    json_t *records;

    TRY(load_records(&records, error));
    for (int i = 0; records && i < all->count; i++) {
        struct interrupt *interrupt = &all->item[i];
        const json_t *record = json_object_get(records, interrupt->name);
        struct idset original;

        if (!record)
            recall_newcomer(interrupt, &all->item[0], online);
        else if (is_as_left(record, &interrupt->current) && recorded(record, "original", &original) &&
                 !idset_equal(&original, &interrupt->current))
            /* The kernel takes no affinity whose CPUs have all gone offline. */
            interrupt->original = idset_overlaps(&original, online) ? original : *online;
    }
    json_decref(records);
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
    if (!write_mask(interrupt->path, &interrupt->wanted)) {
        interrupt->refused = errno == EIO || errno == EPERM;
        if (!interrupt->refused && errno != ENOENT)
            return fail_errno(error, BERTH_FAILED, "cannot set %s to %s", interrupt->path,
                              idset_named("CPU", &interrupt->wanted).text);
        interrupt->original = interrupt->current;
        return BERTH_OK;
    }
    interrupt->current = read_mask(interrupt->path, &shown) ? shown : interrupt->wanted;
    if (!idset_within(&interrupt->current, &interrupt->wanted))
        return fail(error, BERTH_FAILED, "%s did not take: it is %s, not %s", interrupt->path,
                    idset_phrase(&interrupt->current).text, idset_phrase(&interrupt->wanted).text);
    return BERTH_OK;
}

static berth_status reconcile(struct interrupts *all, const struct idset *cpus, berth_error *error)
{
    berth_status status = BERTH_OK;
    struct idset online;

    if (!all->count || !read_cpu_list("/sys/devices/system/cpu/online", &online))
        return fail(error, BERTH_FAILED, "the kernel does not show which CPUs take interrupts");
    TRY(recall_originals(all, &online, error));
    for (int i = 0; i < all->count; i++)
        all->item[i].wanted = avoiding(&all->item[i].original, cpus, &online);
    TRY(save_records(all, error));
    for (int i = 0; i < all->count; i++) {
        if (move(&all->item[i], error) != BERTH_OK)
            status = BERTH_FAILED;
        all->item[i].wanted = all->item[i].current;
    }
    TRY(save_records(all, error));
    return status;
}

/* Either one may be NULL. */
struct source {
    const struct idset *cpus;
    void (*find)(struct idset *cpus);
};

static bool has_work(struct source source, struct idset *cpus)
{
    *cpus = source.cpus ? *source.cpus : (struct idset){0};
    if (source.find)
        source.find(cpus);
    return !idset_is_empty(cpus) || access(RECORDS, F_OK) == 0;
}

static berth_status take_turn(int lock, struct source source, berth_error *error)
{
    struct arena arena = {0};
    struct idset cpus;

    while (flock(lock, LOCK_EX) != 0)
        if (errno != EINTR)
            return fail_errno(error, BERTH_FAILED, "cannot lock " LOCK);
    if (!has_work(source, &cpus))
        return BERTH_OK;
    struct interrupts all = list_interrupts(&arena);
    berth_status status = arena.failed ? fail_memory(error) : reconcile(&all, &cpus, error);
    arena_free(&arena);
    return status;
}

static berth_status keep_off(struct source source, berth_error *error)
{
    struct idset cpus;

    /* Once there is a lock, its holder may be about to apply a set that is older than this caller's. */
    if (access(LOCK, W_OK) != 0 && !has_work(source, &cpus))
        return BERTH_OK;
    if (mkdir(FOLDER, 0755) == 0)
        chmod(FOLDER, 0755); /* whatever the umask */
    else if (errno != EEXIST)
        return fail_errno(error, BERTH_FAILED, "cannot move interrupts: cannot make " FOLDER);
    int lock = open(LOCK, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (lock < 0)
        return fail_errno(error, BERTH_FAILED, "cannot move interrupts: cannot open " LOCK);
    berth_status status = take_turn(lock, source, error);
    close(lock);
    return status;
}

berth_status interrupts_keep_off(const struct idset *cpus, berth_error *error)
{
    return keep_off((struct source){.cpus = cpus}, error);
}

berth_status interrupts_keep_off_found(void (*find)(struct idset *cpus), berth_error *error)
{
    return keep_off((struct source){.find = find}, error);
}

void interrupts_find_on(const struct idset *cpus, struct arena *arena, struct strings *numbers)
{
    struct arena scratch = {0};
    struct interrupts all = list_interrupts(&scratch);
    berth_error ignored;
    json_t *records;

    load_records(&records, &ignored);
    for (int i = 1; i < all.count && !scratch.failed; i++)
        if (idset_overlaps(&all.item[i].current, cpus) &&
            !json_object_get(json_object_get(records, all.item[i].name), "refused"))
            strings_add(arena, numbers, all.item[i].name);
    arena->failed |= scratch.failed;
    json_decref(records);
    arena_free(&scratch);
}
