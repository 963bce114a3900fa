/*
 * Chooses where a pod goes on this host. In order of preference: where its containers run already, within the
 * scheduler's plan for it, or in whatever the plans of the other pods leave.
 */
#pragma once

#include "programs/kube/agent/agent.h"

/* One attempt to give a pod its grant. */
struct admission {
    struct agent *agent;
    const struct container *container; /* the one that the attempt is for */
    enum admit_mode mode;
    bool whole_pod;      /* false if the request is for this container alone */
    const char *plan;    /* the pod's berth/plan, or "" */
    const char *created; /* the pod's creation time, or "", which is older than any */
    berth_request request;
    struct pod *pod;          /* the request's */
    berth_job *job;           /* compiled when it is first needed */
    berth_snapshot *snapshot; /* valid while the ledger is locked */
    bool off_plan;            /* set if the pod has a plan and goes elsewhere */
};

/* Gives a placement or a refusal. With ADMIT_IN_PLACE it leaves `answer` NULL in place of a refusal. */
berth_status choose_placement(struct admission *admission, berth_answer **answer, berth_error *error);

/* For ADMIT_RESIZE: frees the pod's grant in the snapshot, and keeps as much of it as the new size allows. */
berth_status choose_resized(struct admission *admission, berth_answer **answer, berth_error *error);

/*
 * A copy of the ledger's state in which the plans of the other pods are booked too. NULL on failure.
 *
 * With `older_only` it books only the plans of older pods, so that of two plans that overlap the older pod's
 * wins. The plans' devices stay free, because the kubelet may have given those same devices to this pod.
 */
berth_state *state_less_plans(const struct admission *admission, bool older_only);

/* `within` may be NULL. */
berth_status place_admitted(struct admission *admission, const berth_state *available,
                            const berth_mask *within, berth_answer **answer, berth_error *error);
