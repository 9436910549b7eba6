"""Imagination and the two updates, on the code that training runs."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from dreamformer import registry
from dreamformer.bench.counting import count_work
from dreamformer.bench.timing import compare, in_new_process, measure, median_seconds
from dreamformer.data.latents import LatentCache
from dreamformer.data.random_language import RandomLanguage
from dreamformer.dreaming.rollout import rollout
from dreamformer.interfaces.algorithm import AgentSetup, Algorithm
from dreamformer.interfaces.data_source import DataSource
from dreamformer.interfaces.sequence_model import Choice, SequenceModel, States
from dreamformer.interfaces.world_model import WorldModel
from dreamformer.loading import build_world_model
from dreamformer.nn.noise import Noise
from dreamformer.runtime.devices import autocast, compute_dtype
from dreamformer.runtime.processes import Processes
from dreamformer.training.learner import Learner
from dreamformer.training.loop import prefetch
from dreamformer.training.memory import reuse_freed_memory
from dreamformer_schemas.bench import Measurement, Speedup
from dreamformer_schemas.recipe import Recipe

Work = Callable[[], Any]


@dataclass(frozen=True)
class Case:
    recipe: Recipe
    data: DataSource
    scratch: Path
    device: torch.device
    repeats: int
    context: int
    horizon: int

    def changed(self, stage: str, **settings: Any) -> "Case":
        config = getattr(self.recipe, stage).model_copy(update=settings)
        return replace(self, recipe=self.recipe.model_copy(update={stage: config}))


def ceiling_gflops(device: torch.device, dtype: torch.dtype, repeats: int) -> float:
    side = 8192 if device.type == "cuda" else 2048
    matrix = torch.randn(side, side, device=device, dtype=dtype)
    return 2 * side**3 / median_seconds(lambda: matrix @ matrix.T, 4 * repeats, device) / 1e9


def imagination(case: Case, ceiling: float) -> Speedup:
    setting = f"context {case.context}, horizon {case.horizon}, with the backward pass"
    result = _compare(_rollout, case, "agent", setting, ceiling)
    # Positions wrap past the trained length, so the longer rollout needs a longer model.
    longer = replace(case, horizon=2 * case.horizon, repeats=1)
    longer = longer.changed("wm", sequence_length=longer.context + longer.horizon)
    doubled = in_new_process(_measure, _rollout, longer, True)[0].peak_mb or 0
    return result.model_copy(
        update={"figures": result.figures | {"peak_mb_at_2x_horizon": doubled}}
    )


def agent_update(case: Case, ceiling: float) -> Speedup:
    return _compare(_agent_update, case, "agent", "a whole update", ceiling)


def world_model_update(case: Case, ceiling: float) -> Speedup:
    setting = (
        f"sequences of {case.recipe.wm.sequence_length} frames; the first phase, if it has more"
    )
    return _compare(_world_model_update, case, "wm", setting, ceiling)


def share_spent_waiting(case: Case) -> float:
    """Of the world model's training time, the share in which the loop waits for a batch."""
    reuse_freed_memory()
    learner = _world_model_learner(case)
    sampler, waited = learner.algorithm.sampler(case.data, "training"), 0.0
    with closing(prefetch(partial(learner.draw, sampler), 0)) as batches:
        learner.update(next(batches), 0)
        began = time.perf_counter()
        for number in range(1, 1 + case.repeats):
            asked = time.perf_counter()
            batch = next(batches)
            waited += time.perf_counter() - asked
            learner.average(learner.update(batch, number))  # waits for the device
        return waited / (time.perf_counter() - began)


def _compare(
    make: Callable[[Case], Work], case: Case, stage: str, setting: str, ceiling: float
) -> Speedup:
    config, plain = getattr(case.recipe, stage), replace(case, recipe=case.recipe.plain())
    ours, counts = in_new_process(_measure, make, case, True, True)
    baseline, _ = in_new_process(_measure, make, plain, False)
    alike = None
    if compute_dtype(config.precision, case.device) != torch.float32:
        lowered = plain.changed(stage, precision=config.precision)
        alike, _ = in_new_process(_measure, make, lowered, False)
    return compare(
        ", ".join([*(f"{name} {size}" for name, size in config.batch_sizes().items()), setting]),
        ours,
        baseline,
        baseline_at_our_precision=alike,
        figures=counts | {"share_of_ceiling": counts["gflop"] / ours.seconds / ceiling},
    )


def _measure(
    make: Callable[[Case], Work], case: Case, tuned: bool, count: bool = False
) -> tuple[Measurement, dict[str, float]]:
    if tuned:
        reuse_freed_memory()
    torch.manual_seed(0)
    work = make(case)
    measured = measure(work, case.repeats, case.device)
    if count and case.recipe.agent.cuda_graph:  # a replay hides its operators
        work = make(case.changed("agent", cuda_graph=False))
    return measured, count_work(work) if count else {}


def _frozen(case: Case) -> tuple[WorldModel[SequenceModel], torch.dtype]:
    dtype = compute_dtype(case.recipe.agent.precision, case.device)
    return build_world_model(case.recipe, case.data.index.spec).to(case.device).freeze(dtype), dtype


def _rollout(case: Case) -> Work:
    """A linear actor stands in, so that only the dynamics are timed."""
    (model, dtype), recipe, spec = _frozen(case), case.recipe, case.data.index.spec
    state, shape = recipe.state(spec), recipe.tokenizer.latent(spec)
    batch, noise = recipe.agent.batch_size, Noise(0, case.device)
    with case.device:
        actor = torch.nn.Linear(state.h + state.z, spec.action_size)
        code = torch.randn(batch, case.context + 1, shape.tokens, shape.width)
        actions = torch.rand(batch, case.context, spec.action_size)
    latent = model.tokenizer.sample(code, noise)

    def act(states: States, _: int) -> Choice:
        return Choice(torch.tanh(actor(states.features())))

    def work() -> None:
        with autocast(case.device, dtype):
            observed = model.dynamics.observe(latent, actions)
            imagined = rollout(model.dynamics, observed, case.context, act, case.horizon - 1, noise)
        imagined.states.h[..., 0].sum().backward()

    return work


def _agent_update(case: Case) -> Work:
    recipe, spec, processes = case.recipe, case.data.index.spec, Processes(case.device)
    model, dtype = _frozen(case)
    setup = AgentSetup(recipe, spec, model, RandomLanguage(recipe.language.width))
    cache = LatentCache(case.data, recipe.tokenizer, "random", case.scratch / "latents")
    with autocast(case.device, dtype):
        cache.fill(model.tokenizer, processes)
    return _update(Learner(registry.build(recipe.agent, setup), recipe.agent, processes), cache)


def _world_model_learner(case: Case) -> Learner:
    algorithm: Algorithm = registry.build(case.recipe.wm, case.recipe, case.data.index.spec)
    return Learner(algorithm, case.recipe.wm, Processes(case.device))


def _world_model_update(case: Case) -> Work:
    return _update(_world_model_learner(case), case.data)


def _update(learner: Learner, data: DataSource) -> Work:
    """Always on the largest of some batches, and as late in training as any schedule goes."""
    sampler = learner.algorithm.sampler(data, "training")
    drawn = (learner.draw(sampler, number) for number in range(8))
    batches = max(drawn, key=lambda each: sum(values.numel() for values in each[0].values()))
    return lambda: learner.update(batches, 10**9, done=1)
