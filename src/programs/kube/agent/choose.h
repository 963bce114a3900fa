/*
 * Chooses where a pod goes on this host. In order of preference: where its containers run already, within the
 * scheduler's plan for it, or in whatever the plans of the other pods leave.
 */
#pragma once

#include "programs/kube/agent/agent.h"

/* One attempt to give a pod its grant. */
struct admission {
    struct agent *agent;
    const struct container *container; /* the one that the attempt is for; NULL in the proxy */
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

void admission_free(struct admission *admission);

/* After a refusal for this reason: fails, with what to do, if the pod would fit with other devices than it
 * has. */
berth_status check_given_devices(struct admission *admission, const char *reason, berth_error *error);

enum {
    PLANS_OLDER_ONLY = 1,   /* so that of two plans that overlap, the older pod's wins */
    PLANS_WITH_DEVICES = 2, /* else they stay free, since the kubelet may have given the same to this pod */
};

/* A copy of the ledger's state in which the plans of the other pods are booked too. NULL on failure. */
berth_state *state_less_plans(const struct admission *admission, unsigned which);

/* The sum of the distances to the devices of a placement. */
int64_t device_distances(const berth_answer *answer);

/* `within` may be NULL. */
berth_status place_admitted(struct admission *admission, const berth_state *available,
                            const berth_mask *within, berth_answer **answer, berth_error *error);
