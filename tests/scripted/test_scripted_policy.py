from contextlib import closing
from itertools import pairwise

import numpy as np
import pytest

from dreamformer import registry
from dreamformer.data.benchmarks import open_benchmark
from dreamformer.interfaces.policy import Goal
from dreamformer_plugins.calvin.scenes import SCENES, random_state
from dreamformer_plugins.calvin.scripted.offers import possible
from dreamformer_plugins.calvin.scripted.world import World
from dreamformer_plugins.calvin.tasks import TASKS
from dreamformer_schemas.base import UserError
from support import needs_calvin

DESK = open_benchmark("desk")
SIMULATORS = ["desk", pytest.param("calvin", marks=needs_calvin)]


def policy_named(name):
    return registry.build(registry.configure("policy", name), DESK.spec)


def score(benchmark, policy, scene, start, tasks, steps=200):
    """How many of the tasks are done in a row by a policy that is given only its own fields."""
    with closing(benchmark.simulator(scene, "tiny")) as simulator:
        simulator.reset(start)
        carry = policy.start(0)
        for done, task in enumerate(tasks):
            carry, before = policy.instruct(Goal("", task, scene), carry), simulator.snapshot()
            for _ in range(steps):
                seen = simulator.observe({})
                action, carry = policy.act({name: seen[name] for name in policy.fields}, carry)
                assert action.dtype == np.float32
                assert np.abs(action).max() == abs(action[6]) == 1
                simulator.step(action)
                if benchmark.task_done(task, before, simulator.snapshot()):
                    break
            else:
                return done
    return len(tasks)


def is_doomed(chain):
    """A rule can be lost at the instant that the task before succeeds: see docs/play.md."""
    return any(
        (then == "push_into_drawer" and first.startswith(("push", "rotate")))
        or (first == "unstack_block" and then.startswith(("push", "lift")))
        for first, then in pairwise(chain.tasks)
    )


def chains_with_every_task():
    missing = set(TASKS)
    chains = [chain for chain in DESK.chains()[500:] if not is_doomed(chain)]
    while missing:
        chain = max(chains, key=lambda chain: len(missing & set(chain.tasks)))
        missing -= set(chain.tasks)
        yield chain


@pytest.mark.parametrize("simulator", SIMULATORS)
def test_the_script_does_chains_that_hold_all_34_tasks(simulator):
    benchmark, policy = open_benchmark(simulator), policy_named("scripted")
    scores = [score(benchmark, policy, "D", c.start, c.tasks) for c in chains_with_every_task()]
    assert np.mean(scores) >= 4.5, scores


@pytest.mark.parametrize("scene", "ABC")
def test_the_script_works_in_the_other_scenes(scene):
    start = random_state(scene, np.random.default_rng(1))
    start["scene_obs"][0] = 0.0  # from midway, the door cannot travel far enough
    tasks = list(possible(World.read(start, SCENES[scene])))[::2]
    done = [score(DESK, policy_named("scripted"), scene, start, [task]) for task in tasks]
    assert len(done) >= 4 and np.mean(done) >= 0.75, (tasks, done)


@pytest.mark.parametrize("simulator", SIMULATORS)
def test_the_script_turns_off_an_led_that_was_on_at_the_start(simulator):
    chain = next(chain for chain in DESK.chains()[500:] if chain.tasks[0] == "turn_off_led")
    benchmark = open_benchmark(simulator)
    assert score(benchmark, policy_named("scripted"), "D", chain.start, chain.tasks[:1]) == 1


def test_the_script_moves_a_door_that_hides_the_block():
    chain = next(c for c in DESK.chains()[500:] if c.tasks[0].endswith("block_slider"))
    scene_obs = chain.start["scene_obs"].copy()
    scene_obs[0] = SCENES["D"].door_travel - scene_obs[0]
    start = {**chain.start, "scene_obs": scene_obs}
    assert score(DESK, policy_named("scripted"), "D", start, chain.tasks[:1]) == 1


def test_the_script_refuses_free_text():
    policy = policy_named("scripted")
    with pytest.raises(UserError, match="reads no sentences"):
        policy.instruct(Goal("open the drawer"), policy.start(0))


def test_random_actions_observe_nothing_and_follow_from_the_seed():
    policy = policy_named("random")

    def actions(seed):
        carry, drawn = policy.start(seed), []
        for _ in range(200):
            action, carry = policy.act({}, carry)
            drawn.append(action)
        return np.array(drawn)

    drawn = actions(3)
    assert policy.fields == () and not policy.privileged
    assert np.array_equal(drawn, actions(3)) and not np.array_equal(drawn, actions(4))
    assert set(drawn[:, 6]) == {-1, 1} and np.abs(drawn).max() <= 1
    assert drawn[:, :6].std() == pytest.approx(3**-0.5, abs=0.03)


def test_random_actions_do_no_task():
    policy = policy_named("random")
    assert [score(DESK, policy, "D", c.start, c.tasks) for c in DESK.chains()[500:503]] == [0] * 3
