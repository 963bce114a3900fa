/* A request in another system's terms, with a list of what was lost on the way. */
#pragma once

#include "compat/batch/batch.h"
#include "model/machine/machine.h"

struct conversion {
    struct arena arena; /* a failure of the functions below shows here */
    const berth_machine *machine;
    const struct batch *batch; /* never NULL */
    struct job_spec spec;
    struct strings options; /* of sbatch, as --NAME or --NAME=VALUE */
    struct strings losses;
    bool as_written;  /* whether the request is all in the terms of sbatch already */
    bool with_plugin; /* which does on each host what sbatch cannot say */
};

void conversion_lose(struct conversion *conversion, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void conversion_add_option(struct conversion *conversion, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Adds OPTION=VALUE unless the value is empty, and frees the value. */
void conversion_add_text(struct conversion *conversion, const char *option, struct strbuf *value);

/* Adds OPTION=WORDS, unless there are none. */
void sbatch_add_joined(struct conversion *conversion, const char *option, const struct strings *words,
                       const char *separator);

/* `limit` is in milliseconds, or FOREVER. */
void sbatch_add_time(struct conversion *conversion, int64_t limit);

/* Whether a job of qsub's names a queue, and other partitions than that. */
bool queue_is_overridden(const char *queue, const struct strings *partitions);

/* A job gets every host of a --nodelist, so a choice of hosts has to be said by leaving out the others. */
void sbatch_exclude(struct conversion *conversion, const struct strings *hosts);

/* Each adds options: for one kind of task, for the hosts that it may use, and for all that is no resource. */
void sbatch_add_resources(struct conversion *conversion, const struct task *task);
void sbatch_add_hosts(struct conversion *conversion, const struct task *task);
void sbatch_add_running(struct conversion *conversion);

void strbuf_add_sbatch_script(struct strbuf *text, struct conversion *conversion);
