/* Reading what the host's other ledgers have published. Any user can put anything there. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "host/track/mark.h"
#include "ledger/peers/files.h"
#include "util/doc/json.h"
#include "util/duration.h"
#include "util/file.h"

/* So that one user cannot make everybody's commands slow. Each grant holds a CPU at least. */
enum { MAX_FILES_PER_USER = MAX_IDS, MAX_BYTES_PER_USER = 8 << 20 };

struct user_total {
    uid_t uid;
    int64_t files, bytes;
};

struct marked_process {
    int64_t pid, mark;
};

struct reader {
    berth_ledger *ledger;
    berth_snapshot *snapshot;
    bool again; /* then only new grants are read */
    struct arena arena;
    struct user_total *totals;
    int total_count;
    struct marked_process *marked; /* listed when they are first needed */
    int marked_count;
    bool has_listed, is_blind;
};

static void reader_free(struct reader *reader)
{
    arena_free(&reader->arena);
}

/* One published file. */
struct entry {
    const char *file;
    struct file_name name;
    struct stat status;
    json_t *json;
};

static const char *text_of(const struct entry *entry, const char *key)
{
    return json_string_value(json_object_get(entry->json, key));
}

static int64_t number_of(const struct entry *entry, const char *key)
{
    return MAX(json_integer_value(json_object_get(entry->json, key)), 0);
}

/* ---- Whether its job or waiter lives ---- */

static void list_marked(struct reader *reader)
{
    CLEANUP(dir_close) struct dir processes = dir_open("/proc");
    struct process process;

    reader->has_listed = true;
    for (int64_t pid; dir_next_id(&processes, &pid);) {
        int64_t mark = mark_read(pid);
        struct marked_process *grown =
            mark && process_read(pid, &process)
                ? arena_grow(&reader->arena, reader->marked, reader->marked_count, sizeof *grown)
                : NULL;

        if (grown) {
            reader->marked = grown;
            grown[reader->marked_count++] = (struct marked_process){pid, mark};
        }
    }
    reader->arena.failed |= processes.fault == ENOMEM;
    /* With the mount option hidepid, other users' processes do not show. */
    reader->is_blind = processes.fault || !process_read(1, &process);
}

/* What cannot be looked for counts as running, until its owner's ledger withdraws it. */
static bool is_running(struct reader *reader, const struct entry *entry)
{
    const char *holder = text_of(entry, "holder");
    uid_t owner = entry->status.st_uid;
    int64_t mark = mark_of_token(entry->name.token);

    if (ledger_has_rebooted(reader->ledger, text_of(entry, "boot")) && holder)
        return false;
    if ((holder && !pidref_list_is_readable(holder)) || pidref_list_first_alive(holder) ||
        pidref_list_first_alive(text_of(entry, "processes")))
        return true;
    if (!reader->has_listed)
        list_marked(reader);
    for (int i = 0; i < reader->marked_count; i++)
        if (reader->marked[i].mark == mark && process_may_be_of(reader->marked[i].pid, owner))
            return true;
    return reader->is_blind && owner != geteuid();
}

/* Only of the caller's own: another user's path may be hidden, or on a file system that hangs. */
static bool has_lost_its_ledger(const struct entry *entry)
{
    const char *folder = text_of(entry, "ledger");

    return entry->status.st_uid == geteuid() && folder && access(folder, F_OK) != 0 && errno == ENOENT;
}

/* ---- Its content ---- */

static berth_status add_grant(struct reader *reader, const struct entry *entry, berth_error *error)
{
    const berth_machine *machine = reader->ledger->machine;
    const json_t *answer = json_object_get(entry->json, "answer");
    const char *host = json_string_value(json_object_get(answer, "host"));
    bool is_job = json_is_true(json_object_get(entry->json, "job"));
    CLEANUP(grant_free) struct grant read = {0};

    /* Hosts without disks may share the folder. */
    if (!host ||
        (strcmp(host, machine->name) != 0 && ledger_has_rebooted(reader->ledger, text_of(entry, "boot"))) ||
        json_object_get(answer, "tasks") || json_object_get(answer, "containers"))
        return BERTH_OK;
    berth_status status = grant_from_json(machine, answer, &read, NULL);
    if (status != BERTH_OK || !read.name)
        return status == BERTH_NO_MEMORY ? fail_memory(error) : BERTH_OK;
    bool is_orphan = has_lost_its_ledger(entry);
    bool is_over = is_orphan || (read.expires && read.expires * 1000 <= milliseconds_now());
    if ((is_job || is_over) && !is_running(reader, entry)) {
        if (is_orphan && !reader->arena.failed)
            unlinkat(reader->ledger->peers.folder, entry->file, 0);
        return BERTH_OK;
    }
    /* Nothing but these is taken from the file. */
    read = (struct grant){.placement = read.placement,
                          .name = read.name,
                          .kind = is_job ? BERTH_GRANT_JOB : BERTH_GRANT_NAMED,
                          .uid = entry->status.st_uid,
                          .created = number_of(entry, "since"),
                          .expires = read.expires,
                          .mark = mark_of_token(entry->name.token),
                          .foreign = true};
    return snapshot_add_grant(reader->snapshot, &read) ? BERTH_OK : fail_memory(error);
}

/* All ledgers have to agree on the order, or two waiters could each keep room for the other. */
static bool comes_before(const struct waiter *waiter, const char *ledger, const struct waiter *other,
                         const char *other_ledger)
{
    return waiter->created != other->created ? waiter->created < other->created
                                             : strcmp(ledger, other_ledger) < 0;
}

static berth_status add_waiter(struct reader *reader, const struct entry *entry, berth_error *error)
{
    berth_snapshot *snapshot = reader->snapshot;
    struct arena *arena = &snapshot->arena;
    const char *name = text_of(entry, "name");

    if (!name || !word_is_name(name) || ledger_has_rebooted(reader->ledger, text_of(entry, "boot")) ||
        entry->status.st_mtime < (milliseconds_now() - STOPPED_MS) / 1000 || !is_running(reader, entry))
        return BERTH_OK;
    const struct waiter waiter = {.name = arena_string(arena, name),
                                  .uid = entry->status.st_uid,
                                  .created = number_of(entry, "since"),
                                  .command = json_is_true(json_object_get(entry->json, "job")) ? "" : NULL,
                                  .reason = arena_shown(arena, text_of(entry, "reason")),
                                  .deadlines.give_up_at = number_of(entry, "give_up_at"),
                                  .reserved = arena_string(arena, text_of(entry, "claim")),
                                  .reserved_from = number_of(entry, "free_by"),
                                  .foreign_ledger = arena_string(arena, entry->name.ledger)};
    if (!snapshot_add_waiter(snapshot, &waiter))
        return fail_memory(error);
    struct waiter *place = &snapshot->waiters[snapshot->waiter_count - 1];
    for (; place > snapshot->waiters; place--) {
        const char *ledger = place[-1].foreign_ledger ? place[-1].foreign_ledger : reader->ledger->peers.id;

        if (!comes_before(&waiter, waiter.foreign_ledger, &place[-1], ledger))
            break;
        *place = place[-1];
    }
    *place = waiter;
    return BERTH_OK;
}

/* ---- The folder ---- */

static bool is_within_limits(struct reader *reader, const struct entry *entry)
{
    int index = 0;

    if (entry->status.st_size >
        (entry->name.what == PUBLISHED_GRANT ? MAX_PUBLISHED_GRANT : MAX_PUBLISHED_WAITER))
        return false;
    while (index < reader->total_count && reader->totals[index].uid != entry->status.st_uid)
        index++;
    if (index == reader->total_count) {
        struct user_total *grown = arena_grow(&reader->arena, reader->totals, index, sizeof *grown);

        if (!grown)
            return false;
        reader->totals = grown;
        grown[reader->total_count++] = (struct user_total){.uid = entry->status.st_uid};
    }
    struct user_total *total = &reader->totals[index];
    total->bytes += entry->status.st_size;
    return ++total->files <= MAX_FILES_PER_USER && total->bytes <= MAX_BYTES_PER_USER;
}

/* The name may have passed to a pipe or a larger file since it was looked at. */
static berth_status read_json(const struct peers *peers, const struct entry *entry, json_t **json,
                              berth_error *error)
{
    CLEANUP(closep)
    int file = openat(peers->folder, entry->file, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
    CLEANUP(strbuf_free) struct strbuf content = {0};

    if (file >= 0 && file_drain(file, &content, (size_t)entry->status.st_size))
        return json_read_stored(content.data, json, error);
    return content.failed ? fail_memory(error) : BERTH_OK;
}

static berth_status read_entry(struct reader *reader, const char *file, berth_error *error)
{
    struct peers *peers = &reader->ledger->peers;
    struct entry entry = {.file = file};
    json_auto_t *json = NULL;

    if (!peers_parse_name(file, &entry.name) ||
        (reader->again && (entry.name.what != PUBLISHED_GRANT || lookup_find(&peers->read, file) != NONE)) ||
        fstatat(peers->folder, file, &entry.status, AT_SYMLINK_NOFOLLOW) != 0 ||
        !S_ISREG(entry.status.st_mode))
        return BERTH_OK;
    /* One ledger has two ids if its folder is mounted in two places. */
    if (entry.status.st_uid == geteuid() && (strcmp(entry.name.ledger, peers->id) == 0 ||
                                             snapshot_find_token(reader->snapshot, entry.name.token))) {
        if (!reader->again)
            strings_add(&peers->arena, &peers->own, file);
        return BERTH_OK;
    }
    if (is_within_limits(reader, &entry))
        TRY(read_json(peers, &entry, &json, error));
    /* One that is still being written is read again. Its writer looks at the folder afterwards. */
    if (json_integer_value(json_object_get(json, "version")) != PUBLISHED_VERSION)
        return BERTH_OK;
    entry.json = json;
    const char *key = arena_string(&peers->arena, file);
    int *slot = key ? lookup_add(&peers->arena, &peers->read, key) : NULL;
    if (!slot)
        return fail_memory(error);
    *slot = 0;
    return entry.name.what == PUBLISHED_GRANT ? add_grant(reader, &entry, error)
                                              : add_waiter(reader, &entry, error);
}

static berth_status read_folder(berth_ledger *ledger, berth_snapshot *snapshot, bool again,
                                berth_error *error)
{
    CLEANUP(reader_free) struct reader reader = {.ledger = ledger, .snapshot = snapshot, .again = again};
    CLEANUP(dir_close) struct dir folder = dir_open(PEERS_FOLDER);

    for (const char *file; (file = dir_next(&folder, PUBLISHED_PREFIX "*"));)
        TRY(read_entry(&reader, file, error));
    if (reader.arena.failed || ledger->peers.arena.failed || folder.fault == ENOMEM)
        return fail_memory(error);
    errno = folder.fault;
    return folder.fault
               ? fail_errno(error, BERTH_FAILED, "cannot see what other users hold, in " PEERS_FOLDER)
               : BERTH_OK;
}

berth_status peers_read(berth_ledger *ledger, berth_snapshot *snapshot, berth_error *error)
{
    struct peers *peers = &ledger->peers;

    peers_open(ledger);
    arena_free(&peers->arena);
    peers->own = (struct strings){0};
    peers->read = (struct lookup){0};
    return peers->folder < 0 ? BERTH_OK : read_folder(ledger, snapshot, false, error);
}

berth_status peers_read_again(berth_ledger *ledger, berth_snapshot *snapshot, bool *any, berth_error *error)
{
    int known = snapshot->count;

    TRY(read_folder(ledger, snapshot, true, error));
    *any = snapshot->count > known;
    return BERTH_OK;
}
