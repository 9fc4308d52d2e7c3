"""Large inputs are read whole, and no restart is advised into a file that the daemon would refuse."""

import json
import shutil


def doctor(gpunode, root):
    return json.loads(
        gpunode("doctor", "--root", root, "--output", "json", "--timeout", 50, exits=(0, 1)).stdout
    )


def claim(names, node="/dev/nvidia0"):
    devices = [{"name": name, "containerEdits": {"deviceNodes": [{"path": node}]}} for name in names]
    return json.dumps({"cdiVersion": "0.5.0", "kind": "k8s.gpu.nvidia.com/claim", "devices": devices})


def test_each_of_many_stale_specs_is_named_and_the_cut_of_the_evidence_is_told(gpunode, node):
    files = {f"/etc/cdi/claim-{number}.json": claim([f"c{number}"], "/dev/nvidia9") for number in range(300)}
    [finding] = doctor(gpunode, node({"engine": {"version": "2.1.4"}, "files": files}).root)["findings"]
    assert (finding["id"], set(finding["subjects"])) == ("cdi-spec-stale", set(files))
    assert f"{300 - len(finding['evidence'])} more lines" in json.dumps(finding)
    assert len(finding["fix"]) == 1


def test_the_last_of_thousands_of_devices_counts(gpunode, node):
    files = {
        "/etc/cdi/a.json": claim(f"c{number}" for number in range(5000)),
        "/etc/cdi/b.json": claim(["c4999"]),
    }
    [finding] = doctor(gpunode, node({"engine": {"version": "2.1.4"}, "files": files}).root)["findings"]
    assert finding["id"] == "cdi-spec-invalid"
    assert "c4999" in json.dumps(finding["evidence"])


def test_a_pod_that_ran_and_ended_is_not_waiting_for_a_handler(gpunode, node):
    pod = {"name": "job", "injection": "cdi", "state": "crash-looping", "log": ["done"]}
    description = {"engine": {"version": "2.1.4", "handler": "none"}, "cdi": [{}], "containers": [pod]}
    root = node(description).root
    shutil.rmtree(root / "run/containerd")
    done = gpunode("doctor", "--root", root, "--pod", "ml/job", exits=(3,))
    assert "runtime-not-configured" not in done.stdout


def test_configure_does_not_hide_the_runtimes_of_an_older_import(gpunode, node):
    runc = (
        "plugins.'io.containerd.grpc.v1.cri'.containerd.runtimes.runc.runtime_type = 'io.containerd.runc.v2'"
    )
    files = {
        "/etc/containerd/config.toml": "version = 3\nimports = ['old.toml']\n",
        "/etc/containerd/old.toml": f"version = 2\n{runc}\n",
    }
    root = node({"engine": {"version": "2.1.4"}, "files": files}).root
    done = gpunode("runtime", "configure", "--runtime", "containerd", "--root", root, exits=(2,))
    assert "would hide" in done.stderr


def configure(gpunode, node, text):
    files = {"/etc/containerd/config.toml": {"at": 190000, "text": text}}
    root = node({"engine": {"version": "1.7.24"}, "files": files}).root
    done = gpunode("runtime", "configure", "--runtime", "containerd", "--root", root)
    return done.stdout + done.stderr


def test_configure_advises_no_restart_into_a_file_that_is_refused(gpunode, node):
    said = configure(gpunode, node, "version = 2\ndisabled_plugins = ['zfs']\n")
    assert "would refuse" in said
    assert "systemctl restart" not in said


def test_configure_advises_the_restart_when_its_edit_mends_the_file(gpunode, node):
    text = "version = 2\n[plugins.'io.containerd.grpc.v1.cri'.containerd]\ndefault_runtime_name = 'nvidia'\n"
    assert "systemctl restart containerd" in configure(gpunode, node, text)
