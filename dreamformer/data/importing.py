"""`data import`: any source, or a part of it, as a store."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dreamformer.data.episode_files import NewEpisode
from dreamformer.data.identity import content_hash, sample_hash
from dreamformer.data.layout import frames_at_once, labels_by_episode
from dreamformer.data.sources import heed, open_unchecked, refuse_faults
from dreamformer.data.splits import scene_letters
from dreamformer.data.store import Store
from dreamformer.data.writer import write_store
from dreamformer.interfaces.data_source import DataSource, Frames, fields_of
from dreamformer.runtime.images import resize as resize_picture
from dreamformer.runtime.spelling import suggest
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import ACTION, DataSpec, Episode, Label, Size
from dreamformer_schemas.store import Finding, StorePlan

LARGEST_SIDE = 4096
INHERITED = "Before the import: "

log = logging.getLogger(__name__)


def import_data(
    source: str | Path,
    out: str | Path,
    *,
    resize: Sequence[str] = (),
    scenes: str | None = None,
    episodes: str | None = None,
    assume_scenes: str | None = None,
    infer_episodes: bool = False,
    workers: int | None = None,
) -> DataSource:
    """Copy `source` into a store. The options take the same text as the command's."""
    data = open_unchecked(Path(source), infer_episodes=infer_episodes)
    index = data.index
    cameras = _sizes(resize, index.spec.cameras)
    chosen = dict(enumerate(index.episodes))
    if assume_scenes is not None:
        chosen = _with_scene(chosen, _letters(assume_scenes, "--assume-scenes"))
    if scenes is not None:
        chosen = _in_scenes(chosen, _letters(scenes, "--scenes"))
    if episodes is not None:
        chosen = _numbered(chosen, episodes, len(index.episodes))
    heed(found for found in data.findings if found.episode is None or found.episode in chosen)

    # A store's fingerprint covers every byte. Another's samples frames, perhaps of a damaged
    # episode that is being left out.
    kept = list(chosen.values())
    content = data.fingerprint() if isinstance(data, Store) else sample_hash(data, kept)
    resized = {name: size for name, size in index.spec.cameras.items() if cameras[name] != size}
    plan = StorePlan(
        spec=index.spec.model_copy(update={"cameras": cameras}),
        origin=index.origin.model_copy(update={"rendered_at": resized | index.origin.rendered_at}),
        frame_rate=data.frame_rate,
        settings={
            "source": content_hash(index, content),
            "episodes": list(chosen),
            "scenes": "".join(episode.scene or "?" for episode in kept),
        },
    )
    labels = labels_by_episode(index)
    copier = _Copier(data, plan.spec, [(n, chosen[n], labels[n]) for n in chosen])
    lengths = [episode.stop - episode.start for episode in kept]
    warnings = [_inherited(found) for found in data.findings if found.episode is None]
    if stated := [chosen[n].scene for n in chosen if chosen[n] != index.episodes[n]]:
        message = (
            f"Scene {stated[0]} was stated with --assume-scenes for {len(stated):,} episodes; the "
            f"data did not give it."
        )
        warnings.append(Finding(severity="warning", kind="stated-scenes", message=message))
    return write_store(
        Path(out),
        plan,
        lengths,
        lambda: copier,
        workers=workers,
        title="Importing",
        warnings=warnings,
    )


def _inherited(found: Finding) -> Finding:
    return found.model_copy(update={"message": INHERITED + found.message.removeprefix(INHERITED)})


@dataclass(frozen=True)
class _Copier:
    source: DataSource
    spec: DataSpec
    episodes: Sequence[tuple[int, Episode, Sequence[Label]]]  # with their numbers in the source

    def __call__(self, place: int) -> NewEpisode:
        number, episode, labels = self.episodes[place]
        warnings = [_inherited(found) for found in self.source.findings if found.episode == number]
        pieces = self._pieces(number, warnings)
        return NewEpisode(pieces, labels, episode.subset, episode.scene, warnings)

    def _pieces(self, number: int, warnings: list[Finding]) -> Iterator[Frames]:
        """After the last, what the source's own check finds is added to `warnings`."""
        spec, episode = self.source.index.spec, self.source.index.episodes[number]
        vectors: dict[str, list[np.ndarray]] = {name: [] for name in (*spec.vectors, ACTION)}
        step = min(frames_at_once(spec), frames_at_once(self.spec))
        for start in range(episode.start, episode.stop, step):
            frames = self.source.read(start, min(start + step, episode.stop), list(fields_of(spec)))
            for name, size in self.spec.cameras.items():
                if size != spec.cameras[name]:
                    frames[name] = np.stack([resize_picture(p, size) for p in frames[name]])
            for name, parts in vectors.items():
                parts.append(frames[name])
            yield frames
        found = self.source.check(number, {name: np.concatenate(p) for name, p in vectors.items()})
        refuse_faults(found)
        warnings += map(_inherited, found)


def _sizes(requests: Sequence[str], cameras: Mapping[str, Size]) -> dict[str, Size]:
    sizes = dict(cameras)
    parts = [part.strip() for request in requests for part in request.split(",")]
    for part in sorted(parts, key=lambda part: "=" in part):  # one camera's size overrides all's
        match = re.fullmatch(r"(?:(.+)=)?([0-9]{1,9})(?:[xX]([0-9]{1,9}))?", part)
        size = (int(match[2]), int(match[3] or match[2])) if match else (0, 0)
        if not match or not 1 <= min(size) <= max(size) <= LARGEST_SIDE:
            raise UserError(
                f"--resize {part} is not a size from 1 to {LARGEST_SIDE}. Write 64, 64x96 (height "
                f"by width) or {next(iter(cameras), 'CAMERA')}=64."
            )
        if match[1] and match[1] not in cameras:
            raise UserError(f"There is no camera {match[1]!r}. {suggest(match[1], cameras)}")
        sizes |= dict.fromkeys([match[1]] if match[1] else cameras, size)
    return sizes


def _letters(text: str, option: str) -> set[str]:
    if not re.fullmatch("[A-Za-z][A-Za-z, ]*", text):
        raise UserError(f"{option} takes the letters of scenes, such as D or ABC, not {text!r}.")
    return scene_letters(text)


def _with_scene(episodes: dict[int, Episode], letters: set[str]) -> dict[int, Episode]:
    if len(letters) > 1:
        raise UserError(
            "A store records one scene for each episode, so --assume-scenes takes one letter here. "
            "For frames of several scenes, import without it and give it to `train`."
        )
    unknown = [n for n, e in episodes.items() if e.subset == "training" and e.scene is None]
    if not unknown:
        log.warning("--assume-scenes changes nothing: the data gives every training frame's scene.")
    update = {"scene": letters.pop()}
    return episodes | {number: episodes[number].model_copy(update=update) for number in unknown}


def _in_scenes(episodes: dict[int, Episode], letters: set[str]) -> dict[int, Episode]:
    present = {episode.scene for episode in episodes.values() if episode.subset == "training"}
    if None in present:
        raise UserError(
            "--scenes needs the scene of every training episode, and the data does not give them. "
            "If all are of one scene, state it with --assume-scenes."
        )
    if lacking := letters - present:
        raise UserError(
            f"The data has no training frames of scene {', '.join(sorted(lacking))}. It has: "
            f"{', '.join(sorted(map(str, present))) or 'none'}."
        )
    return {n: e for n, e in episodes.items() if e.subset == "validation" or e.scene in letters}


def _numbered(episodes: dict[int, Episode], text: str, total: int) -> dict[int, Episode]:
    if re.fullmatch("[0-9]{1,9}", text):
        subsets = {episode.subset for episode in episodes.values()}
        groups = [[n for n, e in episodes.items() if e.subset == subset] for subset in subsets]
        wanted = {number for group in groups for number in group[: int(text)]}
    else:
        wanted = set()
        for part in text.split(","):
            match = re.fullmatch("([0-9]{1,9})(?:-([0-9]{1,9}))?", part.strip())
            if not match or not int(match[1]) <= int(match[2] or match[1]) < total:
                raise UserError(
                    f"--episodes takes a count, such as 5, or episode numbers from 0 to "
                    f"{total - 1}, such as 0-3,7. {part!r} is neither."
                )
            wanted |= set(range(int(match[1]), int(match[2] or match[1]) + 1))
    if wanted.isdisjoint(episodes):
        raise UserError(f"--episodes {text} leaves no episode to import. Choose others.")
    return {number: episode for number, episode in episodes.items() if number in wanted}
