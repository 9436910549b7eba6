"""A stage's algorithm and data, built from its record: the saved one, or one that is made now."""

import logging
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from dreamformer import registry
from dreamformer.data.few_labels import FewLabels
from dreamformer.data.latents import latents_of
from dreamformer.data.ranges import fit_scaling, refuse_beyond
from dreamformer.data.scaling import Normalised
from dreamformer.data.windows import Spans
from dreamformer.interfaces.algorithm import AgentSetup, Algorithm
from dreamformer.interfaces.data_source import DataSource
from dreamformer.loading import agent_setup, load_language
from dreamformer.run import LATENTS, WEIGHTS, Run
from dreamformer.run.length import is_finished
from dreamformer.runtime.devices import autocast, compute_dtype
from dreamformer.runtime.files import digest, replacing
from dreamformer.runtime.pretrained import locate
from dreamformer.runtime.processes import Processes
from dreamformer.training.memory import refuse_oversized
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import DataSpec
from dreamformer_schemas.recipe import Recipe
from dreamformer_schemas.run import DataRecord, StageManifest, StageName

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Prepared:
    algorithm: Algorithm
    data: DataSource
    manifest: StageManifest
    encode: Callable[[], None] = lambda: None
    """The slow work, which only a stage with updates left to make needs."""


def prepare(
    run: Run, stage: StageName, source: DataSource, data: DataRecord, processes: Processes
) -> Prepared:
    saved = run.stage(stage) if run.has_work(stage) else None
    if stage == "wm":
        check_world_model(run.recipe, data.spec)
        readings = run.recipe.tokenizer.readings(data.spec)
        manifest = saved or _new_record(data, scaling=fit_scaling(source, readings))
        return _world_model(run.recipe, source, manifest, data)
    run.recipe.check_agent(data.spec)
    if stage == run.recipe.stages[0]:
        manifest = saved or _new_record(data, scaling=fit_scaling(source, {}))
    else:
        manifest = saved or processes.on_main(lambda: _adopt_world_model(run, data))
        learnt_from = manifest.world_model_data
        if manifest.scaling and learnt_from and learnt_from.fingerprint != data.fingerprint:
            refuse_beyond(manifest.scaling, source)
    return _agent(run, source, manifest, data, processes)


def check_world_model(recipe: Recipe, spec: DataSpec) -> None:
    recipe.check_world_model(spec)
    refuse_oversized(lambda: registry.build(recipe.wm, recipe, spec))
    parts = [recipe.tokenizer, *([recipe.language] if recipe.text_tokens else [])]
    for model in (model for part in parts for model in part.pretrained()):
        locate(model)


def finished_world_model(run: Run) -> StageManifest:
    manifest = run.trained("wm")
    if not is_finished(run, "wm"):
        now = run.progress("wm")
        shorter = "" if now.untrained() else f", or add `--steps {now.step}` to end it where it is"
        raise UserError(
            f"The world model of {run.path} has not finished training. Run `dreamformer train wm "
            f"--run {run.path}` to finish it{shorter}."
        )
    return manifest


def _world_model(
    recipe: Recipe, source: DataSource, manifest: StageManifest, data: DataRecord
) -> Prepared:
    language = None
    if recipe.text_tokens and Spans.of_labels(source.index, "training")[1]:
        language = load_language(recipe, manifest.language_model).fingerprint()
    source = Normalised(source, manifest.scaling)
    torch.manual_seed(recipe.wm.seed)
    algorithm = registry.build(recipe.wm, recipe, source.index.spec)
    return Prepared(
        algorithm, source, _filled(manifest, algorithm, data=data, language_model=language)
    )


def _agent(
    run: Run, source: DataSource, manifest: StageManifest, data: DataRecord, processes: Processes
) -> Prepared:
    recipe, device = run.recipe, processes.device
    setup = agent_setup(run, recipe, manifest, device)
    dtype = compute_dtype(recipe.agent.precision, device)
    if isinstance(setup, AgentSetup):
        setup.world_model.freeze(dtype)
    refuse_oversized(lambda: registry.build(recipe.agent, setup))
    torch.manual_seed(recipe.agent.seed)
    algorithm = registry.build(recipe.agent, setup)
    manifest = _filled(manifest, algorithm, data=data, language_model=setup.language.fingerprint())
    source = Normalised(source, manifest.scaling)
    if per_task := recipe.agent.labels_per_task:
        source = FewLabels(source, per_task, recipe.agent.seed)
    if not isinstance(setup, AgentSetup):
        return Prepared(algorithm, source, manifest)

    assert manifest.world_model
    cache = latents_of(source, recipe.tokenizer, manifest.world_model, run.path / "agent" / LATENTS)

    def encode() -> None:
        with autocast(device, dtype):
            cache.fill(setup.world_model.tokenizer, processes)

    known: dict[str, Any] = {"world_model_state": run.agents_world_model(manifest)}
    own = run.path / "wm" / WEIGHTS
    if own.exists() and digest(own) == manifest.world_model:
        known["world_model_data"] = run.trained("wm").data  # its scenes may have been stated since
    elif processes.is_main:
        log.info("The run's world model has changed; the agent keeps the one that it began in.")
    return Prepared(algorithm, cache, manifest.model_copy(update=known), encode)


def _adopt_world_model(run: Run, data: DataRecord) -> StageManifest:
    """Give a new agent its own copy of the world model."""
    now = Run.open(run.path)  # it may have been made longer while the data was opened
    wm, state = finished_world_model(now), now.progress("wm")
    run.agent_world_model.parent.mkdir(exist_ok=True)
    with replacing(run.agent_world_model) as scratch:
        shutil.copyfile(now.weights("wm"), scratch)
    return _new_record(
        data,
        scaling=wm.scaling,
        world_model=digest(run.agent_world_model),
        world_model_data=wm.data,
        world_model_state=state.model_copy(update={"cut_short": state.is_cut_short(now.recipe.wm)}),
    )


def _new_record(data: DataRecord, **made_from: Any) -> StageManifest:
    return StageManifest(data=data, parameters=0, versions={}, **made_from)


def _filled(manifest: StageManifest, algorithm: Algorithm, **made_from: Any) -> StageManifest:
    parameters = sum(parameter.numel() for parameter in algorithm.model.parameters())
    return manifest.model_copy(update={"parameters": parameters, **made_from})
