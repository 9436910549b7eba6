"""What `eval` and `rollout` share: finding the policy, and setting up its simulator."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

from dreamformer import registry
from dreamformer.evaluation.environment import Environment, open_environment
from dreamformer.evaluation.outside import configure_policy, connected, find_connector
from dreamformer.evaluation.policies import (
    MakePolicy,
    PolicySource,
    is_for_agent,
    load_trained,
    registered,
    trained,
)
from dreamformer.evaluation.provenance import Training, only_named, require_withheld
from dreamformer.interfaces.connector import Description
from dreamformer.recipes import DEFAULT_RECIPE, load_recipe, override
from dreamformer.run import Run, refuse_nested
from dreamformer_schemas.base import UserError
from dreamformer_schemas.recipe import EvalSettings, Recipe
from dreamformer_schemas.run import StageName

POLICY = "policy."


@dataclass(frozen=True)
class Choice:
    """A command's options."""

    run_path: Path
    policy: str | None
    policy_id: str | None
    checkpoint: int | None
    overrides: Sequence[str]
    sim_root: Path | None
    renderer: str | None
    device: str


@dataclass(frozen=True)
class Subject:
    """The policy is not loaded yet, so that no refusal waits for it."""

    env: Environment
    settings: EvalSettings
    training: Training | None
    load: MakePolicy
    identify: Callable[[], AbstractContextManager[PolicySource]]


@contextmanager
def open_subject(choice: Choice, command: str, settable: str) -> Iterator[Subject]:
    """`command` takes `--set` for the policy's own keys, and for those that begin `settable`."""
    path, policy = choice.run_path, choice.policy
    run = Run.open(path) if policy is None or Run.exists(path) else None
    if run is None:
        refuse_nested(path)
    recipe = run.recipe if run else load_recipe(DEFAULT_RECIPE)
    _check_keys(choice, recipe, command, settable)
    if run is None or policy is not None:
        with TemporaryDirectory() as scratch:
            yield _other_policy(choice, recipe, _home(run, recipe), Path(scratch))
        return
    if choice.policy_id:
        raise UserError("A run's agent is known by its weights. Drop --policy-id.")
    settings, training = override(recipe, choice.overrides).eval, Training.of(run)
    env = open_environment(settings.sim, choice.sim_root, choice.renderer, training, choice.device)
    weights = run.weights("agent", choice.checkpoint)
    yield Subject(
        env,
        settings,
        training,
        partial(load_trained, run, choice.device, weights, choice.overrides),
        partial(trained, run, choice.checkpoint, choice.device, choice.overrides),
    )


def _other_policy(choice: Choice, recipe: Recipe, home: str | None, scratch: Path) -> Subject:
    if choice.checkpoint is not None:
        raise UserError("A --policy has no checkpoints. Drop --checkpoint.")
    own = [each for each in choice.overrides if each.lstrip().startswith(POLICY)]
    connector = find_connector(name := str(choice.policy), own)
    about = connector.describe() if connector else Description(name)
    if about.provenance:
        recipe = recipe.model_copy(update={"eval": only_named(about.provenance.settings)})
    settings = override(recipe, [each for each in choice.overrides if each not in own]).eval
    if about.provenance:
        require_withheld(about.provenance.settings, settings)
    training = _training(about, scratch)
    sim = settings.sim if training else {"name": home, **settings.sim}
    env = open_environment(sim, choice.sim_root, choice.renderer, training, choice.device)
    benchmark, stated = env.benchmark, choice.policy_id
    if connector:
        load = partial(connector.policy, benchmark)
        identify = partial(connected, load, about, training, benchmark.spec, stated)
    else:
        config = configure_policy(name, own)
        load = partial(registry.build, config, benchmark.spec)
        identify = partial(registered, config, benchmark.spec, stated)
    return Subject(env, settings, training, load, lambda: nullcontext(identify()))


def _training(about: Description, scratch: Path) -> Training | None:
    if about.provenance is None:
        return None
    data = about.provenance.data
    references = {stage: scratch / stage for stage in data if stage in about.references}
    for stage, path in references.items():
        path.write_bytes(about.references[stage])
    return Training(data, about.provenance.labels, references)


def _check_keys(choice: Choice, recipe: Recipe, command: str, settable: str) -> None:
    for key in sorted(change.partition("=")[0].strip() for change in choice.overrides):
        for_agent, for_policy = is_for_agent(key, recipe), key.startswith(POLICY)
        if for_agent and choice.policy:
            raise UserError(f"{key} is a setting of a run's trained agent, not of a --policy.")
        if for_policy and not choice.policy:
            raise UserError(f"{key} is a setting of a --policy. A run's are agent.inference.*.")
        if not (for_agent or for_policy or key.startswith(settable)):
            raise UserError(
                f"{command} cannot change {key}. It takes --set for {settable.rstrip('.')}.*, "
                "sim.*, policy.*, agent.inference.* and language.model."
            )


def _home(run: Run | None, recipe: Recipe) -> str | None:
    """The simulator for a policy that has no training data of its own."""
    stages = [stage for name in get_args(StageName) if run and (stage := run.stage(name))]
    return stages[-1].data.origin.simulator if stages else recipe.collect.simulator
