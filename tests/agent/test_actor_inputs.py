"""What the small recipes' actor sees, and what it learns from in its rollouts."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import toys
from dreamformer.data.few_labels import FewLabels
from dreamformer.data.windows import read_windows
from dreamformer.interfaces.policy import Goal
from dreamformer.interfaces.sequence_model import States
from dreamformer.nn.mlp import ModulatedMLP
from dreamformer.nn.noise import WHOLE, Noise
from dreamformer.recipes import load_recipe
from dreamformer_plugins.actor.anchors import anchors
from dreamformer_plugins.actor.demonstrations import Demonstrations
from dreamformer_plugins.dream_imitation.attention import SPREAD, PointAttention
from dreamformer_plugins.dream_imitation.imagination import Imagination
from dreamformer_schemas.data import Episode, Label

PLAIN = "agent.plans=none", "agent.contrastive_weight=0", "agent.sees=z"


@pytest.fixture
def imagine(tmp_path):
    data = toys.write_play(tmp_path / "play")

    def imagination(*changes):
        recipe = toys.tiny(*PLAIN, *changes)
        learner, sampler = toys.learner_and_sampler("agent", recipe, data, tmp_path / "cache")
        stage, (batch,) = learner.algorithm, learner.draw(sampler, 0)
        observed, context = stage.observe(batch, Noise(0))
        goal = torch.zeros(8, recipe.agent.goal_size)
        return Imagination(stage, batch, observed, context, goal, Noise(0), stage.objective.needs)

    return imagination


def test_a_head_reads_the_point_that_its_goal_prefers_whichever_that_is():
    torch.manual_seed(0)
    attention = PointAttention(
        lambda inputs: ModulatedMLP(inputs, 3, 8, 2),
        lambda z: z.unflatten(-1, (1, 3, 2)),
        *((1, 3, 2), 1, 7, 3),
    )
    attention.preference.weight.data = 100 * torch.eye(3)
    given = []
    attention.network.register_forward_pre_hook(lambda _, inputs: given.append(inputs[0]))
    states = torch.tensor([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 9]).expand(3, 1, -1)
    attention(states, attention.project(torch.eye(3)))
    assert_close(given[0][:, 0, :2] / SPREAD, torch.tensor([[0.1, 0.2], [0.3, 0.4], [0.5, 0.6]]))
    assert given[0][:, 0, 2].eq(9).all()


def test_attention_is_left_out_where_a_latent_has_no_points():
    agent = toys.agent_stage(toys.tiny(*PLAIN, "agent.attention_heads=2")).model
    assert not isinstance(agent.actor, PointAttention)


def test_each_state_comes_with_the_actions_just_before_it():
    agent = toys.agent_stage(toys.tiny(*PLAIN, "agent.past_actions=2")).model
    actions = torch.tensor([1.0, 2, 3])[None, :, None].expand(1, 3, 4)
    seen = agent.see(States(None, torch.zeros(1, 4, 1, agent.width)), actions)
    assert seen[0, :, -2:].div(2).tolist() == [[0, 0], [0, 1], [1, 2], [2, 3]]


def test_the_actor_sees_the_same_past_when_it_clones_imagines_and_acts(imagine, monkeypatch):
    dream = imagine("agent.past_actions=2", "agent.short_context_share=0")
    agent, pasts = dream.agent, []
    agent.actor.register_forward_pre_hook(lambda _, inputs: pasts.append(inputs[0][..., -8:]))
    mask, experts = dream.demonstrated.mask[..., 0], iter(dream.batch["chunks"].split(1, dim=1))
    monkeypatch.setattr(agent.head, "sample", lambda *_: next(experts))
    assert dream.rollout.actions[mask].equal(dream.batch["chunks"][mask][:, 0])
    assert torch.cat(pasts[1:], dim=1)[mask].equal(pasts[0][mask]) and pasts[0][:, 0].all()

    monkeypatch.undo()
    policy, taken = dream.stage.eval().policy(), []
    carry = policy.instruct(Goal("do it"), policy.start(0))
    for _ in range(3):
        action, carry = policy.act({"eye": np.zeros((20, 28, 3), np.uint8)}, carry)
        taken.append(action)
    assert not pasts[-3].any()
    np.testing.assert_allclose(pasts[-1].view(4, 2).T / 2, taken[:2])


def test_padding_earns_no_reward_if_it_is_masked(imagine):
    plain, masked = imagine("agent.mask_padding=false"), imagine("agent.mask_padding=true")
    real = torch.arange(7) < masked.batch["length"][:, None] - 1
    assert not real.all() and plain.returns.rewards.all()
    assert masked.returns.rewards.ne(0).equal(real)


@pytest.mark.parametrize("detached", [False, True])
def test_a_detached_state_passes_no_gradient_from_one_action_to_the_last(imagine, detached):
    dream, inputs = imagine(f"agent.detach_states={str(detached).lower()}"), []
    dream.agent.actor.register_forward_pre_hook(lambda _, given: inputs.append(given[0]))
    assert dream.rollout.states.z.requires_grad
    assert inputs[-1].requires_grad != detached


@pytest.mark.parametrize(("execute", "choices"), [(1, 7), (2, 4), (9, 3)])
def test_a_rollout_carries_out_only_the_start_of_each_chunk(imagine, execute, choices):
    dream, calls = imagine("agent.head.chunk=3", f"agent.imagined_execute={execute}"), []
    dream.agent.actor.register_forward_hook(lambda *_: calls.append(1))
    assert dream.rollout.actions.shape[1] == 7 and len(calls) == choices


def test_indexed_windows_equal_those_read_one_by_one():
    frames = {"code": np.random.default_rng(0).random((20, 1, 3)), "action": np.ones((20, 4))}
    frames["action"] *= np.arange(20)[:, None]
    plain, indexed = (toys.in_memory(toys.SPEC, [20], frames) for _ in range(2))
    indexed.indexed = frozenset(frames)
    window = np.array([0, 7, 19]), 5, list(frames), np.array([5, 3, 1])
    np.testing.assert_equal(read_windows(indexed, *window), read_windows(plain, *window))
    assert read_windows(indexed, *window)["action"][1, :, 2:].T.tolist() == [
        [7, 8, 0, 0, 0],
        [7, 8, 8, 8, 8],
    ]


def test_few_labels_keep_every_frame_and_every_held_out_label():
    labels = [Label(start=n, stop=n + 2, text=f"{n}", task="ab"[n % 3 > 0]) for n in range(58)]
    data = toys.in_memory(toys.SPEC, [60], {}, [x for x in labels if x.start != 39])
    held_out = Episode(start=40, stop=60, subset="validation")
    data.index = data.index.model_copy(update={"episodes": (Episode(start=0, stop=40), held_out)})

    def kept(count, seed):
        index = FewLabels(data, count, seed).index
        assert index.frames == 60 and index.labels[-18:] == data.index.labels[-18:]
        return set(index.labels[:-18])

    assert sorted(label.task for label in kept(3, 0)) == list("aaabbb")
    assert kept(3, 0) < kept(5, 0) and kept(3, 0) != kept(3, 1)
    assert len(kept(20, 0)) == 13 + 20


def test_a_window_is_worded_by_any_label_of_its_task_and_by_no_other():
    texts = {"open it": "open", "pull it": "open", "shut it": "shut"}
    labels = [
        Label(start=10 * n, stop=10 * n + 10, text=text, task=task)
        for n, (text, task) in enumerate(texts.items())
    ]
    frames = {"label": np.arange(30)[:, None] // 10, "action": np.zeros((30, 4))}
    data, words = toys.in_memory(toys.SPEC, [30], frames, labels), toys.RandomWords()

    def pairs(swap):
        changes = "batch_size=200", "language_share=1", f"swap_sentences={swap}"
        config = toys.tiny(*(f"agent.{each}" for each in changes)).agent
        sampler = Demonstrations(config, data, "training", words, ["label"])
        batch = sampler(np.random.default_rng(0), WHOLE)
        told = torch.cdist(batch["sentence"], words.embed(list(texts))).argmin(1)
        return set(zip(batch["label"][:, 0, 0].tolist(), told.tolist(), strict=True))

    assert pairs("false") == {(0, 0), (1, 1), (2, 2)}
    assert pairs("true") == {(0, 0), (0, 1), (1, 0), (1, 1), (2, 2)}


def test_anchors_keep_only_what_sets_the_tasks_apart():
    embeddings = np.float32([[100, 1, 5], [100, 1, -5], [100, -1, 0]])
    first, second = anchors(embeddings, np.array([0, 0, 1]), 16)
    np.testing.assert_allclose(first, -second, atol=1e-5)
    assert np.square(first).mean() == pytest.approx(1)
    assert not anchors(embeddings, np.zeros(3, int), 16).any()


def test_the_anchor_loss_draws_each_sentences_goal_to_its_task(tmp_path):
    recipe = toys.tiny(
        *PLAIN, "agent.anchor_weight=10", "agent.actor_learning_rate=0.02", "agent.return_weight=0"
    )
    data = toys.write_play(tmp_path / "play")
    learner, sampler = toys.learner_and_sampler("agent", recipe, data, tmp_path / "cache")
    batch = learner.draw(sampler, 0)
    losses = [learner.update(batch, number)["anchor"] for number in range(30)]
    assert losses[-1] < 0.2 * losses[0]


def test_an_empty_table_takes_a_recipes_planner_away():
    assert load_recipe("pusht").agent.inference.planner.name == "best-of-n"
    assert load_recipe("pusht", ["agent.inference.planner={}"]).agent.inference.planner is None


def test_a_sentence_is_taken_for_the_nearest_task_that_was_taught():
    texts = {"open it": "open", "pull it": "open", "shut it": "shut"}
    labels = [
        Label(start=10 * n, stop=10 * n + 10, text=text, task=task)
        for n, (text, task) in enumerate(texts.items())
    ]
    recipe, words = toys.tiny(*PLAIN, "agent.anchor_weight=1"), toys.RandomWords()
    trained, loaded = toys.agent_stage(recipe), toys.agent_stage(recipe)
    trained.sampler(toys.in_memory(toys.SPEC, [30], {}, labels), "training")
    loaded.model.load_state_dict(trained.model.state_dict())
    loaded.model.language_goal = torch.nn.Identity()
    policy, (opening, pulling, shutting) = loaded.policy(), words.embed(list(texts))
    told = [policy.instruct(Goal(text), policy.start(0)).sentence[0] for text in texts]
    assert_close(told, [(opening + pulling) / 2] * 2 + [shutting])
    policy.settings = policy.settings.model_copy(update={"nearest_task": False})
    assert policy.understand(["pull it"])[0].equal(pulling)
