"""gpunode gpus: the inventory."""

import json

import pytest


@pytest.fixture
def gpus(gpunode):
    def run(built, exits=(0,)):
        return json.loads(gpunode("gpus", "--root", built.root, "--output", "json", exits=exits).stdout)

    return run


def test_each_gpu_is_listed_with_its_state(node, gpus, gpunode):
    built = node({"gpu": {1: {"celsius": 71}}, "processes": [{"uses": [{"gpu": 1, "mib": 512}]}]})
    result = gpus(built)
    assert (result["driver"]["version"], result["driver"]["cuda"]) == ("550.127.05", "12.4")
    assert [gpu["uuid"] for gpu in result["gpus"]] == built.uuids
    assert [gpu["pci_address"] for gpu in result["gpus"]] == built.addresses
    assert (result["gpus"][1]["temperature_celsius"], result["gpus"][1]["used_bytes"]) == (71, 512 * 2**20)
    lines = gpunode("gpus", "--root", built.root).stdout.splitlines()
    assert any(built.uuids[1] in line and "71 °C" in line for line in lines)


def test_mig_off_differs_from_mig_without_instances(node, gpus):
    built = node({"model": "H100", "gpus": 3, "gpu": {0: {"mig": ["1g.10gb"]}, 1: {"mig": []}}})
    [instance], empty, off = (gpu["mig_instances"] for gpu in gpus(built)["gpus"])
    assert instance["name"].endswith("1g.10gb")
    assert (empty, off) == ([], None)


def test_a_gpu_that_nvml_does_not_list_is_still_a_row(node, gpus):
    result = gpus(node({"gpu": {1: {"bound_to": "vfio-pci"}}}))
    assert [(gpu["index"], gpu["problem"]) for gpu in result["gpus"]] == [
        (0, None),
        (None, "bound to vfio-pci"),
    ]


def test_a_gpu_that_crashes_the_driver_costs_only_its_own_data(node, gpus):
    broken, working = gpus(node({"gpu": {0: {"fault": {"kind": "crash"}}}}), exits=(1,))["gpus"]
    assert broken["problem"]
    assert (working["problem"], working["temperature_celsius"]) == (None, 38)


def test_without_libraries_the_kernel_still_names_the_gpus(node, gpus):
    built = node({"driver": {"libraries": None}})
    result = gpus(built, exits=(3,))
    assert [gpu["uuid"] for gpu in result["gpus"]] == built.uuids
    assert result["unchecked"]


def test_a_node_without_gpus_is_a_problem(node, gpus):
    assert gpus(node({"gpus": 0}), exits=(1,))["gpus"] == []
