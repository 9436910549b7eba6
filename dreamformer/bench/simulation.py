"""A simulator's step, and how evaluation and collection scale to two workers."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dreamformer.bench.timing import compare, in_new_process, median_seconds
from dreamformer.data.benchmarks import open_benchmark
from dreamformer.data.collect import collect
from dreamformer.evaluation.evaluate import evaluate
from dreamformer.interfaces.data_source import Frames
from dreamformer_schemas.base import UserError
from dreamformer_schemas.bench import Measurement, Speedup
from dreamformer_schemas.data import ACTION
from dreamformer_schemas.recipe import CollectSettings

STEPS = 100
CHAINS_PER_REPEAT, EPISODES_PER_REPEAT = 20, 4


def simulator_step(settings: CollectSettings, rival: str, repeats: int) -> Speedup:
    """The same recorded play, replayed in both simulators."""
    sizes = " and ".join(f"{height}x{width}" for height, width in settings.cameras.values())
    play = in_new_process(_record, settings.simulator)
    ours = in_new_process(_replay, settings.simulator, play, settings, repeats)
    try:
        baseline = in_new_process(_replay, rival, play, settings, repeats)
    except UserError as error:
        return Speedup(setting=f"one step with {sizes} views; no baseline: {error}", ours=ours)
    return compare(f"one step with {sizes} views, against {rival}", ours, baseline)


def two_workers(settings: CollectSettings, policy: str, scratch: Path, repeats: int) -> Speedup:
    """Whole commands, with the start of their workers. Each is long enough to be timed once."""
    chains, frames = (
        CHAINS_PER_REPEAT * repeats,
        EPISODES_PER_REPEAT * repeats * settings.episode_frames,
    )
    play = settings.model_copy(update={"frames": frames, "validation_frames": 0})
    scene, simulator = open_benchmark(settings.simulator).chain_scene, settings.simulator

    def evaluation(workers: int) -> Any:
        out = scratch / f"evaluation-{workers}"
        return evaluate(out, simulator=simulator, policy=policy, chains=chains, workers=workers)

    def collection(workers: int) -> Any:
        return collect(play, scene, scratch / f"play-{workers}", workers=workers).fingerprint()

    (one, scored), (two, scored_again) = _timed(evaluation, 1), _timed(evaluation, 2)
    (slow, stored), (fast, stored_again) = _timed(collection, 1), _timed(collection, 2)
    return compare(
        f"{chains} chains of the {policy} policy, and {frames:,} frames of play; 2 workers to 1",
        Measurement(seconds=two),
        Measurement(seconds=one),
        figures={
            "collection_speedup": slow / fast,
            "identical_results": scored == scored_again and stored == stored_again,
        },
    )


def _timed(work: Callable[[int], Any], workers: int) -> tuple[float, Any]:
    began = time.perf_counter()
    result = work(workers)
    return time.perf_counter() - began, result


def _record(name: str) -> Frames:
    benchmark = open_benchmark(name)
    simulator = benchmark.simulator(benchmark.chain_scene, benchmark.renderers[-1])
    return benchmark.play(simulator, benchmark.chain_scene, STEPS, {}, seed=0).frames


def _replay(name: str, play: Frames, settings: CollectSettings, repeats: int) -> Measurement:
    benchmark = open_benchmark(name)
    simulator = benchmark.simulator(benchmark.chain_scene, benchmark.renderers[-1])
    start = {field: play[field][0] for field in benchmark.spec.vectors}

    def episode() -> None:
        simulator.reset(start)
        for action in play[ACTION]:
            simulator.step(action)
            simulator.observe(benchmark.spec.cameras | settings.cameras)
            simulator.snapshot()

    resetting = median_seconds(lambda: simulator.reset(start), repeats)
    return Measurement(seconds=(median_seconds(episode, repeats) - resetting) / STEPS)
