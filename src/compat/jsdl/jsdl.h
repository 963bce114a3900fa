/* The parts of reading JSDL. */
#pragma once

#include "compat/batch/reader.h"
#include "util/doc/xml.h"

#define JSDL_SPACE "http://schemas.ggf.org/jsdl/2005/11/jsdl"

enum amount { EACH_CPUS, TOTAL_CPUS, HOSTS, EACH_MEMORY, TOTAL_MEMORY, AMOUNTS };

/* What the document says of the job's size. A range with no spans, or a count of 0, was not stated. */
struct jsdl_size {
    const struct element *origin; /* of the last that was */
    struct range amounts[AMOUNTS];
    int processes, processes_per_host, threads;
    int64_t memory_limit;
};

#define element_origin(element) (&(struct setting){"", (element)->name, (element)->text, (element)->line})

/* Fails if a later sibling has the same name, and so would silently replace it. */
berth_status jsdl_check_single(const struct batch_reader *reader, const struct element *element);

berth_status jsdl_read_bool(const struct batch_reader *reader, const struct element *element,
                            const char *text, bool *value);

/* The whole numbers from `least` on that a RangeValue matches. */
berth_status jsdl_read_range(const struct batch_reader *reader, const struct element *element, int64_t least,
                             struct range *range);

/* Asks for the least that meets all of it. */
berth_status jsdl_put_size(struct batch_reader *reader, const struct jsdl_size *size);

berth_status jsdl_read_application(struct batch_reader *reader, const struct element *application,
                                   struct jsdl_size *size);
