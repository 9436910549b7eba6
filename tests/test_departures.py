"""The small recipes' departures, with the paper's networks, pictures and sequence lengths."""

import pytest

from dreamformer.evaluation.evaluate import evaluate
from dreamformer.run.metrics import read_metrics
from dreamformer.training.settings import RecipeChoice
from dreamformer.training.stages import train

BRIEF = """
    collect.frames=192 collect.validation_frames=0 collect.episode_frames=64 eval.videos=0
    wm.steps=2 wm.batch_size=1 agent.steps=2 agent.batch_size=2 agent.shortest_window=8 eval.steps=6
    wm.log_every=1 agent.log_every=1
"""
DEPARTURES = """
    collect.action_repeat=3 wm.tokenizer_first=0.5 wm.tokenizer_batch_size=2 wm.recolour=0.9
    reward.name=l2 agent.sees=z agent.modulated=true agent.cloning_weight=3 agent.warm_start=0.5
    agent.actor_weight_decay=0.15 agent.inference.draw_binary_actions=true
    agent.label_trim=1 agent.dreamt_expert=true
"""
KEYPOINTS = """
    tokenizer.name=keypoints tokenizer.scenery=rgb_static tokenizer.proprioception.robot_obs=[0,1]
    sequence_model.name=continuous-gpt
"""


@pytest.mark.parametrize("latent", ["", KEYPOINTS], ids=["categorical", "keypoints"])
def test_they_train_and_act_at_the_papers_size(latent, tmp_path, no_workers):
    recipe = RecipeChoice("paper", (BRIEF + DEPARTURES + latent).split())
    world_model = train("wm", tmp_path, recipe, workers=1)
    agent = train("agent", tmp_path)
    assert world_model.parameters > 24e6 and agent.parameters > 40e6
    first, second = read_metrics(tmp_path / "wm" / "metrics.jsonl")
    assert "reconstruction" in first and "dynamics" not in first  # the tokenizer went first
    assert second["dynamics"] > 0 and "reconstruction" not in second
    cloned, dreamt = read_metrics(tmp_path / "agent" / "metrics.jsonl")
    assert "return" not in cloned and cloned["gradient_norm/actor"] > 0
    weighted = 0.1 * dreamt["plan_kl"] + 3 * dreamt["contrastive"] + 3 * dreamt["cloning"]
    assert dreamt["loss"] == pytest.approx(weighted - dreamt["return"] + dreamt["critic"], 1e-2)
    assert evaluate(tmp_path, chains=1, workers=1).chains[0].steps == (6,)
