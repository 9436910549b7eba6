"""A robot with one camera and four actions, from the writer to a policy that has learnt."""

import numpy as np

from dreamformer.data.selection import DataChoice
from dreamformer.data.writer import new_store
from dreamformer.dream import dream
from dreamformer.interfaces.policy import Goal
from dreamformer.loading import load_policy
from dreamformer.run import Run
from dreamformer.training.settings import RecipeChoice
from dreamformer.training.stages import train
from dreamformer_schemas.data import DataSpec, Label

SPEC = DataSpec(cameras={"wrist": (18, 30)}, vectors={"joints": 5}, action_size=4)
MOVES = {"slide to the left": [-0.6, 0, 0.3, 0], "slide to the right": [0.6, 0, -0.3, 0]}


def episode(action):
    places = 15 + (action[0] * np.arange(20)).astype(int)
    pictures = np.zeros((20, 18, 30, 3), np.uint8)
    pictures[np.arange(20), :, places] = 255
    return {"wrist": pictures, "joints": np.zeros((20, 5)), "action": np.tile(action, (20, 1))}


def test_it_trains_both_stages_and_follows_its_sentences(tmp_path):
    with new_store(tmp_path / "robot", SPEC, frame_rate=10) as writer:
        for text, action in MOVES.items():
            writer.add(episode(action), [Label(start=0, stop=20, text=text)])
    run, data = tmp_path / "run", DataChoice([tmp_path / "robot"])
    cloning = [
        "agent.cloning_weight=10",
        "agent.language_share=1",
        "agent.actor_learning_rate=3e-3",
    ]
    steady = ["agent.plan.kl_weight=10", "agent.inference.sample_actions=false", "agent.steps=100"]
    train("wm", run, RecipeChoice("tiny", [*cloning, *steady]), data, device="cpu")
    train("agent", run, device="cpu")
    assert list(dream(run, device="cpu").psnr) == ["wrist"]
    policy = load_policy(Run.open(run), device="cpu")
    for text, expected in MOVES.items():
        seen = {"wrist": episode(expected)["wrist"][0]}
        action, _ = policy.act(seen, policy.instruct(Goal(text), policy.start(0)))
        np.testing.assert_allclose(action, expected, atol=0.25)
