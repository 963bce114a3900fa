/* The agent's side of the gate, which stands in for it while it is away. See gate/gate.h. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "programs/kube/agent/agent.h"
#include "programs/kube/host/handover.h"
#include "util/doc/json.h"

/* A runtime does not start if an executable file among its plugins has another kind of name. */
static bool copy_program(const char *source, const char *temporary, const char *target)
{
    CLEANUP(closep) int from = open(source, O_RDONLY | O_CLOEXEC);
    CLEANUP(closep) int to = from < 0 ? -1 : open(temporary, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    ssize_t copied = to < 0 ? -1 : 1;

    while (copied > 0)
        copied = sendfile(to, from, NULL, MIB);
    return copied == 0 && fsync(to) == 0 && rename(temporary, target) == 0 && fchmod(to, 0755) == 0 &&
           fsync(to) == 0;
}

berth_status gate_install(struct agent *agent, berth_error *error)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const char *folder = agent->options->nri_plugins;

    if (!folder || agent->has_installed_gate)
        return BERTH_OK;
    CLEANUP(freep) char *self = realpath("/proc/self/exe", NULL);
    if (!self)
        return fail_errno(error, BERTH_FAILED, "cannot find the agent's own file");
    const char *source = arena_printf(&arena, "%.*s/" GATE_NAME, (int)(strrchr(self, '/') - self), self);
    const char *temporary = arena_printf(&arena, "%s/." GATE_NAME, folder);
    const char *target = arena_printf(&arena, "%s/" GATE_INDEX "-" GATE_NAME, folder);
    if (arena.failed)
        return fail_memory(error);
    agent->has_installed_gate = copy_program(source, temporary, target);
    return agent->has_installed_gate
               ? BERTH_OK
               : fail_errno(error, BERTH_FAILED, "cannot copy %s to %s", source, target);
}

void gate_inform(struct agent *agent)
{
    CLEANUP(handover_free)
    struct handover handover = {shared_pool(agent), nodes_with_room(agent), json_object()};
    berth_error error;

    for (int i = 0; i < agent->snapshot->count; i++)
        if (agent->snapshot->grants[i].kind == BERTH_GRANT_POD)
            json_put(&handover.pods, agent->snapshot->grants[i].placement.pod, json_true());
    if (handover_write(agent->options->nri_socket, &handover, &error) != BERTH_OK)
        agent_log_once(agent, error.message);
}
