/* The ledger's data as JSON, to and from the socket. Each writer gives NULL on failure. */
#pragma once

#include "ledger/ledger.h"

/* A failure shows in the arena. */
void wire_read_strings(struct arena *arena, const json_t *json, struct strings *strings);

/* Adds to a reply. The token goes with it, so a caller that may only look gets an answer without one. */
void wire_put_answer(json_t **reply, const berth_answer *answer);
berth_status wire_read_answer(const berth_machine *machine, const json_t *reply, berth_answer **answer,
                              berth_error *error);

json_t *wire_write_wait(const struct wait_state *wait);
bool wire_read_wait(json_t *json, struct wait_state *wait);

/* What any user may see: no tokens, and of berthd's config only what shapes the machine and its placements.
 */
json_t *wire_write_snapshot(const berth_snapshot *snapshot);
berth_status wire_read_snapshot(berth_ledger *ledger, const json_t *json, berth_snapshot **snapshot,
                                berth_error *error);

json_t *wire_write_past_job(const struct past_job *job);
berth_status wire_read_past_job(const berth_machine *machine, const json_t *json, struct past_job *job,
                                berth_error *error);
