"""The protocol within one chain, and the arithmetic on its records."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from dreamformer.data.splits import find_split, splits_of
from dreamformer.evaluation.environment import open_environment
from dreamformer.evaluation.protocol import Shard, claim_split
from dreamformer.evaluation.runner import ChainRunner
from dreamformer.evaluation.scores import difference, estimate, mean_interval, rate_interval
from dreamformer.interfaces.policy import Goal
from dreamformer.serving import batching
from dreamformer_plugins.calvin.results import CalvinScores
from dreamformer_schemas.base import UserError
from dreamformer_schemas.results import SUCCESS, Metric
from support import SHARED, needs_reference

SENTENCES = {task: f"go {task}" for task in ("left", "right", "up")}


@pytest.fixture
def env(line_world):
    return open_environment({"name": "line"})


def run(env, policy, index, step_limit=6, seed=0):
    runner = ChainRunner(env, lambda: policy, SENTENCES, step_limit, seed)
    return *runner(env.benchmark.chains()[index]), runner.driver.simulator


def test_each_success_moves_straight_on_with_no_reset(env, line_world):
    record, actions, simulator = run(env, policy := line_world.Cheat(), 1)
    assert (record.chain.score, record.chain.steps) == (3, (3, 3, 3))
    assert simulator.calls == ["reset"]
    assert actions[:, 0].tolist() == [1] * 6 + [-1] * 3
    assert policy.goals == [Goal(f"go {task}", task, "D") for task in ("right", "right", "left")]
    assert len(record.reasons) == 3


def test_the_first_failure_ends_the_chain(env, line_world):
    record, _, _ = run(env, policy := line_world.Cheat(), 2)
    assert (record.chain.score, record.chain.steps, len(policy.goals)) == (1, (3, 6), 2)


@pytest.mark.parametrize(("step_limit", "score"), [(2, 0), (3, 3)])
def test_the_last_allowed_step_counts(env, line_world, step_limit, score):
    assert run(env, line_world.Cheat(), 0, step_limit)[0].chain.score == score


def test_a_policy_gets_only_its_fields_and_the_sentence(env, line_world, monkeypatch):
    record, _, _ = run(env, watcher := line_world.Watcher(), 0)
    assert all(seen == {"eye"} for seen in watcher.seen)
    assert watcher.goals[0] == Goal("go left")
    assert record.reasons == ()
    monkeypatch.setenv("LINE_DARK", "1")
    run(env, walker := line_world.Walker(), 0)
    assert all(seen == {"hand"} for seen in walker.seen)


def test_a_chain_depends_on_its_index_and_the_seed_alone(env, line_world):
    runner, chains = ChainRunner(env, line_world.Walker, SENTENCES, 6, 0), env.benchmark.chains()
    after_others = [runner(chain)[1] for chain in chains][3]
    np.testing.assert_array_equal(run(env, line_world.Walker(), 3)[1], after_others)
    assert run(env, line_world.Walker(), 3, seed=1)[1][0, 0] != after_others[0, 0]
    assert run(env, line_world.Walker(), 0)[1][0, 0] != after_others[0, 0]


def test_a_served_policy_acts_for_several_simulators_at_once(env, line_world):
    with batching.serving(line_world.Walker()) as make, ThreadPoolExecutor(3) as pool:
        remotes = [make() for _ in range(3)]
        served = list(pool.map(lambda i: run(env, remotes[i], i), range(3)))
    for index, (record, actions, _) in enumerate(served):
        alone = run(env, line_world.Walker(), index)
        assert record == alone[0]
        np.testing.assert_array_equal(actions, alone[1])


def test_a_served_policys_error_is_raised_as_it_is(env, line_world):
    class Failing(line_world.Walker):
        def act(self, observation, carry):
            raise MemoryError("the GPU is full")

    with pytest.raises(MemoryError, match="GPU"), batching.serving(Failing()) as make:
        run(env, make(), 0)


@pytest.mark.parametrize(
    ("scenes", "fitting"),
    [
        (["ABC", "ABC"], "abc-d"),
        (["ABCD", "ABC"], "abcd-d"),
        (["D", "D"], "d-d"),
        (["AB", "AB"], None),
        ([None, "ABC"], None),
    ],
)
def test_only_the_split_that_fits_both_stages_is_claimed(scenes, fitting):
    claimed = find_split(fitting) if fitting else None
    assert claim_split(scenes, None, "desk") == claim_split(scenes, claimed, "desk") == claimed
    for split in set(splits_of("desk")) - {claimed}:
        with pytest.raises(UserError, match=f"Use --split {fitting}" if fitting else "out --split"):
            claim_split(scenes, split, "desk")


@pytest.mark.parametrize("first", [0, 1])
def test_shards_cover_the_chains_counted_from_zero_or_one(first):
    parts = [Shard.parse(f"{first + i}/3").of(range(10)) for i in range(3)]
    assert sorted(index for part in parts for index in part) == list(range(10))


def test_wilsons_interval():
    assert rate_interval(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert rate_interval(0, 20) == pytest.approx((0, 0.1611), abs=1e-4)


@pytest.mark.parametrize("chains", [10, 40, 400])
@pytest.mark.parametrize("success", [0.05, 0.6, 0.97])
def test_the_average_lengths_interval_covers_the_truth(chains, success):
    truth = sum(success**n for n in range(1, 6))
    scores = np.minimum(np.random.default_rng(0).geometric(1 - success, (600, chains)) - 1, 5)
    intervals = np.array([mean_interval(row.tolist(), 5) for row in scores])
    assert np.mean((intervals[:, 0] <= truth) & (truth <= intervals[:, 1])) > 0.925
    assert (intervals[:, 0] <= scores.mean(1)).all() and (scores.mean(1) <= intervals[:, 1]).all()


def test_with_many_chains_it_is_the_normal_interval():
    half = 1.96 * np.std(range(6)) / np.sqrt(1200)
    expected = (2.5 - half, 2.5 + half)
    assert mean_interval([*range(6)] * 200, 5) == pytest.approx(expected, abs=1e-3)


@needs_reference
def test_calvins_own_results_have_our_layout():
    published = json.loads((SHARED / "real" / "results.json").read_text())["null"]
    assert CalvinScores.model_validate(published).model_dump() == published


def test_a_held_action_counts_every_step_and_ends_with_its_instruction(env, line_world):
    record, actions, _ = run(replace(env, action_repeat=2), policy := line_world.Cheat(), 1)
    assert (record.chain.steps, len(policy.seen)) == ((3, 3, 3), 6)
    assert actions[:, 0].tolist() == [1] * 6 + [-1] * 3


def test_a_metric_without_limits_gets_students_interval():
    free = Metric(name="return", title="Return")
    half = 2.7764 * np.sqrt(2.5 / 5)
    assert estimate(free, [1, 2, 3, 4, 5]).interval == pytest.approx((3 - half, 3 + half), abs=1e-4)
    assert estimate(free, [7]).interval is None
    gap = difference(free, [[11, 22, 33, 44, 55]], [[10, 20, 30, 40, 50]])
    assert gap.interval == pytest.approx((3 - half, 3 + half), abs=1e-4)


def test_a_metrics_limits_shift_its_interval():
    low, high = mean_interval([0, 1, 4], 4)
    shifted = Metric(name="depth", title="Depth", limits=(-10, -6))
    assert estimate(shifted, [-10, -9, -6]).interval == pytest.approx((low - 10, high - 10))
    assert estimate(SUCCESS, [[1, 0, 1], [0, 0, 1]]).interval == rate_interval(1.5, 3)
