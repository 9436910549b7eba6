"""The phase of each update, whatever happens to a stage's length."""

from itertools import groupby

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dreamformer.interfaces.algorithm import Phase
from dreamformer.training.learner import learning_rate_factor
from dreamformer.training.schedule import Schedule
from dreamformer_schemas.base import UserError
from dreamformer_schemas.parts import AlgorithmConfig
from dreamformer_schemas.run import TrainingState

PHASES = [Phase(start, None, name=name) for name, start in zip("abc", (0, 0.3, 0.75), strict=True)]
NEW = TrainingState()


def schedule(steps, minutes=0):
    shape = {"warmup": 0.2, "cooldown": 0.5, "batch_size": 1, "name": "any"}
    return Schedule(AlgorithmConfig(steps=steps, minutes=minutes, **shape), PHASES)


def follow(plan, state=NEW, until=None, seconds=lambda name: 1):
    """The state at the end, and the phase and share done of each update."""
    state, updates = plan.take_up(state), []
    while state.step != until and (name := plan.next_phase(state)):
        updates.append((name, plan.share_done(state, name)))
        state = plan.advance(state, name, state.seconds + seconds(name))
    return state, updates


def counts(state):
    return [phase.updates for phase in state.phases.values()]


def test_an_unbroken_stage_gives_each_phase_its_share():
    state, updates = follow(schedule(20))
    assert counts(state) == [6, 9, 5] and not state.cut_short
    assert [done for _, done in updates] == pytest.approx(
        [number / count for count in (6, 9, 5) for number in range(count)]
    )


@pytest.mark.parametrize(
    ("first", "stop", "then", "expected"),
    [
        (400, 41, 51, [41, 7, 3]),
        (400, 41, 43, [41, 1, 1]),
        (400, 41, 1000, [300, 450, 250]),
        (20, 10, 100, [6, 69, 25]),
        (20, 20, 1000, [6, 9, 985]),
        (20, 16, 1, [6, 9, 1]),
        (1, 1, 1, [1, 1, 1]),
        (3, 1, 3, [1, 1, 1]),
    ],
)
def test_a_change_of_length(first, stop, then, expected):
    state, _ = follow(schedule(first), until=stop)
    assert counts(follow(schedule(then), state)[0]) == expected


@pytest.mark.parametrize("length", [{"steps": 1}, {"steps": 42}, {"steps": 0, "minutes": 0.5}])
def test_a_length_with_no_room_for_a_phase_is_refused(length):
    state, _ = follow(schedule(400), until=41)
    with pytest.raises(UserError, match=r"The b phase has had no updates.* --steps 137"):
        schedule(**length).take_up(state)


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 60), st.integers(1, 20)), max_size=5))
def test_no_lengths_skip_or_restart_a_phase_or_give_a_negative_rate(sittings):
    state, names = NEW, []
    for steps, seconds, updates in [*sittings, (200, 0, 200)]:
        plan = schedule(steps or (not seconds), seconds / 60)
        try:
            state, made = follow(plan, state, until=state.step + updates)
        except UserError:
            continue
        names += [name for name, _ in made]
        rates = [learning_rate_factor(plan.config, 0, done) for _, done in made]
        assert min(rates, default=0) >= 0 and rates.count(0) <= len(PHASES)
        assert bool(plan.next_phase(state)) != state.is_finished(plan.config)
    assert [(name, len([*its])) for name, its in groupby(names)] == [
        *zip("abc", counts(state), strict=True)
    ]


def test_a_phase_of_one_update_learns_at_the_full_rate():
    plan = schedule(1)
    assert [learning_rate_factor(plan.config, 0, done) for _, done in follow(plan)[1]] == [1] * 3


@pytest.mark.parametrize(
    ("steps", "seconds", "expected", "cut_short"),
    [
        (20, {"a": 1, "b": 1, "c": 1}, [6, 9, 5], False),
        (20, {"a": 1, "b": 1, "c": 25}, [6, 9, 2], True),
        (20, {"a": 9, "b": 1, "c": 1}, [2, 13, 5], True),  # all of its steps, but not each phase's
        (20, {"a": 99, "b": 1, "c": 1}, [1, 1, 1], True),
        (0, {"a": 3, "b": 3, "c": 3}, [6, 9, 5], False),
    ],
)
def test_a_stage_is_cut_short_if_the_clock_takes_updates_from_any_phase(
    steps, seconds, expected, cut_short
):
    plan = schedule(steps, minutes=1)
    state, _ = follow(plan, seconds=seconds.get)
    assert (counts(state), state.is_cut_short(plan.config)) == (expected, cut_short)


@pytest.mark.parametrize(("step", "expected"), [(4, [4, 0, 0]), (6, [6, 0, 0]), (16, [6, 9, 1])])
def test_a_state_with_one_count_is_divided_by_the_shares(step, expected):
    state = TrainingState(step=step, seconds=3)
    assert counts(schedule(99).take_up(state, schedule(20).config)) == expected


def test_phases_that_cannot_be_counted_are_refused():
    config = schedule(20).config
    for phases in (PHASES[1:], [PHASES[0], *PHASES[:0:-1]], [*PHASES, Phase(0.9, None, name="a")]):
        with pytest.raises(ValueError, match="names of their own"):
            Schedule(config, phases)
    with pytest.raises(UserError, match="began with the phases a, b, c"):
        Schedule(config, PHASES[:2]).take_up(follow(schedule(20))[0])
