"""MIG instances that the DRA driver makes for a claim, and removes after it."""

import json
import shutil
import subprocess

import pytest
from gpusim import change_node
from test_agent_dra_support import VENDOR, dra, plain  # noqa: F401
from test_agent_support import rig  # noqa: F401

# ruff: noqa: F811

SPLIT = {"model": "H100", "gpus": 3, "gpu": {1: {"mig": []}, 2: {"mig": ["3g.40gb"]}}}
SMALL, LARGE = "gpu-1-mig-1g10gb-19-2", "gpu-1-mig-4g40gb-5-0"


def start(dra, minor_version=34, description=SPLIT):
    here = dra(description)
    here.api.has_partitions, here.api.minor_version = True, minor_version
    here.start("--mig-on-demand").until(here.api.devices)
    return here


def instances_of(here, gpu):
    """As the driver has them."""
    listed = subprocess.check_output([here.agent.binary, "gpus", "--root", here.root, "--output=json"])
    return [each["name"].split()[-1] for each in json.loads(listed)["gpus"][gpu]["mig_instances"]]


@pytest.mark.parametrize("minor_version", [34, 35])
def test_every_placement_is_published_with_counters_that_keep_them_apart(dra, minor_version):
    here = start(dra, minor_version)
    devices = here.api.devices()
    specs = [each["spec"] for each in here.api.slices.values()]
    sets = {
        each["name"]: plain(each["counters"]) for spec in specs for each in spec.get("sharedCounters", [])
    }
    assert list(sets) == ["gpu-1-counter-set", "gpu-2-counter-set"]
    assert [sets[name]["copy-engines"] for name in sets] == ["7", "4"]

    def slices_of(name):
        [use] = devices[name]["consumesCounters"]
        assert use["counters"].keys() <= sets[use["counterSet"]].keys()
        return {int(key[-1]) for key in use["counters"] if key.startswith("memory-slice-")}

    assert (slices_of(SMALL), slices_of(LARGE)) == ({2}, {0, 1, 2, 3})
    assert sum(name.startswith("gpu-1-mig-1g10gb-19-") for name in devices) == 7
    assert "uuid" not in devices[SMALL]["attributes"]
    # An instance that no claim has made stays as it is, and nothing is offered in its place.
    whole, fixed = (name for name, device in devices.items() if "consumesCounters" not in device)
    taken = {int(key[-1]) for key in devices[fixed]["capacity"] if key.startswith("memorySlice")}
    beside = [name for name in devices if name.startswith("gpu-2-") and name != fixed]
    assert (whole, len(taken)) == ("gpu-0", 4)
    assert beside and not any(slices_of(name) & taken for name in beside)
    assert here.kubelet.unprepare(here.prepare("fixed", fixed)) == ""
    assert instances_of(here, 2) == ["3g.40gb"]


def test_an_instance_lives_as_long_as_its_claim(dra):
    here = start(dra)
    writes = here.api.writes
    claim = here.prepare("small", SMALL)
    assert instances_of(here, 1) == ["1g.10gb"]
    assert sum("nvidia-caps" in path for path in here.nodes_in_spec(SMALL)) == 2
    assert here.refusal("large", LARGE) == f"{LARGE} is in use by the claim ml/small"

    # A reboot takes the instance away. A container that only restarts brings no call to prepare.
    here.agent.kill()
    shutil.rmtree(here.root / "run/cdi")
    for instances in (["7g.80gb"], []):
        change_node(here.agent.built.host, {"gpu": {1: {"mig": instances}}})
    assert instances_of(here, 1) == []
    here.start("--mig-on-demand").until(lambda: here.nodes_in_spec(SMALL))
    assert here.kubelet.prepare(claim).cdi_devices == [f"{VENDOR}={SMALL}"]

    assert here.kubelet.unprepare(claim) == ""
    assert (instances_of(here, 1), here.recorded(), here.api.writes) == ([], {}, writes)


def test_an_agent_that_is_killed_inside_prepare_leaves_no_instance_behind(dra):
    here = start(dra, description={"model": "H100", "gpu": {"all": {"mig": []}}})
    claim = here.api.allocate("large", LARGE)
    call = here.in_background(here.kubelet.prepare, claim)
    here.until(here.recorded)
    here.agent.kill()
    call.exception()
    here.start("--mig-on-demand").until(lambda: here.nodes_in_spec(LARGE))
    assert (here.kubelet.unprepare(claim), instances_of(here, 1)) == ("", [])
    here.agent.until_condition("False", "NoProblemFound")
    assert "error[" not in here.agent.log()


def test_without_partitionable_devices_only_what_exists_is_published(dra):
    here = dra(SPLIT).start("--mig-on-demand")
    assert [name[:16] for name in here.until(here.api.devices)] == ["gpu-0", "gpu-2-mig-3g40gb"]
    here.agent.until_logged("turn on the feature gate DRAPartitionableDevices")
