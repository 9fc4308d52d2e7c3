#!/usr/bin/python3
"""Writes deploy/kubernetes from the Helm chart. With --check, only says whether it is current."""

import argparse
import subprocess
import sys
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
CHART = PROJECT / "deploy/helm/gpunode"
MANIFESTS: dict[str, list[str]] = {"gpunode.yaml": [], "gpunode-watch-only.yaml": ["--set", "watchOnly=true"]}

START = """\
# tools/render_manifests.py generates this file from deploy/helm/gpunode. Set the image before you apply it.
apiVersion: v1
kind: Namespace
metadata:
  name: gpunode
  labels:
    pod-security.kubernetes.io/enforce: privileged
"""


def render(helm: str, values: list[str]) -> str:
    text = subprocess.check_output(
        [helm, "template", "gpunode", CHART, "--namespace=gpunode", *values], text=True
    )
    # Releases of helm differ in their blank lines.
    kept = (line for line in text.splitlines() if line.strip() and not line.startswith("# Source:"))
    return START + "".join(f"{line}\n" for line in kept)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    parser.add_argument("--helm", default="helm", metavar="PROGRAM")
    options = parser.parse_args()
    for name, values in MANIFESTS.items():
        file, text = PROJECT / "deploy/kubernetes" / name, render(options.helm, values)
        if not options.check:
            file.write_text(text)
        elif file.read_text() != text:
            print(f"{file} differs from the chart: run {parser.prog}", file=sys.stderr)
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
