/* A scenario is a list of steps, each a call of the public API on the objects of a session. */
#pragma once

#include <berth/berth.h>
#include <stdio.h>

enum { MAX_WORDS = 32 };

struct session {
    berth_config *config;
    berth_machine *machine;
    berth_request *request;
    berth_job *job;
    berth_ledger *ledger;
    berth_answer *answer;
    berth_replay *replay;
    berth_submission *submission;
    berth_simulation *simulation;
    int lease; /* or 0 */
    pid_t child;
    bool history_may_grow; /* a failed adoption is recorded, like any job that could not start */

    /* What the last step gave. */
    berth_error error;
    char *text, *remarks;
    char **variables;
    const char *reply;
    bool flag;
    berth_status meanwhile; /* of the calls made while it waited */
};

struct step {
    berth_status (*take)(struct session *session, const char *const *words);
    const char *words[MAX_WORDS]; /* the name, its arguments, and NULL */
};

/* Splits `line` at tabs. False for an unknown name. */
bool step_parse(char *line, struct step *step);
berth_status step_take(const struct step *step, struct session *session);

/* All that the last step gave, and all that can be asked of the objects without a call that may fail. */
void session_describe(const struct session *session, FILE *out);

/* The ledger's grants, waiters, past jobs and drains. */
void session_describe_ledger(const struct session *session, FILE *out);

/* Frees what `shared` does not have too. */
void session_end(struct session *session, const struct session *shared);
