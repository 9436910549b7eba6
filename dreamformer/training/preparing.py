"""A stage's algorithm, with its data and the record of what it is made from."""

import logging
import shutil
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import torch

from dreamformer import registry
from dreamformer.data.latents import LatentCache
from dreamformer.data.ranges import fit_scaling
from dreamformer.data.scaling import Normalised, normalised_spec
from dreamformer.data.windows import Spans
from dreamformer.interfaces.algorithm import AgentSetup, Algorithm, ModelFreeSetup
from dreamformer.interfaces.data_source import DataSource
from dreamformer.loading import agent_setup, load_language, load_world_model
from dreamformer.run import LATENTS, Run
from dreamformer.runtime.devices import autocast, compute_dtype
from dreamformer.runtime.files import digest, replacing
from dreamformer.runtime.pretrained import locate
from dreamformer.runtime.processes import Processes
from dreamformer.training.loop import is_finished
from dreamformer.training.memory import refuse_oversized
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import DataSpec
from dreamformer_schemas.parts import Readings
from dreamformer_schemas.recipe import Recipe
from dreamformer_schemas.run import DataRecord, StageManifest, StageName
from dreamformer_schemas.scaling import Scaling

log = logging.getLogger(__name__)

Prepared = tuple[Algorithm, DataSource, StageManifest, Callable[[], None]]


def prepare(
    run: Run, stage: StageName, source: DataSource, record: DataRecord, processes: Processes
) -> Prepared:
    """The last of the four does the slow work that only a stage with steps left to take needs."""
    if stage == "wm":
        return _prepare_world_model(run, source, record)
    run.recipe.check_agent(record.spec)
    if run.recipe.agent.model_free:
        return _prepare_model_free(run, source, record, processes)
    return _prepare_agent(run, source, record, processes)


def _prepare_world_model(run: Run, source: DataSource, record: DataRecord) -> Prepared:
    recipe, earlier, language = run.recipe, run.stage("wm"), None
    check_world_model(recipe, record.spec)
    if recipe.text_tokens and Spans.of_labels(source.index, "training")[1]:
        trained_with = earlier.language_model if earlier and run.has_work("wm") else None
        language = load_language(recipe, trained_with).fingerprint()
    torch.manual_seed(recipe.wm.seed)
    scaling = _scaling(run, "wm", source, recipe.tokenizer.readings(record.spec))
    source = Normalised(source, scaling)
    algorithm = registry.build(recipe.wm, recipe, source.index.spec)
    lender = earlier and earlier.borrowed_from
    manifest = _manifest(
        algorithm, data=record, language_model=language, borrowed_from=lender, scaling=scaling
    )
    return algorithm, source, manifest, lambda: None


def _scaling(run: Run, stage: StageName, source: DataSource, readings: Readings) -> Scaling | None:
    """A stage with saved work keeps its own."""
    if run.has_work(stage) and (earlier := run.stage(stage)):
        return earlier.scaling
    return fit_scaling(source, readings)


def check_world_model(recipe: Recipe, spec: DataSpec) -> None:
    recipe.check_world_model(spec)
    refuse_oversized(lambda: registry.build(recipe.wm, recipe, spec))
    parts = [recipe.tokenizer, *([recipe.language] if recipe.text_tokens else [])]
    for model in (model for part in parts for model in part.pretrained()):
        locate(model)


def _prepare_model_free(
    run: Run, source: DataSource, record: DataRecord, processes: Processes
) -> Prepared:
    setup: AgentSetup | ModelFreeSetup
    scaling = _scaling(run, "agent", source, {})
    source = Normalised(source, scaling)
    if run.has_work("agent") and (earlier := run.stage("agent")):
        setup = agent_setup(run, run.recipe, earlier, processes.device)
    else:
        setup = ModelFreeSetup(run.recipe, source.index.spec, registry.build(run.recipe.language))
    algorithm = _build_agent(setup)
    manifest = _manifest(
        algorithm, data=record, language_model=setup.language.fingerprint(), scaling=scaling
    )
    return algorithm, source, manifest, lambda: None


def _build_agent(setup: AgentSetup | ModelFreeSetup) -> Algorithm:
    refuse_oversized(lambda: registry.build(setup.recipe.agent, setup))
    torch.manual_seed(setup.recipe.agent.seed)
    algorithm: Algorithm = registry.build(setup.recipe.agent, setup)
    return algorithm


def _prepare_agent(
    run: Run, source: DataSource, record: DataRecord, processes: Processes
) -> Prepared:
    recipe, device = run.recipe, processes.device
    if run.has_work("agent") and (earlier := run.stage("agent")):
        setup, learnt_from = agent_setup(run, recipe, earlier, device), earlier.world_model_data
    else:
        processes.on_main(lambda: _adopt_world_model(run))
        learnt_from = run.trained("wm").data
        world_model = load_world_model(run, device=str(device), weights=run.agent_world_model)
        spec = normalised_spec(record.spec, world_model.scaling)
        setup = AgentSetup(recipe, spec, world_model, registry.build(recipe.language))
    assert isinstance(setup, AgentSetup)
    dtype = compute_dtype(recipe.agent.precision, device)
    setup.world_model.freeze(dtype)
    weights = digest(run.agent_world_model)
    if run.has_work("wm") and weights == digest(run.weights("wm")):
        learnt_from = run.trained("wm").data  # whose scenes may have been stated since
    elif processes.is_main:
        log.info("The run's world model has changed; the agent keeps the one that it began in.")
    algorithm = _build_agent(setup)
    source = Normalised(source, setup.world_model.scaling)
    cache = LatentCache(source, recipe.tokenizer, weights, run.path / "agent" / LATENTS)

    def encode() -> None:
        with autocast(device, dtype):
            cache.fill(setup.world_model.tokenizer, processes)

    manifest = _manifest(
        algorithm,
        data=record,
        world_model=weights,
        world_model_data=learnt_from,
        scaling=setup.world_model.scaling,
        language_model=setup.language.fingerprint(),
    )
    return algorithm, cache, manifest, encode


def _adopt_world_model(run: Run) -> None:
    weights = run.weights("wm")
    if not is_finished(run, "wm"):
        raise UserError(
            f"The world model of {run.path} has not finished training. Run `dreamformer train wm "
            f"--run {run.path}` to finish it, or add `--steps 1` to end it where it is."
        )
    run.agent_world_model.parent.mkdir(exist_ok=True)
    with replacing(run.agent_world_model) as scratch:
        shutil.copyfile(weights, scratch)


def _manifest(algorithm: Algorithm, **made_from: Any) -> StageManifest:
    return StageManifest(
        parameters=sum(parameter.numel() for parameter in algorithm.model.parameters()),
        versions={package: version(package) for package in ("dreamformer", "torch", "numpy")},
        **made_from,
    )
