#include "programs/berth/capture.h"

#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/cleanup.h"

int memory_file(const char *content, struct descriptor_path *path)
{
    CLEANUP(closep) int descriptor = memfd_create("berth", 0);

    if (descriptor < 0 || dprintf(descriptor, "%s", content) < 0 || lseek(descriptor, 0, SEEK_SET) != 0)
        return -1;
    snprintf(path->text, sizeof path->text, "/dev/fd/%d", descriptor);
    return take_descriptor(&descriptor);
}

int capture(const char *const *command, bool quiet, struct descriptor_path *path)
{
    CLEANUP(closep) int output = memory_file("", path);
    CLEANUP(posix_spawn_file_actions_destroy) posix_spawn_file_actions_t actions = {0};
    pid_t child;
    int status;

    if (output < 0 || posix_spawn_file_actions_init(&actions) != 0 ||
        posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO) != 0 ||
        (quiet && posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO) != 0) ||
        posix_spawnp(&child, command[0], &actions, NULL, (char *const *)command, environ) != 0)
        return -1;
    return waitpid(child, &status, 0) == child && status == 0 ? take_descriptor(&output) : -1;
}
