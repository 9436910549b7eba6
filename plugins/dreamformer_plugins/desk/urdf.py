"""Writing URDF files, with a mesh file for each set of solids."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

from dreamformer_plugins.desk.furniture import LINKS, Fitting
from dreamformer_plugins.desk.solids import Point, Solid, triangles, wavefront


def words(numbers: Iterable[float]) -> str:
    return " ".join(map(str, numbers))


class Model:
    """One body, to be written to `path`."""

    def __init__(self, path: Path, root: Element | None = None) -> None:
        self.path = path
        self.root = Element("robot", name=path.stem) if root is None else root
        self._meshes = 0

    def __getitem__(self, name: str) -> Element:
        """A link or a joint."""
        return next(element for element in self.root if element.get("name") == name)

    def link(self, name: str, mass: float) -> None:
        inertial = SubElement(SubElement(self.root, "link", name=name), "inertial")
        SubElement(inertial, "mass", value=str(mass))
        # The parser requires an inertia, but PyBullet computes its own from the shapes.
        SubElement(inertial, "inertia", ixx="1", iyy="1", izz="1", ixy="0", ixz="0", iyz="0")

    def attach(self, child: str, parent: str, kind: str = "fixed") -> Element:
        joint = SubElement(self.root, "joint", name=f"{parent}__{child}", type=kind)
        SubElement(joint, "parent", link=parent)
        SubElement(joint, "child", link=child)
        return joint

    def collide(self, link: str, solids: Sequence[Solid], **attributes: str) -> None:
        self._mesh(SubElement(self[link], "collision", attributes), solids)

    def paint(self, link: str, solids: Sequence[Solid], colour: Point) -> None:
        if solids:
            visual = SubElement(self[link], "visual")
            self._mesh(visual, solids)
            material = SubElement(visual, "material", name=f"paint{self._meshes}")
            SubElement(material, "color", rgba=words((*colour, 1)))

    def save(self) -> str:
        ElementTree(self.root).write(self.path)
        return str(self.path)

    def _mesh(self, shape: Element, solids: Sequence[Solid]) -> None:
        self._meshes += 1
        file = self.path.with_name(f"{self.path.stem}{self._meshes}.obj")
        file.write_text(wavefront([triangles(solid) for solid in solids]))
        SubElement(SubElement(shape, "geometry"), "mesh", filename=file.name)


def desk_frame(path: Path, fittings: Sequence[Fitting]) -> Model:
    """The desk's links and joints, with no shapes yet."""
    model = Model(path)
    model.link("base_link", 0.0)
    for name, fitting in zip(LINKS, fittings, strict=False):
        model.link(name, fitting.mass)
        joint = model.attach(name, "base_link", "prismatic" if fitting.travel else "fixed")
        SubElement(joint, "axis", xyz=words(fitting.axis))
        SubElement(joint, "limit", lower="0", upper=str(fitting.travel), effort="0", velocity="0")
    return model
