#include "programs/berth/capture.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

int memory_file(const char *content, struct descriptor_path *path)
{
    int descriptor = memfd_create("berth", 0);

    if (descriptor >= 0 && (dprintf(descriptor, "%s", content) < 0 || lseek(descriptor, 0, SEEK_SET) != 0)) {
        close(descriptor);
        return -1;
    }
    snprintf(path->text, sizeof path->text, "/dev/fd/%d", descriptor);
    return descriptor;
}

int capture(const char *const *command, bool quiet, struct descriptor_path *path)
{
    int output = memory_file("", path);
    pid_t child = output < 0 ? -1 : fork();
    int status = 0;

    if (child == 0) {
        dup2(output, STDOUT_FILENO);
        if (quiet)
            dup2(output, STDERR_FILENO);
        execvp(command[0], (char *const *)command);
        _exit(EXIT_FAILURE);
    }
    if (child > 0 && waitpid(child, &status, 0) == child && status == 0)
        return output;
    if (output >= 0)
        close(output);
    return -1;
}
