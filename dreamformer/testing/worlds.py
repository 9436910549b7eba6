"""The contracts of policies, benchmarks and data formats."""

import pickle
from collections.abc import Sequence
from contextlib import closing
from copy import deepcopy
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from dreamformer import registry
from dreamformer.data.episode_files import conform, stray_actions
from dreamformer.data.layout import labels_by_episode
from dreamformer.interfaces.benchmark import Benchmark, Chain, Feedback, Outcome, Simulator
from dreamformer.interfaces.data_source import DataSource, fields_of
from dreamformer.interfaces.policy import Goal, Observation, Policy
from dreamformer.testing.promises import require, require_shape
from dreamformer.testing.registration import check_config
from dreamformer.testing.stand_ins import SPEC, noise_frames
from dreamformer_schemas.data import ACTION, DataSpec
from dreamformer_schemas.parts import BenchmarkConfig, DataFormatConfig

STEPS = 6
ANY_GOAL = Goal("do the thing")


def check_policy(
    policy: Policy[Any],
    spec: DataSpec = SPEC,
    observations: Sequence[Observation] = (),
    goal: Goal = ANY_GOAL,
) -> None:
    """Give two `observations` and a `goal` if it could make nothing of random ones."""
    known = {*spec.cameras, *spec.vectors}
    require(set(policy.fields) <= known, "a policy's fields must be among the spec's")
    noise = noise_frames(spec, 2, np.random.default_rng(0))
    random = [{name: values[row] for name, values in noise.items()} for row in (0, 1)]
    seen = [{name: each[name] for name in policy.fields} for each in observations or random]
    before, seeds = deepcopy(seen), range(len(seen))

    def alone(seed: int) -> np.ndarray:
        carry, actions = policy.instruct(goal, policy.start(seed)), []
        for _ in range(STEPS):
            action, carry = policy.act(seen[seed], carry)
            require_shape(action, (spec.action_size,), "an action")
            actions.append(action)
        return np.stack(actions)

    chains = np.stack([alone(seed) for seed in seeds], axis=1)
    in_range = not stray_actions(chains[:, 0], spec).any()
    require(in_range, "actions must lie in the spec's limits, and switches at their ends")
    require(np.array_equal(alone(0), chains[:, 0]), "a chain's actions must follow from its seed")
    require(all(map(_equal, seen, before)), "a policy must not edit its observation")
    carries = [policy.instruct(goal, policy.start(seed)) for seed in seeds]
    for expected in chains:
        results = policy.act_batch(seen, carries)
        actions, carries = [action for action, _ in results], [carry for _, carry in results]
        require(np.allclose(actions, expected, atol=1e-3), "chains that run at once must not meet")


def check_benchmark(config: BenchmarkConfig) -> None:
    check_config(config)
    benchmark: Benchmark = pickle.loads(pickle.dumps(registry.build(config.example())))
    spec, chains, scene = benchmark.spec, benchmark.chains(), benchmark.chain_scene
    require([chain.index for chain in chains] == list(range(len(chains))), "chains count from 0")
    tasks = {task for chain in chains for task in chain.tasks}
    require(tasks and all(map(benchmark.sentence, tasks)), "each task must have a sentence")
    require(scene in benchmark.scenes, "the chains' scene must be one of its scenes")
    require(set(benchmark.sensors) <= {*spec.cameras, *spec.vectors}, "sensors must be fields")
    require(benchmark.version(), "it must have a version")
    small = spec.model_copy(update={"cameras": dict.fromkeys(spec.cameras, (12, 16))})
    actions = noise_frames(small, STEPS, np.random.default_rng(0))[ACTION]
    benchmark.check_renderer(benchmark.renderers[-1])
    with closing(benchmark.simulator(scene, benchmark.renderers[-1])) as simulator:
        ends, outcomes = [], []
        for chain in (chains[0], chains[-1], chains[0]):
            outcomes.append(_run(benchmark, simulator, chain, actions))
            ends.append(deepcopy(simulator.observe(small.cameras)))
        same = _equal(ends[0], ends[2]) and outcomes[0] == outcomes[2]
        require(same, "nothing of an earlier episode may survive a reset")
        _check_metrics(benchmark, outcomes[0])
        for name, field in fields_of(small).items():
            if name != ACTION:
                require_shape(ends[0][name], field.shape, f"the observed {name}")
        snapshots = []
        for chain in chains[:STEPS]:  # from one start to another, some tasks are done
            simulator.start(chain)
            snapshots.append(simulator.snapshot())
        for start, end in pairwise(snapshots):
            done = {task for task in tasks if benchmark.task_done(task, start, end)}
            require(
                done == benchmark.tasks_done(start, end) & tasks, "both success rules must agree"
            )
        if not benchmark.has_play:
            return
        play, again = (benchmark.play(simulator, scene, STEPS, small.cameras, 0) for _ in "ab")
    require(
        len(conform(play.frames, small, "Play")[ACTION]) == STEPS, "play must be as long as asked"
    )
    require(_equal(play.frames, again.frames), "play must follow from its seed")


def _run(
    benchmark: Benchmark, simulator: Simulator, chain: Chain, actions: np.ndarray
) -> dict[str, float]:
    """The metrics that these actions earn."""
    simulator.start(chain)
    rewards = []
    for action in actions:
        feedback = simulator.step(action.copy()) or Feedback()
        rewards.append(feedback.reward)
        if feedback.ended:
            break
    return benchmark.measure(Outcome(False, rewards, simulator.snapshot()))


def _check_metrics(benchmark: Benchmark, measured: dict[str, float]) -> None:
    names = sorted(metric.name for metric in benchmark.metrics)
    require(sorted(measured) == names, "`measure` must give each of its metrics")
    for metric in benchmark.metrics:
        least, most = metric.limits or (-np.inf, np.inf)
        require(least <= measured[metric.name] <= most, f"{metric.name} must keep to its limits")


def check_data_format(config: DataFormatConfig, path: Path) -> None:
    """`path` is a small data set in this format."""
    check_config(config)
    require(config.recognises(path), f"it must recognise {path}")
    require(not config.recognises(Path(__file__)), "it must not claim other files")
    source: DataSource = registry.build(config, path)
    episodes, fields = source.index.episodes, source.layout()
    tiled = episodes[0].start == 0 and all(a.stop == b.start for a, b in pairwise(episodes))
    require(tiled, "episodes must tile the frames, in order")
    labels_by_episode(source.index)  # raises if a label crosses the end of an episode
    copy: DataSource = pickle.loads(pickle.dumps(source))
    same = registry.build(config, path).fingerprint() == source.fingerprint()
    require(same, "the fingerprint must be the same each time that the data is opened")
    for episode in (episodes[0], episodes[-1]):
        start, stop = max(episode.start, episode.stop - 3), episode.stop
        frames = source.read(start, stop, list(fields))
        for name, field in fields.items():
            require_shape(frames[name], (stop - start, *field.shape), name)
            require(frames[name].dtype == field.dtype, f"{name} must be {field.dtype}")
        last = {name: field.empty(1) for name, field in fields.items()}
        copy.read_into(stop - 1, stop, last)
        require(_equal(last, {k: v[-1:] for k, v in frames.items()}), "every read must agree")
        kept = deepcopy(frames)
        for values in frames.values():
            require(values.flags.writeable, "arrays must be the caller's")
            values += 1
        require(_equal(source.read(start, stop, list(fields)), kept), "arrays must be the caller's")


def _equal(first: Observation, second: Observation) -> bool:
    return first.keys() == second.keys() and all(np.array_equal(first[k], second[k]) for k in first)
