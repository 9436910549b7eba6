"""An export's model card. Whatever a user or a data set has named stands in a code span."""

import json
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from dreamformer.evaluation.folder import results_of
from dreamformer.evaluation.saved import dream_scores, offline_results
from dreamformer.run import NOUNS, Run
from dreamformer.run.layout import CLIPS, WORLD_MODEL
from dreamformer.run.length import cut_short, is_finished
from dreamformer.run.reference import kept_sentences
from dreamformer.runtime.differences import differences
from dreamformer.runtime.files import digest
from dreamformer.sharing.portable import PATH
from dreamformer_schemas.dream_score import DreamScore
from dreamformer_schemas.export import ExportConfig
from dreamformer_schemas.offline import OfflineResult
from dreamformer_schemas.results import EvalResult, Interval
from dreamformer_schemas.run import DataRecord

CARD = "README.md"
PLACE = "hf://OWNER/NAME"

Score = EvalResult | OfflineResult | DreamScore


def scores_of(run_path: Path, exported: Run) -> list[Score]:
    """The run's finished evaluations of exactly the weights that were exported."""
    weights = digest(exported.weights("agent"))
    finished = [result for _, result in results_of(run_path) if result.complete]
    every: list[Score] = [*finished, *offline_results(run_path), *dream_scores(run_path)]
    return [score for score in every if score.weights == weights]


def card(run: Run, config: ExportConfig, scores: Sequence[Score], license: str | None) -> str:
    acts, dreams = run.has_work("agent"), (run.path / CLIPS).exists()
    kind = "policy" if acts else "world model"
    tags = ["robotics", *["world-model"] * run.has_work("wm"), *["imitation-learning"] * acts]
    header = ["library_name: dreamformer", "pipeline_tag: robotics", f"tags: [{', '.join(tags)}]"]
    lines = ["---", *header, *([f'license: "{license}"'] if license else []), "---", ""]
    lines += [f"# A DreamFormer {kind}", "", "## Use", "", *_use(run, config, acts, dreams), ""]
    if acts:
        none = ["These weights have not been evaluated."]
        listed = [line for score in scores for line in _score(run, score)]
        lines += ["## Scores", "", *(["Intervals are 95%.", "", *listed] if listed else none), ""]
    lines += ["## Training", "", *_training(run, config), ""]
    lines += ["## Observations and actions", "", *_robot(run, config), ""]
    return "\n".join(lines)


def code(value: object) -> str:
    """A code span that holds any text, on one line and with no local path."""
    text = _one_line(PATH.sub("(a local path)", str(value)))
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    space = " " * ("`" in text or not text)
    return f"{fence}{space}{text}{space}{fence}"


def _one_line(text: str) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def _use(run: Run, config: ExportConfig, acts: bool, dreams: bool) -> Iterator[str]:
    yield f"Put this repository's address, or the path of a copy, in place of `{PLACE}`."
    loader = "load_policy" if acts else "load_world_model"
    yield f"\n```python\nfrom dreamformer import {loader}\n"
    yield f'{"policy" if acts else "model"} = {loader}("{PLACE}")\n```'
    commands = [f"dreamformer dream --run {PLACE}"] * (dreams and run.recipe.tokenizer.decodes)
    if acts and (run.recipe.eval.sim or run.trained("agent").data.origin.simulator):
        settings = [f"sim.{key}={_toml(v)}" for key, v in config.simulator_settings.items()]
        given = "".join(f" --set {shlex.quote(_one_line(each))}" for each in settings)
        commands.append(f"dreamformer eval --run {PLACE}{given}")
    if commands:
        yield "\n".join(["", "```sh", *commands, "```"])


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(k)} = {_toml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False)


def _score(run: Run, score: Score) -> Iterator[str]:
    reasons: Sequence[str] = ()
    if isinstance(score, OfflineResult):
        error = score.relative_error
        figure = _figure(error, score.relative_error_interval) if error is not None else "unknown"
        yield (
            f"- Offline, on {score.labels:,} held-out labels: the error of its actions, over that "
            f"of a constant action, is {figure}. This is not a success rate."
        )
    elif isinstance(score, DreamScore):
        yield f"- In its own dreams, {score.episodes:,} episodes: {_metrics(score)}."
        reasons = score.reasons
    else:
        last, reasons = score.first_chain + score.chain_count - 1, score.reasons
        split = f", split {code(score.split)}" if score.split else ""
        yield (
            f"- In {code(score.simulator)}{split}, {score.noun}s {score.first_chain} to {last}, "
            f"seed {score.seed}: {_metrics(score)}.{' This is a standard score.' * score.standard}"
        )
        for key, value in score.simulator_settings.items():
            yield f"  - With {code(f'sim.{key} = {json.dumps(value)}')}."
    own = run.recipe.agent.model_dump(mode="json").get("inference", {})
    known = {key: value for key, value in own.items() if key in score.inference}
    for key, (value, _) in differences(score.inference, known).items():
        yield f"  - With {code(f'agent.inference.{key} = {json.dumps(value)}')}."
    yield from (f"  - Not standard: {code(reason)}" for reason in reasons)


def _metrics(score: EvalResult | DreamScore) -> str:
    if isinstance(score, EvalResult) and score.avg_seq_len is not None:
        return f"average length {_figure(score.avg_seq_len, score.avg_seq_len_interval)}"
    pairs = score.metrics.items()
    return ", ".join(f"{code(k)} {_figure(v, score.metric_intervals.get(k))}" for k, v in pairs)


def _figure(value: float, interval: Interval | None) -> str:
    return f"**{value:.2f}**" + (f" ({interval[0]:.2f} to {interval[1]:.2f})" if interval else "")


def _training(run: Run, config: ExportConfig) -> Iterator[str]:
    for stage in (each for each in NOUNS if run.has_work(each)):
        manifest = run.trained(stage)
        remark = "" if is_finished(run, stage) else " Its training had not finished."
        remark += " The clock cut its training short." * (stage in cut_short(run))
        yield (
            f"- The {NOUNS[stage]} has {manifest.parameters:,} parameters, and had "
            f"{run.progress(stage).step:,} updates from the {code(config.recipes[stage].name)} "
            f"recipe with DreamFormer {code(manifest.versions.get('dreamformer'))}.{remark}"
        )
        yield f"  - It trained on {_data(manifest.data)}."
        if stage == "agent" and (run.path / stage / WORLD_MODEL).exists():
            yield "  - It acts in an earlier state of the world model, which is included."
    if run.has_work("agent") or run.recipe.text_tokens:
        yield f"- Sentences are embedded by {', '.join(map(code, config.language_model))}."
    yield "- `recipe.toml` has every setting."


def _data(data: DataRecord) -> str:
    simulator, parts = data.origin.simulator, [f"{data.training_frames:,} frames"]
    parts.append(f"of the {code(simulator)} simulator" if simulator else "that name no simulator")
    parts += [f"in scenes {code(data.scenes)}"] if data.scenes else []
    if data.attempted_frames:
        parts.append(f"({data.attempted_frames:,} of them a policy's own attempts)")
    return f"{' '.join(parts)}, with the fingerprint {code(data.fingerprint[:12])}"


def _robot(run: Run, config: ExportConfig) -> Iterator[str]:
    spec, stage = config.spec, run.stage("agent") or run.trained("wm")
    for name, (height, width) in spec.cameras.items():
        yield f"- The camera {code(name)} has {height} rows and {width} columns."
    encoded = run.recipe.tokenizer.readings(spec) if run.has_work("wm") else {}
    for name in encoded or spec.sensors or ():
        yield f"- The reading {code(name)} has {spec.vectors[name]} values."
    named = [f"{code(each.name or n)} ({each.kind})" for n, each in enumerate(spec.dimensions)]
    yield f"- An action is in the robot's own units: {', '.join(named)}."
    if rate := stage.data.frame_rate:
        yield f"- The data has {rate:g} actions a second."
    if config.action_repeat > 1:
        yield f"- Each action is held for {config.action_repeat} of the simulator's steps."
    if sentences := kept_sentences(run.reference("agent")):
        yield f"- Its commonest instructions were {', '.join(map(code, sentences))}."
