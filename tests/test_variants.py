"""The rows of the paper's Tables I and III, at each size."""

import pytest
import torch

import toys
from dreamformer import registry
from dreamformer.data.collect import collect
from dreamformer.data.selection import DataChoice
from dreamformer.diagnostics.diagnose import diagnose
from dreamformer.dream import dream
from dreamformer.evaluation.evaluate import evaluate
from dreamformer.interfaces.algorithm import AgentSetup, ModelFreeSetup
from dreamformer.loading import build_world_model
from dreamformer.quickstart import quickstart
from dreamformer.recipes import load_recipe
from dreamformer.runtime.differences import differences
from dreamformer.training.settings import RecipeChoice
from dreamformer.training.stages import train
from dreamformer_schemas.base import UserError

SHIFT = {"wm.shift"}
LATENT = {"tokenizer.categories", "tokenizer.entropy_weight", "sequence_model.free_nats"}
KL = {"sequence_model.representation_weight", "sequence_model.dynamics_weight"}
ABLATIONS = {
    "no-shift": SHIFT,
    "half-shift": SHIFT,
    "shallow-cnn": SHIFT | {"tokenizer.encoder", "tokenizer.channels"},
    "latent-32x32": SHIFT | LATENT | KL,
    "imagined-cloning": SHIFT | {"agent.return_weight", "agent.imagined_cloning_weight"},
    "cosine-reward": {"reward.name"},
    "l2-reward": {"reward.name"},
}
MODEL_FREE = ["gcbc", "mcil", "hulc", "hulc-no-local-policy"]
VARIANTS = [*ABLATIONS, "lumos", *MODEL_FREE]
BRIEF = ["wm.steps=2", "agent.steps=2", "eval.chains=1", "eval.steps=10", "eval.videos=0"]


@pytest.fixture(scope="module")
def play(tmp_path_factory):
    path = tmp_path_factory.mktemp("variants") / "play"
    settings = load_recipe("tiny", ["collect.frames=160", "collect.validation_frames=100"]).collect
    collect(settings, "D", path, workers=1)
    return DataChoice([path])


def changes(base, variant):
    return set(
        differences(*(load_recipe(name).model_dump(mode="json") for name in (base, variant)))
    )


@pytest.mark.parametrize(("name", "expected"), ABLATIONS.items())
def test_an_ablation_changes_one_thing_and_at_the_papers_size_the_shift(name, expected):
    assert changes("paper", name) == changes("paper", f"paper+{name}") == expected
    assert load_recipe(name).wm.shift == (0 if name == "no-shift" else 0.025) or "reward" in name
    assert changes("small", f"small+{name}") == (
        expected if name == "no-shift" else expected - SHIFT
    )


def test_lumos_leaves_the_agent_as_it_is():
    assert not [key for key in changes("paper", "lumos") if key.startswith("agent.")]
    state = load_recipe("lumos").state(toys.CALVIN)
    assert state.h + state.z == 2048


@pytest.mark.parametrize("size", ["paper", "small"])
@pytest.mark.parametrize("name", VARIANTS)
def test_it_builds_at_each_size(name, size):
    recipe = load_recipe(f"{size}+{name}")
    spec = toys.CALVIN.model_copy(update={"cameras": toys.CALVIN.cameras | recipe.collect.cameras})
    recipe.check_agent(spec)
    with torch.device("meta"):
        setup = ModelFreeSetup(recipe, spec, None)
        if name not in MODEL_FREE:
            setup = AgentSetup(recipe, spec, build_world_model(recipe, spec), None)
        count = sum(p.numel() for p in registry.build(recipe.agent, setup).model.parameters())
    assert 25e6 < count < 85e6 if size == "paper" else count < 5e6


@pytest.mark.parametrize("name", VARIANTS)
def test_it_trains_and_is_scored(name, play, tmp_path, no_workers):
    for stage in ["agent"] if name in MODEL_FREE else ["wm", "agent"]:
        assert train(stage, tmp_path, RecipeChoice(f"tiny+{name}", BRIEF), play).step == 2
    result = evaluate(tmp_path, split="d-d", workers=1)
    assert result.complete and ("wm" in result.trained_on) == (name not in MODEL_FREE)
    if name in ("lumos", "hulc"):
        found = diagnose(tmp_path, frames=64)
        assert found.agent and (found.world_model is None) == (name == "hulc")


def test_a_model_free_run_collects_resumes_and_says_that_it_has_no_world_model(
    tmp_path, no_workers
):
    small = ["collect.frames=300", "collect.validation_frames=0", *BRIEF]
    recipe, run = RecipeChoice("tiny+hulc", small), tmp_path / "run"
    with pytest.raises(UserError, match="has no world model"):
        train("wm", run, recipe)
    assert not run.exists()
    assert quickstart(run, recipe, workers=1).split == "abc-d"
    with pytest.raises(UserError, match="has no world model"):
        dream(run)
    train("agent", run, RecipeChoice("tiny+hulc", steps=4))
    whole = tmp_path / "whole"
    train("agent", whole, RecipeChoice("tiny+hulc", steps=4), DataChoice([run / "data"]))
    resumed, unbroken = ((path / "agent" / "model.safetensors") for path in (run, whole))
    assert resumed.read_bytes() == unbroken.read_bytes()
