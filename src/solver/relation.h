/*
 * Placing by relation. The keys `on`, `with` and `apart` come down to one set of CPUs that the job may use.
 * The grant that a relation names is its anchor.
 */
#pragma once

#include "solver/compile.h"

/* Sets a relation's `state` and `anchor`. */
typedef void anchor_finder(const void *context, struct relation *relation);

/* The job with its anchors, which have to outlive it; `job` itself if it has no relations. NULL on failure.
 */
const berth_job *job_relate(const berth_job *job, anchor_finder *find, const void *context,
                            struct arena *arena);

/* The same, to ask whether the job can ever fit, whatever becomes of its anchors. */
const berth_job *job_without_relations(const berth_job *job, struct arena *arena);

/* Fails for an unknown anchor. Sets `answer` to a refusal if the job cannot be placed for lack of one. */
berth_status relations_check(const berth_machine *machine, const struct job_spec *spec, berth_answer **answer,
                             berth_error *error);

/* The number of the core's L3, node or socket; NONE if it has no L3. */
int core_domain(const berth_machine *machine, const struct core *core, enum domain_level level);

/* The numbers of all those that have some of these CPUs. */
struct idset domains_of(const berth_machine *machine, enum domain_level level, const struct idset *cpus);

static inline bool spec_is_confined(const struct job_spec *spec)
{
    return spec->on || spec->relation_count;
}

struct idset spec_allowed_cpus(const berth_machine *machine, const struct job_spec *spec);

/* "on numa:1 and apart db:l3" */
void strbuf_add_relations(struct strbuf *text, const struct job_spec *spec);
