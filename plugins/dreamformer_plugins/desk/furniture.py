"""The desk's solids and joints, in the world's frame with every joint at 0."""

from dataclasses import dataclass

import numpy as np

from dreamformer_plugins.calvin.scenes import (
    BUTTON_RADIUS,
    BUTTON_Y,
    DOOR_WIDTH,
    DRAWER_TRAVEL,
    SWITCH_TRAVEL,
    TABLE_Z,
    UP_SLOPE,
    Scene,
    Span,
)
from dreamformer_plugins.desk.solids import Point, Solid, box, extrusion, turned

BUTTON, SWITCH, SLIDE, DRAWER, LED, LIGHT, PLANK = range(7)
LINKS = {
    f"{name}_link": index
    for index, name in enumerate(("button", "switch", "slide", "drawer", "led", "light", "plank"))
}
BUTTON_TRAVEL = 0.02

_FOOT_Y = 0.02  # where the cabinet's sloping face meets the table
_ROOF_Z = 0.648
_CEILING_Z = 0.628


@dataclass(frozen=True)
class Fitting:
    """A link of the desk. One with `travel` slides along `axis`."""

    mass: float
    body: list[Solid]
    handle: list[Solid]
    axis: Point = (0.0, 0.0, 0.0)
    travel: float = 0.0


def fittings(scene: Scene, bevel: float) -> list[Fitting]:
    """In the order of `LINKS`. `bevel` rounds the handles."""
    cap = turned(scene.button_x, BUTTON_Y, [(0.032, 0.46), (0.032, 0.48), (0.028, 0.484)], 12)
    led = box(_about(scene.button_x, 0.16), (0.14, 0.18), (_ROOF_Z, _ROOF_Z + 0.016))
    bulb = [(0.017, _ROOF_Z), (0.028, 0.662), (0.028, 0.68), (0.012, 0.698)]
    plank = box(scene.shelf_x, (_FOOT_Y, 0.16), (0.42, TABLE_Z))
    return [
        Fitting(0.154, [cap], [], (0, 0, -1), BUTTON_TRAVEL),
        _switch(scene.switch_x, bevel),
        _door(scene.door_x, scene.door_travel, bevel),
        _drawer(scene.drawer_x, bevel),
        Fitting(0.204, [led], []),
        Fitting(0.174, [turned(scene.switch_x, 0.16, bulb)], []),
        Fitting(2.844, [plank], []),
    ]


def table(scene: Scene) -> list[Solid]:
    """The top, and the collar around the button."""
    collar = [(BUTTON_RADIUS, TABLE_Z), (BUTTON_RADIUS, 0.46)]
    # A pushed block dips at the seam between the top's two triangles, as it does at CALVIN's
    # seams. With x given from right to left, the seam stays clear of the edge above the drawer.
    top = box((0.44, -0.44), (-0.18, _FOOT_Y), (0.40, TABLE_Z))
    return [top, turned(scene.button_x, BUTTON_Y, collar, 12)]


def cabinet(scene: Scene) -> list[Solid]:
    """Its two ends, and the roof, back and bed of the shelf."""
    end = [(_FOOT_Y, 0.40), (0.18, 0.40), (0.18, _ROOF_Z), (0.14, _ROOF_Z), (_FOOT_Y, TABLE_Z)]
    roof = [(0.1285, _CEILING_Z), (0.18, _CEILING_Z), (0.18, _ROOF_Z), (0.14, _ROOF_Z)]
    return [
        extrusion((-0.44, scene.shelf_x[0]), end),
        extrusion((scene.shelf_x[1], 0.44), end),
        extrusion(scene.shelf_x, roof),
        box(scene.shelf_x, (0.16, 0.18), (0.42, _CEILING_Z)),
        box(scene.shelf_x, (_FOOT_Y, 0.18), (0.40, 0.42)),
    ]


def stand(scene: Scene) -> list[Solid]:
    """The apron around the drawer, and the legs."""
    bay = _about(scene.drawer_x, 0.40)
    apron = [
        box((-0.42, bay[0]), (-0.16, 0.16), (0.30, 0.40)),
        box((bay[1], 0.42), (-0.16, 0.16), (0.30, 0.40)),
        box(bay, (0.06, 0.16), (0.30, 0.40)),
        box(bay, (-0.16, 0.06), (0.30, 0.32)),
    ]
    corners = [(x, y) for y in (-0.164, 0.164) for x in (-0.42, 0.42)]
    return apron + [box(_about(x, 0.04), _about(y, 0.032), (0.0, 0.40)) for x, y in corners]


def _about(centre: float, width: float) -> Span:
    return centre - width / 2, centre + width / 2


def _on_slope(solids: list[Solid]) -> list[Solid]:
    """Lay solids on the cabinet's face: their y runs up it, and their z stands off it."""
    frame = np.array([(1, 0, 0), UP_SLOPE, np.cross((1, 0, 0), UP_SLOPE)])
    return [solid @ frame + (0, _FOOT_Y, TABLE_Z) for solid in solids]


def _switch(x: float, bevel: float) -> Fitting:
    up = (0.06, 0.092)
    bar = box(_about(x, 0.12), up, (0.034, 0.056), bevel)
    posts = [box(_about(x + side, 0.02), up, (-0.008, 0.045), bevel) for side in (-0.05, 0.05)]
    return Fitting(0.239, [], _on_slope([bar, *posts]), UP_SLOPE, SWITCH_TRAVEL)


def _door(x: float, travel: float, bevel: float) -> Fitting:
    plate = box(_about(x, DOOR_WIDTH), (0.0, 0.23), (0.0, 0.02))
    across = _about(x, 0.04)
    bar = box(across, (0.03, 0.19), (0.058, 0.08), bevel)
    posts = [box(across, _about(up, 0.022), (0.014, 0.07), bevel) for up in (0.041, 0.179)]
    return Fitting(1.543, _on_slope([plate]), _on_slope([bar, *posts]), (-1, 0, 0), travel)


def _drawer(x: float, bevel: float) -> Fitting:
    inside, walls = _about(x, 0.36), (0.32, 0.40)
    body = [
        box(_about(x, 0.44), (-0.18, -0.16), (0.30, 0.40)),
        *(box(_about(x + side, 0.02), (-0.16, 0.06), walls) for side in (-0.19, 0.19)),
        box(inside, (0.04, 0.06), walls),
        box(inside, (-0.16, 0.04), (0.32, 0.341)),
    ]
    grip = (0.34, 0.38)
    bar = box(_about(x, 0.24), (-0.26, -0.239), grip, bevel)
    posts = [box(_about(x + side, 0.022), (-0.25, -0.175), grip, bevel) for side in (-0.109, 0.109)]
    return Fitting(4.231, body, [bar, *posts], (0, -1, 0), DRAWER_TRAVEL)
