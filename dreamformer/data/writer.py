"""Making a store. Episodes appear whole, in any order, and the manifest comes last."""

import logging
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout
from numpy.typing import ArrayLike
from rich.filesize import decimal

from dreamformer.data.episode_files import (
    SCRATCH,
    NewEpisode,
    conform,
    scratch_beside,
    stray_actions,
    write_episode,
    written_episode,
)
from dreamformer.data.identity import content_hash, differences
from dreamformer.data.layout import frame_bytes, shifted
from dreamformer.data.sources import open_data
from dreamformer.data.store import MANIFEST, PLAN, episode_folder
from dreamformer.files import read_json, write_json
from dreamformer.interfaces.data_source import DataSource
from dreamformer.progress import progress
from dreamformer.workers import run_jobs
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import ACTION, DataIndex, DataSpec, Episode, Label, Origin, Subset
from dreamformer_schemas.store import StoreManifest, StorePlan, check_field_names

LOCK = ".store.lock"
BYTES_BESIDE_AN_EPISODE = 64_000  # its record, its labels and the ends of disk blocks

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
) -> DataSource:
    """Make a store of episodes with these numbers of frames, or finish one that was begun.

    Each worker process calls `prepare` once, for the function that makes episode n. If that
    depends on n and `plan` alone, the store is the same for any workers and any interruptions.
    """
    if (path / MANIFEST).exists():
        _check_folder(path, plan)
        log.info("%s is already complete.", path)
        return open_data([path])
    if not (path / PLAN).exists():
        _check_folder(path, plan)
        _check_space(path, plan.spec, lengths, announce=False)
    with _claim(path, plan):
        folders = [episode_folder(path, number) for number in range(len(lengths))]
        waiting = [n for n, folder in enumerate(folders) if not written_episode(folder, plan.spec)]
        for number in waiting:
            shutil.rmtree(folders[number], ignore_errors=True)
        if len(waiting) < len(lengths):
            log.info("Resuming: %d of %d episodes are left.", len(waiting), len(lengths))
        _check_space(path, plan.spec, [lengths[number] for number in waiting], announce=True)
        waiting.sort(key=lambda number: -lengths[number])  # no long episode is left for the end
        done = sum(lengths) - sum(lengths[number] for number in waiting)
        with progress(title, sum(lengths), done) as report:
            for number, _ in run_jobs(partial(_worker, path, plan.spec, prepare), waiting, workers):
                done += lengths[number]
                report(done)
        _finish(path, plan, len(lengths))
    return open_data([path])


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
    with _claim(Path(path), plan):
        writer = StoreWriter(Path(path), spec)
        yield writer
        _finish(Path(path), plan, writer.episodes)


def _check_folder(path: Path, plan: StorePlan) -> None:
    try:
        check_field_names(plan.spec)
    except ValueError as error:
        raise UserError(f"The spec cannot be stored: {error}.") from None
    if any(place >= plan.spec.action_size for place in plan.spec.binary_actions):
        raise UserError(f"binary_actions count from 0, and must be below {plan.spec.action_size}.")
    if (path / PLAN).exists():
        earlier = read_json(path / PLAN, StorePlan).model_dump(mode="json")
        if found := list(differences(earlier, plan.model_dump(mode="json"))):
            state = "a store" if (path / MANIFEST).exists() else "an unfinished store"
            raise UserError(
                f"{path} holds {state} whose settings differ from these: {'; '.join(found)}. "
                f"Repeat its settings, or use a new folder."
            )
    elif path.exists() and not (path.is_dir() and all(map(_is_leftover, path.iterdir()))):
        raise UserError(f"{path} exists, and is not a store. Name a new or empty folder.")


def _is_leftover(path: Path) -> bool:
    """Whether a writer that was killed before it had written its plan left this."""
    return path.name == LOCK or path.name.endswith(f".partial.{PLAN}")


def _check_space(path: Path, spec: DataSpec, lengths: Sequence[int], announce: bool) -> None:
    needed = sum(lengths) * frame_bytes(spec) + len(lengths) * BYTES_BESIDE_AN_EPISODE
    existing = next(p for p in (path, *path.absolute().parents) if p.exists())
    free = shutil.disk_usage(existing).free
    need = f"{sum(lengths):,} frames need {decimal(needed)} in {path}; {decimal(free)} is free."
    if needed > free:
        raise UserError(f"{need} Make room, use another disk, or take fewer or smaller frames.")
    if announce:
        log.info("%s", need)


@contextmanager
def _claim(path: Path, plan: StorePlan) -> Iterator[None]:
    _check_folder(path, plan)  # before the lock, whose file must not land in a stranger's folder
    path.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(path / LOCK).acquire(blocking=False)
    except Timeout:
        raise UserError(f"Another process is writing {path}. Wait for it, or stop it.") from None
    with held:
        _check_folder(path, plan)
        if not (path / PLAN).exists():
            write_json(path / PLAN, plan)
        episode_folder(path, 0).parent.mkdir(exist_ok=True)
        _sweep(path)
        try:
            yield
        finally:
            _sweep(path)


def _sweep(path: Path) -> None:
    for scratch in episode_folder(path, 0).parent.glob(f"{SCRATCH}*"):
        shutil.rmtree(scratch, ignore_errors=True)
    for name in (PLAN, MANIFEST):
        for scratch in path.glob(f".*.partial.{name}"):
            scratch.unlink()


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


def _finish(path: Path, plan: StorePlan, count: int) -> None:
    if episode_folder(path, count).exists():
        raise UserError(
            f"{path} was written with more than these {count} episodes. Use a new folder."
        )
    if not count:
        raise UserError(f"No episode was added to {path}.")
    if (path / MANIFEST).exists():
        return
    episodes: list[Episode] = []
    labels: list[Label] = []
    checksums = []
    for number in range(count):
        record = written_episode(episode_folder(path, number), plan.spec)
        if record is None:
            raise UserError(f"Episode {number} of {path} was lost. Run the command again.")
        start = episodes[-1].stop if episodes else 0
        stop = start + record.frames
        episodes.append(Episode(start=start, stop=stop, subset=record.subset, scene=record.scene))
        labels += shifted(record.labels, start)
        checksums.append(record.checksums)
    index = DataIndex(
        spec=plan.spec, origin=plan.origin, episodes=tuple(episodes), labels=tuple(labels)
    )
    manifest = StoreManifest(
        fingerprint=content_hash(index, checksums),
        frame_rate=plan.frame_rate,
        index=index,
        checksums=tuple(checksums),
    )
    write_json(path / MANIFEST, manifest)
