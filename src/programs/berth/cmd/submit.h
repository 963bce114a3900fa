/* What the two ways of submitting share. */
#pragma once

#include "programs/berth/cli.h"

/* Each of these prints, and returns the exit status. */
int show_submission(struct invocation *invocation, const berth_submission *submission,
                    const char *const *command);

/* For an interactive job it also returns in the supervisor, once the job is over. */
int submit_local(struct invocation *invocation, const berth_submission *submission);
