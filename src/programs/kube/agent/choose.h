/* Where a pod goes on this host. */
#pragma once

#include "programs/kube/agent/agent.h"

struct admission {
    struct agent *agent;
    const struct container *container;
    enum admit_mode mode;
    const struct cached_pod *cached; /* of the roster; NULL for a stand-in */
    berth_request request;
    berth_job *job;           /* once it is needed */
    berth_snapshot *snapshot; /* while the ledger is locked */
    berth_answer *answer;     /* the pod's new grant, if it got one */
    bool off_plan;
};

/* Leaves `answer` NULL if the pod is not to be placed on this occasion. */
berth_status choose_placement(struct admission *admission, berth_answer **answer, berth_error *error);
