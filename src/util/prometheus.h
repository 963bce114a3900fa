/* Prometheus's text format. Names and help are berth's own, and are not escaped. */
#pragma once

#include "util/strbuf.h"

/* The lines that come before a metric's samples. `type` is "gauge" or "counter". */
void strbuf_add_metric_header(struct strbuf *text, const char *name, const char *type, const char *help);

/* A whole metric that has no labels. */
void strbuf_add_metric(struct strbuf *text, const char *name, const char *type, const char *help,
                       int64_t value);
