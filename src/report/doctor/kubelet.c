/*
 * Checks for a kubelet whose managers pin pods too. The managers' state files show the policies, since the
 * kubelet refuses to start if its config disagrees with them.
 */
#include <errno.h>
#include <limits.h>
#include <stdio.h>

#include "report/doctor/doctor.h"

#define MANAGER_KEYS "^(cpu|memory|topology)ManagerPolicy(Options)?:"

static const struct {
    const char *resource, *state, *flag;
} managers[] = {
    {"CPUs", "cpu_manager_state", "--cpu-manager-policy"},
    {"memory", "memory_manager_state", "--memory-manager-policy"},
};

/* The file that sets the policies, if taking their keys out of it is all that is needed; else NULL. */
static const char *editable_config(struct doctor *doctor, const struct strings *kubelet)
{
    const struct host_files *host = &doctor->host;
    const char *path = option_value(kubelet, "--config", "");

    for (size_t i = 0; i < LENGTH(managers); i++)
        if (option_value(kubelet, managers[i].flag, NULL))
            return NULL;
    return *path == '/' && host_has_systemd(host) &&
                   host_find_line(host, host_read(host, "%s", path), MANAGER_KEYS)
               ? path
               : NULL;
}

static void add_policy_none_fix(struct doctor *doctor, const struct strings *kubelet, const char *states)
{
    const char *config = editable_config(doctor, kubelet);

    if (!config) {
        add_advice(
            doctor,
            "Drain the node, stop any kubelet, and set its CPU, memory and topology manager policies to "
            "none. Then:");
        add_fix(doctor, "rm -f%s", states);
        return;
    }
    add_advice(doctor, "Drain the node first. Pods are then pinned only once berth's agent runs.");
    add_fix(doctor, "systemctl stop kubelet.service");
    /* The hold space has the top-level key that a line belongs to. */
    add_fix(doctor, "sed -i.bak -E '/^[^ #]/h; x; /" MANAGER_KEYS "/{x; d}; x' %s",
            doctor_quote(doctor, config));
    add_fix(doctor, "rm -f%s", states);
    add_fix(doctor, "systemctl start kubelet.service");
}

static void report_no_pinning(struct doctor *doctor, bool runs)
{
    if (!runs && !host_shows_processes(&doctor->host))
        report_unreadable(doctor, "kubelet", "root's processes");
    else
        add_result(doctor, "kubelet", VERDICT_OK, "%s",
                   runs ? "the kubelet pins no pods" : "no kubelet runs");
}

void check_kubelet(struct doctor *doctor)
{
    const struct host_files *host = &doctor->host;
    const struct strings kubelet = host_find_process(host, "kubelet");
    const char *dir = option_value(&kubelet, "--root-dir", "/var/lib/kubelet");
    CLEANUP(strbuf_free) struct strbuf pinned = {0};
    CLEANUP(strbuf_free) struct strbuf states = {0};

    for (size_t i = 0; i < LENGTH(managers); i++) {
        char path[PATH_MAX];

        snprintf(path, sizeof path, "%s/%s", dir, managers[i].state);
        const char *state = host_read(host, "%s", path);
        if (!state && errno != ENOENT && !pinned.length) {
            report_unreadable(doctor, "kubelet", path);
            return;
        }
        strbuf_printf(&states, " %s", doctor_quote(doctor, path));
        if (host_find_line(host, state, "\"policyName\": *\"static\""))
            strbuf_printf(&pinned, "%s%s", pinned.length ? " and " : "", managers[i].resource);
    }
    const char *resources = arena_take(&doctor->arena, &pinned);
    const char *files = arena_take(&doctor->arena, &states);
    if (!*resources) {
        report_no_pinning(doctor, kubelet.count);
        return;
    }
    /* k3s and the like have a kubelet within a process of another name. */
    if (kubelet.count)
        add_result(doctor, "kubelet", VERDICT_CONFLICT,
                   "the kubelet's static policy hands out the same %s as berth", resources);
    else
        add_result(doctor, "kubelet", VERDICT_WARNING,
                   "no kubelet is seen, but the one that wrote %s hands out the same %s as berth", dir,
                   resources);
    add_policy_none_fix(doctor, &kubelet, files);
}
