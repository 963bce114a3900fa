#include "ledger/peers/files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include "util/hash.h"

void peers_free(struct peers *peers)
{
    closep(&peers->folder);
    closep(&peers->newest);
    arena_free(&peers->arena);
}

void peers_open(berth_ledger *ledger)
{
    struct peers *peers = &ledger->peers;
    const char *folder = ledger->place.folder;

    if (ledger->place.scope != LEDGER_USER || ledger->machine->origin != ORIGIN_LIVE)
        return;
    /* Each time, since the path is resolved only once the ledger exists. */
    snprintf(peers->id, sizeof peers->id, "%016" PRIx64, hash_bytes(HASH_START, folder, strlen(folder)));
    if (peers->folder < 0)
        peers->folder = open(PEERS_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

bool peers_listen(const struct peers *peers, int listener)
{
    char path[64];

    snprintf(path, sizeof path, "/proc/self/fd/%d", peers->folder);
    return peers->folder < 0 || inotify_add_watch(listener, path, IN_CLOSE_WRITE | IN_DELETE) >= 0;
}

bool peers_parse_name(const char *name, struct file_name *parts)
{
    char what = 0;

    if (sscanf(name, PUBLISHED_PREFIX "%16[0-9a-f]-%16[0-9a-f]-%c", parts->ledger, parts->token, &what) != 3)
        return false;
    parts->what = (enum published)what;
    return what == PUBLISHED_GRANT || what == PUBLISHED_WAITER;
}

int peers_find_own(const struct peers *peers, const char *token, enum published what)
{
    char part[32];

    snprintf(part, sizeof part, "-%.16s-%c", token, what);
    for (int i = 0; i < peers->own.count; i++)
        if (strstr(peers->own.item[i], part))
            return i;
    return NONE;
}

void peers_remove_own(struct peers *peers, int index)
{
    unlinkat(peers->folder, peers->own.item[index], 0);
    peers->own.item[index] = peers->own.item[--peers->own.count];
}

void peers_withdraw(struct peers *peers, const char *token, enum published what)
{
    for (int index; (index = peers_find_own(peers, token, what)) != NONE;)
        peers_remove_own(peers, index);
}

berth_status peers_write(struct peers *peers, const char *token, enum published what,
                         const struct strbuf *content, int *descriptor, berth_error *error)
{
    /* systemd-tmpfiles leaves an old file alone if it has the sticky bit. */
    const mode_t mode = S_ISVTX | 0644;
    struct token random;

    *descriptor = -1;
    TRY(token_new(&random, error));
    const char *name =
        arena_printf(&peers->arena, PUBLISHED_PREFIX "%s-%.16s-%c%s", peers->id, token, what, random.text);
    if (!name || content->failed)
        return fail_memory(error);
    CLEANUP(closep) int file = openat(peers->folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0 && (errno == EROFS || errno == EACCES))
        return BERTH_OK;
    /* A write that is cut short sets none. */
    if (file >= 0)
        errno = ENOSPC;
    if (file < 0 || write(file, content->data, content->length) != (ssize_t)content->length ||
        fchmod(file, mode) != 0) {
        berth_status status =
            fail_errno(error, BERTH_FAILED, "cannot tell other users what you hold, in " PEERS_FOLDER);

        unlinkat(peers->folder, name, 0);
        return status;
    }
    strings_add(&peers->arena, &peers->own, name);
    if (peers->arena.failed) {
        unlinkat(peers->folder, name, 0);
        return fail_memory(error);
    }
    *descriptor = take_descriptor(&file);
    return BERTH_OK;
}
