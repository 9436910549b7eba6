"""How each action dimension behaves, and what moves with it. No figure here has a unit."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dreamformer.interfaces.data_source import DataSource, Frames
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import ACTION

MOST_EPISODES, MOST_FRAMES, WIDEST_READING = 200, 50_000, 256
SPIKES = 0.005  # the share of values at each end that is clipped
FEWEST_STEPS = 12  # below this, anything correlates with anything
LEVEL_LAGS, CHANGE_LAGS = range(5), range(3)  # the frames by which a robot may trail a command

Values = NDArray[np.float64]


@dataclass(frozen=True)
class Link:
    """What one entry of a vector field has to do with one action dimension."""

    field: str
    entry: int
    level: float
    """The action's correlation with the reading, as a target's is."""
    change: float
    """Its correlation with the reading's change, as an increment's is."""
    gap: float
    """The mean distance between the two, in the action's standard deviations."""
    offset: float
    """The same distance, as a share of the action's mean size."""


class Evidence:
    """A sample of a source's episodes, without their pictures."""

    def __init__(self, source: DataSource) -> None:
        spec = source.index.spec
        fields = [n for n, w in spec.vectors.items() if w <= WIDEST_READING and n != spec.reward]
        episodes = _sample(source, [*fields, ACTION])
        if not episodes:  # a reading may be damaged in every episode, and the actions sound
            fields, episodes = [], _sample(source, [ACTION])
        lengths = [len(episode[ACTION]) for episode in episodes]
        self.left = np.concatenate([np.arange(n)[::-1] for n in (0, *lengths)])  # in its episode
        self.raw = _joined(episodes, ACTION, spec.action_size)
        self.actions = _clipped(self.raw)
        self.entries = [(name, entry) for name in fields for entry in range(spec.vectors[name])]
        readings = [_joined(episodes, name, spec.vectors[name]) for name in fields]
        self.readings = np.hstack([self.raw[:, :0], *readings])
        self._levels = np.stack([self._correlation(lag, False) for lag in LEVEL_LAGS])
        self._changes = np.stack([self._correlation(lag, True) for lag in CHANGE_LAGS])

    def steps(self, dimension: int) -> tuple[Values, Values]:
        """Each value that has a next in its episode, and that next."""
        now = np.flatnonzero(self.left > 0)
        return self.actions[now, dimension], self.actions[now + 1, dimension]

    def two_values(self, dimension: int) -> tuple[float, float] | None:
        """Its values, if it has two but for rare spikes."""
        values, counts = np.unique(self.raw[:, dimension], return_counts=True)
        if len(values) < 2:
            return None
        second, first = np.argsort(counts, kind="stable")[-2:]
        rest = counts.sum() - counts[first] - counts[second]
        at = np.flatnonzero(self.raw[:, dimension] == values[second])
        spiky = counts[second] <= SPIKES * counts.sum() and not (np.diff(at) == 1).any()
        if spiky or rest > min(2 * SPIKES * counts.sum(), counts[second] / 10):
            return None
        low, high = sorted(values[[first, second]].tolist())
        return low, high

    def links(self, dimension: int) -> list[Link]:
        if (self.left > 0).sum() < FEWEST_STEPS:
            return []
        actions, links = self.actions[:, dimension], []
        levels, changes = self._levels[:, dimension], self._changes[:, dimension]
        for place, (field, entry) in enumerate(self.entries):
            level, change = _strongest(levels[:, place]), _strongest(changes[:, place])
            if entry == dimension or max(level, change) > 0.8:
                lag = int(levels[:, place].argmax())
                now = np.flatnonzero(self.left >= lag)
                apart = _clipped(np.abs(actions[now] - self.readings[now + lag, place])).mean()
                gap, offset = _ratio(apart, actions.std()), _ratio(apart, np.abs(actions).mean())
                links.append(Link(field, entry, level, change, gap, offset))
        return links

    def _correlation(self, lag: int, change: bool) -> Values:
        """(dimensions, entries)"""
        now = np.flatnonzero(self.left >= lag + change)
        if len(now) < FEWEST_STEPS:
            return np.zeros((self.raw.shape[1], len(self.entries)))
        later = self.readings[now + lag]
        later = self.readings[now + lag + 1] - later if change else later
        return np.asarray(_standard(self.actions[now]).T @ _standard(_clipped(later)) / len(now))


def _sample(source: DataSource, fields: Sequence[str]) -> list[Frames]:
    episodes = source.index.episodes
    episodes, sample = episodes[:: -(-len(episodes) // MOST_EPISODES)], []
    room = MOST_FRAMES
    for done, episode in enumerate(episodes):
        count = min(episode.stop - episode.start, room // (len(episodes) - done))
        start = (episode.start + episode.stop - count) // 2  # robots often idle at the ends
        with suppress(UserError):  # damage is for others to report
            sample.append(source.read(start, start + count, fields))
            room -= count
    return sample


def _joined(episodes: Sequence[Frames], field: str, width: int) -> Values:
    return np.concatenate([np.zeros((0, width)), *(episode[field] for episode in episodes)])


def _clipped(values: Values) -> Values:
    if len(values) < 4 * FEWEST_STEPS:
        return values
    ordered, cut = np.sort(values, axis=0), int(np.ceil(SPIKES * len(values)))
    return np.asarray(values.clip(ordered[cut], ordered[-1 - cut]))


def _standard(values: Values) -> Values:
    # What varies by no more than float32's rounding is constant.
    spread, size = values.std(0), np.abs(values).max(0)
    return np.asarray((values - values.mean(0)) / np.where(spread > 1e-6 * size, spread, np.inf))


def _strongest(correlations: Values) -> float:
    """An axis may be reversed, but a negative correlation more often has another cause."""
    return float(max(correlations.max(), -correlations.min() - 0.15))


def _ratio(amount: Any, scale: Any) -> float:
    return float(amount / scale) if scale else np.inf if amount else 0.0
