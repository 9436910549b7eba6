from math import log

import numpy as np
import pytest
import torch

import toys
from dreamformer import registry
from dreamformer.data.selection import DataChoice
from dreamformer.diagnostics.diagnose import diagnose
from dreamformer.diagnostics.probes import Sample, latent_use, probe
from dreamformer.training.settings import RecipeChoice
from dreamformer.training.stages import train
from dreamformer_schemas.parts import LatentSpec
from support import cli_here, fails_here, succeeds_here
from trainers import settings


def test_a_probe_reads_what_the_latent_holds_in_each_scene_and_nothing_else():
    rng = np.random.default_rng(0)

    def scenes():
        truth = {scene: rng.uniform(-1, 1, (2000, 3)) for scene in "AB"}
        held = {"A": truth["A"][:, :1], "B": -truth["B"][:, 1:2]}
        return {s: Sample(torch.tensor(held[s] + 5), {"state": truth[s]}) for s in "AB"}

    def quantities(scene):
        return {"blue": ("state", ("AB".index(scene),)), "hidden": ("state", (2,))}

    errors = probe(scenes(), scenes(), LatentSpec(tokens=1, width=1), quantities)
    assert errors["blue"].probe < 0.002
    figures = errors["blue"].constant, errors["hidden"].probe, errors["hidden"].constant
    assert figures == pytest.approx([0.5] * 3, abs=0.03)


def test_latent_use_against_values_worked_by_hand():
    cross = torch.tensor([[1.0, 0, 7], [-1, 0, 7], [0, 1, 7], [0, -1, 7]])
    use = latent_use({None: Sample(cross, {})}, LatentSpec(tokens=1, width=3))
    assert (use.effective_dimensions, use.entropy) == (pytest.approx(2), None)
    posterior = torch.tensor([[0.5, 0.25, 0.125, 0.125], [0.25, 0.5, 0.125, 0.125]]).log()
    use = latent_use({None: Sample(posterior, {})}, LatentSpec(tokens=1, width=4, classes=4))
    assert (use.entropy, use.classes_used) == (pytest.approx(1.75 * log(2) / log(4)), 0.5)


def test_a_blocks_entries_follow_its_colour_from_scene_to_scene():
    desk = registry.configure("benchmark", "desk")
    assert desk.quantities("C")["blue block"] == ("scene_obs", (6, 7, 8))
    assert desk.quantities("D")["blue block"] == ("scene_obs", (12, 13, 14))
    assert "blue block" not in desk.quantities(None)


def test_a_users_own_data_is_diagnosed_before_and_after_the_agent(tmp_path):
    toys.write_play(tmp_path / "play", spec=toys.SENSING)
    run = tmp_path / "run"
    train("wm", run, RecipeChoice("tiny", steps=2), DataChoice([tmp_path / "play"]), device="cpu")
    first = diagnose(run, frames=64, device="cpu")
    assert first.held_out and not first.agent and 0 < first.world_model.latent.entropy <= 1
    assert list(first.world_model.probes) == ["arm[0]", "arm[1]", "arm[2]"]
    # Two frames of uniform noise differ by a variance of 2/12 of the range.
    assert first.world_model.views["eye"].last_frame == pytest.approx(7.75, abs=0.1)
    train("agent", run, RecipeChoice(steps=2), device="cpu")
    files = sorted(run.rglob("*"))
    second = diagnose(run, frames=64, device="cpu")
    assert second.world_model == first.world_model and sorted(run.rglob("*")) == files
    assert second.agent["action_error"] > 0.3 and 0 < second.agent["retrieval_by_chance"] < 1


def test_the_quickstarts_parts_go_from_play_to_a_diagnosis(tmp_path, no_workers):
    small = [change for change in toys.KEYPOINTS if "proprioception" not in change]
    small += "collect.frames=480", "collect.validation_frames=480", "collect.episode_frames=160"
    small += (
        "wm.steps=4",
        "agent.steps=5",
        "agent.snapshot_every=3",
        "eval.chains=1",
        "eval.steps=5",
    )
    assert "There is no run" in fails_here("diagnose", cwd=tmp_path)
    result = succeeds_here("quickstart", "--workers", 1, *settings(*small), cwd=tmp_path)
    assert not any("reads" in reason for reason in result["reasons"])
    arguments = "diagnose", "--frames", 256, "--chains", 1, "--workers", 1
    found = succeeds_here(*arguments, cwd=tmp_path)
    tool = found["world_model"]["probes"]["tool"]
    assert tool["probe"] < 0.1 * tool["constant"]  # the latent holds the robot's own readings
    assert [each["step"] for each in found["snapshots"]] == [3, 5]
    assert "blue block" in cli_here(*arguments, cwd=tmp_path).stdout
