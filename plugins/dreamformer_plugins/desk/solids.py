"""Convex solids, each a stack of rings, and their Wavefront meshes."""

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dreamformer_plugins.calvin.scenes import Span

Solid = NDArray[np.float64]  # (rings, corners, 3); neighbouring rings are joined corner to corner
Point = tuple[float, float, float]


def rectangle(x: Span, y: Span, z: float) -> list[Point]:
    return [(x[0], y[0], z), (x[1], y[0], z), (x[1], y[1], z), (x[0], y[1], z)]


def box(x: Span, y: Span, z: Span, bevel: float = 0.0) -> Solid:
    """`bevel` is cut from every edge."""
    if not bevel:
        return np.array([rectangle(x, y, level) for level in z])
    inner = np.array(rectangle((x[0] + bevel, x[1] - bevel), (y[0] + bevel, y[1] - bevel), 0))
    outward = [(-1, 0), (0, -1), (0, -1), (1, 0), (1, 0), (0, 1), (0, 1), (-1, 0)]
    levels = [(z[0], 0), (z[0] + bevel, bevel), (z[1] - bevel, bevel), (z[1], 0)]
    offsets = [[(i * reach, j * reach, level) for i, j in outward] for level, reach in levels]
    return np.asarray(offsets + inner.repeat(2, axis=0))


def extrusion(x: Span, outline: Sequence[tuple[float, float]]) -> Solid:
    """An outline in y and z, drawn along x."""
    return np.array([[(end, y, z) for y, z in outline] for end in x])


def turned(x: float, y: float, profile: Sequence[tuple[float, float]], corners: int = 8) -> Solid:
    """A solid of revolution about an upright axis. `profile` holds (radius, z)."""
    angles = (np.arange(corners) + 0.5) * 2 * np.pi / corners
    return np.array(
        [[(x + r * np.cos(a), y + r * np.sin(a), z) for a in angles] for r, z in profile]
    )


def rod(start: Point, end: Point, radius: float) -> Solid:
    along = np.subtract(end, start)
    frame = np.linalg.svd(along[None])[2]  # its last two rows are square to the rod
    ring = turned(0, 0, [(radius, 0)], corners=6)[0, :, :2] @ frame[1:]
    return np.array([ring + start, ring + end])


def triangles(solid: Solid) -> NDArray[np.float64]:
    """The surface (triangles, 3, 3), anticlockwise from outside. A lone ring has one side."""
    corners = solid.shape[1]
    ends = solid[[0, -1]] if len(solid) > 1 else solid
    found = [ring[[0, i, i + 1]] for ring in ends for i in range(1, corners - 1)]
    for low, high in itertools.pairwise(solid):
        for i in range(corners):
            found += [[low[i - 1], low[i], high[i]], [low[i - 1], high[i], high[i - 1]]]
    faces = np.array(found)
    inward = (normals(faces) * (faces[:, 0] - solid.mean(axis=(0, 1)))).sum(axis=1) < 0
    faces[inward] = faces[inward, ::-1]
    return faces.compress(np.linalg.norm(normals(faces), axis=1) > 1e-12, axis=0)


def normals(faces: NDArray[np.float64]) -> NDArray[np.float64]:
    """(triangles, 3), not of unit length."""
    return np.cross(faces[:, 1] - faces[:, 0], faces[:, 2] - faces[:, 0])


def wavefront(surfaces: Sequence[NDArray[np.float64]]) -> str:
    """A flat-shaded mesh. PyBullet collides with the convex hull of each surface."""
    lines = []
    count = 0
    for number, faces in enumerate(surfaces):
        lines.append(f"o solid{number}")
        for face, normal in zip(faces.tolist(), normals(faces), strict=True):
            count += 1
            lines += [f"v {x:.6f} {y:.6f} {z:.6f}" for x, y, z in face]
            lines.append("vn {:.6f} {:.6f} {:.6f}".format(*normal / np.linalg.norm(normal)))
            lines.append("f " + " ".join(f"{3 * count - back}//{count}" for back in (2, 1, 0)))
    return "\n".join(lines) + "\n"
