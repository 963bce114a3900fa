#include "ledger/store/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ledger/store/sql.h"

static const char *const files[] = {DATABASE_FILE, LOG_FILE, DATABASE_FILE "-shm", COUNT_FILE, LEASES_FILE};

struct ledger_path ledger_path(const berth_ledger *ledger, const char *file)
{
    struct ledger_path path;

    snprintf(path.text, sizeof path.text, "%s/%s", ledger->place.folder, file);
    return path;
}

int64_t files_size(const berth_ledger *ledger, const char *file)
{
    struct stat found;

    return lstat(ledger_path(ledger, file).text, &found) == 0 ? found.st_size : NONE;
}

int store_open_leases(const berth_ledger *ledger)
{
    return open(ledger_path(ledger, LEASES_FILE).text, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
}

berth_status store_open_writer_lock(berth_ledger *ledger, berth_error *error)
{
    ledger->writer_lock =
        open(ledger_path(ledger, "turns").text, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    return ledger->writer_lock >= 0 ? BERTH_OK : ledger_system_failure(ledger, errno, error);
}

static berth_status make_folders(const berth_ledger *ledger, berth_error *error)
{
    struct ledger_path path = ledger_path(ledger, "");

    for (char *slash = path.text; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(path.text, ledger->place.scope == LEDGER_USER || ledger->caller.served ? 0700 : 0777) !=
                0 &&
            errno != EEXIST && access(path.text, F_OK) != 0)
            return errno == ENOSPC || errno == EDQUOT
                       ? ledger_system_failure(ledger, errno, error)
                       : fail_errno(error, BERTH_FAILED, "cannot make %s for the ledger", path.text);
        *slash = '/';
    }
    return BERTH_OK;
}

/* Leaves `present` false if there is nothing there yet. */
static berth_status check_claim(const berth_ledger *ledger, bool create, bool *present, berth_error *error)
{
    struct stat folder;

    if (create && mkdir(ledger->claimed, 0700) != 0 && errno != EEXIST)
        return fail_errno(error, BERTH_FAILED, "cannot make %s for the ledger", ledger->claimed);
    *present = lstat(ledger->claimed, &folder) == 0;
    if (*present && (!S_ISDIR(folder.st_mode) || folder.st_uid != geteuid()))
        return fail(error, BERTH_FAILED, "%s belongs to another user; choose a ledger with BERTH_STATE",
                    ledger->claimed);
    return BERTH_OK;
}

berth_status files_open_folder(berth_ledger *ledger, bool create, int *descriptor, berth_error *error)
{
    char resolved[PATH_MAX];
    bool present = true;

    *descriptor = -1;
    if (ledger->claimed)
        TRY(check_claim(ledger, create, &present, error));
    if (!present)
        return BERTH_OK;
    if (create && access(ledger->place.folder, F_OK) != 0)
        TRY(make_folders(ledger, error));
    if (realpath(ledger->place.folder, resolved)) {
        const char *absolute = strcmp(resolved, ledger->place.folder) == 0
                                   ? ledger->place.folder
                                   : arena_string(&ledger->arena, resolved);

        if (!absolute)
            return fail_memory(error);
        ledger->place.folder = absolute;
        *descriptor = open(absolute, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    }
    if (*descriptor >= 0 || (errno == ENOENT && !create))
        return BERTH_OK;
    return fail_errno(error, errno == ENOTDIR ? BERTH_INVALID : BERTH_FAILED, "cannot use %s for the ledger",
                      ledger->place.folder);
}

/* Whoever may write to the folder may write to the ledger, whatever the creator's umask and group. */
static berth_status share_file(const berth_ledger *ledger, const char *file, bool is_new, berth_error *error)
{
    struct ledger_path path = ledger_path(ledger, file);
    struct stat folder;
    struct stat found;

    if (stat(ledger->place.folder, &folder) != 0)
        return fail_errno(error, BERTH_FAILED, "cannot use the ledger in %s", ledger->place.folder);
    if (lstat(path.text, &found) != 0)
        return BERTH_OK;
    if (!S_ISREG(found.st_mode))
        return fail(error, BERTH_FAILED, "%s is not a plain file", path.text);
    /* A file that its owner has made read-only stays so. */
    if (found.st_uid != geteuid() || found.st_nlink != 1 || !(is_new || found.st_mode & S_IWUSR))
        return BERTH_OK;
    /* The creator need not be in the folder's group, and then the group gets no more than others do. */
    uid_t owner = geteuid() == 0 ? folder.st_uid : found.st_uid;
    bool grouped = (found.st_uid == owner && found.st_gid == folder.st_gid) ||
                   lchown(path.text, owner, folder.st_gid) == 0;
    mode_t mode =
        0600 | (folder.st_mode & 0006) | (grouped ? folder.st_mode & 0060 : (folder.st_mode & 0006) << 3);
    if ((found.st_mode & ALLPERMS) != mode && fchmodat(AT_FDCWD, path.text, mode, AT_SYMLINK_NOFOLLOW) != 0 &&
        errno != EOPNOTSUPP && errno != EROFS)
        return fail_errno(error, BERTH_FAILED, "cannot set the mode of %s", path.text);
    return BERTH_OK;
}

berth_status files_share(const berth_ledger *ledger, berth_error *error)
{
    for (size_t i = 0; i < LENGTH(files); i++)
        TRY(share_file(ledger, files[i], false, error));
    return BERTH_OK;
}

berth_status files_make(const berth_ledger *ledger, const char *file, berth_error *error)
{
    /* mknod opens nothing: closing a descriptor would drop the locks that SQLite holds on the file. */
    if (mknod(ledger_path(ledger, file).text, S_IFREG | 0600, 0) == 0)
        return share_file(ledger, file, true, error);
    return errno == EEXIST ? BERTH_OK : ledger_system_failure(ledger, errno, error);
}

bool files_are_complete(const berth_ledger *ledger)
{
    for (size_t i = 0; i < LENGTH(files); i++)
        if (eaccess(ledger_path(ledger, files[i]).text, R_OK | W_OK) != 0)
            return false;
    return true;
}
