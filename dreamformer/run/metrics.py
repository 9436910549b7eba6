"""`metrics.jsonl`: one JSON object a line, in the order of the steps."""

import json
from contextlib import suppress
from pathlib import Path

from pydantic import FiniteFloat, TypeAdapter, ValidationError

from dreamformer.interfaces.metric_logger import Metrics
from dreamformer.runtime.files import replacing

LINE: TypeAdapter[Metrics] = TypeAdapter(dict[str, int | FiniteFloat])


def append_metrics(path: Path, metrics: Metrics) -> None:
    with path.open("a", encoding="utf-8") as file:
        file.write(json.dumps(metrics) + "\n")


def read_metrics(path: Path) -> list[Metrics]:
    """Every line but those that are blank, torn or damaged."""
    lines = []
    for text in path.read_bytes().splitlines() if path.exists() else ():
        with suppress(ValidationError):
            if (line := LINE.validate_json(text, strict=True)).keys() >= {"step", "seconds"}:
                lines.append(line)
    return lines


def rewind_metrics(path: Path, step: int) -> None:
    """Drop what was logged after `step`, since those updates will be made again."""
    kept = "".join(json.dumps(line) + "\n" for line in read_metrics(path) if line["step"] <= step)
    if path.exists() and path.read_bytes() != kept.encode():
        with replacing(path) as scratch:
            scratch.write_text(kept, encoding="utf-8")
