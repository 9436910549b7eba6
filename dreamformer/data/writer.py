"""Making a store. Episodes appear whole, in any order, and the manifest comes last."""

import logging
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path

from numpy.typing import ArrayLike

from dreamformer.data.describing import describe_unstated, spelt_out
from dreamformer.data.episode_files import (
    NewEpisode,
    conform,
    scratch_beside,
    write_episode,
    written_episode,
)
from dreamformer.data.limits import first_stray
from dreamformer.data.sources import refuse_faults
from dreamformer.data.store import MANIFEST, PLAN, Store, episode_folder
from dreamformer.data.store_folder import check_folder, check_space, claim, finish, manifest_of
from dreamformer.interfaces.data_source import DataSource
from dreamformer.runtime.files import read_json
from dreamformer.runtime.progress import progress
from dreamformer.runtime.workers import run_jobs
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import ACTION, ActionDimension, DataSpec, Label, Origin, Subset
from dreamformer_schemas.store import Finding, StorePlan

MakeEpisode = Callable[[int], NewEpisode]
LONG = 2000  # frames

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
        # No long episode is left for the end. Short ones, which may share a file, stay in order.
        waiting.sort(key=lambda number: -(lengths[number] // LONG))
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
        free = ActionDimension(kind="increment")  # of any size, until all the data is there
        declared = tuple(each if each.kind == "switch" else free for each in spec.dimensions)
        self._limited = spec.changed(actions=spec.actions or declared)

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
        if stray := first_stray(arrays[ACTION], self._limited):
            raise UserError(
                f"{title}: in the action at frame {stray[0]}, {stray[1]}. Mend the value, or give "
                "the right limits in the spec's `actions`; `binary_actions` alone means -1 and +1."
            )
        for label in labels:
            if not label.text.strip():
                raise UserError(
                    f"{title}: the label at frame {label.start} is blank. Give it a sentence, or "
                    "leave it out; frames need no label."
                )
        with scratch_beside(folder) as scratch:
            episode = NewEpisode([arrays], labels, subset, scene)
            record = write_episode(scratch, self.spec, episode, title)
            earlier = written_episode(folder, self.spec)
            if earlier is None and not (self.path / MANIFEST).exists():
                shutil.rmtree(folder, ignore_errors=True)
                scratch.rename(folder)
            elif earlier != record.model_copy(update={"version": earlier and earlier.version}):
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

    If `spec` has no `actions`, their kinds are then worked out from the data, in any units.
    Running the same code again keeps the episodes that are there, and refuses any that differ.
    """
    plan = StorePlan(spec=spec, origin=origin or Origin(), frame_rate=frame_rate)
    with claim(Path(path), plan):
        writer = StoreWriter(Path(path), spec)
        yield writer
        _finish_unstated(Path(path), plan, writer.episodes, None)


def finish_store(path: str | Path, actions: str | None = None) -> DataSource:
    """Complete a store that `new_store` began, from the episodes that it has.

    `actions` states their kinds, in the words of `data import --actions`.
    """
    path = Path(path)
    if (path / MANIFEST).exists() or not (path / PLAN).exists():
        raise UserError(f"{path} is not an unfinished store. See `dreamformer data import`.")
    plan = read_json(path / PLAN, StorePlan)
    if plan.settings:
        raise UserError(f"{path} was begun by a command. Run that again to finish it.")
    if actions is not None and plan.spec.actions:
        raise UserError(f"The spec of {path} states its actions already. Leave out `actions`.")
    with claim(path, plan):
        written = next(n for n in count() if not episode_folder(path, n).exists())
        _finish_unstated(path, plan, written, actions)
    return _open(path)


def _finish_unstated(path: Path, plan: StorePlan, episodes: int, actions: str | None) -> None:
    """The plan keeps the spec as it was given, so that the same code may be run again."""
    if not (plan.spec.actions or (path / MANIFEST).exists()):
        description = describe_unstated(Store(path, manifest_of(path, plan, episodes)), actions)
        if description.unclear:
            raise UserError(
                f"{description.question('actions=')} The {episodes:,} episodes are kept: give that "
                f"argument to dreamformer.data.writer.finish_store({str(path)!r}). Or give the "
                "spec its `actions`, and run the same code again."
            )
        plan = plan.model_copy(update={"spec": description.spec})
        log.info("Actions are taken to be %s.", spelt_out(plan.spec))
    finish(path, plan, episodes)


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
