"""Dreams laid out under the truth."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from dreamformer.images import Picture, resize, side_by_side

Clip = dict[str, tuple[NDArray[np.uint8], NDArray[np.uint8]]]  # camera -> true and dreamt frames

CELL, GAP, LEFT, TOP, COLUMNS, TEXT = 128, 4, 100, 22, 9, 14


def filmstrip(clips: Sequence[Clip], context: int) -> Image.Image:
    """Two rows for each camera of each clip. A rule marks the end of the context."""
    rows = [
        (f"{camera}\n{role}", frames)
        for clip in clips
        for camera, pair in clip.items()
        for role, frames in zip(("truth", "model"), pair, strict=True)
    ]
    predicted = np.linspace(context, len(rows[0][1]) - 1, COLUMNS - 1).round().astype(int)
    times = [context - 1, *np.unique(predicted).tolist()]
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
    for row, (title, _) in enumerate(rows):
        pen.text((4, TOP + row * pitch + CELL // 3), title, "black", font_size=TEXT)
    pen.rectangle((LEFT + CELL, 0, LEFT + pitch - 1, sheet.height), "red")
    return sheet


def movie(clips: Sequence[Clip], context: int) -> Iterator[Picture]:
    for clip in clips:
        for time in range(len(next(iter(clip.values()))[0])):
            rows = [
                side_by_side([pair[role][time] for pair in clip.values()], 2 * CELL)
                for role in range(2)
            ]
            frame = Image.fromarray(np.vstack(rows))
            pen = ImageDraw.Draw(frame)
            model = "model, seeing" if time < context else "model, dreaming"
            for row, title in enumerate((f"truth, t = {time}", model)):
                place = (4, 4 + 2 * CELL * row)
                pen.text(place, title, "white", font_size=TEXT, stroke_width=2, stroke_fill="black")
            yield np.asarray(frame)
