/*
 * Dynamic Resource Allocation, for one who is neither the driver nor the allocator. A pod's claims go through
 * three forms, all JSON:
 *
 *   a claim     {name, users, devices, results}: its object's name, the containers that use it, and from the
 *               object `spec.devices` and the results of its allocation, if it has one;
 *   a device    {driver, pool, device, attributes, shared}, from a ResourceSlice, with qualified attributes;
 *   an outcome  an array of {label, container, resource, pci, uuid, numa, unlisted}: who has a device, and
 * where it is.
 */
#pragma once

#include "compat/pod/pod.h"
#include "model/machine/machine.h"
#include "programs/kube/client/api.h"

#define DRA_API "/apis/resource.k8s.io/v1"

/* ---- Claims (claims.c) ---- */

/* The claims that a Pod object names, with only `name` and `users`. NULL if there are none. */
json_t *claims_of_pod(const json_t *pod);

/* Takes the rest of a claim from its object, and also its `version` and for whom it is `reserved`. */
void claim_complete(json_t *claim, const json_t *object);

/* False if it has no name yet. */
bool claim_path(struct api_path *path, const char *space, const json_t *claim, const char *suffix);

/* Completes those of a trimmed pod. A claim that does not exist stays as it is, since the pod waits for it
 * anyway. */
berth_status claims_fetch(struct api *api, json_t *trimmed, int64_t deadline, berth_error *error);

/* That, and gives the outcome on the pod's host from that host's slices. */
berth_status claims_fetch_outcome(struct api *api, json_t *trimmed, const char *node, int64_t deadline,
                                  json_t **outcome, berth_error *error);

/* Adds to an outcome a device that was allocated for a request of the claim. */
void outcome_add(json_t *outcome, const json_t *claim, const char *request, const json_t *device);

/* The same for all that the claim has been allocated. `devices` are those of the host. */
void outcome_add_results(json_t *outcome, const json_t *claim, const json_t *devices);

struct claimed_device outcome_entry_read(const json_t *entry, struct arena *arena);

/* Takes out of the pod's needs the extended resources for which it has a claim. */
void claims_drop_resources(const json_t *claims, struct pod *pod);

/* Replaces the pod's claimed devices. They live in `arena`, where a failure shows. */
void outcome_apply(const json_t *outcome, struct pod *pod, struct arena *arena);

/* ---- Devices (slices.c) ---- */

/* Adds the devices of a ResourceSlice to an array. */
void slice_add_devices(json_t *devices, const json_t *slice);

/* DRIVER/POOL/DEVICE, as a string, of a device or of a result of an allocation. */
json_t *device_label(const json_t *device);

/* {pci, uuid, numa}, as far as its attributes tell. */
json_t *device_location(const json_t *device);

/* ---- Selectors (selector.c) ---- */

/*
 * False only if one of the selectors surely rejects the device. It understands the equalities of a driver or
 * an attribute that `&&` joins, and takes any other part of CEL to be true.
 */
bool selectors_may_match(const json_t *selectors, const json_t *device);

/* ---- What a claim could get (outcomes.c) ---- */

/* What the allocator has to choose from, on one host. */
struct dra_view {
    const berth_machine *machine;
    const json_t *devices;
    const json_t *classes;   /* by name, each DeviceClass's spec */
    const json_t *allocated; /* an object with the labels of the devices that claims have */
};

/*
 * The outcomes that the pod's claims could have there, one for each set of places. It includes a claim for
 * each extended resource that DRA would serve. Where there would be too many, one with every place stands for
 * all.
 */
json_t *claims_outcomes(const struct dra_view *view, const json_t *claims, const struct pod *pod);

/* The name of the class that serves an extended resource, or NULL. */
const char *class_of_resource(const json_t *classes, const char *resource);
