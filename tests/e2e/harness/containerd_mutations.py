"""Seeded changes to working containerd configurations: the slips of people and of scripts."""

import random
import re

V1, V2 = "plugins.cri", 'plugins."io.containerd.grpc.v1.cri"'
V3, IMAGES = 'plugins."io.containerd.cri.v1.runtime"', 'plugins."io.containerd.cri.v1.images"'
ROOT, DROP_IN = "config.toml", "conf.d/99-nvidia.toml"


def handler(table, name, binary):
    table = f"{table}.containerd.runtimes.{name}"
    return (
        f'[{table}]\nruntime_type = "io.containerd.runc.v2"\nprivileged_without_host_devices = false\n'
        f'[{table}.options]\nBinaryName = "{binary}"\nSystemdCgroup = true\n'
    )


def cri(table, with_nvidia):
    text = f'[{table}]\nenable_cdi = true\ncdi_spec_dirs = ["/etc/cdi", "/var/run/cdi"]  # for GPUs\n'
    text += f'[{table}.containerd]\ndefault_runtime_name = "{"nvidia" if with_nvidia else "runc"}"\n'
    text += handler(table, "runc", "runc")
    return text + (handler(table, "nvidia", "/usr/bin/nvidia-container-runtime") if with_nvidia else "")


def working(rng, version):
    table = {1: V1, 2: V2, 3: V3}[version]
    head = f"version = {version}\n" if version > 1 else ""
    rest = 'oom_score = 0\n[debug]\nlevel = "info"\n[timeouts]\n"io.containerd.timeout.shim.load" = "5s"\n'
    if rng.random() < 0.5:
        return {ROOT: head + rest + cri(table, True)}
    imports = 'imports = ["/etc/containerd/conf.d/*.toml"]\n'
    return {ROOT: head + imports + rest + cri(table, False), DROP_IN: head + cri(table, True)}


VALUES = ["true", "false", '"true"', "1", "1.5", '""', '"other"', "[]", '["a"]', "[1]", "{}", "yes", "'5 s'"]
FIRST_LINES = [
    *(f"version = {number}" for number in (1, 2, 3, 4, 9, '"2"')),
    *(f'disabled_plugins = ["{name}"]' for name in ("cri", "zfs", "a.b.c.d")),
    'disabled_plugins = ["io.containerd.snapshotter.v1.zfs"]',
    'disabled_plugins = "cri"',
    'imports = ["gone.toml"]',
    'imports = ["conf.d/*.toml"]',
    'imports = ["conf.d"]',
    "unknown = 1",
    "# caf\udce9",
    "# \x1b[0m",
    "\ufeff",
]
LAST_LINES = [
    "[plugins.cri]",
    "[plugins.linux]\nshim_debug = true",
    "[x]\na = {b = 1,\n c = 2}",
    "[x]\na = {b = 1,}",
    "[grpc]\nuid = 'root'",
    "[metrics]\ngrpc_histogram = 0",
    "[TABLE.containerd.runtimes.kata]\nruntime_type = 'io.containerd.kata.v2'",
    "[TABLE.containerd.runtimes.old]\nruntime_type = 'io.containerd.runc.v2'\nruntime_engine = 'runc'",
    "[TABLE.cni]\nmax_conf_num = '1'",
    "[TABLE.cni]\nconf_dir = '/etc/cni/net.d'",
    "[TABLE.registry]\nconfig_path = '/etc/containerd/certs.d'",
    "[TABLE.registry.mirrors.a]\nendpoint = 'http://localhost'",
    "[TABLE.registry]\nconfig_path = '/x'\n[TABLE.registry.mirrors.a]\nendpoint = ['http://localhost']",
]
CRI_LINES = [
    "systemd_cgroup = true",
    "stream_idle_timeout = '4'",
    "sandbox_image = 3",
    "enable_selinux = 'no'",
]


def change_lines(rng, text):
    lines = text.splitlines() or [""]
    at, other = rng.randrange(len(lines)), rng.randrange(len(lines))
    match rng.choice(["drop", "repeat", "swap", "cut", "join"]):
        case "drop":
            del lines[at]
        case "repeat":
            lines.insert(other, lines[at])
        case "swap":
            lines[at], lines[other] = lines[other], lines[at]
        case "cut":
            del lines[at:]
        case "join":
            lines[at : at + 2] = [" ".join(lines[at : at + 2])]
    return "\n".join(lines) + "\n"


def change_character(rng, text):
    at = rng.randrange(len(text) + 1)
    return (
        text[:at]
        + rng.choice(["", "", *"\"'[]=.,# \nx\\", "\u00a0", "\u201c"])
        + text[at + rng.randrange(2) :]
    )


def change_value(rng, text):
    values = list(re.finditer(r"(?m)(?<= = ).*$", text))
    found = rng.choice(values) if values else None
    return text[: found.start()] + rng.choice(VALUES) + text[found.end() :] if found else text


def add_first_line(rng, text):
    line = rng.choice(FIRST_LINES)
    return line + "\n" + re.sub(rf"(?m)^{re.escape(line.split()[0])} = .*\n", "", text)


def add_last_lines(rng, text):
    own = next((table for table in (V3, V2) if table in text), V1)
    return text + rng.choice(LAST_LINES).replace("TABLE", rng.choice([own, own, V2, IMAGES])) + "\n"


def add_cri_setting(rng, text):
    return text.replace("enable_cdi", rng.choice(CRI_LINES) + "\nenable_cdi", 1)


def change_table(rng, text):
    return re.sub("|".join(map(re.escape, (V1, V2, V3))), rng.choice([V1, V2, V3]), text)


def drop_version(_rng, text):
    return re.sub(r"(?m)^version = .*\n", "", text)


def drop_runc(_rng, text):
    return text.replace("runtimes.runc", "runtimes.plain")


def use_crlf(_rng, text):
    return text.replace("\r", "").replace("\n", "\r\n")


CHANGES = [change_lines, change_character, change_value, add_first_line, add_last_lines] * 3
CHANGES += [add_cri_setting, change_table, drop_version, drop_runc, use_crlf]


def mutated(seed, major_version):
    """The files under /etc/containerd, by name."""
    rng = random.Random(seed)
    files = working(rng, rng.choice([1, 2, 2, 2] if major_version == 1 else [1, 2, 2, 3, 3, 3]))
    for _ in range(rng.choice([1, 1, 2])):
        name = rng.choice(list(files))
        files[name] = rng.choice(CHANGES)(rng, files[name])
    return {name: text.encode(errors="surrogateescape") for name, text in files.items()}
