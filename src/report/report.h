/* Grants and machines, for people and for other tools. */
#pragma once

#include "ledger/ledger.h"

/* One of the formats that describe a grant to another tool. */
void text_add_for_tool(struct text *text, const berth_answer *grant, berth_format format);

json_t *topology_to_json(const berth_ledger *ledger, const struct snapshot *snapshot);
void text_add_topology(struct text *text, const berth_ledger *ledger, const struct snapshot *snapshot,
                       bool color);

/* Who holds each CPU and device: an index into the snapshot's entries, or NONE. */
struct holders {
    int *of_cpu; /* by id */
    int *of_device;
};

/* In `arena`. False on failure. */
bool holders_find(const struct snapshot *snapshot, struct arena *arena, struct holders *holders);
