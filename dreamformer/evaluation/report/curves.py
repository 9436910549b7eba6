"""A stage's log as curves: one group for each phase, since each has a loss of its own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from dreamformer.interfaces.metric_logger import Metrics
from dreamformer_schemas.run import TrainingState
from dreamformer_schemas.watching import Preview

POINTS = 200  # the most in one curve
TRAINING, VALIDATION, SPEED = "training", "validation", "updates a second"
REPLAY = {"dreamt": "in dreams", "recorded": "in the recordings", "shuffled": "other actions"}

Point = tuple[float, float]  # an update's number, and a value


@dataclass(frozen=True)
class Curve:
    run: int
    kind: str
    pieces: list[list[Point]]
    """No line joins one to the next."""

    @property
    def points(self) -> list[Point]:
        return [point for piece in self.pieces for point in piece]


@dataclass
class Chart:
    title: str
    curves: list[Curve] = field(default_factory=list)
    changes: set[float] = field(default_factory=set)
    """The updates at which the loss gains a term, so that a rise there is no divergence."""
    limits: tuple[float, float] | None = None


def by_phase(lines: Sequence[Metrics], state: TrainingState) -> dict[str, list[Metrics]]:
    """Lines that are newer than `state` belong to the phase that it is in."""
    begun = {name: phase.updates for name, phase in state.phases.items() if phase.updates}
    names, ends = list(begun) or [""], np.cumsum(list(begun.values()))[:-1]
    phases: dict[str, list[Metrics]] = {}
    for line in lines:
        phases.setdefault(names[np.searchsorted(ends, line["step"])], []).append(line)
    return phases


def charts_of(logs: dict[int, list[Metrics]]) -> list[Chart]:
    """Of one phase, with every run that logs a figure in that figure's chart."""
    charts: dict[str, Chart] = {}
    for run, lines in logs.items():
        changes = list(_changes(lines))
        for name in _terms(lines):
            chart = charts.setdefault(name, Chart(name))
            breaks = changes if name == "loss" else []
            chart.changes.update(breaks)
            for kind, key in ((TRAINING, name), (VALIDATION, f"{VALIDATION}/{name}")):
                if points := [(line["step"], line[key]) for line in lines if key in line]:
                    chart.curves.append(Curve(run, kind, _pieces(points, breaks)))
    speeds = [Curve(run, TRAINING, [_speed(lines)]) for run, lines in logs.items()]
    timed = [curve for curve in speeds if curve.points]
    return [*charts.values(), *([Chart(SPEED, timed, limits=_from_zero(timed))] if timed else [])]


def replay_chart(previews: dict[int, list[Preview]]) -> list[Chart]:
    curves = [
        Curve(run, kind, [[(step, 100 * getattr(rates, key)) for step, rates in found]])
        for run, its in previews.items()
        if (found := [(each.step, each.replay_success) for each in its if each.replay_success])
        for key, kind in REPLAY.items()
    ]
    return [Chart("replay success, %", curves, limits=(-2, 102))] if curves else []


def _terms(lines: Sequence[Metrics]) -> list[str]:
    names = dict.fromkeys(name for line in lines for name in line)
    return [name for name in names if "/" not in name and name not in ("step", "seconds")]


def _changes(lines: Sequence[Metrics]) -> Iterator[float]:
    seen = set(_terms(lines[:1]))
    for line in lines[1:]:
        if not seen.issuperset(terms := _terms([line])):
            seen.update(terms)
            yield line["step"]


def _pieces(points: list[Point], breaks: list[float]) -> list[list[Point]]:
    size = -(-len(points) // POINTS)
    spans = pairwise([-np.inf, *breaks, np.inf])
    pieces = ([point for point in points if low <= point[0] < high] for low, high in spans)
    return [_means(piece, size) for piece in pieces if piece]


def _means(points: list[Point], size: int) -> list[Point]:
    """Of `size` points at a time. The first and the last stay as they were logged."""
    inner = np.array(points[1:-1])
    means = (inner[start : start + size].mean(0) for start in range(0, len(inner), size))
    return [points[0], *((float(x), float(y)) for x, y in means), *points[1:][-1:]]


def _speed(lines: Sequence[Metrics]) -> list[Point]:
    return [
        (after["step"], (after["step"] - before["step"]) / seconds)
        for before, after in pairwise(lines[:: -(-len(lines) // POINTS)])
        if (seconds := after["seconds"] - before["seconds"]) > 0
    ]


def _from_zero(curves: Sequence[Curve]) -> tuple[float, float]:
    return 0, 1.1 * max(value for curve in curves for _, value in curve.points)
