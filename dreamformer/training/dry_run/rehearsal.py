"""A stand-in for a run, with a sample of the data that its stage would collect or import."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from dreamformer.data.benchmarks import open_benchmark
from dreamformer.data.import_options import ImportOptions
from dreamformer.data.layout import frame_bytes
from dreamformer.data.run_imports import IMPORTS
from dreamformer.data.selection import DataChoice
from dreamformer.data.sources import open_format
from dreamformer.data.splits import default_split, find_split
from dreamformer.data.store import MANIFEST as STORE
from dreamformer.data.store import PLAN, Store, episode_folder
from dreamformer.interfaces.data_source import DataSource
from dreamformer.run import COLLECTED, MANIFEST, RECIPE, STAGE, Run
from dreamformer.runtime.processes import Processes
from dreamformer.training.stage_data import open_stage_data
from dreamformer_schemas.base import UserError
from dreamformer_schemas.recipe import Recipe
from dreamformer_schemas.run import DataRecord, StageName

EPISODES = 3
PLAY_FRAMES = 200  # in an episode that is collected

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sample:
    source: DataSource
    record: DataRecord
    frames: int
    """Of all the data, of which `source` may be a part."""
    made: str = ""
    """What the stage does to get them, if anything."""
    seconds: float = 0
    """That this takes one worker."""
    size: int = 0


@contextmanager
def stand_in(run: Run, source: Path, processes: Processes) -> Iterator[Run]:
    """`run` in a temporary folder, with links to what it reads in the folder `source`."""

    def make() -> Path:
        folder = Path(held.enter_context(TemporaryDirectory(prefix="dreamformer-dry-run-")), "run")
        log.info("This is a dry run, in a temporary folder.")
        _link(source.resolve(), folder, agent=source == run.path)
        return folder

    with ExitStack() as held:
        folder = processes.on_main(make)
        try:
            yield replace(run, path=folder)
        except UserError as error:
            raise UserError(str(error).replace(str(folder), str(run.path))) from error
        processes.wait()


def _link(run: Path, folder: Path, agent: bool) -> None:
    (folder / IMPORTS).mkdir(parents=True)
    stores = [*run.glob(f"{COLLECTED}/{STORE}"), *run.glob(f"{IMPORTS}/*/{STORE}")]
    linked = [run / MANIFEST, run / RECIPE, run / "wm", *(store.parent for store in stores)]
    if agent and Run.exists(run) and Run.open(run).has_work("agent"):
        linked.append(run / "agent")
    elif agent and (run / "agent" / STAGE).exists():  # a new agent writes into its folder
        (folder / "agent").mkdir()
        shutil.copy(run / "agent" / STAGE, folder / "agent")
    for path in linked:
        if path.exists():
            (folder / path.relative_to(run)).symlink_to(path)


@dataclass(frozen=True)
class _FirstEpisodes(DataChoice):
    episodes: int = EPISODES

    def import_options(self, longest_side: int | None = None) -> ImportOptions:
        return replace(super().import_options(longest_side), episodes=f"0-{self.episodes - 1}")


def open_sample(run: Run, stage: StageName, choice: DataChoice, processes: Processes) -> Sample:
    """`run` is a stand-in. Data that can be trained on as it lies is opened whole."""
    named = [open_format(path, choice.infer_episodes) for path in choice.paths]
    slow = [source.index for source in named if source.needs_import]
    if slow and not run.has_work(stage):
        fewest = min(EPISODES, *(len(index.episodes) for index in slow))
        choice = _FirstEpisodes(**vars(choice), episodes=fewest)
    collect, collected = run.recipe.collect, run.path / COLLECTED
    if not (choice.paths or run.has_work(stage) or run.has_work("wm") or collected.exists()):
        run = replace(run, recipe=_with_little_play(run.recipe, choice.split))
    source, record = open_stage_data(run, stage, choice, processes, workers=1)
    own = [run.path / path for path in record.paths if not Path(path).is_absolute()]
    if not (new := [Store(path) for path in own if not path.is_symlink()]):
        return Sample(source, record, source.index.frames)
    whole = sum(index.frames for index in slow) or collect.frames + collect.validation_frames
    sampled = sum(store.index.frames for store in new)
    return Sample(
        source,
        record,
        max(0, source.index.frames - sampled) + whole,
        "importing" if slow else "collecting play",
        whole * max(map(_seconds_per_frame, new)),
        whole * frame_bytes(record.spec),
    )


def _with_little_play(recipe: Recipe, split: str | None) -> Recipe:
    """A few episodes, which the scenes share evenly, so that none is shorter than a sequence."""
    collect, sequence = recipe.collect, recipe.wm.sequence_length if "wm" in recipe.stages else 0
    name, scenes = collect.simulator, open_benchmark(collect.simulator).scenes
    chosen = find_split(split, name) if split else default_split(name, scenes)
    count = len(chosen.training_scenes if chosen else scenes)
    length = min(collect.episode_frames, max(PLAY_FRAMES, 2 * sequence))
    frames = min(collect.frames, count * -(-EPISODES // count) * length)
    few = {"frames": frames, "episode_frames": length, "validation_frames": 0}
    return recipe.model_copy(update={"collect": collect.model_copy(update=few)})


def _seconds_per_frame(store: Store) -> float:
    """By when each episode was written. If there are others, the first is left out, since its
    time includes the worker's start."""
    written = sorted(
        (episode_folder(store.path, number).stat().st_mtime, episode.stop - episode.start)
        for number, episode in enumerate(store.index.episodes)
    )
    if len(written) == 1:
        written.insert(0, ((store.path / PLAN).stat().st_mtime, 0))
    return (written[-1][0] - written[0][0]) / sum(frames for _, frames in written[1:])
