"""`report.html`: one self-contained page about a run."""

import base64
import mimetypes
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from dreamformer.evaluation.folder import results_of
from dreamformer.files import replacing
from dreamformer.run import NOUNS, RECIPE, REPORT, Run
from dreamformer.training.metrics import Metrics, read_metrics

POINTS = 200  # the most in one curve
WIDTH, HEIGHT = 240, 90


@dataclass(frozen=True)
class Chart:
    title: str
    low: float
    high: float
    steps: int
    lines: dict[str, str]  # subset -> the points of an SVG polyline


def write_report(run_path: Path | str) -> Path:
    run = Run.open(run_path)
    stages = [
        {"noun": noun, "manifest": manifest, "charts": _charts(read_metrics(run.metrics(stage)))}
        for stage, noun in NOUNS.items()
        if (manifest := run.stage(stage))
    ]
    pages = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined
    )
    pages.filters["inline"] = _inline
    page = pages.get_template("report.html.jinja").render(
        name=run.path.resolve().name,
        run=run,
        recipe=(run.path / RECIPE).read_text(encoding="utf-8"),
        results=results_of(run.path),
        dream=max(run.dreams.glob("[!.]*.png"), key=lambda p: p.stat().st_mtime, default=None),
        stages=stages,
        size=(WIDTH, HEIGHT),
    )
    with replacing(run.path / REPORT) as scratch:
        scratch.write_text(page, encoding="utf-8")
    return run.path / REPORT


def _inline(path: Path) -> str:
    content = base64.b64encode(path.read_bytes()).decode()
    return f"data:{mimetypes.guess_type(path)[0]};base64,{content}"


def _charts(log: list[Metrics]) -> list[Chart]:
    names = dict.fromkeys(name for line in log for name in line if "/" not in name)
    return [_chart(name, log) for name in names if name not in ("step", "seconds")]


def _chart(name: str, log: list[Metrics]) -> Chart:
    curves = {}
    for subset, key in (("training", name), ("validation", f"validation/{name}")):
        points = [(line["step"], line[key]) for line in log if key in line]
        curves[subset] = points[:: len(points) // POINTS + 1]
    values = [value for points in curves.values() for _, value in points]
    low, high, steps = min(values), max(values), int(log[-1]["step"])
    lines = {
        subset: " ".join(
            f"{WIDTH * step / steps:.1f},{HEIGHT * (high - value) / (high - low or 1):.1f}"
            for step, value in points
        )
        for subset, points in curves.items()
    }
    return Chart(name, low, high, steps, lines)
