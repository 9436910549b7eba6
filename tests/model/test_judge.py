"""The judge, and replay success, in a world whose dynamics are known."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

import toys
from dreamformer import registry, testing
from dreamformer.data.latents import CODE
from dreamformer.data.windows import Spans
from dreamformer.diagnostics.advice import advise
from dreamformer.dreaming.replay import Replayer, replay_success
from dreamformer.interfaces.policy import Goal
from dreamformer.interfaces.sequence_model import Dynamics, States
from dreamformer.interfaces.tokenizer import Latent, Tokenizer
from dreamformer.interfaces.world_model import WorldModel
from dreamformer.nn.noise import WHOLE
from dreamformer.training.judging import JudgeLearning, _fit
from dreamformer_plugins.judge.pairs import Pairs
from dreamformer_plugins.judge.reward_column import read_rewards
from dreamformer_schemas.data import DataSpec, Label

WAYS = {"east": (1, 0), "west": (-1, 0), "north": (0, 1)}
SPEC = DataSpec(cameras={}, vectors={"place": 2, "reward": 1}, action_size=2)
LENGTH, STRIDE = 10, 0.2


def walks(count, seed, spec=SPEC, texts=tuple(WAYS)):
    """Each label walks its way. The reward is for how far east that has got."""
    rng, texts = np.random.default_rng(seed), list(texts) * count
    actions = np.array([[WAYS[text]] * LENGTH for text in texts], np.float32)
    moved = STRIDE * (actions.cumsum(1) - actions)
    place = (rng.uniform(-1, 1, (len(texts), 1, 2)) + moved).astype("f4").reshape(-1, 2)
    frames = {"place": place, CODE: place[:, None], "action": actions.reshape(-1, 2)}
    frames["reward"] = place[:, :1] + STRIDE
    labels = [Label(start=n * LENGTH, stop=(n + 1) * LENGTH, text=t) for n, t in enumerate(texts)]
    return toys.in_memory(spec, [LENGTH] * len(texts), frames, labels)


def fitted(data):
    torch.manual_seed(0)
    config = registry.configure("reward", "judge", width=32, depth=1, steps=300, batch_size=64)
    config = config.model_copy(update={"learning_rate": 1e-2})
    judge = registry.build(config, 2, 384)
    _fit(JudgeLearning(config, judge, toys.RandomWords()), data, torch.device("cpu"))
    return judge.eval()


@pytest.fixture(scope="module")
def judge():
    return fitted(walks(30, 0))


class Sensor(Tokenizer):
    def __init__(self):
        super().__init__()
        self.unused = torch.nn.Parameter(torch.zeros(()))

    def encode(self, views):
        return views["place"].unsqueeze(2)

    def sample(self, code, noise):
        return Latent(code, code)


class Walk(Dynamics):
    def __init__(self, stride):
        super().__init__()
        self.stride = torch.tensor(stride)

    def observe(self, latent, actions):
        return States(latent.z[:, :, 0, :0], latent.z)

    def step(self, state, action, carry, noise):
        return States(state.h, state.z + self.stride * action.unsqueeze(2)), None


def replayed(judge, stride, data=None, **options):
    data = data or walks(8, 1)
    recipe = SimpleNamespace(
        wm=SimpleNamespace(sequence_length=8),
        tokenizer=SimpleNamespace(fields=lambda _: ("place",)),
        state=lambda _: SimpleNamespace(filtered=False),
    )
    replayer = Replayer(
        WorldModel(Sensor(), Walk(stride)), recipe, judge, toys.RandomWords(), **options
    )
    return replay_success(replayer.outcomes(data, data.index.labels), data.index.labels)


def test_true_dynamics_replay_every_task_and_no_other(judge):
    found = replayed(judge, [STRIDE, STRIDE])
    assert (found.labels, found.recorded, found.dreamt, found.shuffled) == (24, 1, 1, 0)
    assert advise(True, None, found, {}) == ("None of these figures shows a fault.",)


def test_a_model_in_which_one_task_fails_is_found_out(judge):
    found = replayed(judge, [STRIDE, 0.3 * STRIDE])
    assert {task: rates.dreamt for task, rates in found.tasks.items()} == {
        "east": 1,
        "north": 0,
        "west": 1,
    }
    assert found.recorded == 1 and "actions do too little" in advise(True, None, found, {})[0]


def test_a_label_that_goes_on_after_its_task_is_dreamt_up_to_its_success(judge):
    walk = walks(1, 3, texts=["east"]).frames
    frames = {name: np.concatenate([x, x[-1:].repeat(30, 0)]) for name, x in walk.items()}
    frames["action"][LENGTH - 1 :] = 0
    data = toys.in_memory(SPEC, [40], frames, [Label(start=0, stop=40, text="east")])
    found = [replayed(judge, [stride] * 2, data, longest=8) for stride in (STRIDE, 0)]
    assert [(each.recorded, each.dreamt) for each in found] == [(1, 1), (1, 0)]


def test_failures_teach_what_successes_leave_open(judge):
    data, near_misses = walks(30, 0), walks(10, 4, texts=["east"])
    near_misses.frames[CODE][:, 0, 1] += np.tile(np.linspace(0, 0.2, LENGTH), 10)  # they veer
    failure = Label(start=0, stop=LENGTH, text="east")
    frames = {
        name: np.concatenate([x, near_misses.frames[name]]) for name, x in data.frames.items()
    }
    both = toys.in_memory(SPEC, [LENGTH] * 100, frames, data.index.labels)
    failed = [each.model_copy(update={"failures": (failure,)}) for each in both.index.episodes[90:]]
    index = both.index.model_copy(update={"episodes": (*both.index.episodes[:90], *failed)})
    z = torch.tensor([[[0, 0], [1.8, 0], [1.8, 0.2]]])
    verdicts = [
        (each.judge(z[:, :1], z[:, 1:], toys.RandomWords().embed(["east"])).done > 0.5).tolist()
        for each in (judge, fitted(type(both)(index, frames)))
    ]
    assert verdicts == [[[True, True]], [[True, False]]]


def test_nearness_rises_along_a_demonstration(judge):
    z = torch.from_numpy(walks(1, 2).frames["place"][None, :LENGTH])
    own, other = (judge.judge(z[:, :1], z, toys.RandomWords().embed([t])) for t in ("east", "west"))
    assert (own.nearness[0, :8].diff() > 0).all() and other.nearness[0, -1] < 0.05
    assert (own.done[0] > 0.5).tolist()[:6] == [False] * 6 and own.done[0, -1] > 0.5


def test_a_reward_column_teaches_it_in_the_labels_place():
    data = walks(60, 0, SPEC.changed(reward="reward"), ["east"])
    z = torch.tensor([[[0.0, 0], [1, 0], [2, 0]]])
    nearness = fitted(data).judge(z[:, :1], z, toys.RandomWords().embed(["east"])).nearness
    earned = data.frames["reward"]
    expected = (z[0, :, 0].numpy() - earned.min()) / np.ptp(earned)
    np.testing.assert_allclose(nearness[0].detach(), expected + 0.04, atol=0.08)


def test_a_frames_prospect_holds_the_rewards_to_come():
    frames = {"reward": np.float32([0, 0, 0, 0, 0, 0, 3, 3])[:, None]}
    labels = [Label(start=0, stop=8, text="east")]
    data = toys.in_memory(SPEC.changed(reward="reward"), [8], frames, labels)
    spans = Spans.of_episodes(data.index, "training")
    earned, prospect, enough = read_rewards(data, spans, spans)
    assert earned.tolist() == [0] * 7 + [1] and enough == 1
    # A quarter of the label is two frames, so each frame earlier halves what is to come.
    np.testing.assert_allclose(prospect[-4:], [1 / 12, 1 / 6, 1 / 3, 1], atol=1e-6)


def test_a_pair_that_holds_a_labels_end_is_no_example_against_that_task():
    frames = {CODE: np.arange(40.0)[:, None, None]}
    labels = [Label(start=0, stop=12, text="east"), Label(start=12, stop=24, text="west")]
    pairs = Pairs(toys.in_memory(SPEC, [40], frames, labels), "training", toys.RandomWords(), 4000)
    batch = pairs(np.random.default_rng(0), WHOLE)
    first, last = batch[CODE].flatten(1).T
    east = (batch["rivals"] == toys.RandomWords().embed(["east"])).all(1).int().argmax() + 1
    done, known = batch["done"][:, east], batch["known"][:, east]
    assert set(first[done].tolist()) == {0} and set(last[done].tolist()) == {10, 11}
    against = known & ~done
    assert not (against & (first < 11) & (last >= 10)).any() and (against & (first > 24)).any()


def test_an_agent_fits_a_learnt_reward_first_and_then_leaves_it_alone(tmp_path):
    changes = [
        "reward.name=judge",
        "reward.width=8",
        "reward.batch_size=8",
        "agent.language_share=1",
    ]
    testing.check_training("tiny", changes)
    planner = 'agent.inference.planner={name="best-of-n", samples=3, horizon=2}'
    recipe = toys.tiny(*changes, planner)
    learner, sampler = toys.learner_and_sampler(
        "agent", recipe, toys.write_play(tmp_path / "a"), tmp_path / "b"
    )
    assert [phase.name for phase in learner.algorithm.phases()] == ["reward", "main"]
    trained = {name.split(".")[1] for name in toys.gradients(learner, sampler)}
    assert "actor" in trained and "judge" not in trained
    policy, eye = learner.algorithm.eval().policy(), np.zeros((20, 28, 3), np.uint8)
    _, first = policy.act({"eye": eye}, policy.instruct(Goal("go"), policy.start(0)))
    assert policy.act({"eye": 255 - eye}, first)[1].origin is first.origin
