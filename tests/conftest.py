"""With GPUNODE_FORBID_SKIPS set, as in CI, a skipped test fails unless it is marked `gpu`."""

import os

import pytest


def forbid_skip(report, node):
    if not report.skipped or not os.environ.get("GPUNODE_FORBID_SKIPS") or node.get_closest_marker("gpu"):
        return
    # pytest counts an expected failure as a skip, and holds its reason apart.
    reason = vars(report).pop("wasxfail") if hasattr(report, "wasxfail") else report.longrepr[-1]
    report.outcome, report.longrepr = "failed", f"GPUNODE_FORBID_SKIPS is set. {reason}"


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    forbid_skip((yield).get_result(), item)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_make_collect_report(collector):
    """For a file that skips itself while it is imported."""
    forbid_skip((yield).get_result(), collector)
