"""What an import is told to keep, and at what size."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dreamformer.data.describing import named
from dreamformer.data.splits import scene_letters
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import DataIndex, DataSpec, Episode, Size

LARGEST_SIDE = 4096

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ImportOptions:
    """Each takes the same text as the option of `data import` that has its name."""

    resize: Sequence[str] = ()
    longest_side: int | None = None
    cameras: Sequence[str] = ()
    fields: Sequence[str] = ()
    scenes: str | None = None
    episodes: str | None = None
    labelled_only: bool = False
    assume_scenes: str | None = None
    actions: str | None = None
    sensors: Sequence[str] = ()
    trust_actions: bool = False
    frame_rate: float | None = None

    def spec(self, whole: DataSpec) -> DataSpec:
        """The chosen fields, at their new sizes."""
        cameras = named(self.cameras, whole.cameras, "camera") if self.cameras else whole.cameras
        kept = named(self.fields, whole.vectors, "vector field") if self.fields else whole.vectors
        if whole.cameras and not cameras:
            raise UserError("--cameras leaves no camera. Name at least one.")
        sizes = {name: _shrunk(whole.cameras[name], self.longest_side) for name in cameras}
        return whole.changed(
            cameras=_sizes(self.resize, sizes),
            vectors={name: whole.vectors[name] for name in kept},
            actions=tuple(
                each.model_copy(update={"follows": None})
                if each.follows and each.follows[0] not in kept
                else each
                for each in whole.actions
            ),
            sensors=whole.sensors and tuple(name for name in whole.sensors if name in kept),
            reward=whole.reward if whole.reward in kept else None,
        )

    def chosen(self, index: DataIndex) -> dict[int, Episode]:
        """The episodes, under their numbers in the source."""
        chosen = dict(enumerate(index.episodes))
        if self.assume_scenes is not None:
            chosen = _with_scene(chosen, _letters(self.assume_scenes, "--assume-scenes"))
        if self.scenes is not None:
            chosen = _in_scenes(chosen, _letters(self.scenes, "--scenes"))
        if self.episodes is not None:
            chosen = _numbered(chosen, self.episodes, len(index.episodes))
        return chosen


def _shrunk(size: Size, longest: int | None) -> Size:
    if longest is not None and longest < 1:
        raise UserError(f"--longest-side {longest} is not a size. Give a number of pixels.")
    scale = min(1, (longest or max(size)) / max(size))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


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
        sizes |= dict.fromkeys(named([match[1]], cameras, "camera") if match[1] else cameras, size)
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
