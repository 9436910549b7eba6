"""Making a store. Episodes appear whole, in any order, and the manifest comes last."""

import logging
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from numpy.typing import ArrayLike

from dreamformer.data.episode_files import (
    NewEpisode,
    conform,
    scratch_beside,
    stray_actions,
    write_episode,
    written_episode,
)
from dreamformer.data.sources import refuse_faults
from dreamformer.data.store import MANIFEST, PLAN, Store, episode_folder
from dreamformer.data.store_folder import check_folder, check_space, claim, finish
from dreamformer.interfaces.data_source import DataSource
from dreamformer.runtime.progress import progress
from dreamformer.runtime.workers import run_jobs
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import ACTION, DataSpec, Label, Origin, Subset
from dreamformer_schemas.store import Finding, StorePlan

MakeEpisode = Callable[[int], NewEpisode]

log = logging.getLogger(__name__)


def write_store(
    path: Path,
    plan: StorePlan,
    lengths: Sequence[int],
    prepare: Callable[[], MakeEpisode],
    *,
    workers: int | None = None,
    title: str = "Writing",
    warnings: Sequence[Finding] = (),
) -> DataSource:
    """Make a store of episodes with these numbers of frames, or finish one that was begun.

    Each worker process calls `prepare` once, for the function that makes episode n. If that
    depends on n and `plan` alone, the store is the same for any workers and any interruptions.
    It keeps `warnings`, which are about the data as a whole.
    """
    if (path / MANIFEST).exists():
        check_folder(path, plan)
        log.info("%s is already complete.", path)
        return _open(path)
    if not (path / PLAN).exists():
        check_folder(path, plan)
        check_space(path, plan.spec, lengths, announce=False)
    with claim(path, plan):
        folders = [episode_folder(path, number) for number in range(len(lengths))]
        waiting = [n for n, folder in enumerate(folders) if not written_episode(folder, plan.spec)]
        for number in waiting:
            shutil.rmtree(folders[number], ignore_errors=True)
        if len(waiting) < len(lengths):
            log.info("Resuming: %d of %d episodes are left.", len(waiting), len(lengths))
        check_space(path, plan.spec, [lengths[number] for number in waiting], announce=True)
        waiting.sort(key=lambda number: -lengths[number])  # no long episode is left for the end
        done = sum(lengths) - sum(lengths[number] for number in waiting)
        with progress(title, sum(lengths), done) as report:
            for number, _ in run_jobs(partial(_worker, path, plan.spec, prepare), waiting, workers):
                done += lengths[number]
                report(done)
        finish(path, plan, len(lengths), warnings)
    return _open(path)


def _open(path: Path) -> Store:
    store = Store(path)
    refuse_faults(store.findings)
    return store


class StoreWriter:
    """What `new_store` yields."""

    def __init__(self, path: Path, spec: DataSpec) -> None:
        self.path, self.spec, self.episodes = path, spec, 0

    def add(
        self,
        frames: Mapping[str, ArrayLike],
        labels: Sequence[Label] = (),
        *,
        subset: Subset = "training",
        scene: str | None = None,
    ) -> None:
        """Add an episode: every field as (T, ...), and labels that count from its first frame."""
        folder, title = episode_folder(self.path, self.episodes), f"Episode {self.episodes}"
        arrays = conform(frames, self.spec, title)
        if (stray := stray_actions(arrays[ACTION], self.spec)).any():
            raise UserError(
                f"{title}: the action at frame {stray.argmax()} is "
                f"{arrays[ACTION][stray.argmax()]}. Scale actions to [-1, 1], with binary "
                f"dimensions exactly -1 or +1."
            )
        with scratch_beside(folder) as scratch:
            episode = NewEpisode([arrays], labels, subset, scene)
            record = write_episode(scratch, self.spec, episode, title)
            earlier = written_episode(folder, self.spec)
            if earlier is None and not (self.path / MANIFEST).exists():
                shutil.rmtree(folder, ignore_errors=True)
                scratch.rename(folder)
            elif earlier != record:
                raise UserError(
                    f"{self.path} was written with other data: episode {self.episodes} differs. "
                    f"Use a new folder, or delete this one."
                )
        self.episodes += 1


@contextmanager
def new_store(
    path: str | Path, spec: DataSpec, origin: Origin | None = None, *, frame_rate: float = 30
) -> Iterator[StoreWriter]:
    """Yield a writer to add episodes to. The store is complete once the block ends without error.

    Running the same code again keeps the episodes that are there, and refuses any that differ.
    """
    plan = StorePlan(spec=spec, origin=origin or Origin(), frame_rate=frame_rate)
    with claim(Path(path), plan):
        writer = StoreWriter(Path(path), spec)
        yield writer
        finish(Path(path), plan, writer.episodes)


def _worker(
    path: Path, spec: DataSpec, prepare: Callable[[], MakeEpisode]
) -> Callable[[int], None]:
    make = prepare()

    def write(number: int) -> None:
        folder = episode_folder(path, number)
        with scratch_beside(folder) as scratch:
            write_episode(scratch, spec, make(number), f"Episode {number}")
            if not folder.exists():  # a worker may die between writing and saying so
                scratch.rename(folder)

    return write
