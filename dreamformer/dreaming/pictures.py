"""Dreams laid out under the truth."""

import textwrap
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from dreamformer.runtime.images import Picture, resize, side_by_side

Row = tuple[str, dict[str, NDArray[np.uint8]]]  # a title, and each camera's frames
Clip = Sequence[Row]  # the truth, then the dreams

CELL, GAP, LEFT, TOP, COLUMNS, TEXT = 128, 4, 130, 22, 9, 14
LETTERS, LINES = 16, 6  # of a title


def filmstrip(clips: Sequence[Clip], context: int) -> Image.Image:
    """A row for each camera of each clip's rows. A rule marks the end of the context."""
    rows = [
        (_wrapped(camera.rpartition(".")[2], 2) + _wrapped(title, LINES), views[camera])
        for clip in clips
        for camera in clip[0][1]
        for title, views in clip
    ]
    first = max(context, 1)
    predicted = np.linspace(first, len(rows[0][1]) - 1, COLUMNS - 1).round().astype(int)
    times = [first - 1, *np.unique(predicted).tolist()]
    pitch = CELL + GAP
    sheet = Image.new("RGB", (LEFT + len(times) * pitch, TOP + len(rows) * pitch), "white")
    pen = ImageDraw.Draw(sheet)
    for column, time in enumerate(times):
        pen.text((LEFT + column * pitch, 3), f"t = {time}", "black", font_size=TEXT)
        for row, (_, frames) in enumerate(rows):
            height, width = (
                max(1, side * CELL // max(frames.shape[1:3])) for side in frames.shape[1:3]
            )
            cell = Image.fromarray(resize(frames[time], (height, width)))
            sheet.paste(cell, (LEFT + column * pitch, TOP + row * pitch))
    for row, (lines, _) in enumerate(rows):
        middle = TOP + row * pitch + CELL // 2
        pen.text((4, middle), "\n".join(lines), "black", anchor="lm", font_size=TEXT)
    rule = LEFT + pitch * bool(context)
    pen.rectangle((rule - GAP, 0, rule - 1, sheet.height), "red")
    return sheet


def _wrapped(text: str, lines: int) -> list[str]:
    return textwrap.wrap(text, LETTERS, max_lines=lines)


def movie(clips: Sequence[Clip], context: int, rate: int = 1) -> Iterator[Picture]:
    """The dreams have `rate` frames for each of the truth's."""
    for clip in clips:
        for time in range(len(next(iter(clip[-1][1].values())))):
            times = [time // rate, *[time] * (len(clip) - 1)]
            rows = [
                side_by_side([frames[t] for frames in views.values()], 2 * CELL)
                for t, (_, views) in zip(times, clip, strict=True)
            ]
            frame = Image.fromarray(np.vstack(rows))
            pen = ImageDraw.Draw(frame)
            doing = "seeing" if time <= (context - 1) * rate else "dreaming"
            for row, (title, _) in enumerate(clip):
                text = textwrap.fill(f"{doing if row else f't = {times[0]}'}, {title}", 2 * LETTERS)
                place = (4, 4 + 2 * CELL * row)
                pen.text(place, text, "white", font_size=TEXT, stroke_width=2, stroke_fill="black")
            yield np.asarray(frame)
