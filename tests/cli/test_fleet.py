"""`gpunode fleet`: what it reads, and what it makes of it."""

import json
import os
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest

H100 = "NVIDIA H100 80GB HBM3"
SLURM = Path(os.environ.get("GPUNODE_CACHE") or Path.home() / ".cache/gpunode") / "slurm/usr"
ANY_EXIT = (0, 1, 3)


def finding(name="nvlink-down", severity="error", summary="2 NVLinks are down"):
    return {"id": name, "severity": severity, "summary": summary, "subjects": ["0000:1a:00.0"]}


def report(node, *findings, verdict=None, **inventory):
    severities = {one["severity"] for one in findings}
    judged = "broken" if "error" in severities else "degraded" if "warning" in severities else "healthy"
    usual = {"gpu_model": H100, "gpu_count": 8, "driver": "550.127.05", "kernel": "6.8.0", "vbios": ["96.00"]}
    return {
        "schema": "gpunode.report/1",
        "node": node,
        "verdict": verdict or judged,
        "findings": list(findings),
        "unchecked": [],
        "inventory": usual | inventory,
    }


def check(node, *speeds, status="passed", **fields):
    results = [
        {
            "test": "bandwidth",
            "gpus": [{"address": f"0000:0{index}:00.0"}],
            "status": status,
            "reason": "a copy came back changed",
            "figures": [{"name": "host_to_device", "value": speed, "unit": "GB/s"}],
        }
        for index, speed in enumerate(speeds)
    ]
    head = {"schema": "gpunode.check/1", "status": status, "reason": "as it is", "node": node}
    return (
        head | {"gpu_model": H100, "level": "quick", "gpus": [{}] * len(speeds), "results": results} | fields
    )


def as_lines(*documents):
    return "".join(json.dumps(document) + "\n" for document in documents)


def labelled(label, document):
    return [f"{label}: {line}\n" for line in json.dumps(document, indent=2).splitlines()]


def states(found):
    return {state: group["hosts"] for state, group in found["states"].items() if group["count"]}


def reasons(found):
    return {node["name"]: node["reason"] for node in found["nodes"] if node["reason"]}


def installed(name):
    return shutil.which(name) or pytest.skip(f"needs {name}: run scripts/setup slurm")


@pytest.fixture
def fleet(gpunode):
    def run(*args, stdin="", exits=ANY_EXIT):
        return json.loads(gpunode("fleet", *args, "--output", "json", stdin=stdin, exits=exits).stdout)

    return run


def test_the_page_replaces_a_page_but_no_report(gpunode, tmp_path):
    first, page = tmp_path / "a.json", tmp_path / "page.html"
    first.write_text(as_lines(report("gpu1")))
    assert "left alone" in gpunode("fleet", "--html", first, first, exits=(2,)).stderr
    assert first.read_text() == as_lines(report("gpu1"))
    for _ in range(2):
        gpunode("fleet", "--html", page, first)
    assert "gpu1" in page.read_text()


def test_two_machines_of_one_name_are_noticed(fleet):
    found = fleet(
        stdin=as_lines(report("gpu1"), report("gpu1", gpu_model="Tesla T4"), report("gpu2"), report("gpu2"))
    )
    assert [(fault["id"], fault["hosts"]) for fault in found["faults"]] == [("name-shared", "gpu1")]


def test_faults_are_grouped_by_cause(gpunode, fleet):
    hot = finding("gpu-thermal-slowdown", "warning", "a GPU is too hot")
    text = as_lines(
        *(report(f"gpu{n:02}", finding()) for n in (10, 3, 1, 2)),
        *(report(f"gpu{n:02}", hot) for n in range(4, 10)),
        report("gpu11", finding(summary="1 NVLink is down"), hot),
        report("gpu12", finding("compute-mode-exclusive", "info")),
    )
    found = fleet(stdin=text, exits=(1,))
    assert states(found) == {"broken": "gpu[01-03,10-11]", "degraded": "gpu[04-09]", "healthy": "gpu12"}
    assert [(fault["id"], fault["hosts"]) for fault in found["faults"]] == [
        ("nvlink-down", "gpu[01-03,10-11]"),
        ("gpu-thermal-slowdown", "gpu[04-09,11]"),
    ]
    shown = gpunode("fleet", stdin=text, exits=(1,)).stdout
    assert shown.startswith("12 nodes · 5 broken · 6 degraded · 1 healthy\n")
    assert "  gpu[01-03,10]\n      2 NVLinks are down\n  gpu11\n      1 NVLink is down\n" in shown


@pytest.mark.parametrize(
    ("text", "code", "state"),
    [
        (as_lines(report("a", finding(severity="warning"))), 0, "degraded"),
        (as_lines(report("a", verdict="unknown")), 3, "unknown"),
        (as_lines(report("a", finding(), verdict="healthy")), 1, "broken"),
        (as_lines(report("a", finding()), report("a")), 1, "broken"),
        (as_lines(report("a"), check("a", 50, status="failed")), 1, "broken"),
        (as_lines(report("a"), check("a", status="unknown")), 3, "unknown"),
        (as_lines(check("a", status="skipped")), 0, "skipped"),
        (as_lines(check("a", 0, status="failed", busy=True)), 0, "skipped"),
        (as_lines(report("a.ml.example"), check("a", 50)), 0, "healthy"),
        (
            as_lines({"schema": "gpunode.slurm/1", "node": "a", "status": "skipped", "report": report("b")}),
            0,
            "skipped",
        ),
        ("a: the agent's pod is not running\n", 3, "unanswered"),
    ],
    ids=range(11),
)
def test_state_and_exit_code(fleet, text, code, state):
    assert states(fleet(stdin=text, exits=(code,))) == {state: "a"}


def test_a_snapshot_reads_like_its_report(gpunode, fleet, node, tmp_path):
    root = node({"name": "n1", "model": "H100", "gpus": 8, "gpu": {5: {"nvlinks_down": [4, 5]}}}).root
    gpunode("snapshot", tmp_path / "snapshot.json", "--root", root)
    reported = gpunode("doctor", "--from", tmp_path / "snapshot.json", "--output", "json", exits=(1,)).stdout
    found = fleet(tmp_path / "snapshot.json")
    assert found == fleet(stdin=reported)
    assert [fault["id"] for fault in found["faults"]] == ["nvlink-down"]
    inventory = found["nodes"][0]["inventory"]
    assert (inventory["gpu_model"], inventory["gpu_count"], inventory["driver"]) == (H100, 8, "550.127.05")
    assert inventory["kernel"] and len(inventory["vbios"]) == 1


def test_odd_nodes_are_found_among_like_hardware_only(fleet):
    old = report("old")
    del old["inventory"]
    documents = [
        *(report(f"h{n}") for n in range(5)),
        report("h5", driver="535.161.08", kernel="5.15.0"),
        report("h6", gpu_count=7, vbios=["96.00", "96.01"]),
        *(report(f"a{n}", gpu_model="A10G", gpu_count=4 + 4 * (n % 2), driver="570.1") for n in range(5)),
        *(check(f"h{n}", 50 + n, 52) for n in range(4)),
        check("h4", 52, 24.5),
        check("h5", 9, 9, level="long"),
        *(check(f"a{n}", 12, 12, gpu_model="A10G") for n in range(3)),
        old,
    ]
    found = fleet(stdin=as_lines(*documents), exits=(0,))
    assert [(odd["what"], odd["hosts"], odd["value"], odd["usual"]) for odd in found["odd"]] == [
        ("gpu_count", "h6", "7", "8"),
        ("driver", "h5", "535.161.08", "550.127.05"),
        ("kernel", "h5", "5.15.0", "6.8.0"),
        ("vbios", "h6", "96.00 + 96.01", "96.00"),
        ("host_to_device", "h4", "24.5 GB/s", "51.0 GB/s"),
    ]
    assert found["states"]["healthy"]["count"] == 12 and states(found)["degraded"] == "h4"
    [slow] = next(node["faults"] for node in found["nodes"] if node["name"] == "h4")
    assert (slow["id"], slow["subjects"]) == ("slow-gpu", ["0000:01:00.0"])


@pytest.mark.parametrize("tool", ["pdsh", "pdsh | dshbak -c", "clush", "clush -b", "clush -B", "clush -bL"])
def test_what_the_real_tools_gather(fleet, tmp_path, tool):
    program, _, options = tool.partition(" ")
    for name in ("n1", "n2", "n5"):
        document = report("localhost", finding()) if name != "n5" else report("localhost")
        (tmp_path / name).write_text(json.dumps(document, indent=2) + "\n")
    answer = tmp_path / "answer"
    answer.write_text('test "$1" = n4 && exit 255\ncat "$1" && ! grep -q broken "$1"\n')
    # The exec module runs each "node" here.
    gather = f"{installed(program)} -R exec -w 'n[1-5]'"
    script = (
        f"{gather} sh answer %h 2>&1 {options}" if program == "pdsh" else f"{gather} {options} sh answer %h"
    )
    done = subprocess.run(
        f"({script}) 2>&1", shell=True, cwd=tmp_path, capture_output=True, text=True, input=""
    )
    found = fleet("--expect", "n[1-6]", stdin=done.stdout)
    assert states(found) == {"broken": "n[1-2]", "unanswered": "n[3-4,6]", "healthy": "n5"}, done.stdout
    assert "No such file" in reasons(found)["n3"] and "255" in reasons(found)["n4"]
    assert found["skipped_input"] == []


def test_interleaved_lines_of_srun(fleet):
    streams = [labelled(f"{task:2}", report(f"gpu{task}", *[finding()] * (task == 3))) for task in range(11)]
    streams += [["11: slurmstepd: error: execve(): gpunode: No such file or directory\n"], ["12: Killed\n"]]
    streams[2].insert(3, " 2: slurmstepd: a remark in between\n")
    turns = [at for at, lines in enumerate(streams) for _ in lines]
    random.Random(1).shuffle(turns)
    text = "srun: job 7 queued and waiting for resources\n" + "".join(streams[at].pop(0) for at in turns)
    text += "srun: error: gpu3: task 3: Exited with exit code 1\n"
    text += "srun: error: gpu11: task 11: Exited with exit code 2\n"
    text += "srun: error: Task launch for StepId=7.0 failed on node gpu13: Communication connection failure\n"
    found = fleet(stdin=text)
    assert states(found) == {"broken": "gpu3", "unanswered": "gpu[11,13],task-12", "healthy": "gpu[0-2,4-10]"}
    assert "execve" in reasons(found)["gpu11"] and found["skipped_input"] == []


def test_clush_groups_each_line_by_itself(fleet):
    text = 'n[1-3]: {"schema": "gpunode.report/1", "findings": [],\nn2: "verdict": "unknown"\n'
    text += 'n[1,3]: "verdict": "healthy"\nn[1-3]: }\n'
    assert states(fleet(stdin=text)) == {"unknown": "n2", "healthy": "n[1,3]"}


def test_loops_over_kubectl_and_ssh(fleet):
    text = 'Defaulted container "agent" out of: agent, prepare (init)\n' + json.dumps(report("w1"), indent=2)
    text += "\ncommand terminated with exit code 1\n"
    text += f"[pod/gpunode-x7/agent] {json.dumps(report('w2'))}\n"
    text += "ssh: connect to host w3 port 22: No route to host\n"
    text += 'Error from server (NotFound): pods "gpunode-k2" not found\n'
    found = fleet(stdin=text, exits=(3,))
    assert states(found) == {"unanswered": "w3", "healthy": "w[1-2]"}
    assert "gpunode-k2" in found["skipped_input"][0]["reason"]


def test_files_as_people_save_them(fleet, tmp_path):
    def indented(name):
        return json.dumps(report(name, finding(summary='a "}" and a \\')), indent=2)

    (tmp_path / "rack").mkdir()
    (tmp_path / "rack/crlf").write_bytes(b"\xef\xbb\xbf" + indented("n1").replace("\n", "\r\n").encode())
    (tmp_path / "utf16.json").write_text(indented("n2"), encoding="utf-16")
    (tmp_path / "joined.json").write_text("# two\n\n" + indented("n3") + indented("n4"))
    (tmp_path / "list.json").write_text(f"[{indented('n5')},\n{indented('n6')}]")
    (tmp_path / "flush.json").write_text(json.dumps(report("n7", finding()), indent=0))
    (tmp_path / "n8.json").write_text(indented(None))
    (tmp_path / "rack/up").symlink_to(tmp_path)
    found = fleet(tmp_path)
    assert (states(found), found["skipped_input"]) == ({"broken": "n[1-8]"}, [])


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("", "it is empty"),
        ("\0\1\2", "it is not text"),
        ("password: hunter2\n", "it holds no JSON"),
        (json.dumps(report("x"), indent=2)[:90], "line 1: the JSON is cut short"),
        ('\n\n{\n  "schema": 1 2\n}', "line 4, column"),
        ('{"schema": "gpunode.report/2"}', 'its schema is "gpunode.report/2"'),
        ('{"schema": "gpunode.report/1", "node": "x"}', "at /verdict"),
        ('{"schema": "gpunode.snapshot/1", "system": 5}', "at /system"),
        ('{"a":' * 100 + "1" + "}" * 100, "nested"),
    ],
    ids=range(9),
)
def test_one_bad_file_is_named_and_skipped(gpunode, fleet, tmp_path, content, reason):
    (tmp_path / "bad").write_text(content)
    (tmp_path / "good").write_text(as_lines(report("n1")))
    found = fleet(tmp_path, exits=(3,))
    assert states(found) == {"healthy": "n1"} and "hunter2" not in str(found)
    [skipped] = found["skipped_input"]
    assert skipped["source"] == str(tmp_path / "bad") and reason in skipped["reason"]
    assert reason in gpunode("fleet", tmp_path / "bad", exits=(2,)).stderr


def test_an_answer_that_is_cut_short_costs_no_other(fleet):
    whole = json.dumps(report("n1"), indent=2)
    text = whole[:20] + whole + "\n" + whole[:34] + "\n" + whole.replace("n1", "n2") + "\n"
    found = fleet(stdin=text + "".join(labelled("n3", report("n3"))[:-1]), exits=(3,))
    assert states(found) == {"unanswered": "n3", "healthy": "n[1-2]"}
    assert len(found["skipped_input"]) == 3


def test_outside_text_stays_text(gpunode, fleet, tmp_path):
    markup = "</script><img src=x>\x1b[2J@DATA@"
    text = as_lines(report(markup, finding(markup, summary=markup), gpu_model=markup, driver=markup))
    shown = gpunode("fleet", "--html", tmp_path / "page.html", stdin=text, exits=(1,)).stdout
    page = (tmp_path / "page.html").read_text()
    assert "\x1b" not in shown and "<img" not in page and not re.search(r"https?:|innerHTML", page)
    embedded, _ = json.loads(re.search(r'type="application/json">(.*?)</script>', page, re.DOTALL)[1])
    assert embedded == fleet(stdin=text)


@pytest.mark.parametrize("seed", range(4))
def test_host_ranges_are_slurms(fleet, tmp_path, seed):
    program = installed(SLURM / "bin/scontrol")
    [plugins] = SLURM.glob("lib/*/slurm-wlm")
    (tmp_path / "slurm.conf").write_text(f"ClusterName=test\nSlurmctldHost=localhost\nPluginDir={plugins}\n")

    def scontrol(*words):
        variables = {"SLURM_CONF": tmp_path / "slurm.conf", "LD_LIBRARY_PATH": plugins}
        return subprocess.check_output([program, "show", *words], text=True, env=variables).split()

    chance = random.Random(seed)
    forms = ["gpu{}", "gpu{:02}", "gpu{:03}", "r2-n{:02}", "r10-n{}", "ip-10-0-1-{}", "login", "gpu", "n{}a"]
    names = {chance.choice(forms).format(chance.randrange(120)) for _ in range(100 * 3**seed)}
    found = fleet(stdin=as_lines(*(report(name) for name in sorted(names))))
    ordered = [node["name"] for node in found["nodes"]]
    hosts = found["states"]["healthy"]["hosts"]
    assert set(ordered) == names
    assert scontrol("hostnames", hosts) == ordered
    assert scontrol("hostlist", ",".join(ordered)) == [hosts]


def test_what_a_node_left_unchecked_is_told(gpunode, fleet):
    blind = report("n2") | {"unchecked": [{"area": "kernel-log", "reason": "Permission denied"}]}
    text = as_lines(report("n1"), blind, report("n3"), check("n3", status="skipped"))
    found = fleet(stdin=text, exits=(0,))
    assert {gap["area"]: gap["hosts"] for gap in found["unchecked"]} == {"kernel-log": "n2", "tests": "n3"}
    assert re.search(r"not checked:\n +kernel-log +n2\n", gpunode("fleet", stdin=text).stdout)


def test_a_power_limit_that_few_nodes_have_is_odd(fleet):
    def tested(node, speed, kind):
        answer = check(node, speed)
        answer["results"][0]["kind"] = kind
        return answer

    usual = [tested(f"n{at}", 50, H100) for at in range(3)]
    [odd] = fleet(stdin=as_lines(*usual, tested("n9", 25, f"{H100}, limited to 300 W")))["odd"]
    assert (odd["what"], odd["value"], odd["hosts"]) == ("conditions", "limited to 300 W", "n9")


def test_pdsh_joins_a_cut_line_to_the_next_nodes_first(fleet):
    cut = "".join(labelled("n1", report("n1"))[:3])[:-4]
    found = fleet(stdin=cut + "".join(labelled("n2", report("n2", finding()))), exits=(1,))
    assert states(found) == {"broken": "n2", "unanswered": "n1"}
    assert len(found["skipped_input"]) == 1


def test_a_skipped_test_is_unchecked_until_an_answer_has_run_it(fleet):
    partly = check("n1", 50)
    partly["results"].append({"test": "nccl", "status": "skipped"})
    found = fleet(stdin=as_lines(partly, check("n2", status="skipped"), check("n2", 50)))
    assert {gap["area"]: gap["hosts"] for gap in found["unchecked"]} == {"nccl-test": "n1"}


def test_a_tenants_fault_is_listed_and_makes_no_node_broken(fleet):
    found = fleet(
        stdin=as_lines(report("gpu1", finding("cuda-too-new") | {"impact": "workload"})), exits=(0,)
    )
    assert states(found) == {"healthy": "gpu1"} and found["faults"][0]["id"] == "cuda-too-new"


@pytest.mark.parametrize("command", ["doctor --output json", "snapshot"])
def test_a_fault_keeps_its_time(gpunode, fleet, node, command):
    root = node({"kernel_log": [{"text": "NVRM: Xid (PCI:<gpu0.slot>): 62, 0", "at": 500}]}).root
    [logged] = (
        event["time"]
        for event in json.loads(gpunode("history", "--root", root, "-o", "json").stdout)["events"]
        if event["xid"]
    )
    document = gpunode(*command.split(), "--root", root, exits=ANY_EXIT).stdout
    assert fleet(stdin=document)["faults"][0]["last_logged"] == logged
    assert f"logged {logged[:10]} {logged[11:19]} UTC" in gpunode("fleet", stdin=document, exits=(1,)).stdout


def history(node, *events, failures=0, **fields):
    listed = [
        {"time": f"2026-03-04T{time}:00Z", "id": name, "gpu": None, "text": ""} for time, name in events
    ]
    card = {"gpu": "0000:1a:00.0", "uuid": "GPU-1", "serial": "77", "failures": failures, "causes": ["x"]}
    return {"schema": "gpunode.history/1", "node": node, "events": listed, "gpus": [card]} | fields


def test_histories_become_one_timeline(gpunode, fleet):
    documents = [
        history("gpu1", ("01:00", "gpu-xid-fault"), ("03:01", "boot"), failures=1),
        history("gpu2", ("03:00", "boot"), ("03:02", "test-passed"), ("05:00", "boot"), failures=1),
        history("gpu3", ("03:04", "boot")),
    ]
    text = "".join(line for one in [*documents, documents[0]] for line in labelled(one["node"], one))
    found = fleet(stdin=text, exits=(0,))
    assert [
        (event["time"][11:16], event["id"], event["hosts"], event["messages"]) for event in found["events"]
    ] == [
        ("01:00", "gpu-xid-fault", "gpu1", 1),
        ("03:00", "boot", "gpu[1-3]", 3),
        ("05:00", "boot", "gpu2", 1),
    ]
    assert [(card["serial"], card["failures"]) for card in found["failing_gpus"]] == [("77", 2)]
    assert states(found) == {"unexamined": "gpu[1-3]"}
    shown = gpunode("fleet", stdin=text).stdout
    assert "3 nodes: gpu[1-3]" in shown and "GPUs that keep failing" in shown
    assert states(fleet(stdin=as_lines(documents[0], report("gpu1")))) == {"healthy": "gpu1"}


def test_a_history_that_is_blind_or_malformed_is_no_quiet_night(fleet):
    blind = history("gpu1", conclusive=False, unchecked=[{"area": "kernel-log", "reason": "denied"}])
    text = "".join(labelled("gpu1", blind) + labelled("gpu2", history("gpu2", ("noon", "boot"))))
    found = fleet(stdin=text, exits=(3,))
    assert states(found) == {"unknown": "gpu1", "unanswered": "gpu2"} and reasons(found)["gpu1"] == "denied"
    assert "/events/0" in found["skipped_input"][0]["reason"]
