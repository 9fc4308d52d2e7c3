"""Reads Prometheus text for the tests of gpunode metrics. Reading it also checks its form."""

import re

LABEL = r'(\w+)="((?:[^"\\\n]|\\["\\n])*)"'
SERIES = re.compile(rf"(?P<name>\w+)(?:\{{(?P<labels>{LABEL}(?:,{LABEL})*)\}})? (?P<value>\S+)")


class Scrape:
    def __init__(self, text, log=""):
        self.text, self.log, self.series = text, log, []
        typed = []
        for line in text.splitlines():
            if line.startswith("# TYPE"):
                typed.append(line.split()[2])
            elif not line.startswith("# HELP"):
                found = SERIES.fullmatch(line)
                assert found and found["name"] == typed[-1], line
                labels = dict(re.findall(LABEL, found["labels"] or ""))
                self.series.append((found["name"], labels, float(found["value"])))
        assert len(typed) == len(set(typed)), "a metric comes twice"
        assert len({(name, *labels.items()) for name, labels, _ in self.series}) == len(self.series)

    def select(self, metric, **wanted):
        return [
            (labels, value)
            for name, labels, value in self.series
            if name == metric and wanted.items() <= labels.items()
        ]

    def value(self, metric, **wanted):
        [(_, value)] = self.select(metric, **wanted)
        return value

    def labels(self, metric, **wanted):
        [(labels, _)] = self.select(metric, **wanted)
        return labels

    def each(self, metric, label, **wanted):
        """The values, by one label."""
        return {labels.get(label): value for labels, value in self.select(metric, **wanted)}
