"""Recording a benchmark's scripted play into a store."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from rich.filesize import decimal

from dreamformer.data.action_repeat import FrameSkip, thinned
from dreamformer.data.benchmarks import open_benchmark
from dreamformer.data.episode_files import NewEpisode
from dreamformer.data.layout import frame_bytes
from dreamformer.data.splits import default_split, scene_letters
from dreamformer.data.store import MANIFEST, PLAN
from dreamformer.data.writer import MakeEpisode, write_store
from dreamformer.interfaces.benchmark import Benchmark
from dreamformer.interfaces.data_source import DataSource
from dreamformer.runtime.files import read_json
from dreamformer.runtime.spelling import suggest
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import DataSpec, Origin, Subset
from dreamformer_schemas.recipe import CollectSettings
from dreamformer_schemas.store import StorePlan

PLAY_VERSION = "0.3.0"  # the last release that changed what the same settings record
MOST_EPISODES = 100_000
LARGEST_EPISODE = 2 * 10**9  # bytes; a worker holds its episode in memory


@dataclass(frozen=True)
class _Job:
    subset: Subset
    scene: str
    frames: int
    seed: int


def collect(
    settings: CollectSettings,
    scenes: str | None,
    out: Path,
    *,
    renderer: str | None = None,
    sim_root: Path | None = None,
    workers: int | None = None,
    any_release: bool = False,
) -> DataSource:
    """Record play in `scenes` (letters such as "ABC"), or finish a recording that was begun.

    With no `scenes` it takes those of the simulator's first split, or else all that it has. The
    result does not depend on `workers`. A finished store with equal settings is just opened:
    with `any_release`, even if another release played it.
    """
    benchmark = open_benchmark(settings.simulator, sim_root)
    if scenes is None:
        split = default_split(settings.simulator, benchmark.scenes)
        scenes = split.training_scenes if split else "".join(benchmark.scenes)
    scenes = _known_scenes(benchmark, scenes)
    spec = play_spec(benchmark, settings)
    _check_size(settings, scenes, spec)
    renderer = renderer or benchmark.renderers[0]
    benchmark.check_renderer(renderer)
    jobs, repeat = list(_jobs(settings, scenes)), settings.action_repeat
    played_by = {"dreamformer_version": PLAY_VERSION}
    if any_release and (out / MANIFEST).exists():
        earlier = read_json(out / PLAN, StorePlan).settings
        played_by = {key: str(earlier.get(key)) for key in played_by}
    plan = StorePlan(
        spec=spec,
        origin=Origin(simulator=settings.simulator, renderer=renderer, action_repeat=repeat),
        frame_rate=benchmark.step_rate / repeat,
        settings=settings.model_dump(exclude={"simulator", "cameras", "action_repeat"})
        | {"scenes": scenes, "simulator_version": benchmark.version()}
        | played_by,
    )
    return write_store(
        out,
        plan,
        [job.frames for job in jobs],
        partial(_recorder, benchmark, renderer, spec, repeat, jobs),
        workers=workers,
        title="Collecting play",
    )


def _known_scenes(benchmark: Benchmark, scenes: str) -> str:
    letters = scene_letters(scenes)
    if not letters or not letters <= set(benchmark.scenes):
        raise UserError(
            f"{scenes!r} does not name scenes of this simulator. "
            f"Give one or more of the letters {''.join(benchmark.scenes)}."
        )
    return "".join(sorted(letters))


def play_spec(benchmark: Benchmark, settings: CollectSettings) -> DataSpec:
    native = benchmark.spec.cameras
    for name in settings.cameras:
        if name not in native:
            raise UserError(
                f"{settings.simulator} has no camera {name!r}. {suggest(name, list(native))}"
            )
    return benchmark.spec.model_copy(update={"cameras": native | settings.cameras})


def _check_size(settings: CollectSettings, scenes: str, spec: DataSpec) -> None:
    if settings.frames < len(scenes):
        raise UserError(f"Scenes {scenes} need a frame each at least. Ask for more frames.")
    if settings.frames + settings.validation_frames > MOST_EPISODES * settings.episode_frames:
        raise UserError(
            f"That is more than {MOST_EPISODES:,} episodes of {settings.episode_frames:,} frames. "
            f"Ask for fewer frames, or raise collect.episode_frames."
        )
    longest = min(settings.episode_frames, max(settings.frames, settings.validation_frames))
    if (size := longest * settings.action_repeat * frame_bytes(spec)) > LARGEST_EPISODE:
        raise UserError(
            f"An episode of {longest:,} frames takes {decimal(size)}, and the limit is "
            f"{decimal(LARGEST_EPISODE)}. Lower collect.episode_frames or collect.cameras."
        )


def _jobs(settings: CollectSettings, scenes: str) -> Iterator[_Job]:
    totals: dict[Subset, int] = {
        "training": settings.frames,
        "validation": settings.validation_frames,
    }
    for part, (subset, total) in enumerate(totals.items()):
        for scene, share in zip(scenes, _shares(total, len(scenes)), strict=True):
            count = -(-share // settings.episode_frames)
            for number, frames in enumerate(_shares(share, count)):
                seeds = np.random.SeedSequence(settings.seed, spawn_key=(part, ord(scene), number))
                yield _Job(subset, scene, frames, int(seeds.generate_state(1, np.uint64)[0]))


def _shares(total: int, parts: int) -> list[int]:
    return [total // parts + (part < total % parts) for part in range(parts)]


def _recorder(
    benchmark: Benchmark, renderer: str, spec: DataSpec, repeat: int, jobs: Sequence[_Job]
) -> MakeEpisode:
    def record(number: int) -> NewEpisode:
        job = jobs[number]
        with closing(FrameSkip(benchmark.simulator(job.scene, renderer), repeat)) as simulator:
            play = benchmark.play(simulator, job.scene, job.frames * repeat, spec.cameras, job.seed)
        play = thinned(play, repeat, spec)
        return NewEpisode([play.frames], play.labels, job.subset, job.scene)

    return record
