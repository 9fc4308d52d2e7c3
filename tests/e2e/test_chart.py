"""The Helm chart as helm renders it, and the image's archive. Neither needs root."""

import hashlib
import json
import shutil
import subprocess
import sys
import tarfile

import pytest
import yaml
from harness import needs

CHART = needs.PROJECT / "deploy/helm/gpunode"
RELEASED = needs.PROJECT / "tests/released/95c57ac/chart"


@pytest.fixture(scope="module")
def helm():
    return needs.cached("kubelet/bin/helm", "kubernetes")


def attempt(*command):
    return subprocess.run(command, capture_output=True, text=True)


def render_all(helm, *flags, chart=CHART):
    done = attempt(helm, "template", "gpunode", chart, *flags)
    assert done.returncode == 0, done.stderr
    return [document for document in yaml.safe_load_all(done.stdout) if document]


def render(helm, *flags, chart=CHART):
    """The first object of each kind."""
    return {document["kind"]: document for document in reversed(render_all(helm, *flags, chart=chart))}


def pod_specs(objects):
    templates = (each.get("spec", each).get("template") for each in objects)
    return [template["spec"] for template in templates if template]


def pod_of(objects):
    return objects["DaemonSet"]["spec"]["template"]


def test_the_plain_manifests_are_the_charts(helm):
    done = attempt(sys.executable, needs.PROJECT / "tools/render_manifests.py", "--check", "--helm", helm)
    assert done.returncode == 0, done.stderr


def test_the_chart_has_the_programs_version():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    version = attempt(needs.GPUNODE, "--version").stdout.split()[1]
    assert (chart["version"], chart["appVersion"]) == (version, version)


EVERYTHING = [
    "--set=devicePlugin.migStrategy=single,devicePlugin.deviceListStrategy=envvar,devicePlugin.passDeviceSpecs=true",
    "--set=devicePlugin.deviceIDStrategy=index,existingConfig.name=mine,metrics.collectors=x,hostNetwork=true",
    "--set=controller.enabled=true,controller.allow.reboot=true,controller.budget=2",
    "--set=metrics.podMonitor.enabled=true,runtimeClass.create=true,image.pullSecrets={key}",
    "--set=cleanup.enabled=true,tenantDiagnosis.enabled=true,mps.enabled=true,kubelet.root=/data,driver.root=/d",
    "--set=dra.enabled=true,dra.migOnDemand=true,nodeConfigs.existingConfigMap=mine",
    "--set=mig.manage=true,mig.default=all-disabled,mig.existingConfigMap=mine,nodeConfigs.default=one",
]
VALUES = {file.stem: [f"--values={file}"] for file in sorted(CHART.glob("examples/*.yaml"))} | {
    "all": EVERYTHING
}


@pytest.mark.parametrize("flags", VALUES.values(), ids=VALUES)
def test_every_flag_and_volume_exists(helm, flags):
    for pod in pod_specs(render_all(helm, *flags)):
        volumes = {volume["name"] for volume in pod.get("volumes", [])}
        for container in pod["containers"] + pod.get("initContainers", []):
            command, *arguments = container["args"]
            known = attempt(needs.GPUNODE, command, "--help").stdout.replace(",", " ").split()
            assert {argument.partition("=")[0] for argument in arguments} <= set(known)
            assert {mount["name"] for mount in container.get("volumeMounts", [])} <= volumes


@pytest.fixture(scope="module")
def with_released_values(tmp_path_factory):
    """The chart as `--reuse-values` sees it: with the released defaults in place of its own."""
    chart = shutil.copytree(CHART, tmp_path_factory.mktemp("reused") / "chart")
    shutil.copy(RELEASED / "values.yaml", chart)
    return chart


def test_an_upgrade_keeps_the_released_commands_and_rights(helm, with_released_values):
    def commands_of(objects):
        pod = pod_of(objects)["spec"]
        return [container["args"] for container in pod["initContainers"] + pod["containers"]]

    then = render(helm, chart=RELEASED)
    for chart in (CHART, with_released_values):
        now = render(helm, "--is-upgrade", chart=chart)
        assert now.keys() == then.keys()
        assert commands_of(now) == commands_of(then) and now["ClusterRole"] == then["ClusterRole"]


def test_each_new_part_can_be_added_to_reused_values(helm, with_released_values):
    flags = [flag for flag in EVERYTHING if "controller" not in flag]
    assert render_all(helm, *flags, chart=with_released_values) == render_all(helm, *flags)


@pytest.mark.parametrize(
    ("flags", "handler", "has_policy"),
    [
        ([], "closed", True),
        (["--is-upgrade", "--set=defaults=safe"], "closed", True),
        (["--set=defaults=released"], None, False),
        (["--set=prepare.closeHandler=false"], "open", True),
        (["--set=metrics.networkPolicy.enabled=false"], "closed", False),
        (["--is-upgrade", "--set=prepare.closeHandler=true"], "closed", False),
    ],
)
def test_a_new_install_is_safe_and_each_safeguard_has_a_value(helm, flags, handler, has_policy):
    objects = render(helm, *flags)
    [prepare] = pod_of(objects)["spec"]["initContainers"]
    assert dict(each.partition("=")[::2] for each in prepare["args"]).get("--handler") == handler
    assert ("NetworkPolicy" in objects) == has_policy


def test_the_network_policy_admits_only_the_named_peers_to_both_ports(helm):
    peer = "--set=metrics.networkPolicy.from[0].ipBlock.cidr=192.0.2.0/24"
    assert render(helm, peer, "--set=controller.enabled=true")["NetworkPolicy"]["spec"]["ingress"] == [
        {"ports": [{"port": 9400}, {"port": 9401}], "from": [{"ipBlock": {"cidr": "192.0.2.0/24"}}]}
    ]


def test_a_right_comes_only_with_the_value_that_needs_it(helm):
    plain = {"nodes": ["get", "patch"], "nodes/status": ["patch"], "events": ["create"]}
    assert rights(helm) == {"gpunode": plain}
    assert rights(helm, "--set=tenantDiagnosis.enabled=true") == {"gpunode": plain | {"pods": ["watch"]}}
    for name in ("migration", "node-configs", "mig-manager"):
        assert rights(helm, *VALUES[name]) == {"gpunode": plain | {"nodes": ["get", "patch", "watch"]}}
    assert rights(helm, *VALUES["dra"])["gpunode"].keys() - plain == {"resourceclaims", "resourceslices"}
    assert "DeviceClass" in render(helm, *VALUES["dra"])
    assert "DeviceClass" not in render(helm, *VALUES["dra"], "--set=dra.deviceClasses=false")


def test_a_change_that_the_agent_follows_restarts_no_pod(helm):
    values = [*VALUES["node-configs"], *VALUES["mig-manager"], *VALUES["mps"]]
    before = render_all(helm, *values)
    after = render_all(
        helm,
        *values,
        "--set=nodeConfigs.configs.whole.flags.gdsEnabled=true"
        ",mig.layouts.off[0].devices=all,mig.layouts.off[0].mig-enabled=false",
    )
    changed = {each["metadata"]["name"] for each in after if each not in before}
    assert changed == {"gpunode-node-configs", "gpunode-mig-layouts"}


def test_watching_gets_no_way_to_change_the_node(helm):
    objects = render(helm, *VALUES["watch-only"])
    pod = pod_of(objects)["spec"]
    assert "initContainers" not in pod
    writable = {
        mount["mountPath"] for mount in pod["containers"][0]["volumeMounts"] if not mount.get("readOnly")
    }
    assert writable == {"/dev", "/host/run/gpunode"}
    assert [rule["verbs"] for rule in objects["ClusterRole"]["rules"] if rule["resources"] == ["nodes"]] == [
        ["get"]
    ]


def test_a_changed_configuration_restarts_the_agents(helm):
    sliced, mig = (render(helm, *VALUES[name]) for name in ("time-slicing", "mig"))
    assert yaml.safe_load(mig["ConfigMap"]["data"]["config.yaml"])["flags"] == {"migStrategy": "mixed"}
    assert pod_of(sliced)["metadata"]["annotations"] != pod_of(mig)["metadata"]["annotations"]


SLICED = "sharing.timeSlicing.resources[0]"


@pytest.mark.parametrize(
    ("values", "says"),
    [
        ("watchonly=true", "watchonly"),
        ("prepare.engine=reboot", "engine"),
        ("kubelet.root=data", "root"),
        ("config.version=v1,existingConfig.name=mine", "not both"),
        (f"config.{SLICED}.name=nvidia.com/gpu,config.{SLICED}.replica=4", "replica"),
        (f"config.{SLICED}.name=nvidia.com/gpu,config.{SLICED}.replicas=1", "replicas"),
        (f"nodeConfigs.configs.a.{SLICED}.name=gpus,nodeConfigs.configs.a.{SLICED}.replicas=2", "name"),
        ("config.sharing.timeSlicing.resource=x", "resource"),
        ("config.flags.migStrategy=all", "migStrategy"),
        ("config.flags.plugin.deviceListStrategy=cdi", "deviceListStrategy"),
        (
            "config.sharing.mps.resources[0].name=gpu,config.sharing.mps.resources[0].replicas=2",
            "mps.enabled",
        ),
        ("mig.manage=true,mig.layouts.a[0].devices=all,mig.layouts.a[0].mig-enable=true", "mig-enable"),
        ("mig.default=all-disabled", "mig.manage"),
        ("nodeConfigs.default=missing", "names none"),
        ("dra.migOnDemand=true", "dra.enabled"),
        ("mode=plugin,watchOnly=true", "mode=watch"),
        ("metrics.networkPolicy.from[0].namespace=monitoring", "namespace"),
        ("controller.budget=0", "budget"),
        ("controller.allow.drain=true", "drain"),
        ("controller.enabled=true,controller.allow.evict=true,watchOnly=true", "watchOnly"),
    ],
)
def test_a_wrong_value_is_refused(helm, values, says):
    done = attempt(helm, "template", CHART, "--set", values)
    assert done.returncode != 0 and says in done.stderr


def rights(helm, *flags):
    """The verbs on each resource, by the name of the ClusterRole."""
    done = attempt(helm, "template", "gpunode", CHART, *flags)
    roles = [each for each in yaml.safe_load_all(done.stdout) if each and each["kind"] == "ClusterRole"]
    return {
        role["metadata"]["name"]: {rule["resources"][0]: rule["verbs"] for rule in role["rules"]}
        for role in roles
    }


def test_each_disruption_is_opt_in_and_only_the_controller_may_evict(helm):
    assert "Deployment" not in render(helm) and "Deployment" not in render(helm, "--set=controller=null")
    reporting = render(helm, "--set=controller.enabled=true")
    assert "--allow=none" in reporting["Deployment"]["spec"]["template"]["spec"]["containers"][0]["args"]
    assert reporting["DaemonSet"] == render(helm)["DaemonSet"]
    assert "pods" not in str(rights(helm, "--set=controller.enabled=true"))

    assert "--allow=reset" in pod_of(render(helm, *VALUES["repair"]))["spec"]["containers"][0]["args"]
    repairing = rights(helm, *VALUES["repair"])
    assert repairing["gpunode-controller"]["pods/eviction"] == ["create"] and "pods" not in str(
        repairing["gpunode"]
    )
    unguarded = attempt(helm, "template", CHART, "--kube-version=1.29.0", *VALUES["repair"])
    assert unguarded.returncode != 0 and "rbac.ownNodeOnly" in unguarded.stderr


def test_the_repair_alerts_pass_their_own_tests():
    promtool = needs.cached("prometheus") / "usr/bin/promtool"
    done = attempt(
        promtool, "test", "rules", needs.PROJECT / "deploy/prometheus/gpunode-repair-alerts.test.yaml"
    )
    assert done.returncode == 0, done.stdout + done.stderr


def build_image(binary, output, *flags):
    tool = needs.PROJECT / "tools/build_image.py"
    return attempt(sys.executable, tool, "--binary", binary, "--output", output, *flags)


def test_the_image_depends_on_its_input_alone(tmp_path):
    for name in ("first", "second"):
        subprocess.run(["cp", "/bin/true", tmp_path / name], check=True)
        assert build_image(tmp_path / name, tmp_path / f"{name}.tar").returncode == 0
    assert (tmp_path / "first.tar").read_bytes() == (tmp_path / "second.tar").read_bytes()
    with tarfile.open(tmp_path / "first.tar") as archive:
        digest = json.load(archive.extractfile("index.json"))["manifests"][0]["digest"]
        manifest = archive.extractfile("blobs/" + digest.replace(":", "/")).read()
    assert digest == "sha256:" + hashlib.sha256(manifest).hexdigest()


def test_an_image_that_could_not_run_is_refused(tmp_path):
    output = tmp_path / "image.tar"
    assert "not a program" in build_image(__file__, output).stderr
    assert "libtinfo" in build_image("/bin/bash", output).stderr
    assert "--sysroot" in build_image("/bin/true", output, "--sysroot", tmp_path).stderr
    assert list(tmp_path.iterdir()) == []


def test_the_policy_reaches_the_agent_as_a_file(helm):
    objects = render(helm, "--set=policy.gpu-power-brake=unfit")
    [agent] = pod_of(objects)["spec"]["containers"]
    path = next(variable["value"] for variable in agent["env"] if variable["name"] == "GPUNODE_POLICY")
    directory, name = path.rsplit("/", 1)
    assert {"name": "files", "mountPath": directory, "readOnly": True} in agent["volumeMounts"]
    assert yaml.safe_load(objects["ConfigMap"]["data"][name]) == {"findings": {"gpu-power-brake": "unfit"}}
    refused = attempt(helm, "template", CHART, "--set=policy.gpu-power-brake=drain")
    assert refused.returncode != 0 and "gpu-power-brake" in refused.stderr
