/* Checks that a Kubernetes host's runtime and kubelet are set up as berth's agent needs them. */
#include <errno.h>

#include "report/doctor/doctor.h"

#define NRI_SOCKET "/var/run/nri/nri.sock"
#define GATE "99-berth-gate"

/* The first line of any of the files that matches, or NULL. */
static const char *find_setting(const struct host_files *host, const struct strings *files,
                                const char *pattern)
{
    const char *line = NULL;

    for (int i = 0; i < files->count && !line; i++)
        line = host_find_line(host, host_read(host, "%s", files->item[i]), pattern);
    return line;
}

static struct strings config_files(struct doctor *doctor, const char *main_file, const char *drop_ins)
{
    struct strings files = host_list(&doctor->host, drop_ins);

    strings_add(&doctor->arena, &files, main_file);
    return files;
}

static void check_containerd(struct doctor *doctor, const struct strings *words)
{
    const char *path = option_value(words, "--config", "/etc/containerd/config.toml");
    const struct strings files = config_files(doctor, path, "/etc/containerd/conf.d/*.toml");

    if (find_setting(&doctor->host, &files, "^ *disable_hugetlb_controller *= *false")) {
        add_result(doctor, "runtime", VERDICT_OK, "containerd has NRI on, and reports huge pages");
        return;
    }
    add_result(doctor, "runtime", VERDICT_WARNING,
               "containerd gives containers no limit on huge pages of their own");
    add_advice(doctor,
               "Set disable_hugetlb_controller = false for the CRI plugin in %s, and restart containerd.",
               path);
}

static void check_crio(struct doctor *doctor)
{
    const struct strings files = config_files(doctor, "/etc/crio/crio.conf", "/etc/crio/crio.conf.d/*");
    const struct idset *reserved = &doctor->machine->reserved_cpus;

    if (find_setting(&doctor->host, &files, "^[[:blank:]]*infra_ctr_cpuset *= *\"[0-9]")) {
        add_result(doctor, "runtime", VERDICT_OK, "CRI-O has NRI on, and a cpuset for its own processes");
        return;
    }
    add_result(doctor, "runtime", VERDICT_WARNING, "conmon and the pause containers may run on granted CPUs");
    add_advice(
        doctor, "Under [crio.runtime], set infra_ctr_cpuset to the reserved CPUs%s%s, and restart CRI-O.",
        idset_is_empty(reserved) ? "" : ", ", idset_is_empty(reserved) ? "" : idset_shortstr(reserved).text);
}

static void check_gate(struct doctor *doctor, const char *runtime)
{
    if (host_find_process(&doctor->host, GATE).count) {
        add_result(doctor, "gate", VERDICT_OK, "containers that need a grant wait while the agent is away");
    } else if (host_has(&doctor->host, "/opt/nri/plugins/" GATE)) {
        add_result(doctor, "gate", VERDICT_WARNING,
                   "the runtime has not started the gate, so the host takes no pod that needs a grant");
        add_advice(doctor, "Running containers outlast the restart.");
        add_fix(doctor, "systemctl restart %s.service", runtime);
    } else {
        add_result(doctor, "gate", VERDICT_WARNING, "berth's agent has not installed its gate on this host");
        add_advice(doctor, "Install berth in the cluster, and see that its DaemonSet selects this host.");
    }
}

/* A flag wins over the config, which may be YAML or JSON. "" if neither has it. */
static const char *kubelet_setting(struct doctor *doctor, const struct strings *kubelet, const char *flag,
                                   const char *key)
{
    const char *config = host_read(&doctor->host, "%s", option_value(kubelet, "--config", "/nonexistent"));
    const char *pattern = arena_printf(&doctor->arena, "^[^#]*%s\"?:", key);
    const char *line = pattern ? host_find_line(&doctor->host, config, pattern) : NULL;
    const char *value = line && strstr(line, key) ? strstr(line, key) + strlen(key) : "";

    value += strspn(value, "\"': ");
    value = arena_printf(&doctor->arena, "%.*s", (int)strcspn(value, "\"' #\r"), value);
    return option_value(kubelet, flag, value ? value : "");
}

static void check_kubelet_settings(struct doctor *doctor, const struct strings *kubelet)
{
    const char *topology =
        kubelet_setting(doctor, kubelet, "--topology-manager-policy", "topologyManagerPolicy");
    const char *list = kubelet_setting(doctor, kubelet, "--reserved-cpus", "reservedSystemCPUs");
    const struct idset *own = &doctor->machine->reserved_cpus;
    struct idset reserved = {0};

    idset_parse(list, &reserved);
    if (*topology && strcmp(topology, "none") != 0) {
        add_result(doctor, "topology", VERDICT_WARNING,
                   "the kubelet's topology manager may fail a pod that berth has placed");
        add_advice(doctor, "Set topologyManagerPolicy: none, and restart the kubelet.");
    } else {
        add_result(doctor, "topology", VERDICT_OK, "the kubelet leaves topology to berth");
    }
    /* The agent's config is in the cluster, so the host may have none to compare. */
    if (idset_is_empty(own))
        return;
    if (idset_equal(own, &reserved)) {
        add_result(doctor, "reserved", VERDICT_OK, "the kubelet and berth reserve the same CPUs");
        return;
    }
    add_result(doctor, "reserved", VERDICT_WARNING, "the kubelet does not reserve the same CPUs as berth");
    add_advice(doctor, "Set reservedSystemCPUs: \"%s\", and restart the kubelet.", idset_shortstr(own).text);
}

void check_runtime(struct doctor *doctor)
{
    const struct host_files *host = &doctor->host;
    const struct strings kubelet = host_find_process(host, "kubelet");
    const struct strings containerd = host_find_process(host, "containerd");
    /* A host with CRI-O may run containerd too, for Docker. */
    bool is_crio = host_find_process(host, "crio").count;

    if (!kubelet.count || !(is_crio || containerd.count))
        return;
    check_kubelet_settings(doctor, &kubelet);
    if (!host_has(host, NRI_SOCKET) && errno != ENOENT) {
        report_unreadable(doctor, "runtime", NRI_SOCKET);
        return;
    }
    if (!host_has(host, NRI_SOCKET)) {
        add_result(doctor, "runtime", VERDICT_WARNING, "the runtime has NRI off, so berth cannot place pods");
        add_advice(doctor, "%s",
                   is_crio ? "Set enable_nri = true under [crio.nri], and restart CRI-O."
                           : "Set disable = false under [plugins.\"io.containerd.nri.v1.nri\"], and restart "
                             "containerd.");
        return;
    }
    if (is_crio)
        check_crio(doctor);
    else
        check_containerd(doctor, &containerd);
    check_gate(doctor, is_crio ? "crio" : "containerd");
}
