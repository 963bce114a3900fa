"""What changes under the agent: the host's CPUs, the kubelet's pools, and static pods."""

import json
import shutil
from pathlib import Path

import pytest

from support.kube_host import ALL_CPUS, MACHINE, NODE, STRICT, AgentApi, Host, container, pod
from support.nri_model import Refused
from support.program import ids

VF = "example.com/fronthaul"
STATIC = {"kubernetes.io/config.source": "file"}


@pytest.fixture
def host(berth):
    with AgentApi() as api, Host(berth, api) as host:
        yield host.start()


def static_pod(name, *containers, **options):
    item = pod(name, *containers, **options)
    item["metadata"]["annotations"] |= STATIC
    return item


def pod_cgroup(host, item, *slices):
    folder = host.cgroups.joinpath("kubepods.slice", *slices, host.sandbox(item).cgroup_parent)
    folder.mkdir(parents=True)
    return folder


def test_a_pod_whose_cpus_have_gone_is_placed_anew_when_it_restarts(host):
    radio = pod("radio", cpus=4, wishes={"policy": STRICT})
    app = host.run(radio)
    assert app.mems == "1"
    host.runtime.stop(app)
    host.stop_agent()
    west, east = MACHINE["numa"]
    Path(host.machine).write_text(json.dumps(MACHINE | {"numa": [west | {"cores": 5}, east | {"cores": 1}]}))
    again = host.start().create(radio)
    assert (again.cpus, again.mems) == ("1-4", "0")


def test_a_pool_keeps_its_policy_while_its_plugin_is_away(host):
    radio = pod("radio", cpus=5, devices={VF: 1}, wishes={"policy": f"{VF}=single-numa-node"})
    host.register_devices(VF)
    host.give_device(radio, VF, "westv0")
    with pytest.raises(Refused, match="single-numa-node"):
        host.run(radio)


def test_a_drained_device_that_the_kubelet_gave_does_not_strand_the_pod(host):
    radio = pod("radio", cpus=2, devices={VF: 1})
    host.register_devices(VF, "westv0", "westv1")
    host.give_device(radio, VF, "westv0")
    host.command("drain", "device:westv0")
    assert host.run(radio).mems == "0"


def test_an_edited_static_pod_gets_its_room_though_the_old_mirror_stays(host):
    old, new = static_pod("apiserver", cpus=9), static_pod("apiserver", cpus=9)
    mirror = pod("apiserver", cpus=9)
    mirror["metadata"]["annotations"]["kubernetes.io/config.mirror"] = old["metadata"]["uid"]
    mirror["metadata"]["ownerReferences"] = [{"kind": "Node", "name": NODE}]
    host.bind(mirror)
    host.api.sync()
    host.runtime.stop(host.create(old))
    assert host.create(new).cpus == "1-9"


def test_a_static_pod_ends_with_its_cgroup_if_the_runtime_says_nothing(host):
    etcd = static_pod("etcd", cpus=2)
    folder = pod_cgroup(host, etcd)
    host.runtime.stop(host.create(etcd))
    assert list(host.grants()) == ["ran/etcd/app"]
    shutil.rmtree(folder)
    host.wait_for_grants()


def test_a_static_pods_wishes_do_not_stop_its_fractional_container(host):
    etcd = static_pod("etcd", container(cpus=2), container("log", cpus=0.5), wishes={"policy": STRICT})
    app = host.create(etcd)
    assert ids(host.create(etcd, "log").cpus) == ALL_CPUS - ids(app.cpus)


def test_an_unknown_pod_whose_cgroup_allows_huge_pages_waits(host):
    loose = pod("loose", pages=1)
    limit = pod_cgroup(host, loose, "kubepods-burstable.slice") / "hugetlb.1GB.max"
    limit.write_text(f"{1 << 30}\n")
    with pytest.raises(Refused, match="cannot get the pod"):
        host.create(loose, huge={})
    limit.write_text("0\n")
    assert ids(host.create(loose, huge={}).cpus) == ALL_CPUS
