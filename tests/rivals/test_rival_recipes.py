import numpy as np
import pytest
import torch

import squares
import toys
from dreamformer import registry, testing
from dreamformer.data.latents import CODE
from dreamformer.interfaces.policy import Goal
from dreamformer.loading import load_world_model
from dreamformer.recipes import load_recipe
from dreamformer.run import Run
from dreamformer.run.metrics import read_metrics
from dreamformer_schemas.base import UserError

RIVALS = ["dino-wm", "compact", "storm", "twister", "ditto"]
WITH_GOALS = squares.SPEC.changed(cameras=dict.fromkeys(["eye", "goal.eye"], (12, 12)))


def goal_planner(run, spec=WITH_GOALS, **settings):
    cem = {"samples": 64, "elites": 8, "rounds": 3, "horizon": 1}
    given = {"run": str(run), "planner": cem, "hold": 2, "execute": 1, "deviation": 0.7}
    return registry.build(registry.configure("policy", "goal-planner", **given | settings), spec)


@pytest.mark.parametrize("name", RIVALS)
def test_it_learns_what_actions_do_and_a_planner_reaches_goals_in_it(name, learnt):
    own, others, last_frame = squares.dream_errors(load_world_model(learnt(name), device="cpu"))
    assert own < 0.75 * min(others, last_frame)
    policy, left = goal_planner(learnt(name)), []
    for place, goal in np.array([[[1, 1], [6, 5]], [[7, 2], [2, 6]], [[6, 7], [5, 1]]] * 2):
        carry, distance = policy.start(len(left)), np.linalg.norm(goal - place)
        for _ in range(4):
            seen = {"eye": squares.picture(place), "goal.eye": squares.picture(goal)}
            action, carry = policy.act(seen, carry)
            place = squares.moved(place, action)
        left.append(np.linalg.norm(goal - place) / distance)
    assert np.mean(left) < 0.6
    if name == "twister":  # at chance, a query picks one of 32, 24 or 16 keys
        assert read_metrics(learnt(name) / "wm" / "metrics.jsonl")[-1]["contrastive"] < np.log(16)


@pytest.mark.parametrize("name", RIVALS)
def test_it_carries_an_agent_that_learns_from_its_dreams(name, tmp_path):
    recipe = load_recipe(f"tiny+{name}", toys.EXACT)
    assert {"returns"} <= {need for each in recipe.agent.terms() for need in each.needs}
    through_the_model = any("dynamics_gradients" in each.needs for each in recipe.agent.terms())
    assert through_the_model == (name in ("dino-wm", "compact"))
    data = toys.write_play(tmp_path / "play")
    learner, sampler = toys.learner_and_sampler("agent", recipe, data, tmp_path / CODE)
    found = toys.gradients(learner, sampler)
    assert all(found[key].any() for key in found if key.startswith("model.head."))
    assert any(key.startswith("model.head.") for key in found)
    testing.check_policy(learner.algorithm.eval().policy())


@pytest.mark.parametrize("base", ["paper", "small", "cpu", "pusht"])
@pytest.mark.parametrize("name", RIVALS)
def test_it_joins_each_size_and_each_kind_of_data(name, base):
    load_recipe(f"{base}+{name}").check_world_model(toys.CALVIN)


def test_the_goal_planner_keeps_the_contract_of_a_policy(learnt):
    policy = goal_planner(learnt("storm"))
    testing.check_policy(policy, WITH_GOALS)
    assert policy.instruct(Goal("go"), policy.start(0)).queue == ()
    others = goal_planner(learnt("storm"), hold=3), goal_planner(learnt("ditto"))
    assert len({each.fingerprint() for each in (policy, *others)}) == 3


def test_the_goal_planner_refuses_a_simulator_without_goals_or_of_another_robot(learnt):
    with pytest.raises(UserError, match=r"needs goal\.eye from the simulator"):
        goal_planner(learnt("storm"), squares.SPEC)
    with pytest.raises(UserError, match="not single steps of this simulator"):
        goal_planner(learnt("storm"), WITH_GOALS.model_copy(update={"action_size": 3}))
    with pytest.raises(UserError, match=r"policy\.run=RUN"):
        goal_planner("")


def test_a_run_keeps_the_frozen_features_that_it_trained_with(learnt):
    """These are random, so building the model again gives others."""
    run = Run.open(learnt("dino-wm"))
    torch.manual_seed(run.recipe.wm.seed)
    first = registry.build(run.recipe.tokenizer, squares.SPEC).features.state_dict()
    torch.testing.assert_close(load_world_model(run).tokenizer.features.state_dict(), first)
