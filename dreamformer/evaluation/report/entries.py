"""The scores that a report compares: a run's evaluations, or a file from another evaluator."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from dreamformer.data.benchmarks import benchmark_configs
from dreamformer.evaluation.folder import results_of
from dreamformer.evaluation.scores import Values, in_a_row, values_of
from dreamformer.run import COLLECTED, NOUNS, WEIGHTS, Run
from dreamformer.run.length import cut_short, ended_by
from dreamformer.runtime.files import digest, read_json
from dreamformer_schemas.base import UserError
from dreamformer_schemas.comparison import ImportedScores
from dreamformer_schemas.results import EvalResult, TaskCount
from dreamformer_schemas.run import DataRecord

LARGEST_FILE = 20_000_000  # bytes
# What decides a score besides the policy. Evaluations that differ in any are never pooled.
TEST = {"simulator", "simulator_version", "simulator_settings", "scene", "split"}
TEST |= {"step_limit", "sentences", "metric_definitions"}
METHOD = {"policy", "policy_hash", "renderer", "inference", "trained_on"}


@dataclass(frozen=True)
class Test:
    key: str
    title: str
    simulator: str | None
    split: str | None
    paired: bool
    """Whether each chain's own score is known."""
    noun: str = "chain"


@dataclass(frozen=True)
class Entry:
    test: Test
    source: Path
    method: str
    """Equal for the seeds of one method."""
    weights: str
    details: dict[str, str]
    """Words that tell it from its source's other evaluations."""
    values: Values
    task_info: dict[str, TaskCount]
    reasons: tuple[str, ...]
    remarks: tuple[str, ...] = ()
    """What its row's name must say about its training."""
    final: bool = False
    """Whether the weights are those of a finished run."""


def entries_of(source: Path, simulator: str | None, split: str | None) -> list[Entry]:
    """`simulator` and `split` are the user's word for a file that does not say its own."""
    if source.is_dir():
        if not (Run.exists(source) or (source / "eval").is_dir()):
            if any((source / f".{stage}.lock").exists() for stage in NOUNS):
                raise UserError(
                    f"{source} has not begun training, so there is nothing to report. If `train` "
                    "is still collecting or importing its data, try again once that is done."
                )
            raise UserError(f"There is no run in {source}. Name a run's folder or a results.json.")
        newest_first = [_entry(source, result) for _, result in reversed(results_of(source))]
        return sorted(newest_first, key=lambda entry: not entry.final)
    if not source.exists():
        raise UserError(f"{source} does not exist. Name a run's folder or a results.json.")
    beside = source.with_name("evaluation.json")
    if source.name in ("results.json", beside.name) and beside.exists():
        run = source.resolve().parent.parent.parent
        return [_entry(run if Run.exists(run) else source.parent, read_json(beside, EvalResult))]
    return list(_imported(source, simulator, split))


def _entry(source: Path, result: EvalResult) -> Entry:
    numbers, first = result.indices, result.first_chain
    span = f"{result.noun}s {first}-{first + result.chain_count - 1}"
    about = [f"{key} = {json.dumps(value)}" for key, value in result.simulator_settings.items()]
    claim = (
        [f"split {result.split}"] if result.split else ["no split is claimed"] * bool(result.chains)
    )
    scope = span if result.complete else f"UNFINISHED, {len(numbers)} of {span}"
    title = (
        f"Score in the {result.simulator} simulator "
        f"({'; '.join([result.simulator_version, *about])}): "
        f"{', '.join([*claim, scope])}, {result.step_limit} steps"
    )
    # The one sentence of a benchmark with one task comes from the policy's own training data.
    own = {"sentences"} if result.episodes and len(result.sentences) == 1 else set()
    key = json.dumps(
        [result.model_dump(mode="json", include=TEST - own), numbers, span], sort_keys=True
    )
    training, final = _training(source, result)
    method = [result.model_dump(mode="json", include=METHOD), training]
    details = {"policy": f"{result.policy} policy"}
    details |= {} if result.training_step is None else {"step": f"step {result.training_step}"}
    details |= {"seed": f"evaluation seed {result.seed}", "renderer": f"{result.renderer} renderer"}
    details |= {"device": f"on {result.device}", "version": f"version {result.dreamformer_version}"}
    details |= {"code": f"policy hash {(result.policy_hash or 'none')[:8]}"}
    details |= {name: f"{name} {json.dumps(value)}" for name, value in result.inference.items()}
    return Entry(
        test=Test(key, title, result.simulator, result.split, paired=True, noun=result.noun),
        source=source,
        method=json.dumps(method, sort_keys=True),
        weights=result.weights or "",
        details=details,
        final=final,
        remarks=_remarks(source, result),
        values=values_of(result),
        task_info=result.task_info,
        reasons=result.reasons,
    )


def _remarks(source: Path, result: EvalResult) -> tuple[str, ...]:
    attempted = any(data.attempted_frames for data in result.trained_on.values())
    short = cut_short(Run.open(source)) if result.weights and Run.exists(source) else []
    return (
        *(["trained on a policy's own attempts"] if attempted else []),
        *(f"{NOUNS[stage]} cut short by the clock" for stage in short),
    )


def _training(source: Path, result: EvalResult) -> tuple[object, bool]:
    """What made the weights, but for the seeds, and whether they are those of a finished run."""
    if not (result.weights and Run.exists(source)):
        return result.weights, False
    run = Run.open(source)
    agent, latest = run.stage("agent"), source / "agent" / WEIGHTS
    step = result.training_step or 0
    final = latest.exists() and digest(latest) == result.weights and ended_by(run, "agent", step)
    sections = {"agent", *run.recipe.agent.uses}
    settings = {
        key: part.model_dump(mode="json", exclude={"seed", *part.adjustable - {"steps", "minutes"}})
        for key, part in run.recipe.parts().items()
        if key in sections
    }
    made_from = agent and [
        agent.language_model,
        *(_play(run, data) for data in (agent.data, agent.world_model_data) if data),
        # A world model that has trained on since is not the one that the recipe describes.
        None if _in_own_world_model(run) else agent.world_model,
    ]
    # What the clock cut short is no seed of a full training, nor of another that it cut short.
    short = [cut_short(run), result.weights] if cut_short(run) else None
    return [settings, made_from, None if final else step, short], final


def _in_own_world_model(run: Run) -> bool:
    own, agent = run.path / "wm" / WEIGHTS, run.stage("agent")
    return bool(agent and own.exists() and digest(own) == agent.world_model)


def _play(run: Run, data: DataRecord) -> object:
    """Play that a run collected follows from its seed. Any other data is known by its content."""
    wm = run.stage("wm")
    lent = [str(Path(wm.borrowed_from, COLLECTED))] if wm and wm.borrowed_from else []
    if len(data.paths) > 1 or data.paths[0] not in (COLLECTED, *lent):
        return data.fingerprint
    return run.recipe.collect.model_dump(mode="json", exclude={"seed"})


def _imported(path: Path, simulator: str | None, split: str | None) -> Iterator[Entry]:
    reader, found = _read_scores(path)
    for each in found:
        claim = f"stated to be of split {split}" if split else "simulator and split not stated"
        title = f"Score from {each.evaluator}: {claim}, {len(each.scores)} chains"
        # With no word on what it is, a file cannot be taken to be like any other.
        key = f"{title} {each.longest} {'' if split else path.resolve()}"
        yield Entry(
            test=Test(key, title, (simulator or reader) if split else None, split, paired=False),
            source=path,
            method=f"{path.resolve()} {each.name}",
            weights="",
            details={"name": each.name},
            values=in_a_row(each.scores, each.longest),
            task_info=each.task_info,
            reasons=each.reasons,
        )


def _read_scores(path: Path) -> tuple[str, tuple[ImportedScores, ...]]:
    """The scores in a file, with the name of the benchmark that knows its layout."""
    if path.stat().st_size > LARGEST_FILE:
        raise UserError(f"{path} is too large to be a results.json (the limit is 20 MB).")
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not a results.json ({error}).") from None
    for name, config in benchmark_configs().items():
        if found := config.read_scores(document, path):
            return name, found
    raise UserError(
        f"{path} is not a results.json: it holds no results that an installed benchmark knows. "
        "Name a run's folder, or the file that a benchmark's own evaluator wrote."
    )
