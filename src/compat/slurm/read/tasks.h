/* A component's layout as tasks of berth's. */
#pragma once

#include "compat/slurm/read/layout.h"

/* Whether Slurm may deal its tasks out freely, so that the request need not fix their number on a host. */
bool layout_is_loose(const struct layout *layout);

/* Whether each of Slurm's tasks can be one of berth's. With `exact`, they must hold all that Slurm charges.
 */
bool layout_divides(const struct layout *layout, bool exact);

/* One of berth's tasks for each of Slurm's, as one entry. */
json_t *layout_rank_entry(const struct layout *layout);

/* Adds one of berth's tasks for each host, with a rank for each of Slurm's tasks. Like ones share an entry.
 */
void layout_add_host_entries(const struct batch_reader *reader, const struct layout *layout, bool names_hosts,
                             json_t **entries);

/* Adds the conditions on hosts, which are those of the class of `like` alone unless that is NULL. */
void layout_put_hosts(const struct batch_reader *reader, const struct layout *layout,
                      const berth_machine *like, json_t **json);
