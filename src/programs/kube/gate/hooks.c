/* The gate's answers to the runtime's calls. */
#include "programs/kube/gate/gate.h"
#include "programs/kube/host/handover.h"
#include "programs/kube/host/kubelet.h"

static berth_status synchronize(void *context, const struct nri_listing *listing, struct nri_reply *reply,
                                berth_error *error)
{
    struct gate *gate = context;

    (void)listing, (void)reply, (void)error;
    if (gate->lock < 0)
        gate->lock = gate_lock_take(gate->nri_socket);
    return BERTH_OK;
}

static bool is_on_duty(const struct gate *gate)
{
    return access(gate->program, F_OK) == 0 && !kubelet_static_manager(gate->kubelet_dir);
}

/* No annotation lets a container through. One can only make it wait. */
static bool may_need_grant(const struct gate *gate, const struct nri_pod *pod,
                           const struct nri_container *container, const struct handover *handover)
{
    CLEANUP(arena_free) struct arena arena = {0};

    if (container->huge_count ||
        cgroup_may_take_huge_pages(container_cgroup(&arena, gate->cgroups, container)))
        return true;
    if (sandbox_is_clusters_own(pod))
        return false;
    return sandbox_is_annotated(pod) || json_object_get(handover->pods, pod->uid) ||
           (sandbox_is_guaranteed(pod) && container->cpu_shares &&
            container->cpu_shares % SHARES_PER_CPU == 0);
}

static berth_status create(void *context, const struct nri_pod *pod, const struct nri_container *container,
                           struct nri_reply *reply, berth_error *error)
{
    const struct gate *gate = context;

    if (container->is_marked || !is_on_duty(gate))
        return BERTH_OK;
    CLEANUP(handover_free) struct handover handover = handover_read(gate->nri_socket);
    if (may_need_grant(gate, pod, container, &handover))
        return fail(error, BERTH_BUSY,
                    "berth: waiting for this host's agent, which is down or did not answer in time");
    const struct idset cpus = pool_cpus_for(&handover.pool, container->cpus);
    reply->adjustment = (struct nri_change){.container_id = container->id,
                                            .cpus = idset_string(&reply->arena, &cpus),
                                            .mems = idset_string(&reply->arena, &handover.nodes)};
    return BERTH_OK;
}

static berth_status update(void *context, const struct nri_pod *pod, const struct nri_container *container,
                           struct nri_reply *reply, berth_error *error)
{
    const struct gate *gate = context;

    (void)reply;
    if (container->update_sets_cpus || !is_on_duty(gate))
        return BERTH_OK;
    CLEANUP(handover_free) struct handover handover = handover_read(gate->nri_socket);
    return may_need_grant(gate, pod, container, &handover)
               ? fail(error, BERTH_BUSY, "berth: the resize waits for this host's agent")
               : BERTH_OK;
}

const struct nri_plugin gate_plugin = {
    GATE_NAME, GATE_INDEX, false, {synchronize, create, update, NULL, NULL}};
