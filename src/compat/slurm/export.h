/* A machine in the terms of Slurm's own configuration files. */
#pragma once

#include "model/alloc/drains.h"

/* Lines of slurm.conf, or of gres.conf, for a host or a cluster. */
berth_status strbuf_add_slurm_conf(struct strbuf *text, const berth_machine *machine,
                                   const struct drains *drains, bool gres, berth_error *error);
