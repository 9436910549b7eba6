"""Stages that train their parts in turn."""

import shutil
import signal
from functools import partial

import pytest
import safetensors.torch
import torch

import toys
import trainers
from dreamformer.data.latents import CODE
from dreamformer.data.selection import DataChoice
from dreamformer.diagnostics.diagnose import diagnose
from dreamformer.dream import dream
from dreamformer.evaluation.evaluate import evaluate
from dreamformer.interfaces.algorithm import Algorithm, Phase
from dreamformer.loading import load_policy, load_world_model
from dreamformer.run import Run
from dreamformer.run.metrics import read_metrics
from dreamformer.testing import check_training
from dreamformer.training.settings import RecipeChoice
from dreamformer.training.stages import train as train_here
from dreamformer_plugins.dream_imitation.actor_critic import ActorCritic
from dreamformer_plugins.keypoints.tokenizer import Keypoints
from dreamformer_plugins.vqgan.tokenizer import VQGAN
from dreamformer_plugins.world_model.learning import WorldModelLearning
from dreamformer_schemas.base import UserError
from trainers import finish, logged_steps, outcome, settings, start, stop_at, train, wait_until

HALVES = (*toys.KEYPOINTS, "wm.tokenizer_first=0.5")


def begin(run, play, *changes, steps=8):
    choice = RecipeChoice("quickstart", [*HALVES, *changes], steps=steps)
    return train_here("wm", run, choice, DataChoice([play]), device="cpu")


@pytest.mark.parametrize("categorical", [False, True])
def test_each_phase_trains_one_part_and_leaves_the_other(tmp_path, play, categorical):
    changes = ["wm.tokenizer_first=0.5", "wm.snapshot_every=2"]
    name, changes = ("tiny", changes) if categorical else ("quickstart", [*HALVES, *changes])
    train_here(
        "wm", tmp_path, RecipeChoice(name, changes, steps=8), DataChoice([play]), device="cpu"
    )
    saved = [safetensors.torch.load_file(path) for path in sorted(tmp_path.glob("wm/snapshots/*"))]

    def changed(before, after):
        return {key.split(".")[0] for key in before if not torch.equal(before[key], after[key])}

    assert (changed(*saved[:2]), changed(*saved[2:])) == ({"tokenizer"}, {"dynamics"})
    lines = read_metrics(tmp_path / "wm" / "metrics.jsonl")
    assert ["dynamics" in line for line in lines] == [False] * 4 + [True] * 4
    assert "validation/reconstruction" in lines[3] and "validation/dynamics" in lines[7]


@pytest.mark.parametrize("processes", [1, 2])
def test_a_run_killed_in_each_phase_ends_as_an_unbroken_one(tmp_path, play, processes):
    arguments = ["--recipe", "quickstart", "--data", play, "--steps", 60]
    arguments += settings(*HALVES, "wm.checkpoint_every=7")
    run = tmp_path / "killed"
    whole = trainers.train_here if processes == 1 else partial(train, processes=processes)
    whole("wm", tmp_path / "unbroken", *arguments)
    for step in (16, 38):
        process = start("wm", run, *arguments, processes=processes)
        wait_until(lambda step=step: logged_steps(run, "wm") >= step, process)
        process.kill()
        finish(process, -signal.SIGKILL)
    whole("wm", run, *arguments)
    assert outcome(run, "wm") == outcome(tmp_path / "unbroken", "wm")


def counts(summary):
    return {name: phase.updates for name, phase in summary.phases.items()}


def test_a_much_longer_run_stays_in_its_last_phase(tmp_path, play):
    begin(tmp_path, play)
    (before,) = tmp_path.glob("wm/latents/*")
    assert counts(begin(tmp_path, play, steps=20)) == {"tokenizer": 4, "dynamics": 16}
    lines = read_metrics(tmp_path / "wm" / "metrics.jsonl")
    assert ["dynamics" in line for line in lines] == [False] * 4 + [True] * 16
    assert list(tmp_path.glob("wm/latents/*")) == [before]


def test_a_shorter_run_shares_what_is_left_between_its_later_phases(tmp_path, play):
    stop_at(11, "wm", tmp_path, RecipeChoice("gaia-1-tiny", steps=400), DataChoice([play]))
    summary = train_here("wm", tmp_path, RecipeChoice(steps=21), device="cpu")
    assert counts(summary) == {"tokenizer": 11, "dynamics": 7, "decoder": 3}  # 45 to 25
    lines = read_metrics(tmp_path / "wm" / "metrics.jsonl")
    assert [sum(name in line for line in lines) for name in ("dynamics", "denoising")] == [7, 3]
    assert load_world_model(tmp_path, device="cpu").decoder.updates == 3


def test_nothing_uses_dynamics_that_have_had_no_updates(tmp_path, play):
    run, choice = tmp_path / "run", RecipeChoice("quickstart", HALVES, steps=20)
    stop_at(3, "wm", run, choice, DataChoice([play]))
    recipe = (run / "recipe.toml").read_text()
    with pytest.raises(UserError, match=r"no room for it\. .* --steps 6"):
        train_here("wm", run, RecipeChoice(steps=1), device="cpu")
    assert (run / "recipe.toml").read_text() == recipe
    (run / "recipe.toml").write_text(recipe.replace("steps = 20\n", "steps = 1\n"))
    for use in (
        lambda: train_here("agent", run),
        lambda: train_here("agent", tmp_path / "new", world_model=run),
        lambda: dream(run),
        lambda: diagnose(run),
        lambda: load_world_model(run),
    ):
        with pytest.raises(UserError, match="its dynamics phase has had no updates"):
            use()
    summary = train_here("wm", run, RecipeChoice(steps=6), device="cpu")
    assert counts(summary) == {"tokenizer": 3, "dynamics": 3} and load_world_model(run)


def test_a_stage_that_is_ended_early_records_the_updates_that_it_had(tmp_path, play):
    stop_at(6, "wm", tmp_path, RecipeChoice("quickstart", HALVES, steps=8), DataChoice([play]))
    with pytest.raises(UserError, match="`--steps 6` to end it where it is"):
        train_here("agent", tmp_path)
    assert train_here("wm", tmp_path, RecipeChoice(steps=1), device="cpu").step == 6
    assert Run.open(tmp_path).recipe.wm.steps == 6


@pytest.mark.parametrize(
    ("recipe", "changes", "kind", "expected"),
    [
        ("quickstart", HALVES, Keypoints, {"dynamics": 15}),
        ("gaia-1-tiny", (), VQGAN, {"dynamics": 10, "decoder": 5}),
    ],
)
def test_a_frozen_tokenizer_has_no_phase(
    tmp_path, play, monkeypatch, recipe, changes, kind, expected
):
    build = kind.__init__

    def frozen(self, *arguments):
        build(self, *arguments)
        self.requires_grad_(False)

    monkeypatch.setattr(kind, "__init__", frozen)
    choice = RecipeChoice(recipe, changes, steps=15)
    assert counts(train_here("wm", tmp_path, choice, DataChoice([play]), device="cpu")) == expected


def test_an_agent_has_named_phases_and_no_use_until_each_has_begun(run, monkeypatch):
    shutil.rmtree(run / "agent")
    forward, seen = ActorCritic.forward, []

    def phases(self):
        return [Phase(0, self.sampler, name="reward"), Phase(0.5, self.sampler, name="policy")]

    def noting(self, batch, step):
        seen.extend([(step.phase, step.done)] * self.training)
        return forward(self, batch, step)

    monkeypatch.setattr(ActorCritic, "phases", phases)
    monkeypatch.setattr(ActorCritic, "forward", noting)
    stop_at(2, "agent", run, RecipeChoice(overrides=["agent.snapshot_every=1"], steps=4))
    for use in (load_policy, evaluate):
        with pytest.raises(UserError, match="its policy phase has had no updates"):
            use(run)
    train_here("agent", run, device="cpu")
    assert seen == [("reward", 0), ("reward", 0.5), ("policy", 0), ("policy", 0.5)]
    assert load_policy(run, device="cpu") and Run.open(run).weights("agent", 3)
    with pytest.raises(UserError, match="at step 2: its policy phase"):
        Run.open(run).weights("agent", 2)


def test_an_algorithm_with_unnamed_later_phases_keeps_its_contract(monkeypatch):
    """As one was written before phases had names: it tells them apart by their batches."""

    def later_phases(self):
        return [Phase(0.5, self.latent_phases()["dynamics"].sampler, self.model.tokenizer)]

    def forward(self, batch, step):
        seen.add((step.phase, CODE in batch))
        return (self.dynamics_losses if CODE in batch else self.frame_losses)(batch, step)

    seen = set()
    monkeypatch.setattr(WorldModelLearning, "phases", Algorithm.phases)
    monkeypatch.setattr(WorldModelLearning, "later_phases", later_phases)
    monkeypatch.setattr(WorldModelLearning, "forward", forward)
    check_training("tiny", ["wm.tokenizer_first=0.5", "wm.tokenizer_batch_size=2"])
    assert seen == {("main", False), ("phase 2", True)}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (["wm.sequence_length=41"], "wm.sequence_length = 41"),
        (["wm.accumulate=2", "wm.tokenizer_batch_size=5"], "wm.tokenizer_batch_size = 5"),
    ],
)
def test_what_either_phase_could_not_do_is_refused_before_the_first(
    tmp_path, play, changes, message
):
    with pytest.raises(UserError, match=message):
        begin(tmp_path, play, *changes)
    assert not (tmp_path / "wm").exists()
