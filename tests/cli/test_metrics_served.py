"""gpunode metrics --listen, on loopback, while the simulated node changes under it."""

import contextlib
import os
import re
import signal
import subprocess

import pytest
from conftest import passed_environment
from test_metrics_support import (
    LIBRARIES,
    PATIENCE_SECONDS,
    TEMPERATURE,
    Scrape,
    Server,
    install,
    install_nvml,
    wait_for,
)


@pytest.fixture
def serve(binary, tmp_path):
    started = []

    def start(built, *arguments, program=(binary, "metrics"), variables=None, log=None):
        settings = {"DCGM_EXPORTER_LISTEN": "127.0.0.1:0", "DCGM_EXPORTER_INTERVAL": "200"} | (
            variables or {}
        )
        command = [*program, "--root", built.root, *arguments]
        with (tmp_path / "log").open("w") as file:
            stderr = log[1] if log else file
            started.append(subprocess.Popen(command, stderr=stderr, env=passed_environment() | settings))
            if log:  # the ends of a pipe
                file.write(log[0].readline())
        return Server(started[-1], tmp_path / "log")

    yield start
    for process in started:
        process.terminate()
        assert process.wait(PATIENCE_SECONDS) == 0


def test_endpoints_answer_while_the_driver_hangs(node, serve):
    server = serve(node({"driver": {"fault": {"kind": "hang"}}}), "--timeout", "86400")
    wait_for(server.samplers)
    statuses = {
        path: server.get(path)[0] for path in ("/metrics?x=1", "/healthz", "/health", "/readyz", "/x")
    }
    assert statuses == {"/metrics?x=1": 200, "/healthz": 200, "/health": 200, "/readyz": 503, "/x": 404}


def test_it_answers_to_dcgm_exporters_name_and_variables(node, serve, binary, tmp_path):
    (tmp_path / "dcgm-exporter").symlink_to(binary)
    built = node({"containers": [{"name": "train-0", "gpus": [0]}]})
    variables = {"NODE_NAME": "n1", "DCGM_EXPORTER_KUBERNETES": "true", "DCGM_EXPORTER_NO_HOSTNAME": "false"}
    server = serve(built, program=[tmp_path / "dcgm-exporter"], variables=variables)
    server.until(lambda scrape: scrape.select(TEMPERATURE, gpu="0", pod="train-0", Hostname="n1"))
    assert server.get("/readyz")[0] == 200


@pytest.mark.parametrize(("kind", "reason"), [("stubborn-hang", "hung"), ("crash", "crashed")])
def test_a_gpu_fails_and_comes_back(node, serve, kind, reason):
    built = node({"gpus": 3})
    server = serve(built, "--timeout", "2")
    server.until_it_reads("0", "1", "2")
    install_nvml(node({"gpus": 3, "gpu": {1: {"fault": {"kind": kind}}, 2: {"celsius": 70}}}), built)
    scrape = server.until(lambda scrape: scrape.each(TEMPERATURE, "gpu") == {"0": 38, "2": 70})
    assert scrape.value("gpunode_gpu_healthy", gpu="1", reason=reason, UUID=built.uuids[1]) == 0
    ages = scrape.each("gpunode_gpu_data_age_seconds", "gpu")
    assert ages["1"] > ages["2"]
    server.until_holding(0)
    install_nvml(node({"gpus": 3}), built)
    server.until_it_reads("0", "1", "2")
    server.until_holding(1)


def test_a_killed_worker_is_replaced(node, serve):
    server = serve(node({}))
    server.until_it_reads("0", "1")
    [first] = server.samplers()
    subprocess.run(["kill", "-KILL", first], check=True)
    server.until(lambda scrape: scrape.value("gpunode_worker_failures_total") == 1)
    server.until_holding(1)
    assert first not in server.samplers()
    wait_for(lambda: "the worker failed (signal 9)" in server.log.read_text())


def test_it_lets_go_for_an_upgrade_and_picks_up_the_new_driver(node, serve):
    built, new = node({}), node({"driver": {"version": "580.105.08"}})
    old_files = list(built.root.glob(f"{LIBRARIES}/*.so.*.*.*"))
    server = serve(built)
    server.until_holding(1)
    install(
        new, built, f"{LIBRARIES}/*.so.580.*", f"{LIBRARIES}/libnvidia-ml.so.1", f"{LIBRARIES}/libcuda.so.1"
    )
    for file in old_files:
        file.unlink()
    server.until(lambda scrape: scrape.select("gpunode_finding", id="driver-version-mismatch"))
    server.until(lambda scrape: scrape.each("gpunode_driver_up", "reason") == {"unavailable": 0})
    assert not server.samplers()
    install(new, built, "proc/driver/nvidia/version", "sys/module/nvidia/version")
    server.until(lambda scrape: scrape.select(TEMPERATURE, DCGM_FI_DRIVER_VERSION="580.105.08"))


def test_it_lets_go_of_a_gpu_that_waits_for_a_reset(node, serve):
    server = serve(node({"gpu": {0: {"remap_pending": True}}}))
    server.until(lambda scrape: scrape.select("gpunode_finding", id="gpu-reset-pending"))
    server.until_holding(0)
    wait_for(lambda: not server.samplers())
    server.until_it_reads("0", "1")


def test_signals_release_the_devices_and_take_them_again(node, serve):
    server = serve(node({}))
    server.until_holding(1)
    server.process.send_signal(signal.SIGUSR1)
    scrape = server.until(lambda scrape: scrape.select("gpunode_driver_up", reason="released"))
    assert not scrape.select(TEMPERATURE) and not server.samplers()
    server.process.send_signal(signal.SIGUSR2)
    server.until_it_reads("0", "1")


def test_an_xid_from_both_sources_counts_once_and_does_not_stick(node, serve):
    built = node({"gpu": {0: {"xid_events": [13, 13, 999, 43]}}})  # 999 is NVML's word for none that it knows
    server = serve(built, "--xid-count-window-size", "500")
    server.until(lambda scrape: scrape.select("gpunode_findings_age_seconds"))
    server.until(lambda scrape: scrape.each("gpunode_xid_errors_total", "xid") == {"13": 2, "43": 1})
    # The ring has wrapped: only new records are left.
    record = built.expand("4,{},1,-;NVRM: Xid (PCI:<gpu0.slot>): {}, pid=1, name=python3, Fault\n")
    (built.root / "dev/kmsg").write_text(
        "".join(record.format(9000 + at, xid) for at, xid in enumerate([43, 31]))
    )
    server.until(lambda scrape: scrape.each("gpunode_xid_errors_total", "xid") == {"13": 2, "31": 1, "43": 1})
    server.until(lambda scrape: scrape.value("DCGM_FI_DEV_XID_ERRORS", gpu="0") == 0)


def exchange(server, request):
    with server.connect() as client:
        client.sendall(request)
        return client.makefile("rb").read()


def test_odd_requests_get_a_status(node, serve):
    server = serve(node({}))
    last = b"GET /healthz HTTP/1.1\r\nConnection: close\r\n\r\n"
    for request, statuses in [
        (b"GET /metrics HTTP/1.0\r\n\r\n", [b"200"]),
        (b"HEAD /x HTTP/1.1\r\n\r\nGET /metrics HTTP/1.1\r\n\r\n" + last, [b"404", b"200", b"200"]),
        (b"POST /metrics HTTP/1.1\r\nContent-Length: 2\r\n\r\nhi", [b"405"]),
        (b"\x16\x03\x01 a TLS greeting", [b"400"]),
        (b"GET /metrics HTTP/1.1\r\nCookie: " + b"x" * 100_000 + b"\r\n\r\n", [b"431"]),
    ]:
        assert re.findall(rb"HTTP/1.1 (\d+)", exchange(server, request)) == statuses


def test_stalled_clients_do_not_keep_a_scrape_out(node, serve):
    server = serve(node({"gpus": 8}))
    server.until_it_reads(*"01234567")
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(server.connect()) for _ in range(300)]
        clients[-1].sendall(b"GET /metrics HTTP/1.1\r\n\r\n" * 500)  # and it never reads
        clients[-2].sendall(b"GET /met")
        assert len(Scrape(server.get("/metrics")[1]).select(TEMPERATURE)) == 8
        assert clients[0].recv(1) == b""


def test_a_port_in_use_is_an_error(node, serve, gpunode):
    built = node({})
    address = f"127.0.0.1:{serve(built).port}"
    done = gpunode("metrics", "--root", built.root, "--listen", address, exits=(2,))
    assert f"cannot listen on {address}: Address already in use" in done.stderr


def test_a_log_that_nobody_reads_does_not_hold_up_the_page(node, serve):
    built = node({})
    reader, writer = os.pipe()
    with open(reader) as log, open(writer, "w") as stalled:
        server = serve(built, "--timeout", "2", log=(log, stalled))
        server.until_it_reads("0", "1")
        # Opened anew, so that the server's end still blocks.
        filler = os.open(f"/proc/self/fd/{writer}", os.O_WRONLY | os.O_NONBLOCK)
        with contextlib.suppress(BlockingIOError):
            while True:
                os.write(filler, b"\n")
        os.close(filler)
        install_nvml(node({"gpu": {"all": {"fault": {"kind": "crash"}}}}), built)
        server.until_it_reads()
        install_nvml(node({}), built)
        server.until_it_reads("0", "1")
        os.read(reader, 1 << 20)
        os.set_blocking(reader, False)
        wait_for(lambda: "can be read again" in log.readline())


def test_a_server_waits_longer_for_nvml_to_start_than_for_a_reading(node, serve):
    slow = {"kind": "delay", "milliseconds": 11_000, "only_call": "nvmlInit_v2"}
    scrape = serve(node({"driver": {"fault": slow}})).until(lambda scrape: scrape.select("gpunode_driver_up"))
    assert scrape.value("gpunode_driver_up", reason="ok") == 1
