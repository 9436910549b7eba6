"""A few updates of every recipe and a step of its policy, with no network and no simulator."""

import pytest

from dreamformer import load_policy, registry
from dreamformer.bench.synthetic import random_frames, random_store
from dreamformer.data.random_language import RandomLanguage
from dreamformer.data.selection import DataChoice
from dreamformer.interfaces.policy import Goal
from dreamformer.recipes import load_recipe
from dreamformer.runtime.pretrained import locate
from dreamformer.training.settings import RecipeChoice
from dreamformer.training.stages import train
from dreamformer_plugins.calvin.robot import SPEC
from dreamformer_schemas.base import UserError
from support import needs_gpu

STEPS = 6  # enough for each phase
CLUSTER_SIZED = {"gaia-1", "worlddreamer"}  # their tiny variants stand in
EVERY = sorted({path.stem for path, _ in registry.installed().recipes} - CLUSTER_SIZED)
ON_A_GPU = [pytest.param("cuda", name, marks=[needs_gpu, pytest.mark.gpu]) for name in EVERY]


@pytest.fixture
def no_language_model(monkeypatch):
    build = registry.build

    def stand_in(config, *given):
        return RandomLanguage(config.width) if config.kind == "language" else build(config, *given)

    monkeypatch.setattr(registry, "build", stand_in)


@pytest.mark.parametrize(
    ("device", "name"),
    [("cpu", "tiny"), ("cpu", "tiny+hulc"), ("cpu", "worlddreamer-tiny"), *ON_A_GPU],
)
def test_it_trains_and_acts(device, name, tmp_path, no_language_model):
    recipe = load_recipe(name)
    for part in recipe.every_part():
        for model in part.pretrained() if part.kind != "language" else ():
            try:
                locate(model, download=False)
            except UserError:
                pytest.skip(f"{model} is not in the cache")
    spec = SPEC.changed(cameras=SPEC.cameras | recipe.collect.cameras)
    random_store(tmp_path / "play", spec, 128, episodes=2)
    run, data = tmp_path / "run", DataChoice([tmp_path / "play"])
    for stage in recipe.stages:
        summary = train(
            stage, run, RecipeChoice(name, steps=STEPS), data, device=device, previews=0
        )
        assert summary.step == STEPS and summary.device.startswith(device)
        assert all(phase.updates for phase in summary.phases.values())
    if "agent" in recipe.stages:
        policy, frames = load_policy(run, device=device), random_frames(spec, 1)
        carry = policy.instruct(Goal("sentence 0"), policy.start(0))
        assert policy.act({k: v[0] for k, v in frames.items()}, carry)[0].shape == (7,)
