"""Scoring a policy on a benchmark's episodes."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from dreamformer.data.splits import find_split
from dreamformer.evaluation.environment import Environment, as_recipe_overrides
from dreamformer.evaluation.folder import Folder, as_begun
from dreamformer.evaluation.jobs import run_missing
from dreamformer.evaluation.policies import PolicySource
from dreamformer.evaluation.protocol import (
    Shard,
    choose_chains,
    claim_split,
    step_limit,
    training_departures,
)
from dreamformer.evaluation.provenance import Training
from dreamformer.evaluation.renderer_check import renderer_departures
from dreamformer.evaluation.sentences import sentence_departures
from dreamformer.evaluation.subject import Choice, open_subject
from dreamformer.evaluation.videos import add_videos
from dreamformer.interfaces.benchmark import Chain
from dreamformer.run.hub import writable
from dreamformer_schemas.base import UserError
from dreamformer_schemas.results import Conditions, EvalResult, EvalSetup
from dreamformer_schemas.split import Split

log = logging.getLogger(__name__)


def evaluate(
    run_path: Path | str,
    *,
    simulator: str | None = None,
    sim_root: Path | None = None,
    renderer: str | None = None,
    policy: str | None = None,
    policy_id: str | None = None,
    split: str | None = None,
    sentences: Path | str | None = None,
    chains: int | None = None,
    first_chain: int = 0,
    episodes: int | None = None,
    first_episode: int = 0,
    seed: int | None = None,
    checkpoint: int | None = None,
    overrides: Sequence[str] = (),
    allow_renderer_mismatch: bool = False,
    shard: Shard | None = None,
    workers: int | None = None,
    device: str = "auto",
    serve: bool | None = None,
) -> EvalResult:
    """Score a run's agent, or a `policy` as `--policy` names it, which needs no run.

    A chain is an episode, so either word may give their number and the first. Those that have a
    record under the same conditions are not run again. With `serve`, one policy in this process
    acts for all the workers; that is the default on any device but the CPU.
    """
    run_path = writable(Path(run_path))
    given = {"eval.chains": chains, "eval.episodes": episodes, "eval.seed": seed}
    overrides = as_recipe_overrides(overrides, simulator)
    overrides += [f"{key}={value}" for key, value in given.items() if value is not None]
    keys = {change.partition("=")[0].strip() for change in overrides}
    choice = Choice(run_path, policy, policy_id, checkpoint, overrides, sim_root, renderer, device)

    with open_subject(choice, "Evaluation", "eval.") as subject, ExitStack() as held:
        env, settings = subject.env, subject.settings
        if sentences is not None:
            env = env.with_sentences(Path(sentences))
        claimed = _split(env, subject.training, split)
        selected = choose_chains(env.benchmark, settings, keys, first_episode or first_chain)
        mine = shard.of(selected) if shard else selected
        who = held.enter_context(subject.identify())
        if serve and not who.shareable:
            raise UserError("This --policy acts for one chain at a time. Leave out --serve.")
        _check_identity(who, shard)
        if not who.sees_images:
            env = replace(env, renderer=env.benchmark.renderers[-1])
        steps = step_limit(env.benchmark, settings, keys)
        conditions = _conditions(env, who, claimed, selected, steps, settings.seed)
        conditions = as_begun(run_path, conditions, who.changed_inference)
        folder = Folder.of(run_path, conditions)
        if result := folder.finished():
            if who.sees_images:
                renderer_departures(
                    env, who.training, result.renderer_error, allow_renderer_mismatch
                )
            log.info("This evaluation has been done before; here is its result.")
        else:
            trained_on = who.training.summary() if who.training else {}
            setup = EvalSetup(
                **dict(conditions),
                training_step=who.training_step,
                trained_on=trained_on,
                reasons=(
                    *env.benchmark.departures(conditions),
                    *sentence_departures(env.reworded, conditions.sentences),
                    *training_departures(trained_on),
                ),
            )
            serve = who.device != "cpu" if serve is None else serve
            run_missing(env, who, setup, folder, mine, workers, serve, allow_renderer_mismatch)
            result = folder.gather()
    if result.complete and (who.sees_images or "eval.videos" in keys):
        env = replace(env, renderer=renderer or env.renderer)
        return add_videos(env, folder, result, settings.videos, workers)
    return result


def _split(env: Environment, training: Training | None, named: str | None) -> Split | None:
    """The split that the score claims. Only a policy whose training is known can claim one."""
    asked = None if named is None else find_split(named, env.name)
    scenes = [data.scenes for data in training.data.values()] if training else None
    claimed = claim_split(scenes, asked, env.name) if scenes else None
    if (test := claimed or asked) and test.test_scene != env.benchmark.chain_scene:
        raise UserError(
            f"The {env.benchmark.noun}s of {env.name} are not set in the test scene of {test.name}."
        )
    return claimed


def _check_identity(who: PolicySource, shard: Shard | None) -> None:
    if not who.made_up_id:
        return
    cause = f"The {who.name} policy has no fingerprint(), so nothing shows"
    if shard:
        raise UserError(
            f"{cause} that every shard scores the same policy. State that they do by giving each "
            "of them, and the eval that gathers them, the same --policy-id TEXT."
        )
    log.info(
        "%s that it is unchanged, and it is scored afresh. To resume this evaluation with the "
        "same policy, add --policy-id %s.",
        *(cause, who.made_up_id),
    )


def _conditions(
    env: Environment,
    who: PolicySource,
    split: Split | None,
    chains: Sequence[Chain],
    steps: int,
    seed: int,
) -> Conditions:
    tasks = dict.fromkeys(task for chain in chains for task in chain.tasks)
    return Conditions(
        simulator=env.name,
        simulator_version=env.benchmark.version(),
        simulator_settings=env.settings,
        renderer=env.renderer if who.sees_images else None,
        scene=env.benchmark.chain_scene,
        split=split.name if split else None,
        policy=who.name,
        policy_hash=who.hash,
        weights=who.weights,
        inference=who.inference,
        device=who.device,
        first_chain=chains[0].index,
        chain_count=len(chains),
        step_limit=steps,
        seed=seed,
        sentences={task: env.reworded.get(task) or env.sentence(task) for task in tasks},
        dreamformer_version=version("dreamformer"),
        metric_definitions=env.benchmark.metrics,
    )
