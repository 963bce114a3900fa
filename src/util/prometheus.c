#include "util/prometheus.h"

#include <inttypes.h>

void strbuf_add_metric_header(struct strbuf *text, const char *name, const char *type, const char *help)
{
    strbuf_printf(text, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

void strbuf_add_metric(struct strbuf *text, const char *name, const char *type, const char *help,
                       int64_t value)
{
    strbuf_add_metric_header(text, name, type, help);
    strbuf_printf(text, "%s %" PRId64 "\n", name, value);
}
