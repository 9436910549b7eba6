"""Training curves as SVG points, with every run that logs a figure in one chart."""

from collections.abc import Mapping
from dataclasses import dataclass

from dreamformer.interfaces.metric_logger import Metrics

POINTS = 200  # the most in one curve
WIDTH, HEIGHT = 240, 90


@dataclass(frozen=True)
class Chart:
    title: str
    low: float
    high: float
    steps: int
    lines: dict[tuple[int, str], str]  # a run's number and a subset -> the points of a polyline


def charts(logs: Mapping[int, list[Metrics]]) -> list[Chart]:
    names = dict.fromkeys(name for log in logs.values() for line in log for name in line)
    return [_chart(n, logs) for n in names if "/" not in n and n not in ("step", "seconds")]


def _chart(name: str, logs: Mapping[int, list[Metrics]]) -> Chart:
    curves = {}
    for run, log in logs.items():
        for subset, key in (("training", name), ("validation", f"validation/{name}")):
            if points := [(line["step"], line[key]) for line in log if key in line]:
                curves[run, subset] = points[:: -(len(points) // POINTS + 1)]
    steps, values = zip(*(point for points in curves.values() for point in points), strict=True)
    low, high, last = min(values), max(values), int(max(steps))
    lines = {
        key: " ".join(
            f"{WIDTH * step / last:.1f},{HEIGHT * (high - value) / (high - low or 1):.1f}"
            for step, value in points
        )
        for key, points in curves.items()
    }
    return Chart(name, low, high, last, lines)
