/* Checks that the kernel has the cgroup controllers, and that berthd or the caller may use them. */
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host/cgroup/cgroup.h"
#include "ledger/rpc/rpc.h"
#include "report/doctor/doctor.h"

#define GRUB "/etc/default/grub"
#define AFFINITY_ONLY "jobs are bound by affinity only, which they can change"

static void change_kernel_line(struct doctor *doctor, bool add, const char *argument)
{
    const struct host_files *host = &doctor->host;

    add_advice(doctor, "%s %s %s the kernel's command line, and reboot.", add ? "Add" : "Take", argument,
               add ? "to" : "off");
    if (host_has(host, "/usr/sbin/grubby")) {
        add_fix(doctor, "grubby --update-kernel=ALL --%sargs='%s'", add ? "" : "remove-", argument);
    } else if (host_has(host, "/usr/sbin/update-grub")) {
        if (add)
            add_fix(doctor, "echo 'GRUB_CMDLINE_LINUX_DEFAULT=\"$GRUB_CMDLINE_LINUX_DEFAULT %s\"' >>" GRUB,
                    argument);
        else
            add_fix(doctor, "sed -i 's/%s=[a-z_,]*//g' " GRUB, argument);
        add_fix(doctor, "update-grub");
    }
}

static void report_missing_controllers(struct doctor *doctor, const berth_error *why)
{
    const struct host_files *host = &doctor->host;

    add_result(doctor, "cgroup", VERDICT_WARNING, "%s, so " AFFINITY_ONLY, why->message);
    if (host_find_line(host, host_read(host, "/proc/cmdline"), "cgroup_disable=[a-z_,]*(cpuset|memory)"))
        change_kernel_line(doctor, false, "cgroup_disable");
    else if (host_find_line(host, host_read(host, "/proc/cgroups"), "^(cpuset|memory)\t[1-9]"))
        change_kernel_line(doctor, true, "cgroup_no_v1=all");
    else
        add_advice(doctor, "In a container, the host has to delegate cpuset and memory to it.");
}

static bool check_version(struct doctor *doctor)
{
    const struct host_files *host = &doctor->host;
    berth_error why;

    if (host_has(host, CGROUP_ROOT "/cgroup.controllers")) {
        if (cgroup_check_controllers(host_path(host, CGROUP_ROOT), &why) == BERTH_OK) {
            add_result(doctor, "cgroup", VERDICT_OK,
                       "cgroup v2 can lock a job to its CPUs, nodes and amount of memory");
            return true;
        }
        report_missing_controllers(doctor, &why);
    } else if (host_list(host, CGROUP_ROOT "/*/cgroup.procs").count) {
        add_result(doctor, "cgroup", VERDICT_WARNING, "this host has cgroup v1, so " AFFINITY_ONLY);
        change_kernel_line(doctor, true, "systemd.unified_cgroup_hierarchy=1 cgroup_no_v1=all");
    } else {
        add_result(doctor, "cgroup", VERDICT_WARNING, "no cgroups are mounted, so " AFFINITY_ONLY);
        add_fix(doctor, "mount -t cgroup2 none " CGROUP_ROOT);
    }
    return false;
}

static void add_berthd_fix(struct doctor *doctor, const char *verb)
{
    if (host_has_systemd(&doctor->host))
        add_fix(doctor, "systemctl %s berthd.socket berthd.service", verb);
    else
        add_fix(doctor, "setsid --fork berthd");
}

/* A killed berthd leaves its socket behind. A ledger that the caller chose does not use berthd at all. */
static bool berthd_answers(berth_ledger *ledger, berth_error *why)
{
    CLEANUP(berth_snapshot_freep) berth_snapshot *snapshot = NULL;

    return !ledger->socket || berth_ledger_snapshot(ledger, &snapshot, why) == BERTH_OK;
}

static void check_berthd(struct doctor *doctor, uid_t owner)
{
    const berth_config *config = doctor->machine->config;
    berth_error why;

    if (!berthd_answers(doctor->ledger, &why)) {
        add_result(doctor, "delegation", VERDICT_WARNING, "no job can start: %s", why.message);
        add_berthd_fix(doctor, "restart");
    } else if (owner != 0) {
        add_result(doctor, "delegation", VERDICT_WARNING, "berthd does not run as root, so " AFFINITY_ONLY);
        add_advice(doctor, "Stop it, and start it as root.");
    } else if (config->enforcement_stated && config->enforcement == ENFORCE_AFFINITY) {
        add_result(doctor, "delegation", VERDICT_WARNING,
                   "berthd runs, but the config says that " AFFINITY_ONLY);
        add_advice(doctor, "Take enforce: affinity out of the config, and restart berthd.");
    } else {
        add_result(doctor, "delegation", VERDICT_OK,
                   "berthd locks each user's jobs in, and can isolate their cores and devices");
    }
}

/* In a copy of a host's files, neither the caller's rights nor the files' owners say anything. */
static void check_delegation(struct doctor *doctor)
{
    const struct sockaddr_un address = rpc_address(doctor->machine->config);
    bool live = doctor->machine->origin == ORIGIN_LIVE;
    struct subtree subtree;
    struct stat socket;
    berth_error why;

    if (stat(host_path(&doctor->host, address.sun_path), &socket) == 0) {
        check_berthd(doctor, live ? socket.st_uid : 0);
        return;
    }
    bool able = live && subtree_choose(false, "", getpid(), &subtree, &why) == BERTH_OK;
    if (able && geteuid() != 0) {
        add_result(doctor, "delegation", VERDICT_OK,
                   "%s is delegated, so jobs are locked in; only root and berthd can isolate cores "
                   "and devices",
                   subtree.path.text);
    } else if (live && !able && geteuid() == 0) {
        add_result(doctor, "delegation", VERDICT_WARNING, "%s, so " AFFINITY_ONLY, why.message);
        add_advice(doctor, "In a container, the host has to mount the cgroups writable.");
    } else {
        add_result(doctor, "delegation", VERDICT_WARNING,
                   "berthd does not run, so outside a delegated cgroup users' " AFFINITY_ONLY
                   "; root has --enforce cgroup");
        add_berthd_fix(doctor, "enable --now");
    }
}

/* Without systemd, berth turns the controller on by itself. */
static void check_hugetlb(struct doctor *doctor)
{
    const char *root = host_path(&doctor->host, CGROUP_ROOT);

    if (!cgroup_lists(root, "cgroup.controllers", "hugetlb")) {
        add_result(doctor, "hugetlb", VERDICT_WARNING,
                   "there is no hugetlb controller, so a job can take more huge pages than it booked");
        add_advice(
            doctor,
            "It needs a kernel with CONFIG_CGROUP_HUGETLB, and in a container the host has to delegate it.");
    } else if (host_has_systemd(&doctor->host) && !cgroup_lists(root, "cgroup.subtree_control", "hugetlb")) {
        add_result(
            doctor, "hugetlb", VERDICT_WARNING,
            "the hugetlb controller is not delegated, so a job can take more huge pages than it booked");
        add_advice(doctor, "This lasts until a reboot. berthd.service does it at each start.");
        add_fix(doctor, "echo +hugetlb >" CGROUP_ROOT "/cgroup.subtree_control");
    } else {
        add_result(doctor, "hugetlb", VERDICT_OK, "a job's cgroup can limit its number of huge pages");
    }
}

void check_cgroups(struct doctor *doctor)
{
    /* Slurm and the container runtime make their own cgroups. */
    if (!check_version(doctor) || slurm_has_plugin(doctor) ||
        host_find_process(&doctor->host, "berth-kube").count)
        return;
    check_delegation(doctor);
    if (doctor->machine->pool_count > 1)
        check_hugetlb(doctor);
}
