"""Standard output holds a command's result and nothing else."""

import json
import os
import sys
from typing import Any

from pydantic_core import to_jsonable_python
from rich import box
from rich.console import Console, RenderableType
from rich.table import Table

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
    if as_json:
        print(json.dumps(to_jsonable_python(result), indent=2), file=console.file, flush=True)
        return
    for item in for_people:
        console.print(item, soft_wrap=isinstance(item, str))
