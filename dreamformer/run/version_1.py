"""What format version 1 did not record, worked out from what it did. Nothing here writes.

It had one count for a whole stage. The names below are those of the algorithms that it was
released with; the phases of any other are taken to have had their shares.
"""

from collections.abc import Container, Sequence
from contextlib import suppress
from pathlib import Path

from safetensors import SafetensorError, safe_open

from dreamformer.interfaces.metric_logger import Metrics
from dreamformer.run.layout import CHECKPOINTS, METRICS, WEIGHTS, WORLD_MODEL, step_file, steps_in
from dreamformer.run.metrics import read_metrics
from dreamformer_schemas.recipe import Recipe
from dreamformer_schemas.run import PhaseState, StageName, TrainingState

UNREADABLE = (SafetensorError, OSError, KeyError, TypeError, ValueError)


def progress(run: Path, recipe: Recipe, stage: StageName) -> TrainingState:
    """By the newest checkpoint, or by the metrics if the checkpoints are gone."""
    folder = run / stage
    for step in reversed(steps_in(folder / CHECKPOINTS)):
        with suppress(*UNREADABLE):
            return state_of(step_file(folder / CHECKPOINTS, step), recipe, stage)
    return _logged(folder, _step_of(folder / WEIGHTS), recipe, stage)


def agents_world_model(run: Path, recipe: Recipe) -> TrainingState:
    """How far the world model had come when the agent took its copy."""
    step, own = _step_of(run / "agent" / WORLD_MODEL), progress(run, recipe, "wm")
    state = own if own.step == step else _logged(run / "wm", step, recipe, "wm")
    return state.model_copy(update={"cut_short": state.is_cut_short(recipe.wm)})


def state_of(checkpoint: Path, recipe: Recipe, stage: StageName) -> TrainingState:
    """A checkpoint's state. In an old one, Adam's own counts say what each part has had."""
    with safe_open(checkpoint, "numpy") as file:
        state = TrainingState.model_validate_json(file.metadata()["state"])
        if state.phases or not (names := _phases(recipe, stage)):
            return state
        counts: dict[str, dict[int, int]] = {}
        for key in file.keys():  # noqa: SIM118 (it is no dict)
            if key.startswith("optimizer/") and key.endswith("/step"):
                _, optimizer, number, _ = key.split("/")
                counts.setdefault(optimizer, {})[int(number)] = int(file.get_tensor(key))
    if joint := counts.get("world_model"):
        # The tokenizer's weights come first, and a weight that never had a gradient has no count.
        first, last = joint[min(joint)], joint[max(joint)]
        updates = [first, last if first + last <= state.step else 0]
    else:
        updates = [max(counts.get(name, {}).values(), default=0) for name in names]
    return _counted(state, updates, read_metrics(checkpoint.parents[1] / METRICS), recipe)


def rename_optimizers[Value](
    tensors: dict[str, Value], optimizers: Container[str]
) -> dict[str, Value]:
    """A checkpoint's tensors, under the names that these optimisers have now."""
    if "adversary" in optimizers:
        return tensors
    old, new = "optimizer/adversary/", "optimizer/discriminator/"
    return {key.replace(old, new): value for key, value in tensors.items()}


def _phases(recipe: Recipe, stage: StageName) -> dict[str, float]:
    """The share of the stage at which each ends; none for a stage whose phases are unknown."""
    if stage != "wm" or not hasattr(recipe, "wm"):
        return {}
    wm = recipe.wm.model_dump()
    if wm["name"] == "end-to-end" and wm["tokenizer_first"]:
        return {"tokenizer": wm["tokenizer_first"], "dynamics": 1}
    if wm["name"] == "staged":
        last = {"dynamics": 1 - wm["decoder"]["share"], "decoder": 1} if recipe.decoder else {}
        return {"tokenizer": wm["tokenizer"]["share"], "dynamics": 1} | last
    return {}


def _logged(folder: Path, step: int, recipe: Recipe, stage: StageName) -> TrainingState:
    """Each line stands for the updates since the one before. A phase's last was always logged."""
    lines = read_metrics(folder / METRICS)
    earlier = [line for line in lines if line["step"] <= step]
    state = TrainingState(step=step, seconds=_seconds_at(lines, step))
    updates, before = dict.fromkeys(_phases(recipe, stage), 0), 0
    if not (updates and lines):
        return state
    for line in earlier:
        updates[_phase_of(line, lines[0])] += int(line["step"]) - before
        before = int(line["step"])
    return _counted(state, list(updates.values()), lines, recipe)


def _phase_of(line: Metrics, first: Metrics) -> str:
    for name in ("tokenizer", "dynamics", "decoder"):
        if f"gradient_norm/{name}" in line:
            return name
    differs = any("/" not in key for key in line.keys() ^ first.keys())
    return "dynamics" if "dynamics" in line or differs else "tokenizer"


def _counted(
    state: TrainingState, updates: Sequence[int], lines: Sequence[Metrics], recipe: Recipe
) -> TrainingState:
    """What came after a phase that was skipped does not count, and is trained again after it."""
    ends, config = _phases(recipe, "wm"), recipe.wm
    phases, step, seconds, cut_short = dict.fromkeys(ends, PhaseState()), 0, 0.0, False
    for name, count, later in zip(ends, updates, [*updates[1:], 0], strict=True):
        step += count
        until = _seconds_at(lines, step) if later else state.seconds
        phases[name], seconds = PhaseState(updates=count, seconds=until - seconds), until
        if not later:
            break
        timed_out = 0 < 60 * config.minutes * ends[name] <= seconds
        cut_short |= timed_out and step < config.steps * ends[name]
    return state.model_copy(update={"phases": phases, "cut_short": cut_short})


def _seconds_at(lines: Sequence[Metrics], step: int) -> float:
    return max((line["seconds"] for line in lines if line["step"] <= step), default=0)


def _step_of(weights: Path) -> int:
    """Whatever loads a damaged file says so, with the remedy."""
    with suppress(*UNREADABLE), safe_open(weights, "numpy") as file:
        return int(file.metadata()["step"])
    return 0
