"""An episode's pictures in a video, which may hold other episodes too."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from dreamformer_plugins.lerobot.files import reading, stamp
from dreamformer_schemas.data import Size

# FFmpeg would otherwise take a playlist in a video's place, and open whatever that names.
CONTAINERS = {"format_whitelist": "mov,mp4,matroska,webm"}
ON_A_FRAME = 0.1  # of the time between frames

Ticks = NDArray[np.int64]  # presentation times, in the video's own unit


@dataclass(frozen=True)
class Clip:
    path: Path
    rows: int
    seconds: tuple[float, float] | None = None
    """Its start and end, in a video that it shares."""
    place: tuple[int, int] | None = None
    """The rows before it in that video, and the rows of all the video's episodes."""

    def ticks(self, timestamps: Callable[[], NDArray[Any]]) -> Ticks:
        """The frame of each row.

        Recorded times drift, or are the wall clock's, so frames are counted wherever the counts
        agree. The rows' `timestamps` are asked for only if the video has frames to spare.
        """
        with reading(self.path):
            ticks, _, tick, period = _timeline(self.path, stamp(self.path))
            if self.place and self.place[1] == len(ticks):
                return ticks[self.place[0] :][: self.rows]
            if self.seconds:
                first, stop = np.searchsorted(ticks * tick, np.subtract(self.seconds, period / 2))
                ticks = ticks[first:stop]
            counts = f"it has {len(ticks):,} frames for an episode of {self.rows:,} rows"
            if len(ticks) < self.rows:
                raise ValueError(counts)
            if len(ticks) <= self.rows + 1:
                return ticks[: self.rows]
            times, wanted = (ticks - ticks[0]) * tick, timestamps()
            nearest = np.searchsorted(times, wanted - period / 2).clip(max=len(ticks) - 1)
            exact = np.abs(times[nearest] - wanted) <= ON_A_FRAME * period
            if not (exact.all() and (np.diff(nearest) > 0).all()):
                raise ValueError(f"{counts}, whose timestamps do not say which frames are theirs")
            return np.asarray(ticks[nearest])

    def size(self) -> Size:
        with reading(self.path), _opened(self.path) as container:
            codec = container.streams.video[0].codec_context
            return codec.height, codec.width

    def pictures(self, ticks: Ticks, size: Size) -> Iterator[NDArray[Any]]:
        """These frames, decoded in one pass."""
        with reading(self.path), _opened(self.path) as container:
            stream, converter = container.streams.video[0], VideoReformatter()
            codec = stream.codec_context
            codec.thread_count = 1  # the workers share the cores
            if (codec.height, codec.width) != size:
                raise ValueError(f"its pictures are {codec.height}x{codec.width}, not {size}")
            # Asked for a B-frame's own time, FFmpeg may go to the keyframe after it.
            keyframes = _timeline(self.path, stamp(self.path)).keyframes
            container.seek(int(keyframes[keyframes <= ticks[0]].max(initial=0)), stream=stream)
            frames = container.decode(stream)
            for tick in ticks.tolist():
                frame = next((f for f in frames if f.pts is not None and f.pts >= tick), None)
                if frame is None or frame.pts != tick:
                    seconds = float(tick * (stream.time_base or 0))
                    raise ValueError(f"the frame at {seconds:.2f} s does not decode")
                yield converter.reformat(frame, format="rgb24").to_ndarray()


@contextmanager
def _opened(path: Path) -> Iterator[InputContainer]:
    with av.open(str(path), container_options=CONTAINERS) as container:
        if not container.streams.video:
            raise ValueError("it holds no video")
        yield container


class _Timeline(NamedTuple):
    frames: Ticks
    keyframes: Ticks
    tick: float  # seconds
    period: float  # the seconds between frames


@lru_cache(8)
def _timeline(path: Path, _: tuple[int, int]) -> _Timeline:
    """Nothing is decoded."""
    with _opened(path) as container:
        stream = container.streams.video[0]
        whole = (p for p in container.demux(stream) if not (p.is_discard or p.is_corrupt))
        timed = ((p.pts, p.is_keyframe) for p in whole if p.pts is not None)
        packets, tick = np.fromiter(timed, (np.int64, 2)), float(stream.time_base or 0)
    ticks = np.sort(packets[:, 0])
    period = float(np.median(np.diff(ticks))) * tick if len(ticks) > 1 else tick
    return _Timeline(ticks, packets[packets[:, 1] == 1, 0], tick, period)
