"""Resizing and filming uint8 RGB frames."""

from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from dreamformer.runtime.files import replacing
from dreamformer_schemas.data import Size

Picture = NDArray[np.uint8]  # (height, width, 3)


def resize(picture: Picture, size: Size) -> Picture:
    """The one resize, so that imported frames and a policy's observations look alike."""
    if picture.shape[:2] == size:
        return picture
    return np.array(Image.fromarray(picture).resize(size[::-1], Image.Resampling.BILINEAR))


def side_by_side(views: Sequence[Picture], height: int) -> Picture:
    """One frame's views in a row, each scaled to `height`."""
    sizes = [(height, round(view.shape[1] * height / view.shape[0])) for view in views]
    return np.hstack([resize(view, size) for view, size in zip(views, sizes, strict=True)])


def write_video(path: Path, pictures: Iterable[Picture], fps: int = 30) -> None:
    """H.264, which browsers play. It needs even sides, so an odd last row or column is cut."""
    rest = iter(pictures)
    first = next(rest)
    height, width = (side // 2 * 2 for side in first.shape[:2])
    with replacing(path) as scratch, av.open(str(scratch), "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate=fps)
        codec = stream.codec_context
        codec.width, codec.height, codec.pix_fmt = width, height, "yuv420p"
        for picture in chain([first], rest):
            even = np.ascontiguousarray(picture[:height, :width])
            container.mux(stream.encode(av.VideoFrame.from_ndarray(even, format="rgb24")))
        container.mux(stream.encode())
