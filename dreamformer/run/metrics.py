"""`metrics.jsonl`: one JSON object a line, in the order of the steps."""

import json
from pathlib import Path

from dreamformer.interfaces.metric_logger import Metrics
from dreamformer.runtime.files import replacing


def append_metrics(path: Path, metrics: Metrics) -> None:
    with path.open("a", encoding="utf-8") as file:
        file.write(json.dumps(metrics) + "\n")


def read_metrics(path: Path) -> list[Metrics]:
    """The lines up to the first that is torn."""
    lines = []
    for line in path.read_bytes().splitlines(keepends=True) if path.exists() else ():
        try:
            lines.append(json.loads(line))
        except ValueError:
            break
    return lines


def rewind_metrics(path: Path, step: int) -> None:
    """Drop what was logged after `step`, since those updates will be made again."""
    kept = "".join(json.dumps(line) + "\n" for line in read_metrics(path) if line["step"] <= step)
    if path.exists() and path.read_bytes() != kept.encode():
        with replacing(path) as scratch:
            scratch.write_text(kept, encoding="utf-8")
