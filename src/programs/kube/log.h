#pragma once

/* One line on standard error, with control characters escaped. Any thread may call it. */
void kube_log(const char *format, ...) __attribute__((format(printf, 1, 2)));
