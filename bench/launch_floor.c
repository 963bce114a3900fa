/*
 * A model of the least that a launch through a SQLite ledger does: a second process, three commits of one
 * page each, and the command in a third. It places and binds nothing.
 *
 * Usage: launch_floor DATABASE COMMAND...
 */
#include <sqlite3.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ledger/store/sql.h"

static int exit_status_of_child(void)
{
    int status;

    return wait(&status) > 0 && WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
}

static bool commit(sqlite3 *db, const char *sql)
{
    return sqlite3_exec(db, sql, NULL, NULL, NULL) == SQLITE_OK;
}

int main(int argc, char **argv)
{
    sqlite3 *db;

    if (argc < 3)
        return EXIT_FAILURE;
    if (fork() != 0)
        return exit_status_of_child();
    if (sqlite3_open(argv[1], &db) != SQLITE_OK)
        return EXIT_FAILURE;
    sqlite3_db_config(db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    sqlite3_wal_hook(db, sql_limit_log, NULL);
    if (!commit(db,
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                "CREATE TABLE IF NOT EXISTS grants (process); INSERT INTO grants VALUES (0)"))
        return EXIT_FAILURE;
    if (fork() == 0) {
        execvp(argv[2], argv + 2);
        _exit(EXIT_FAILURE);
    }
    bool recorded = commit(db, "UPDATE grants SET process = 1");
    int status = exit_status_of_child();
    return recorded && commit(db, "DELETE FROM grants") ? status : EXIT_FAILURE;
}
