/* Standard input, line by line. */
#pragma once

#include <berth/berth.h>

/* Gets a line without its newline, and stops the reading by failing. */
typedef berth_status line_handler(void *context, const char *line, size_t length, berth_error *error);

/*
 * UTF-16 is refused. Standard output is flushed before each wait for more, so that
 * a program can hold a dialogue, and a batch is not slowed.
 */
berth_status read_lines(line_handler *handle, void *context, berth_error *error);
