"""What `data import` and `data info` print."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from dreamformer_schemas.data import DataSpec
from dreamformer_schemas.store import DataInfo

FINDINGS_SHOWN = 10  # of each kind; --json has them all
TASKS_SHOWN = 50


def summary(result: DataInfo) -> Iterator[RenderableType]:
    spec, origin = result.spec, result.origin
    fields = [f"{name} {height}x{width}" for name, (height, width) in spec.cameras.items()]
    fields += [f"{name} ({width})" for name, width in spec.vectors.items()]
    yield result.path
    yield f"Fields: {', '.join(fields)}, {spec.action_size} actions ({origin.actions})"
    yield f"Sensors: {'not stated' if spec.sensors is None else ', '.join(spec.sensors) or 'none'}"
    if spec.reward:
        yield f"Reward: {spec.reward}"
    yield _actions(spec)
    yield (
        f"Simulator: {origin.simulator or 'none'}. Renderer: {origin.renderer or 'none'}. "
        f"Split: {result.split or 'none'}."
    )
    subsets = result.subsets.values()
    table = _table("", result)
    table.add_row("episodes", *(f"{s.episodes:,}" for s in subsets))
    table.add_row("frames", *(f"{s.frames:,}" for s in subsets))
    table.add_row(f"hours at {result.frame_rate:g} Hz", *(f"{s.hours:.2f}" for s in subsets))
    scenes = sorted({scene for s in subsets for scene in s.scenes})
    for scene in scenes if origin.simulator or scenes != ["unknown"] else ():
        table.add_row(f"frames of scene {scene}", *(f"{s.scenes.get(scene, 0):,}" for s in subsets))
    table.add_row("labels", *(f"{s.labels:,}" for s in subsets))
    table.add_row("sentences", *(f"{s.sentences:,}" for s in subsets))
    table.add_row("frames labelled", *(f"{s.labelled_share:.1%}" for s in subsets))
    yield table


def _actions(spec: DataSpec) -> Table:
    table = Table("action", "name", "kind", "limits", "read by")
    for number, each in enumerate(spec.dimensions):
        between = " or " if each.kind == "switch" else " to "
        limits = between.join(f"{limit:g}" for limit in each.limits or ())
        reading = "{}[{}]".format(*each.follows) if each.follows else ""
        table.add_row(str(number), Text(each.name), each.kind, limits, Text(reading))
    return table


def tasks(result: DataInfo) -> Iterator[RenderableType]:
    subsets = result.subsets.values()
    table = _table("labels for each task", result)
    names = sorted({task for s in subsets for task in s.tasks})
    for task in names[:TASKS_SHOWN]:
        table.add_row(Text(task), *(f"{s.tasks.get(task, 0):,}" for s in subsets))
    if table.rows:
        yield table
    if rest := names[TASKS_SHOWN:]:
        yield f"... and {len(rest):,} more tasks, which --json lists."


def findings(result: DataInfo) -> Iterator[RenderableType]:
    groups: dict[tuple[str, str], list[str]] = {}
    for finding in result.findings:
        place = "" if finding.episode is None else f" in episode {finding.episode}"
        line = f"{finding.severity.capitalize()}{place}: {finding.message}"
        groups.setdefault((finding.severity, finding.kind), []).append(line)
    for lines in groups.values():
        yield from lines[:FINDINGS_SHOWN]
        if rest := lines[FINDINGS_SHOWN:]:
            yield f"... and {len(rest):,} more like it, which --json lists."


def _table(title: str, result: DataInfo) -> Table:
    table = Table(title)
    for subset in result.subsets:
        table.add_column(subset, justify="right")
    return table
