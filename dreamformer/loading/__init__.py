"""The trained parts of a run, ready to use."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from dreamformer import registry
from dreamformer.data.scaling import normalised_spec
from dreamformer.interfaces.algorithm import AgentAlgorithm, AgentSetup, ModelFreeSetup
from dreamformer.interfaces.language_encoder import LanguageEncoder
from dreamformer.interfaces.policy import Policy
from dreamformer.interfaces.sequence_model import SequenceModel
from dreamformer.interfaces.world_model import WorldModel
from dreamformer.loading.robot_policy import RobotPolicy
from dreamformer.recipes import override
from dreamformer.run import DECODER, Run
from dreamformer.run.records import refuse_changes
from dreamformer.runtime.devices import pick_device
from dreamformer.runtime.files import digest
from dreamformer.runtime.weights import load_weights
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import DataSpec
from dreamformer_schemas.parts import LatentSpec, SequenceModelConfig
from dreamformer_schemas.recipe import Recipe
from dreamformer_schemas.run import StageManifest
from dreamformer_schemas.scaling import Scaling

log = logging.getLogger(__name__)


def build_dynamics(
    config: SequenceModelConfig, latent: LatentSpec, action_size: int, frames: int, text_width: int
) -> Any:
    return registry.build(config, latent, action_size, frames, *config.inputs(text_width))


def build_world_model(
    recipe: Recipe, spec: DataSpec, scaling: Scaling | None = None
) -> WorldModel[Any]:
    """The parts that a recipe names, untrained."""
    latent, frames = recipe.tokenizer.latent(spec), recipe.wm.sequence_length
    cameras = recipe.tokenizer.views(spec)
    return WorldModel(
        registry.build(recipe.tokenizer, spec),
        build_dynamics(
            recipe.sequence_model, latent, spec.action_size, frames, recipe.language.width
        ),
        registry.build(recipe.decoder, latent, cameras) if recipe.decoder else None,
        scaling,
    )


def load_world_model(
    run: Run | Path | str, *, device: str = "auto", weights: Path | None = None
) -> WorldModel[Any]:
    """The run's world model, frozen, in fp32."""
    run = _opened(run)
    manifest = run.trained("wm")
    model = build_world_model(run.recipe, manifest.data.spec, manifest.scaling)
    load_weights(model, weights or run.weights("wm"))
    waiting = DECODER in run.progress("wm").untrained()
    if model.decoder and (waiting or not model.decoder.has_learnt()):
        log.warning("The video decoder's training has not begun, so the tokenizer decodes.")
        model.decoder = None
    return model.to(pick_device(device)).freeze()


def load_policy(
    run: Run | Path | str,
    *,
    device: str = "auto",
    weights: Path | None = None,
    overrides: Sequence[str] = (),
) -> Policy[Any]:
    """The run's agent, in the world model that it was trained in. It acts in fp32.

    It takes and returns the robot's own units.
    """
    run = _opened(run)
    policy = load_agent(run, device=device, weights=weights, overrides=overrides).policy()
    manifest = run.trained("agent")
    return RobotPolicy(policy, manifest.data.spec, manifest.scaling)


def load_agent(
    run: Run,
    *,
    device: str = "auto",
    weights: Path | None = None,
    overrides: Sequence[str] = (),
) -> AgentAlgorithm:
    manifest, recipe = run.trained("agent"), override(run.recipe, overrides)
    refuse_changes(run.path, run.recipe, recipe, ["agent"], "Leave these changes out.")
    setup = agent_setup(run, recipe, manifest, pick_device(device))
    algorithm: AgentAlgorithm = registry.build(setup.recipe.agent, setup)
    load_weights(algorithm.model, weights or run.weights("agent"))
    return algorithm.to(pick_device(device)).eval()


def load_language(recipe: Recipe, trained_with: str | None) -> LanguageEncoder:
    """Refuses one that lacks the fingerprint `trained_with`."""
    language: LanguageEncoder = registry.build(recipe.language)
    if trained_with and language.fingerprint() != trained_with:
        raise UserError(
            f"The language model {', '.join(recipe.language.pretrained())} has changed: it is not "
            "the one that this run was trained with. Name a copy of that one with --set "
            "language.model=DIR, or train again in another --run."
        )
    return language


def agent_setup(
    run: Run, recipe: Recipe, manifest: StageManifest, device: torch.device
) -> AgentSetup | ModelFreeSetup:
    """What an agent was trained with. Refuses a world model or language model that has changed."""
    run.refuse_agent_in_untrained_model(manifest)
    language = load_language(recipe, manifest.language_model)
    spec = normalised_spec(manifest.data.spec, manifest.scaling)
    if "wm" not in recipe.stages:
        return ModelFreeSetup(recipe, spec, language)
    if digest(run.agent_world_model) != manifest.world_model:
        raise UserError(
            f"{run.agent_world_model} is not the world model that the agent was trained in. "
            "Restore it from a copy."
        )
    world_model: WorldModel[SequenceModel] = build_world_model(recipe, spec, manifest.scaling)
    load_weights(world_model, run.agent_world_model)
    return AgentSetup(recipe, spec, world_model.to(device).freeze(), language)


def _opened(run: Run | Path | str) -> Run:
    return run if isinstance(run, Run) else Run.read(run)
