"""Nothing is overwritten or mixed silently, and a mistake is named before work starts."""

import json
import shutil

import numpy as np
import pytest
import safetensors.torch

import toys
from dreamformer.data.selection import DataChoice
from dreamformer.evaluation.protocol import training_data
from dreamformer.interfaces.policy import Goal
from dreamformer.loading import load_policy
from dreamformer.run import Run
from dreamformer.runtime.files import digest
from dreamformer.runtime.pretrained import locate
from dreamformer.training import stages
from dreamformer.training.settings import RecipeChoice, choose_recipe
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import DataSpec
from support import fails, fails_here, succeeds_here
from trainers import outcome, settings, train_here


def contents(folder):
    return {path: digest(path) for path in folder.rglob("[!.]*") if path.is_file()}


def first_action(run, **options):
    policy = load_policy(Run.open(run), device="cpu", **options)
    carry = policy.instruct(Goal("open the drawer"), policy.start(0))
    return policy.act({"eye": np.zeros((20, 28, 3), np.uint8)}, carry)[0].tolist()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            ["wm", "--set", "wm.learning_rate=0.5"],
            "wm.learning_rate is 0.001 in the run and 0.5 now",
        ),
        (["wm", "--seed", 3], "wm.seed is 0 in the run and 3 now"),
        (["agent", "--recipe", "paper"], "sequence_model.width is 32 in the run and 768 now"),
        (
            ["agent", "--set", "reward.compares=h"],
            'reward.compares is "both" in the run and "h" now',
        ),
        (["wm", "--split", "ABC_D"], 'scenes is "ABCD" in the run and "ABC" now'),
    ],
)
def test_other_settings_on_a_trained_run_are_named(run, arguments, message):
    before = contents(run)
    assert message in fails_here("train", *arguments, "--run", run)
    assert contents(run) == before


def test_other_data_is_refused_but_a_copy_is_the_same_data(run, play, tmp_path):
    toys.write_play(tmp_path / "other", scenes="ABCD", seed=1)
    message = fails_here("train", "wm", "--run", run, "--data", tmp_path / "other")
    assert "trained on other data" in message and "fingerprint" in message
    copy = shutil.copytree(play, tmp_path / "scratch")
    assert succeeds_here("train", "wm", "--run", run, "--data", copy, "--steps", 11)["step"] == 11
    shutil.rmtree(copy)
    assert "Name a copy with --data" in fails_here("train", "wm", "--run", run)


def test_an_agent_refuses_data_with_other_cameras(run, tmp_path):
    shutil.rmtree(run / "agent")
    spec = DataSpec(cameras={"wrist": (20, 28)}, action_size=4, binary_actions=(3,))
    toys.write_play(tmp_path / "other", spec=spec)
    message = fails_here("train", "agent", "--run", run, "--data", tmp_path / "other")
    assert "spec.cameras.wrist" in message and "Leave out --data" in message


def test_an_agent_keeps_its_world_model_and_rebuilds_a_stale_cache(run, tmp_path):
    assert digest(run / "agent/world_model.safetensors") == digest(run / "wm/model.safetensors")
    action, untouched = first_action(run), shutil.copytree(run, tmp_path / "untouched")
    train_here("wm", run, "--steps", 15)
    assert first_action(run) == action
    (cache,) = (run / "agent" / "latents").iterdir()
    cache.rename(cache.with_stem("of other weights"))
    output = train_here("agent", run, "--steps", 12)
    assert "keeps the one that it began in" in output and "stale" in output
    train_here("agent", untouched, "--steps", 12)
    assert outcome(run, "agent") == outcome(untouched, "agent")


def test_a_language_model_may_move_but_not_change(run, tmp_path):
    copy = shutil.copytree(locate(Run.open(run).recipe.language.model), tmp_path / "my model")
    moved = f"language.model={copy}"
    assert first_action(run, overrides=[moved]) == first_action(run)
    weights = safetensors.torch.load_file(copy / "model.safetensors")
    weights["embeddings.word_embeddings.weight"][5, 5] += 1
    safetensors.torch.save_file(weights, copy / "model.safetensors")
    with pytest.raises(UserError, match="has changed"):
        first_action(run, overrides=[moved])
    assert "has changed" in fails_here(
        "train", "agent", "--run", run, "--steps", 12, "--set", moved
    )


def test_with_no_network_and_no_cache_the_message_says_what_to_download(run, tmp_path):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
    message = fails("train", "agent", "--run", run, "--steps", 12, env=offline)
    assert "paraphrase-MiniLM-L3-v2" in message and "language.model=DIR" in message


def test_an_agent_needs_a_finished_world_model(run, tmp_path):
    assert "dreamformer train wm" in fails_here("train", "agent", "--run", tmp_path / "absent")
    assert not (tmp_path / "absent").exists()
    shutil.rmtree(run / "agent")
    recipe = run / "recipe.toml"
    recipe.write_text(recipe.read_text().replace("\nsteps = 10\n", "\nsteps = 99\n", 1))
    assert "has not finished" in fails_here("train", "agent", "--run", run)


def test_a_world_model_needs_no_labels_but_an_agent_does(tmp_path):
    toys.write_play(tmp_path / "play", labelled=False)
    train_here(
        "wm", tmp_path / "run", "--recipe", "tiny", "--data", tmp_path / "play", "--steps", 1
    )
    assert "no labels" in fails_here("train", "agent", "--run", tmp_path / "run")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "must name its recipe"),
        (["--recipe", "tinny"], "Did you mean 'tiny'?"),
        (["--recipe", "tiny", "--device", "tpu"], "Use auto, cpu, cuda"),
        (["--recipe", "tiny", *settings("wm.sequence_length=41")], "wm.sequence_length = 41"),
        (["--recipe", "tiny", *settings("wm.accumulate=3")], "a multiple of 3"),
        (["--recipe", "tiny", *settings("agent.horizon=9")], "beyond the 12 frames"),
        (["--recipe", "tiny", *settings("sequence_model.width=65536")], "GB to train"),
    ],
)
def test_a_bad_new_run_is_refused_and_leaves_no_run(play, tmp_path, arguments, message):
    assert message in fails_here("train", "wm", "--run", tmp_path, "--data", play, *arguments)
    assert not contents(tmp_path)


@pytest.mark.parametrize(
    "change",
    ["agent.horizon=9", "wm.accumulate=3", "sequence_model.width=65536", "wm.sequence_length=161"],
)
def test_a_bad_setting_is_refused_before_any_play_is_collected(tmp_path, change):
    with pytest.raises(UserError):
        stages.train("wm", tmp_path, RecipeChoice("tiny", [change]), device="cpu")
    assert not contents(tmp_path)


def test_a_named_recipe_is_the_one_that_a_new_stage_trains_under(run, tmp_path):
    def chosen(stage, recipe, *overrides, **more):
        choice = RecipeChoice(recipe and str(recipe), overrides, **more)
        return choose_recipe(run, stage, choice, has_data=False)

    other = tmp_path / "other.toml"
    other.write_text('extends = "tiny"\nreward.compares = "h"')
    assert chosen("agent", "tiny").recipe == chosen("wm", other).recipe == Run.open(run).recipe
    shutil.rmtree(run / "agent")
    assert chosen("agent", None).recipe.agent.snapshot_every == 5
    assert chosen("agent", "tiny").recipe.agent.snapshot_every == 50_000
    stages.train("agent", run, RecipeChoice(str(other), steps=1, seed=3), device="cpu")
    with pytest.raises(UserError, match=r'reward\.compares is "h" in the run and "both" now'):
        chosen("agent", "tiny")
    other.write_text(other.read_text() + "\nagent.steps = 20")
    agent = chosen("agent", other).recipe.agent
    assert (agent.steps, agent.seed) == (20, 3)


def test_an_agent_answers_for_its_world_model_once_that_stage_is_deleted(run):
    shutil.rmtree(run / "agent")
    stages.train("agent", run, RecipeChoice(steps=1), DataChoice(split="abc-d"), device="cpu")
    shutil.rmtree(run / "wm")
    assert stages.train("agent", run, RecipeChoice(steps=2), device="cpu").step == 2
    scenes = {stage: data.scenes for stage, data in training_data(Run.open(run)).items()}
    assert scenes == {"wm": "ABCD", "agent": "ABC"}
    with pytest.raises(UserError, match=r"sequence_model\.heads is 2 in the run and 4 now"):
        stages.train("wm", run, RecipeChoice(overrides=["sequence_model.heads=4"]))


def test_a_folder_with_files_of_the_users_own_is_not_written_over(play, tmp_path):
    (tmp_path / "recipe.toml").write_text('extends = "tiny"')
    arguments = "--run", tmp_path, "--data", play, "--recipe", tmp_path / "recipe.toml"
    assert "already holds recipe.toml" in fails_here("train", "wm", *arguments)
    (tmp_path / "recipe.toml").rename(tmp_path / "run.json")
    with pytest.raises(UserError, match=r"already holds run\.json"):
        stages.train("wm", tmp_path, RecipeChoice("tiny"))


def test_a_run_of_a_newer_format_is_refused_by_name(run):
    manifest = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps(manifest | {"version": 3, "new": 1}))
    assert "run.json has format version 3" in fails("train", "wm", "--run", run)
