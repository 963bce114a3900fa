/*
 * hwloc trusts its XML: it recurses without bound, sizes its sets by any number that it is given, and crashes
 * on sets that are missing or disagree. Its own parser also knows only the spelling that it writes. So the
 * XML goes through Expat first, which holds it to berth's limits and writes it out again in that spelling.
 */
#pragma once

#include "util/strbuf.h"

/* `source` names the file in messages. The caller frees `plain` either way. */
berth_status topology_xml_check(const char *source, const struct strbuf *content, struct strbuf *plain,
                                berth_error *error);
