"""A trained policy takes what a robot gives, in its units, and refuses the rest."""

import numpy as np
import pytest
import torch

from dreamformer.dreaming.prediction import predict
from dreamformer.interfaces.policy import Goal
from dreamformer.loading import load_policy, load_world_model
from dreamformer_schemas.base import UserError

DEGREE = 180 / np.pi


@pytest.fixture(scope="module")
def act(trained_arm):
    policy, frames = load_policy(str(trained_arm()), device="cpu"), trained_arm.episode(9, DEGREE)

    def act(**changes):
        seen = {name: changes.get(name, lambda x: x)(frames[name][3]) for name in policy.fields}
        seen = {name: value for name, value in seen.items() if value is not None}
        return policy.act(seen, policy.instruct(Goal("wave"), policy.start(0)))[0]

    act.policy = policy
    return act


def test_the_robot_recipe_takes_the_sensors_and_nothing_else(act):
    assert act.policy.fields == ("top", "joints")


def test_radians_and_degrees_give_the_same_policy_and_dreams(trained_arm):
    answers, dreams = [], []
    for unit in (1, DEGREE):
        policy, frames = load_policy(trained_arm(unit), device="cpu"), trained_arm.episode(9, unit)
        carry, actions = policy.instruct(Goal("wave"), policy.start(0)), []
        for t in range(20):
            action, carry = policy.act({name: frames[name][t] for name in policy.fields}, carry)
            actions.append(action / [unit, unit, 1])
        answers.append(np.array(actions))
        clip = {name: frames[name][None, :8] for name in ("top", "joints", "action")}
        dreams.append(predict(load_world_model(trained_arm(unit), device="cpu"), clip, 2)["top"])
    np.testing.assert_allclose(*answers, atol=2e-3)
    np.testing.assert_allclose(*np.int16(dreams), atol=2)
    recorded = trained_arm.episode(9, 1)["action"][:20]
    assert np.abs(answers[0] - recorded)[:, :2].max() < 0.21  # the joints span 1, in steps of 0.1
    assert set(answers[0][:, 2]) <= {0, 100}


@pytest.mark.parametrize(
    "form",
    [
        lambda x: x / 255,
        lambda x: x.astype(np.float32),
        lambda x: x.tolist(),
        lambda x: x.transpose(2, 0, 1),
        torch.from_numpy,
        lambda x: (torch.from_numpy(x).permute(2, 0, 1)[None] / 255).bfloat16().requires_grad_(),
    ],
)
def test_the_usual_forms_of_a_picture_give_the_same_action(act, form):
    assert act(top=form).tolist() == act().tolist()
    assert act(top=lambda x: x // 255).tolist() != act().tolist()


@pytest.mark.parametrize("form", [list, torch.from_numpy, lambda x: x[None]])
def test_the_usual_forms_of_a_vector_give_the_same_action(act, form):
    assert act(joints=form).tolist() == act().tolist()


@pytest.mark.parametrize(
    ("field", "form", "message"),
    [
        ("top", lambda x: None, "has no top"),
        ("top", lambda x: x / 127.5 - 1, "from -1 to 1"),
        ("top", lambda x: x / 100, "from 0 to 2.55"),
        ("top", lambda x: x.astype(np.uint16) * 257, "to 6.55e"),
        ("top", lambda x: x[..., 0], r"shape \(18, 24\)"),
        ("top", lambda x: np.dstack([x, x[..., :1]]), "one RGB picture"),
        ("top", lambda x: np.stack([x, x]), "one RGB picture"),
        ("top", lambda x: x * np.nan, "not finite"),
        ("joints", lambda x: np.r_[x, 0], r"takes \(2,\)"),
        ("joints", lambda x: x * [np.nan, 1], "not finite"),
        ("joints", lambda x: "up", "not an array of numbers"),
        ("joints", lambda x: [1, [2, 3]], "not an array of numbers"),
    ],
)
def test_anything_else_is_refused(act, field, form, message):
    with pytest.raises(UserError, match=message):
        act(**{field: form})


@pytest.mark.parametrize("goal", [Goal(" "), "wave"])
def test_an_instruction_is_a_goal_with_words(act, goal):
    with pytest.raises(UserError, match="as a Goal"):
        act.policy.instruct(goal, act.policy.start(0))
