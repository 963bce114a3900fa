/* Chooses among the hosts of a cluster. The entry point is berth_state_place(). */
#pragma once

#include "model/alloc/state.h"
#include "solver/compile.h"

/* The indexes of all hosts, by rising weight and then from the fullest. NULL on failure. */
int *state_order(const berth_state *state, struct arena *arena);

/*
 * Distributes the tasks over two or more hosts, as the job allows. Leaves `answer` NULL if it finds no way,
 * and `proven` then tells whether there certainly is none.
 */
berth_status place_across(const berth_state *state, const berth_job *job, berth_answer **answer, bool *proven,
                          berth_error *error);

/* Why place_across() finds no way: on the hosts as they are, or `when_idle`. NULL on failure. */
const char *explain_multi_host(const berth_state *state, const berth_job *job, bool when_idle,
                               struct arena *arena);

/* As berth_state_place() with no mask, for a request that is placed only once. */
berth_status state_place_request(const berth_state *state, const berth_request *request, unsigned flags,
                                 berth_answer **answer, berth_error *error);

/* Fails for flags of placing that this version does not know. */
berth_status check_place_flags(unsigned flags, berth_error *error);
