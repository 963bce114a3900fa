#include "host/irq/records.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/doc/json.h"
#include "util/file.h"

#define RECORDS RECORDS_FOLDER "/interrupts.json"
#define NEW_RECORDS RECORDS ".new"

berth_status interrupt_records_load(json_t **records, berth_error *error)
{
    enum { MAX_SIZE = 1 << 30 };
    CLEANUP(closep) int descriptor = open(RECORDS, O_RDONLY | O_CLOEXEC);
    CLEANUP(strbuf_free) struct strbuf content = {0};
    berth_error why;

    *records = NULL;
    if (descriptor < 0)
        return errno == ENOENT ? BERTH_OK : fail_errno(error, BERTH_FAILED, "cannot read " RECORDS);
    berth_status status = file_drain(descriptor, &content, MAX_SIZE)
                              ? json_read(strbuf_string(&content), content.length, records, &why)
                              : fail_errno(&why, BERTH_FAILED, "the read failed");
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

bool records_make_folder(void)
{
    /* Whatever the umask. */
    return mkdir(RECORDS_FOLDER, 0755) == 0 ? chmod(RECORDS_FOLDER, 0755) == 0 : errno == EEXIST;
}

berth_status interrupt_records_save(const struct interrupts *all, berth_error *error)
{
    CLEANUP(strbuf_free) struct strbuf content = {0};

    if (!any_displaced(all)) {
        unlink(NEW_RECORDS);
        return unlink(RECORDS) == 0 || errno == ENOENT
                   ? BERTH_OK
                   : fail_errno(error, BERTH_FAILED, "cannot remove " RECORDS);
    }
    strbuf_add_json(&content, records_of(all));
    strbuf_add(&content, "\n");
    if (content.failed)
        return fail_memory(error);
    return file_replace(RECORDS, content.data) ? BERTH_OK
                                               : fail_errno(error, BERTH_FAILED, "cannot write " RECORDS);
}

bool interrupt_records_exist(void)
{
    return access(RECORDS, F_OK) == 0;
}

bool interrupt_record_recall(const json_t *record, const struct idset *current, struct idset *original)
{
    return is_as_left(record, current) && recorded(record, "original", original);
}
