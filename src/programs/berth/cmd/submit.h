/* What the two ways of submitting share. */
#pragma once

#include "programs/berth/cli.h"

/* Each of these prints, and returns the exit status. */
int show_submission(struct invocation *invocation, const berth_submission *submission,
                    const char *const *command);

/* Also returns in the processes that it starts, once their job is over. */
int submit_local(struct invocation *invocation, const berth_submission *submission);
