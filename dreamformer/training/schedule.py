"""Which phase the next update belongs to. It follows from the counts and the stage's length.

A stage goes through its phases in order, gives each at least one update, and never goes back.
"""

import math
from collections.abc import Sequence

from dreamformer.interfaces.algorithm import Phase
from dreamformer_schemas.base import UserError
from dreamformer_schemas.parts import AlgorithmConfig
from dreamformer_schemas.run import PhaseState, TrainingState

MIDDLE = 0.5  # of a phase: past its warm-up, and before the end of its cooldown


class Schedule:
    def __init__(self, config: AlgorithmConfig, phases: Sequence[Phase]) -> None:
        ends = [*(phase.start for phase in phases[1:]), 1.0]
        planned = [(p, end) for p, end in zip(phases, ends, strict=True) if p.start < end]
        self.config, self.phases = config, {phase.name: phase for phase, _ in planned}
        self.ends = {phase.name: end for phase, end in planned}
        self.names = list(self.phases)
        named = all(self.names) and len(self.names) == len(planned)
        if not named or phases[0].start or ends != sorted(ends):
            raise ValueError("Phases need names of their own, and starts that rise from 0.")

    def take_up(self, state: TrainingState, then: AlgorithmConfig | None = None) -> TrainingState:
        """A new state, or one saved under the length `then`, with a count for each phase.

        Refuses a length that would skip one.
        """
        if not state.phases:
            state = self._by_shares(state, state.share_done(then or self.config))
        if list(state.phases) != self.names:
            raise UserError(
                f"The stage began with the phases {', '.join(state.phases)}, and its algorithm now "
                f"has {', '.join(self.names)}. Restore the plugin's version, or use another --run."
            )
        waiting, steps = state.untrained(), self.config.steps
        no_room = state.share_done(self.config) >= 1 or 0 < steps < state.step + len(waiting)
        # With fewer steps than phases from the first, each has its one update all the same.
        if waiting and no_room and state.step >= len(self.names):
            enough = max(steps, math.ceil(state.step / self.phases[waiting[0]].start))
            raise UserError(
                f"The {waiting[0]} phase has had no updates, and after {state.step} others this "
                f"length leaves no room for it. Give a longer one, such as --steps {enough}."
            )
        return state

    def next_phase(self, state: TrainingState) -> str | None:
        waiting = state.untrained()
        begun = [name for name in self.names if name not in waiting]
        if begun and not self._is_over(state, begun[-1], state.share_done(self.config)):
            return begun[-1]
        return waiting[0] if waiting else None

    def share_done(self, state: TrainingState, name: str) -> float:
        """Of the phase `name`, which is the present one or the next."""
        (began, start, end), now = self._span(state, name), state.share_done(self.config)
        after_one = state.model_copy(update={"step": state.step + 1})
        only_update = not state.phases[name].updates and self._is_over(
            after_one, name, after_one.share_done(self.config)
        )
        if end <= start or (only_update and len(self.names) > 1):
            return MIDDLE
        # In a stage that has been made longer, the phase began before its share. It warms up from
        # there, and waits in the middle until its share has caught up.
        return max((now - start) / (end - start), min((now - began) / (end - start), MIDDLE))

    def advance(self, state: TrainingState, name: str, seconds: float) -> TrainingState:
        """The state after one more update of the phase `name`."""
        own, place, cut_short = state.phases[name], self.names.index(name), state.cut_short
        if place and not own.updates and self.config.steps:
            by_steps = state.step / self.config.steps
            cut_short |= not self._is_over(state, self.names[place - 1], by_steps)
        own = PhaseState(updates=own.updates + 1, seconds=own.seconds + seconds - state.seconds)
        phases = state.phases | {name: own}
        return TrainingState(
            step=state.step + 1, seconds=seconds, phases=phases, cut_short=cut_short
        )

    def _is_over(self, state: TrainingState, name: str, now: float) -> bool:
        later = len(self.names) - 1 - self.names.index(name)
        return now >= self._span(state, name)[2] or 0 < self.config.steps <= state.step + later

    def _span(self, state: TrainingState, name: str) -> tuple[float, float, float]:
        """The shares of the stage at which the phase began, and at which it starts and ends.

        If it began late, it and those after it share what is left, in their usual proportions.
        """
        own, start, end = state.phases[name], self.phases[name].start, self.ends[name]
        step, seconds = state.step - own.updates, state.seconds - own.seconds
        began = TrainingState(step=step, seconds=seconds).share_done(self.config)
        if TrainingState(step=step - 1, seconds=seconds).share_done(self.config) < start:
            return began, start, end
        return began, began, end + (began - start) * (1 - end) / (1 - start)

    def _by_shares(self, state: TrainingState, now: float) -> TrainingState:
        """For a state that has one count for the whole stage, as format version 1 had."""
        phases, before = {}, 0
        for name, end in self.ends.items():
            passed = end < now and name != self.names[-1]
            until = math.ceil(round(state.step * end / now, 6)) if passed else state.step
            seconds = state.seconds * (until - before) / max(state.step, 1)
            phases[name], before = PhaseState(updates=until - before, seconds=seconds), until
        return state.model_copy(update={"phases": phases})
