"""Reading gpunode's JSON."""

import json


def problems(report):
    """The ids of the errors and warnings, root cause first."""
    return [finding["id"] for finding in report["findings"] if finding["severity"] != "info"]


def evidence(report):
    """All that the root cause cites, as one text."""
    return json.dumps(report["findings"][0]["evidence"])
