"""Working out from the data whether an action dimension is an increment, a target or a switch."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from dreamformer.data.action_evidence import FEWEST_STEPS, Evidence, Link
from dreamformer_schemas.data import ActionKind

RATE = re.compile(r"(?<![a-z])(vel|velocit(y|ies)|qvel|delta|speed|twist)(?![a-z])", re.IGNORECASE)
TARGET = re.compile(r"\.pos$|gripper", re.IGNORECASE)
NEAR = 0.05  # of a dimension's largest size


class Guess(NamedTuple):
    kind: ActionKind
    basis: Literal["shown", "harmless", "unclear"]
    """`harmless`: the data does not show it, and a mistake would change next to nothing."""


def guess_kinds(evidence: Evidence, names: Sequence[str]) -> list[Guess]:
    """First by the readings and the names; then by a dimension's own values and its fellows."""
    shown = [_shown(evidence, number, name) for number, name in enumerate(names)]
    varying = [k for n, k in enumerate(shown) if k != "switch" and _varies(evidence, n)]
    counts = Counter(kind for kind in varying if kind)
    # A gripper's target says nothing of the arm, so the fellows have to be many.
    many = [kind for kind, count in counts.items() if count >= 0.4 * len(varying)]
    usual = many[0] if len(many) == 1 else None
    return [
        Guess(kind, "shown") if kind else _by_values(evidence, number, usual)
        for number, kind in enumerate(shown)
    ]


def followed(evidence: Evidence, dimension: int, sensors: Sequence[str]) -> tuple[str, int] | None:
    """The sensor entry that reads an absolute target in the same units."""
    links = [
        link
        for link in evidence.links(dimension)
        if link.field in sensors and _same_units(link, dimension) and not RATE.search(link.field)
    ]
    best = min(links, key=lambda link: (link.entry != dimension, link.gap), default=None)
    return (best.field, best.entry) if best else None


def _shown(evidence: Evidence, dimension: int, name: str) -> ActionKind | None:
    values, links = evidence.actions[:, dimension], evidence.links(dimension)
    if evidence.two_values(dimension):
        integrated = any(link.change > max(0.9, link.level) for link in links)
        toggles = np.not_equal(*evidence.steps(dimension)).any()
        if not integrated and (toggles or values.min() != -values.max()):
            return "switch"
    if RATE.search(name):
        return "increment"
    if not _varies(evidence, dimension):
        return None
    # Joints move together, so a reading at another place in its field has to fit far better.
    own = {_said_by(link, dimension) for link in links if link.entry == dimension} - {None}
    other = {_said_by(link, dimension) for link in links} - {None}
    if own:  # a velocity agrees both with its sensor's level and with a position's change
        return "increment" if "increment" in own else "absolute"
    if len(other) == 1:
        return other.pop()
    return "absolute" if TARGET.search(name) and _is_smooth(evidence, dimension) else None


def _said_by(link: Link, dimension: int) -> ActionKind | None:
    own = link.entry == dimension
    if link.change > max(link.level, 0.6 if own else 0.9):
        return "increment"
    if link.level > (0.9 if own else 0.98) or _same_units(link, dimension):
        return "increment" if RATE.search(link.field) else "absolute"
    return None


def _same_units(link: Link, dimension: int) -> bool:
    if link.entry == dimension:  # a joint that hardly moves is judged by its size
        return link.gap < 0.5 or (link.offset < NEAR and link.level < 0.9)
    return link.gap < 0.25


def _by_values(evidence: Evidence, dimension: int, usual: ActionKind | None) -> Guess:
    values = evidence.actions[:, dimension]
    if not values.any():
        return Guess(usual or "increment", "harmless")
    now, then = evidence.steps(dimension)
    low, high, size = values.min(), values.max(), np.abs(values).max()
    both_signs = low < -NEAR * size and high > NEAR * size
    if not _is_smooth(evidence, dimension):  # constant in each episode, or noise
        return Guess("increment" if both_signs else "absolute", "harmless")
    if low > NEAR * size or high < -NEAR * size:  # an increment would never let the robot stop
        return Guess("absolute", "shown")
    # An increment rests at zero or at its limit, and a target wherever it has arrived.
    resting = np.abs(now[np.abs(then - now) < 0.002 * (high - low)]) / size
    at_zero, between = (resting < NEAR).sum(), ((resting >= NEAR) & (resting < 0.99)).sum()
    rests_at_zero = both_signs and at_zero > max(0.1 * len(now), 5 * int(between))
    if usual == "absolute":
        return Guess("absolute", "unclear" if rests_at_zero else "shown")
    centred = both_signs and abs(np.median(values)) < 0.2 * size
    clear = rests_at_zero or (centred and usual == "increment")
    return Guess("increment", "shown" if clear else "unclear")


def _varies(evidence: Evidence, dimension: int) -> bool:
    values = evidence.actions[:, dimension]
    return bool((values != values[:1]).any())


def _is_smooth(evidence: Evidence, dimension: int) -> bool:
    now, then = evidence.steps(dimension)
    if len(now) < FEWEST_STEPS:
        return False
    return bool(0 < np.mean((then - now) ** 2) < 0.6 * evidence.actions[:, dimension].var())
