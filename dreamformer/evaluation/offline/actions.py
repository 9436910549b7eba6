"""A policy's answers to recorded frames, beside the recorded actions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dreamformer.data.layout import episode_of
from dreamformer.data.scaling import normalise, to_robot
from dreamformer.dreaming.starts import spread_labels
from dreamformer.interfaces.data_source import DataSource
from dreamformer.interfaces.policy import Goal, Policy
from dreamformer.runtime.progress import progress
from dreamformer_schemas.data import ACTION, DataIndex, Label
from dreamformer_schemas.scaling import Scaling

MOST_FRAMES = 20_000
AT_ONCE = 32  # labels
SPIKE = 4  # a recorded action this many ranges outside the training data's range is not scored
Actions = NDArray[np.float32]  # (T, A)


@dataclass(frozen=True)
class Trace:
    """One label's actions, in the robot's units."""

    label: Label
    episode: int
    recorded: Actions
    guesses: dict[str, Actions]  # the `policy`'s, the `last` recorded one, and a `constant`
    scored: NDArray[np.bool_]  # (T,)

    def errors(self, guess: str) -> NDArray[np.float64]:
        """(A,): summed over the scored frames."""
        errors = np.abs(self.guesses[guess] - self.recorded)[self.scored]
        return np.asarray(errors.sum(0, np.float64))


def held_out_labels(index: DataIndex) -> list[Label]:
    """All of them, or an even spread of about `MOST_FRAMES` frames."""
    labels = spread_labels(index, "validation", len(index.labels))
    frames = sum(label.stop - label.start for label in labels)
    return labels[:: max(1, -(-frames // MOST_FRAMES))]


def trace_labels(
    policy: Policy[Any],
    data: DataSource,
    labels: Sequence[Label],
    scaling: Scaling | None,
    seed: int,
) -> list[Trace]:
    vectors = [name for name in policy.fields if name in data.index.spec.vectors]
    frames = [data.read(label.start, label.stop, [*vectors, ACTION]) for label in labels]
    usual = np.median(np.concatenate([normalise(each, scaling)[ACTION] for each in frames]), axis=0)
    answers: list[Actions] = []
    with progress("Replaying held-out recordings", len(labels)) as report:
        for first in range(0, len(labels), AT_ONCE):
            answers += _answers(policy, data, labels[first : first + AT_ONCE], seed)
            report(len(answers))
    traces = []
    for label, seen, answer in zip(labels, frames, answers, strict=True):
        recorded = seen[ACTION]
        constant = to_robot(np.broadcast_to(usual, recorded.shape), seen, scaling)
        guesses = {"policy": answer, "last": np.roll(recorded, 1, axis=0), "constant": constant}
        sound = _without_spikes(recorded, scaling)
        scored = sound & np.r_[False, sound[:-1]]  # the first frame has no last action
        episode = episode_of(data.index, label.start, label.stop)
        traces.append(Trace(label, episode, recorded, guesses, scored))
    return traces


def _answers(
    policy: Policy[Any], data: DataSource, labels: Sequence[Label], seed: int
) -> list[Actions]:
    seeds = (np.random.SeedSequence([seed, label.start]).generate_state(1)[0] for label in labels)
    carries = [
        policy.instruct(Goal(label.text), policy.start(int(own)))
        for label, own in zip(labels, seeds, strict=True)
    ]
    answers: list[list[Actions]] = [[] for _ in labels]
    for step in range(max(label.stop - label.start for label in labels)):
        now = {r: x.start + step for r, x in enumerate(labels) if x.start + step < x.stop}
        frames = (data.read(frame, frame + 1, policy.fields) for frame in now.values())
        seen = [{name: values[0] for name, values in each.items()} for each in frames]
        acted = policy.act_batch(seen, [carries[row] for row in now])
        for row, (action, carry) in zip(now, acted, strict=True):
            answers[row].append(action)
            carries[row] = carry
    return [np.stack(each) for each in answers]


def _without_spikes(recorded: Actions, scaling: Scaling | None) -> NDArray[np.bool_]:
    if scaling is None:
        return np.ones(len(recorded), bool)
    lowest, highest = np.array(scaling.lowest), np.array(scaling.highest)
    outside = np.maximum(lowest - recorded, recorded - highest)
    return np.asarray(((outside <= SPIKE * (highest - lowest)) | (highest == lowest)).all(1))
