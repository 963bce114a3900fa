/* Files with no name on disk, and the output of other programs. */
#pragma once

#include <stdbool.h>

struct descriptor_path {
    char text[32];
};

/* Children inherit it. -1, with errno, on failure. */
int memory_file(const char *content, struct descriptor_path *path);

/* Leaves a command's output, and with `quiet` its errors too, in such a file. -1 if it did not succeed. */
int capture(const char *const *command, bool quiet, struct descriptor_path *path);
