/* The programs' messages on standard error. */
#pragma once

/* What each line starts with. Call it before any thread starts; `program` is not copied. */
void log_set_program(const char *program);

/* One line, with control characters escaped. It takes no heap, and any thread may call it. */
void log_line(const char *format, ...) __attribute__((format(printf, 1, 2)));
