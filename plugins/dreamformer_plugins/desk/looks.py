"""What the cameras see of each scene: flat colours on few triangles."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dreamformer_plugins.calvin.scenes import BLOCK_WIDTH, SCENES
from dreamformer_plugins.desk import furniture
from dreamformer_plugins.desk.furniture import LINKS, PLANK
from dreamformer_plugins.desk.solids import Point, box, rectangle, turned
from dreamformer_plugins.desk.urdf import Model, desk_frame

WHITE = (1.0, 1.0, 1.0)
GREEN, YELLOW = (0.0, 1.0, 0.0), (1.0, 1.0, 0.0)
_BLACK, _HANDLE = (0.0, 0.0, 0.0), (0.14, 0.14, 0.16)
_BLOCKS = {"red": (1.0, 0.0, 0.0), "blue": (0.0, 0.0, 1.0), "pink": (1.0, 0.0, 1.0)}
_TILES = ((0.58, 0.6, 0.62), (0.48, 0.5, 0.52))  # darker than CALVIN's, to set off the fingers
_TILE = 0.5
_PEDESTAL = (0.75, 0.75, 0.75)


@dataclass(frozen=True)
class Wood:
    frame: tuple[int, int, int]
    doors: tuple[int, int, int]


_WOODS = {
    "A": Wood((121, 70, 46), (121, 70, 46)),
    "B": Wood((244, 196, 140), (244, 196, 140)),
    "C": Wood((159, 108, 64), (121, 70, 46)),
    "D": Wood((156, 117, 78), (156, 117, 78)),
}


def _shade(wood: tuple[int, int, int], brightness: float) -> Point:
    """CALVIN's grain tells one board from the next; here their brightness does."""
    gain = min(brightness / 255, 1 / max(wood))
    return gain * wood[0], gain * wood[1], gain * wood[2]


def scenery(name: str, folder: Path) -> str:
    """All that never moves or changes."""
    scene, wood = SCENES[name], _WOODS[name].frame
    model = Model(folder / "scenery.urdf")
    model.link("all", 0.0)
    model.paint("all", furniture.table(scene), _shade(wood, 1.0))
    plank = furniture.fittings(scene, 0.0)[PLANK].body
    model.paint("all", plank + furniture.cabinet(scene), _shade(wood, 0.9))
    model.paint("all", furniture.stand(scene), _shade(wood, 0.75))
    model.paint("all", [turned(-0.39, -0.46, [(0.13, 0.0), (0.13, 0.24)])], _PEDESTAL)
    for parity, colour in enumerate(_TILES):
        tiles = [
            np.array([rectangle((0, _TILE), (0, _TILE), 0)]) + np.multiply((i, j, 0), _TILE)
            for i in range(-4, 2)
            for j in range(-2, 4)
            if (i + j) % 2 == parity
        ]
        model.paint("all", tiles, colour)
    return model.save()


def fittings(name: str, folder: Path) -> str:
    """The desk's doors, controls and lights."""
    parts, wood = furniture.fittings(SCENES[name], 0.0)[:PLANK], _WOODS[name].doors
    colours = (_BLACK, _HANDLE, _shade(wood, 1.25), _shade(wood, 1.25), WHITE, WHITE)
    model = desk_frame(folder / "fittings.urdf", parts)
    for link, part, colour in zip(LINKS, parts, colours, strict=False):
        model.paint(link, part.handle, _HANDLE)
        model.paint(link, part.body, colour)
    return model.save()


def block(colour: str, length: float, folder: Path) -> str:
    model = Model(folder / f"{colour}.urdf")
    model.link("block", 1.0)
    side = (-BLOCK_WIDTH / 2, BLOCK_WIDTH / 2)
    model.paint("block", [box((-length / 2, length / 2), side, side)], _BLOCKS[colour])
    return model.save()
