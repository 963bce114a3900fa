/* What the kubelet's files, and the pods that it hands to the runtime, tell of it. */
#pragma once

#include "programs/kube/nri/nri.h"

#define KUBELET_DIR "/var/lib/kubelet"

/* "CPU" or "memory" if that manager of the kubelet pins containers itself; else NULL. */
const char *kubelet_static_manager(const char *kubelet_dir);

/* Its pod comes from a file of the kubelet, not from the API server. The kubelet lets no pod forge that. */
bool sandbox_is_static(const struct nri_pod *pod);
bool sandbox_is_guaranteed(const struct nri_pod *pod);

/* Whether it has a berth/ annotation that asks for something, or a plan. */
bool sandbox_is_annotated(const struct nri_pod *pod);

/*
 * Whether the agent may need this pod in order to start or to reach the API server. Such a pod never waits
 * for a grant, unless it asks for one by an annotation or has huge pages.
 */
bool sandbox_is_clusters_own(const struct nri_pod *pod);

/*
 * The folder of a container's cgroup, or NULL if the path is empty or leads out of the hierarchy at `root`.
 */
const char *container_cgroup(struct arena *arena, const char *root, const struct nri_container *container);

/* Whether the kubelet lets the pod of this container's cgroup take huge pages. Some runtimes report none. */
bool cgroup_may_take_huge_pages(const char *cgroup);
