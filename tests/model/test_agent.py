import numpy as np
import pytest
import torch
from torch.testing import assert_close

import toys
from dreamformer import registry
from dreamformer.interfaces.algorithm import AgentSetup, Step
from dreamformer.interfaces.policy import Goal
from dreamformer.interfaces.tokenizer import Latent
from dreamformer.loading import build_world_model
from dreamformer.nn import categorical
from dreamformer.nn.noise import WHOLE, Noise
from dreamformer.recipes import load_recipe
from dreamformer_plugins.dream_imitation.imagination import Imagination
from dreamformer_plugins.dream_imitation.inference import AgentFutures
from dreamformer_schemas.base import UserError


@pytest.fixture
def stage(tmp_path):
    data = toys.write_play(tmp_path / "play")
    return lambda *changes: toys.learner_and_sampler(
        "agent", toys.tiny(*changes), data, tmp_path / "cache"
    )


def imagination(algorithm, batch, monkeypatch=None):
    """With `monkeypatch`, the actor takes the expert's actions."""
    observed, context = algorithm.observe(batch, Noise(0))
    if monkeypatch:
        actions = iter(batch["chunks"].split(1, dim=1))
        monkeypatch.setattr(algorithm.model.head, "sample", lambda *_: next(actions))
    needs = algorithm.objective.needs
    return Imagination(algorithm, batch, observed, context, torch.zeros(8, 24), Noise(0), needs)


def test_the_paper_recipe_has_60m_and_47m_parameters():
    recipe = load_recipe("paper")
    with torch.device("meta"):
        world_model = build_world_model(recipe, toys.CALVIN)
        agent = registry.build(recipe.agent, AgentSetup(recipe, toys.CALVIN, world_model, None))

    def count(module):
        return sum(parameter.numel() for parameter in module.parameters())

    assert count(world_model) == pytest.approx(60e6, rel=0.01)
    assert count(agent.model) == pytest.approx(47e6, rel=0.01)
    assert count(world_model.tokenizer.encoders[0]) == 11_176_512  # ResNet-18 without a classifier
    state = recipe.state(toys.CALVIN)
    assert state.h + state.z == 2816


def test_every_default_is_the_papers_value():
    for part in load_recipe("paper").parts().values():
        # A saved run that lacks one of these settings was trained with its default.
        readings = {"mask_padding": True, "detach_states": True, "gradient_clip": 1}
        assert part == type(part)(name=part.name, **readings if part.kind == "agent" else {})


@pytest.mark.parametrize("number", range(4))
def test_the_experts_own_latents_and_actions_earn_reward_1(stage, monkeypatch, number):
    learner, sampler = stage("agent.mask_padding=false")
    algorithm, (batch,) = learner.algorithm, learner.draw(sampler, number)
    own = imagination(algorithm, batch).returns.rewards.mean()
    replaying = imagination(algorithm, batch, monkeypatch)
    latents = iter(replaying.observed.z[:, replaying.context + 1 :].split(1, dim=1))
    monkeypatch.setattr(categorical, "sample", lambda *_: next(latents))
    assert replaying.returns.rewards.mean().item() == pytest.approx(1, abs=1e-5)
    assert own < 0.9


@pytest.mark.parametrize("dreamt", [False, True])
def test_against_a_dreamt_expert_the_models_error_cancels(stage, monkeypatch, dreamt):
    learner, sampler = stage(
        f"agent.dreamt_expert={str(dreamt).lower()}", "agent.mask_padding=false"
    )
    algorithm, (batch,) = learner.algorithm, learner.draw(sampler, 0)
    replaying = imagination(algorithm, batch, monkeypatch)
    monkeypatch.setattr(Noise, "uniform", lambda _, shape: torch.full(tuple(shape), 0.5))
    reward = replaying.returns.rewards.mean()
    assert reward.item() == pytest.approx(1, abs=1e-5) if dreamt else reward < 0.9


@pytest.mark.parametrize(("trim", "length"), [(6, 6), (9, 3), (20, 2)])
def test_a_label_shorter_than_the_shortest_window_is_one_window(stage, trim, length):
    learner, sampler = stage(f"agent.label_trim={trim}", "agent.language_share=1")
    (batch,) = learner.draw(sampler, 0)  # of labels of 12 frames
    assert batch["length"].max() == length


def test_a_short_window_is_padded_by_standing_still(stage):
    learner, sampler = stage()
    (batch,) = learner.draw(sampler, 0)
    observed, context = learner.algorithm.observe(batch, Noise(0))
    assert set(batch["length"].tolist()) == {6, 7, 8}
    assert batch["has_sentence"].tolist() == [True] * 4 + [False] * 4
    for z, actions, length in zip(observed.z, batch["action"], batch["length"], strict=True):
        last = context + length - 1
        assert (z[last:] == z[last]).all() and not torch.equal(z[last - 1], z[last])
        assert not actions[last:, :3].any() and actions[last - 1, :3].all()
        assert (actions[last:, 3] == actions[last - 1, 3]).all()


def test_about_half_of_the_batches_have_a_shorter_context(stage):
    learner, sampler = stage()
    contexts = [learner.draw(sampler, n)[0]["code"].shape[1] - 8 for n in range(200)]
    assert set(contexts) == {0, 1, 2, 3, 4}
    assert 80 < contexts.count(4) < 120


def test_each_loss_trains_its_own_networks_and_none_the_world_model(stage):
    learner, sampler = stage()
    algorithm, (batch,) = learner.algorithm, learner.draw(sampler, 0)

    def trained_by(term):
        algorithm.zero_grad()
        algorithm(batch, Step(0, Noise(0), WHOLE, {})).terms[term].backward()
        named = algorithm.named_parameters()
        return {name.split(".")[1] for name, p in named if p.grad is not None and p.grad.any()}

    assert trained_by("critic") == {"critic"}
    assert trained_by("reward") == trained_by("return")
    assert trained_by("return") == {
        "actor",
        "head",
        "state_code",
        "visual_goal",
        "language_goal",
        "plans",
    }
    assert trained_by("contrastive") == {"alignment", "state_code", "language_goal", "plans"}
    assert all(p.grad is None for p in algorithm.setup.world_model.parameters())


def test_training_leaves_the_world_model_alone_and_copies_the_critic_on_schedule(stage):
    learner, sampler = stage()
    algorithm, copied = learner.algorithm, []
    for number in range(6):
        learner.update(learner.draw(sampler, number), number)
        copied.append(torch.equal(algorithm.target.head.weight, algorithm.model.critic.head.weight))
    assert copied == [False, False, True, False, False, True]
    world_model = algorithm.setup.world_model
    assert not world_model.training
    assert_close(
        world_model.state_dict(), toys.world_model(toys.tiny()).state_dict(), atol=0, rtol=0
    )


def test_a_warm_start_clones_without_rollouts_and_cloning_learns(stage):
    cloning = "agent.cloning_weight=10", "agent.actor_learning_rate=0.01"
    learner, sampler = stage(*cloning, "agent.warm_start=0.6")
    batch = learner.draw(sampler, 0)
    history = [learner.update(batch, number, number / 100) for number in range(61)]
    assert ["reward" in terms for terms in history] == [False] * 60 + [True]
    assert history[-1]["cloning"] < 0.9 * history[0]["cloning"]


def frames(count, seed=0, size=(20, 28)):
    pictures = np.random.default_rng(seed).integers(256, size=(count, *size, 3), dtype=np.uint8)
    return [{"eye": picture} for picture in pictures]


def follow(policy, observations, text="do it", carry=None, seed=0):
    carry, actions = policy.instruct(Goal(text), carry or policy.start(seed)), []
    for observation in observations:
        action, carry = policy.act(observation, carry)
        actions.append(action)
    return np.array(actions), carry


def new_policy(*changes):
    return toys.agent_stage(toys.tiny(*changes)).eval().policy()


def test_the_policy_acts_on_the_state_of_its_last_real_steps():
    policy, seen = new_policy("agent.inference.sample_actions=false"), frames(8)
    actions, before = follow(policy, seen[:7])
    action, after = policy.act(seen[7], before)
    assert len(after.history) == 4
    z = torch.stack([step.z for step in (*before.history, after.history[-1])])[None]
    dynamics = policy.observer.model.dynamics
    state = dynamics.observe(Latent(z, z), torch.from_numpy(actions[None, -4:])).between(4)
    features, _ = policy.actor.features(state.features(), after.projected.clone())
    expected = policy.actor.head.sample(features, None, greedy=True).detach().flatten()
    assert_close(torch.from_numpy(action[:3]), expected[:3])
    assert action[3] == expected[3].sign()


def test_a_drawn_gripper_keeps_its_mean_and_a_rounded_one_its_sign():
    agent, actions = new_policy().actor, torch.full((4000, 1, 4), -0.6)
    drawn = agent.round_switches(actions, Noise(0))
    assert torch.equal(drawn[..., :3], actions[..., :3]) and drawn[..., 3].abs().eq(1).all()
    assert drawn[..., 3].mean().item() == pytest.approx(-0.6, abs=0.04)
    assert agent.round_switches(actions)[..., 3].eq(-1).all()


def test_the_policy_plans_again_on_schedule_and_forgets_at_each_instruction():
    policy, plans = new_policy(), []
    carry = policy.instruct(Goal("do it"), policy.start(0))
    for observation in frames(17):
        carry = policy.act(observation, carry)[1]
        plans.append(carry.projected)
    assert [n for n in range(1, 17) if plans[n] is not plans[n - 1]] == [8, 16]
    assert policy.instruct(Goal("next"), carry).history == ()
    remembering = new_policy("agent.inference.keep_history=true")
    assert remembering.keeps_history and len(remembering.instruct(Goal("next"), carry).history) == 4


def test_actions_follow_from_the_seed_the_sentence_and_frames_of_any_size():
    policy, seen = new_policy(), frames(5, size=(40, 56))
    actions = follow(policy, seen)[0]
    assert actions.dtype == np.float32 and np.abs(actions).max() <= 1
    assert np.array_equal(actions, follow(policy, seen)[0])
    assert not np.array_equal(actions, follow(policy, seen, seed=1)[0])
    assert not np.array_equal(actions, follow(policy, seen, text="¿qué?")[0])


def test_a_batch_of_episodes_at_different_stages_acts_as_each_does_alone():
    policy, now = new_policy(), frames(4, seed=9)

    def carries():
        return [follow(policy, frames(age), seed=age)[1] for age in (6, 0, 8, 2)]

    alone = [policy.act(*pair)[0] for pair in zip(now, carries(), strict=True)]
    together = [action for action, _ in policy.act_batch(now, carries())]
    np.testing.assert_allclose(together, alone, atol=1e-5)


def test_a_chunk_holds_the_actions_that_follow_each_state_within_its_label(stage):
    (plain,), (batch,) = (
        learner.draw(sampler, 0)
        for learner, sampler in (stage("agent.head.chunk=1"), stage("agent.head.chunk=3"))
    )
    chunks, mask, steps = batch["chunks"], batch["chunk_mask"], plain["chunk_mask"][..., 0]
    assert mask[..., 0].equal(steps) and chunks[steps][:, 0].equal(plain["chunks"][steps][:, 0])
    both = mask[:, :-2, 2] & steps[:, 2:]
    assert chunks[:, :-2, 2][both].equal(chunks[:, 2:, 0][both]) and both.any()
    assert mask[:, -1, 2].any() and not mask[steps][:, 2].all()  # past the window, not the label
    assert chunks[mask][:, :3].all()  # none of it is padding


@pytest.mark.parametrize(("execute", "looks"), [(3, [0, 3, 6]), (2, [0, 2, 4, 6])])
def test_the_policy_works_through_a_chunk_before_it_looks_again(execute, looks):
    policy = new_policy("agent.head.chunk=3", f"agent.inference.execute={execute}", "agent.sees=z")
    seen = frames(7)
    blind = [each if step in looks else None for step, each in enumerate(seen)]
    actions = follow(policy, seen)[0]
    assert np.array_equal(actions, follow(policy, blind)[0]) and len(np.unique(actions[:, 0])) == 7
    assert policy.instruct(Goal("next"), follow(policy, seen)[1]).queue == ()


def test_a_planner_takes_the_future_that_the_critic_likes_best(monkeypatch):
    planner = 'agent.inference.planner={name="best-of-n", samples=64, horizon=1}'
    policy = new_policy(planner, "agent.head.log_std=[0, 0]")
    monkeypatch.setattr(AgentFutures, "score", lambda _, rollout: rollout.actions[:, 0, 1])
    actions = follow(policy, frames(6))[0]
    assert actions[:, 1].min() > 0.7 and set(actions[:, 3]) <= {-1, 1}
    monkeypatch.undo()
    assert follow(policy, frames(6))[0][:, 1].min() < 0.7
    with pytest.raises(UserError, match="has trained neither"):
        new_policy(planner, "agent.return_weight=0")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (["agent.head.name=mixture"], "return needs sample gradients, which the mixture head"),
        (["agent.head.name=gausian"], "Did you mean 'gaussian'"),
        (["agent.head.logstd=1"], "no setting agent.head.logstd. Did you mean 'log_std'"),
        (["agent.objectives.clonin.weight=1"], "Did you mean 'cloning'"),
        (["agent.inference.planner.samples=3"], "give the name of a planner"),
    ],
)
def test_nested_parts_that_do_not_fit_are_refused(changes, message):
    with pytest.raises(UserError, match=message):
        toys.tiny(*changes)
