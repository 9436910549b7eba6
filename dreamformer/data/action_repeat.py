"""Play at a lower rate: a frame for every few steps, and one action that stands for them all."""

from collections.abc import Mapping

import numpy as np

from dreamformer.interfaces.benchmark import Play, Simulator, Snapshot
from dreamformer.interfaces.policy import Action, Observation
from dreamformer_schemas.data import ACTION, DataSpec, Size


class FrameSkip(Simulator):
    """Renders only the frames that `thinned` keeps. In between it repeats the last pictures."""

    def __init__(self, simulator: Simulator, repeat: int) -> None:
        self.simulator, self.repeat, self.steps = simulator, repeat, 0
        self.seen: Observation = {}

    def reset(self, state: Observation) -> None:
        self.simulator.reset(state)
        self.steps = 0

    def step(self, action: Action) -> None:
        self.simulator.step(action)
        self.steps += 1

    def observe(self, cameras: Mapping[str, Size]) -> Observation:
        self.seen = self.seen | self.simulator.observe({} if self.steps % self.repeat else cameras)
        return self.seen

    def snapshot(self) -> Snapshot:
        return self.simulator.snapshot()

    def close(self) -> None:
        self.simulator.close()


def thinned(play: Play, repeat: int, spec: DataSpec) -> Play:
    """Every `repeat`-th frame, with one action to hold in place of those up to the next.

    Increments add up, so holding their mean moves the robot as far. A target is the last one. A
    switch takes the majority, and the later value in a tie. A label still ends after its success.
    """
    frames = {name: values[::repeat] for name, values in play.frames.items()}
    steps = play.frames[ACTION].reshape(-1, repeat, spec.action_size)
    frames[ACTION] = held = steps.mean(1)
    for number, each in enumerate(spec.dimensions):
        if each.kind == "absolute":
            held[:, number] = steps[:, -1, number]
        elif each.kind == "switch" and each.limits:
            votes = np.sign(steps[..., number] - np.mean(each.limits))
            held[:, number] = np.where(votes.sum(1) + votes[:, -1] / 2 > 0, *each.limits[::-1])
    labels = []
    for label in play.labels:
        first, last = (-(-step // repeat) for step in (label.start, label.stop - 1))
        if last < len(steps):
            labels.append(label.model_copy(update={"start": first, "stop": last + 1}))
    return Play(frames, labels)
