"""Standard output holds a command's result and nothing else."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pydantic_core import to_jsonable_python
from rich import box
from rich.console import Console, RenderableType
from rich.measure import measure_renderables
from rich.table import Table

from dreamformer.runtime.disks import FullDisk, writing

console = Console(markup=False, highlight=False, emoji=False)


def reserve_stdout() -> None:
    """Send what simulators print from C to standard error."""
    console.file = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors="replace")
    os.dup2(2, 1)
    sys.stdout = console.file


def table(title: str, *columns: str) -> Table:
    return Table(*columns, title=title, title_justify="left", box=box.SIMPLE_HEAD)


def show(result: Any, as_json: bool, *for_people: RenderableType) -> None:
    """Print `result` as one JSON document, or else the text and tables that describe it."""
    with _printing():
        if as_json:
            print(json.dumps(to_jsonable_python(result), indent=2), file=console.file, flush=True)
            return
        for item in for_people:
            if isinstance(item, Table):
                _fit(item)
            console.print(item, soft_wrap=isinstance(item, str), crop=False)


@contextmanager
def _printing() -> Iterator[None]:
    try:
        with writing("to standard output"):
            yield
    except FullDisk:
        with suppress(OSError):  # or Python would try again as it exits, and complain
            console.file.close()
        raise


def _fit(rows: Table) -> None:
    """Narrow a table by breaking lines between words only. If that is not enough, it overflows."""
    unlimited = console.options.update_width(sys.maxsize)
    sizes = [measure_renderables(console, unlimited, [c.header, *c.cells]) for c in rows.columns]
    slack = [size.span for size in sizes]
    for _ in range(
        min(sum(slack), console.measure(rows, options=unlimited).maximum - console.width)
    ):
        slack[slack.index(max(slack))] -= 1
    for column, size, spare in zip(rows.columns, sizes, slack, strict=True):
        column.width, column.no_wrap = size.minimum + spare, False
    rows.width = console.measure(rows, options=unlimited).maximum
