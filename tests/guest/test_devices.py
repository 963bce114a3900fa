"""A job opens only its own GPUs and VFIO groups, and audit finds others that have them open."""

import pytest

from guest.kernel import findings, serve, start
from guest.machine import GPUS, NIC

RUN = "berth run --enforce cgroup --cpus 1"
# Prints the task's devices, and those of its arguments that it is not forbidden to open.
OPENER = """
opened=
for file; do
    # Tasks take turns, since a VFIO group can be open only once.
    case $(flock /tmp/opener sh -c ": <>$file" 2>&1) in *'not permitted') ;; *) opened="$opened $file" ;; esac
done
echo "$BERTH_PCI$opened"
"""


@pytest.fixture(scope="module")
def files(booted):
    """By PCI address, the device files of both GPUs, and of all VFs while VFIO has them."""
    vfs = booted.sh(f"for link in {NIC}/virtfn*; do basename $(readlink $link); done").split()

    def bind(driver):
        booted.sh(
            f"""
            cd /sys/bus/pci
            for vf in {" ".join(vfs)}; do
                echo {driver} >devices/$vf/driver_override
                echo $vf >devices/$vf/driver/unbind
                echo $vf >drivers_probe
            done
            udevadm settle
            """
        )

    booted.sh(f"modprobe -a vfio-pci bochs virtio_gpu; cat >/tmp/opener <<'END'{OPENER}END")
    bind("vfio-pci")
    found = {vf: f"echo /dev/vfio/$(basename $(readlink /sys/bus/pci/devices/{vf}/iommu_group))" for vf in vfs}
    found |= {gpu: f"readlink -e /dev/dri/by-path/pci-{gpu}-*" for gpu in GPUS}
    booted.sh("chmod 666 /dev/vfio/* /dev/dri/card* /dev/dri/render*")
    yield {address: set(booted.sh(script).split()) for address, script in found.items()}
    bind("")


def openable(guest, berth, paths, user=None):
    """For each task, its devices and the files that it could open."""
    lines = guest.sh(f"{berth} -- sh /tmp/opener {' '.join(paths)}", user).splitlines()
    rows = [line.split(" ") for line in lines]
    return [(set(row[0].split(",")) - {""}, set(row[1:])) for row in rows]


def union(files, addresses):
    return set().union(*(files[address] for address in addresses))


def holding(paths):
    return " ".join(f"{descriptor}<>{path}" for descriptor, path in enumerate(paths, 6))


def plant(guest, paths, user=None):
    script = f"toucher 0 0 /tmp/job-stranger {holding(paths)} & until [ -s /tmp/job-stranger ]; do sleep 0.1; done"
    guest.sh(script, user)


def test_without_a_cgroup_all_can_be_opened(guest, files):
    everything = union(files, files)
    assert len(everything) == 4 + 3
    assert openable(guest, "berth run --cpus 1", everything) == [(set(), everything)]


@pytest.mark.parametrize(("devices", "count"), [("", 0), ("--device vf=1", 1), ("--device gpu=2 --device vf=2", 4)])
def test_a_job_opens_its_own_and_no_others(guest, files, devices, count):
    ((granted, opened),) = openable(guest, f"{RUN} {devices}", union(files, files))
    assert len(granted) == count
    assert opened == union(files, granted)


def test_berthd_filters_a_users_job(guest, files):
    serve(guest)
    ((granted, opened),) = openable(guest, "berth run --device gpu=1 --device vf=1", union(files, files), "user1")
    assert len(granted) == 2
    assert opened == union(files, granted)


def test_each_task_opens_only_its_own(guest, files):
    tasks = openable(guest, f"{RUN} --tasks 2 --device gpu=1 --device vf=1", union(files, files))
    assert len(tasks[0][0] | tasks[1][0]) == 4
    for granted, opened in tasks:
        assert opened == union(files, granted)


def test_each_rank_opens_all_of_its_jobs(guest, files):
    ranks = openable(guest, f"{RUN} --tasks 2 --device gpu=1 --device vf=1 --launch torch", union(files, files))
    assert [opened for _, opened in ranks] == [union(files, ranks[0][0] | ranks[1][0])] * 2


def test_other_devices_are_as_before(guest, files):
    others = "/dev/null /dev/zero /dev/urandom /dev/ptmx /dev/vfio/vfio /dev/vda"
    guest.sh(f"{RUN} -- sh -ec 'for file in {others}; do : <$file; done'")


def test_nvidias_shared_files_are_not_forbidden(guest, files):
    """With no driver behind them, those that pass the filter fail later and for another reason."""
    nodes = {"gpu": "c 195 0", "last": "c 195 247", "modeset": "c 195 254", "control": "c 195 255", "disk": "b 195 0"}
    make = "; ".join(f"mknod /dev/job-{name} {numbers}" for name, numbers in nodes.items())
    try:
        guest.sh(f"{RUN} -- sh -ec '{make}'")
        ((_, opened),) = openable(guest, RUN, [f"/dev/job-{name}" for name in nodes])
    finally:
        guest.sh("rm -f /dev/job-*")
    assert opened == {"/dev/job-modeset", "/dev/job-control", "/dev/job-disk"}


def test_audit_finds_nothing_when_each_keeps_to_its_own(guest, files):
    own, other = GPUS
    start(guest, f"run --enforce cgroup --cpus 1 --device gpu:{own}=1", inside=holding(files[own]))
    plant(guest, files[other], "user1")
    assert findings(guest, status=0) == []


def test_audit_passes_over_a_named_grant(guest, files):
    guest.sh("berth alloc --name named --cpus 1 --device gpu=2")
    plant(guest, files[GPUS[0]], "user1")
    assert findings(guest, status=0) == []


@pytest.mark.parametrize(
    ("kind", "user", "verdict"),
    [("gpu", "user1", "broken"), ("gpu", None, "warning"), ("gpu", "daemon", "warning"), ("vf", None, "broken")],
)
def test_audit_finds_a_stranger(guest, files, kind, user, verdict):
    (job,) = start(guest, f"run --name job --cpus 1 --device {kind}=1")
    plant(guest, files[job.environment["BERTH_PCI"]], user)
    assert findings(guest, status=int(verdict == "broken")) == [(verdict, "stranger", "job")]
