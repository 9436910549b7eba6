"""The Panda of `pybullet_data`, refitted with CALVIN's longer fingers."""

from pathlib import Path
from xml.etree.ElementTree import SubElement, parse

import numpy as np
import pybullet_data

from dreamformer_plugins.desk.solids import Solid, rectangle, rod, turned
from dreamformer_plugins.desk.urdf import Model

ARM = (0, 1, 2, 3, 4, 5, 6)
HAND, FINGERS, PADS, TOOL = 8, (9, 11), (10, 12), 13

_SIDES = {"panda_leftfinger": (1, 1, 1), "panda_rightfinger": (-1, -1, 1)}
# In the left finger's frame: y points away from the other finger, and z to the tip.
_FINGER = np.array(
    [
        rectangle((-0.0105, 0.0105), (0.0062, 0.027), 0.0),
        rectangle((-0.0105, 0.0105), (0.005, 0.0215), 0.034),
        rectangle((-0.0087, 0.0087), (0.004, 0.008), 0.091),
        rectangle((-0.0057, 0.0057), (0.004, 0.0068), 0.0962),
    ]
)
_DOME = [(0.15, 0.0009), (0.66, 0.0018), (0.88, 0.0025), (1.0, 0.0035), (1.0, 0.0049)]
_PAD = turned(0, 0, _DOME, 12)[..., [0, 2, 1]] * (0.0093, 1, 0.0125) + (0.0009, 0, 0.0832)

_WHITE, _GREY, _DARK = (0.95, 0.95, 0.95), (0.72, 0.72, 0.75), (0.35, 0.35, 0.4)
_PALM = np.array(
    [
        rectangle((-0.0315, 0.0315), (-0.1, 0.1), -0.005),
        rectangle((-0.02, 0.02), (-0.102, 0.102), 0.066),
    ]
)
_LOOKS: list[tuple[str, list[Solid], tuple[float, float, float]]] = [
    ("panda_link0", [rod((-0.02, 0, 0), (0, 0, 0.14), 0.09)], _WHITE),
    ("panda_link1", [rod((0, 0, -0.19), (0, 0, 0), 0.06)], _WHITE),
    ("panda_link2", [rod((0, 0.05, 0), (0, -0.19, 0), 0.065)], _WHITE),
    ("panda_link3", [rod((0, 0, -0.13), (0.0825, 0, 0), 0.06)], _WHITE),
    ("panda_link4", [rod((0.02, -0.03, 0), (-0.0825, 0.13, 0), 0.065)], _WHITE),
    ("panda_link5", [rod((0, 0, -0.26), (0, 0.05, 0.03), 0.055)], _WHITE),
    ("panda_link6", [rod((0, 0, -0.03), (0, 0, 0.055), 0.05)], _DARK),
    ("panda_link7", [rod((0, 0, -0.07), (0, 0, 0.105), 0.046)], _WHITE),
    ("panda_hand", [_PALM], _GREY),
    *((name, [_FINGER[[0, 2]] * side], (1.0, 1.0, 1.0)) for name, side in _SIDES.items()),
]


def panda_to_touch(path: Path) -> str:
    model = _stock(path)
    for finger, side in _SIDES.items():
        model.collide(finger, [_FINGER * side])
        model.collide(f"{finger}_pad", [_PAD * side])
        contact = SubElement(model[f"{finger}_pad"], "contact")
        SubElement(contact, "lateral_friction", value="1")
        SubElement(contact, "spinning_friction", value="0.001")
    return model.save()


def panda_to_see(path: Path) -> str:
    """A few hundred triangles, for the renderer's time goes by their number."""
    model = _stock(path)
    for link, solids, colour in _LOOKS:
        model.paint(link, solids, colour)
    return model.save()


def _stock(path: Path) -> Model:
    """The arm with no visuals and no finger shapes, and the tool's centre where CALVIN has it."""
    folder = Path(pybullet_data.getDataPath()) / "franka_panda"
    model = Model(path, parse(folder / "panda.urdf").getroot())
    for link in model.root.findall("link"):
        unwanted = ("visual", "collision") if link.get("name") in _SIDES else ("visual",)
        link[:] = [element for element in link if element.tag not in unwanted]
    for mesh in model.root.iter("mesh"):
        mesh.set("filename", str(folder / mesh.attrib["filename"].removeprefix("package://")))
    next(model["panda_grasptarget_hand"].iter("origin")).set("xyz", "0 0 0.14")
    next(model["panda_hand"].iter("mass")).set("value", "1.01")  # with a camera of 0.2 kg
    for finger in _SIDES:
        model.link(f"{finger}_pad", 0.0001)
        model.attach(f"{finger}_pad", finger)
    return model
