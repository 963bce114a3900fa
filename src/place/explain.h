/* Why a job was refused, and what would fit instead. */
#pragma once

#include "place/place.h"

/* Sets the reason and the resource, from the vacancy that the job does not fit: the empty one for `never`. */
berth_status explain_refusal(const struct vacancy *vacancy, const struct job *job, berth_answer *refusal,
                             berth_error *error);

/* Tries small changes to the request, and lists those that fit now. */
berth_status explain_alternatives(const struct vacancy *vacancy, const berth_request *request,
                                  const struct job *job, berth_answer *refusal, berth_error *error);
