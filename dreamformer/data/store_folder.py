"""The folder of a store that is being written: who may write it, and when it is complete."""

import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from rich.filesize import decimal

from dreamformer.data.episode_files import (
    SCRATCH,
    written_episode,
)
from dreamformer.data.identity import content_hash
from dreamformer.data.layout import frame_bytes, shifted
from dreamformer.data.store import MANIFEST, PLAN, episode_folder
from dreamformer.interfaces.data_source import fields_of
from dreamformer.runtime.differences import differences, spell_out
from dreamformer.runtime.files import read_json, write_json
from dreamformer.runtime.locks import locked
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import DataIndex, DataSpec, Episode, Label
from dreamformer_schemas.store import Finding, StoreManifest, StorePlan, check_field_names

LOCK = ".store.lock"
BYTES_BESIDE_AN_EPISODE = 64_000  # its record, its labels and the ends of disk blocks

log = logging.getLogger(__name__)


def check_folder(path: Path, plan: StorePlan) -> None:
    """Refuse all but a new folder, an empty one, or a store with this very plan."""
    try:
        check_field_names(plan.spec)
    except ValueError as error:
        raise UserError(f"The spec cannot be stored: {error}.") from None
    if any(place >= plan.spec.action_size for place in plan.spec.binary_actions):
        raise UserError(f"binary_actions count from 0, and must be below {plan.spec.action_size}.")
    if (path / PLAN).exists():
        earlier = read_json(path / PLAN, StorePlan)
        if _is_answer(path, earlier, plan):
            earlier = earlier.model_copy(update={"spec": plan.spec})
        if found := spell_out(differences(_decisive(earlier), _decisive(plan))):
            state = "a store" if (path / MANIFEST).exists() else "an unfinished store"
            raise UserError(
                f"{path} holds {state} whose settings differ from these: {'; '.join(found)}. "
                f"Repeat its settings, or use a new folder."
            )
    elif path.exists() and not (path.is_dir() and all(map(_is_leftover, path.iterdir()))):
        raise UserError(f"{path} exists, and is not a store. Name a new or empty folder.")


def _is_answer(path: Path, earlier: StorePlan, plan: StorePlan) -> bool:
    """Whether `plan` only adds the kinds of action that an unfinished store was begun without."""
    open_question = not (earlier.spec.actions or (path / MANIFEST).exists())
    same_fields = fields_of(earlier.spec) == fields_of(plan.spec)
    return open_question and same_fields and bool(plan.spec.actions)


def _decisive(plan: StorePlan) -> dict[str, object]:
    essence = plan.model_copy(update={"spec": plan.spec.essence()})
    return essence.model_dump(mode="json", exclude={"version"})


def _is_leftover(path: Path) -> bool:
    """Whether a writer that was killed before it had written its plan left this."""
    return path.name == LOCK or path.name.endswith(f".partial.{PLAN}")


def check_space(path: Path, spec: DataSpec, lengths: Sequence[int], announce: bool) -> None:
    needed = sum(lengths) * frame_bytes(spec) + len(lengths) * BYTES_BESIDE_AN_EPISODE
    existing = next(p for p in (path, *path.absolute().parents) if p.exists())
    free = shutil.disk_usage(existing).free
    need = f"{sum(lengths):,} frames need {decimal(needed)} in {path}; {decimal(free)} is free."
    if needed > free:
        raise UserError(f"{need} Make room, use another disk, or take fewer or smaller frames.")
    if announce:
        log.info("%s", need)


@contextmanager
def claim(path: Path, plan: StorePlan) -> Iterator[None]:
    """Be the one writer of `path`. The lock dies with its process."""
    check_folder(path, plan)  # before the lock, whose file must not land in a stranger's folder
    path.mkdir(parents=True, exist_ok=True)
    with locked(path / LOCK, f"Another process is writing {path}. Wait for it, or stop it.", 0):
        check_folder(path, plan)
        if not (path / MANIFEST).exists():
            write_json(path / PLAN, plan)
        episode_folder(path, 0).parent.mkdir(exist_ok=True)
        _sweep(path)
        try:
            yield
        finally:
            _sweep(path)
            with suppress(OSError):  # with no episode to protect, other settings may start afresh
                episode_folder(path, 0).parent.rmdir()
                if not (path / MANIFEST).exists():
                    (path / PLAN).unlink()


def _sweep(path: Path) -> None:
    for scratch in episode_folder(path, 0).parent.glob(f"{SCRATCH}*"):
        shutil.rmtree(scratch, ignore_errors=True)
    for name in (PLAN, MANIFEST):
        for scratch in path.glob(f".*.partial.{name}"):
            scratch.unlink()


def finish(path: Path, plan: StorePlan, count: int, warnings: Sequence[Finding] = ()) -> None:
    """Write the manifest of episodes 0 to `count - 1`."""
    manifest = manifest_of(path, plan, count, warnings)
    if not (path / MANIFEST).exists():
        write_json(path / MANIFEST, manifest)


def manifest_of(
    path: Path, plan: StorePlan, count: int, warnings: Sequence[Finding] = ()
) -> StoreManifest:
    if episode_folder(path, count).exists():
        raise UserError(
            f"{path} was written with more than these {count} episodes. Use a new folder."
        )
    if not count:
        raise UserError(f"No episode was added to {path}.")
    episodes: list[Episode] = []
    labels: list[Label] = []
    checksums, kept = [], list(warnings)
    for number in range(count):
        record = written_episode(episode_folder(path, number), plan.spec)
        if record is None:
            raise UserError(f"Episode {number} of {path} was lost. Run the command again.")
        start = episodes[-1].stop if episodes else 0
        stop = start + record.frames
        about = record.model_dump(include={"subset", "scene", "attempt", "failures"})
        episodes.append(Episode(start=start, stop=stop, **about))
        labels += shifted(record.labels, start)
        checksums.append(record.checksums)
        kept += [warning.model_copy(update={"episode": number}) for warning in record.warnings]
    index = DataIndex(
        spec=plan.spec, origin=plan.origin, episodes=tuple(episodes), labels=tuple(labels)
    )
    return StoreManifest(
        fingerprint=content_hash(index, checksums),
        frame_rate=plan.frame_rate,
        index=index,
        checksums=tuple(checksums),
        warnings=tuple(kept),
    )
