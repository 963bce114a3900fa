/* The public handle for the outcome of placing: a grant, or a refusal. */
#pragma once

#include "model/alloc/grant.h"
#include "model/alloc/refusal.h"

struct berth_answer {
    berth_status status;
    struct grant grant;     /* if `status` is BERTH_OK; for a plan, only its placement */
    struct refusal refusal; /* otherwise */

    /* These are about the call that gave the answer, and are not stored. */
    bool joined;        /* whether the caller runs a command in a grant that it did not start */
    bool cut_short;     /* under PLACE_QUICKLY: whether a full search might answer otherwise */
    int64_t time_limit; /* milliseconds, from the moment of the grant; 0 for none */
};

DEFINE_CLEANUP(berth_answer *, berth_answer_free)

/* An empty placement. NULL on failure. */
berth_answer *answer_new(const berth_machine *machine);

/* A refusal that no search gave. Copies `reason`, which is NULL if memory ran out. */
berth_status answer_refuse(const berth_machine *machine, berth_status status, const char *reason,
                           berth_answer **answer, berth_error *error);

/* An answer with a copy of the grant. */
berth_status answer_from_grant(const struct grant *grant, berth_answer **answer, berth_error *error);

/* Names the grant or the refusal. `name` may be NULL. */
berth_status answer_set_name(berth_answer *answer, const char *name, berth_error *error);

/* Puts `other`, which may be NULL, in the place of an answer, which it frees. */
void answer_replace(berth_answer **answer, berth_answer *other);

/* Moves a finished answer to the caller's pointer, unless memory ran out while it was written. */
berth_status answer_hand_over(berth_answer **finished, berth_answer **answer, berth_error *error);

static inline const berth_machine *answer_machine(const berth_answer *answer)
{
    return answer->status == BERTH_OK ? answer->grant.placement.machine : answer->refusal.machine;
}

const char *status_name(berth_status status);

/* The contract's form, at the start of a line and without a newline. */
void strbuf_add_answer(struct strbuf *line, const berth_answer *answer);

/* The same as a tree. NULL on failure. */
json_t *answer_to_json(const berth_answer *answer);

/* An answer back from that form. */
berth_status answer_from_json(const berth_machine *machine, const json_t *json, berth_answer **answer,
                              berth_error *error);
