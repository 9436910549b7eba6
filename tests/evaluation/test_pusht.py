"""Push-T: the human recordings replayed through the adapter, and a run scored in it."""

import json
import os
import shutil
from contextlib import closing

import av
import numpy as np
import pyarrow.parquet
import pytest
from typer.testing import CliRunner

from dreamformer.data.collect import collect
from dreamformer.data.selection import DataChoice
from dreamformer.data.writer import new_store
from dreamformer.evaluation.environment import open_environment, suggest_simulator
from dreamformer.evaluation.evaluate import evaluate
from dreamformer.evaluation.folder import Folder
from dreamformer.evaluation.protocol import Shard, choose_chains, step_limit
from dreamformer.evaluation.report import report
from dreamformer.evaluation.rollout import rollout
from dreamformer.evaluation.runner import ChainRunner
from dreamformer.interfaces.benchmark import Chain
from dreamformer.interfaces.policy import Policy
from dreamformer.recipes import load_recipe
from dreamformer.runtime.images import resize
from dreamformer.training.settings import RecipeChoice
from dreamformer.training.stages import train
from dreamformer_cli.app import app
from dreamformer_plugins.calvin.robot import SPEC as CALVIN_SPEC
from dreamformer_plugins.pusht.config import BLOCK, IMAGE, PUSHER
from dreamformer_plugins.pusht.simulator import PushTSimulator
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import Label, Origin
from dreamformer_schemas.results import Conditions
from support import SHARED

pytest.importorskip("gym_pusht")
pytestmark = pytest.mark.usefixtures("line_world")  # for its language model
RECORDED = SHARED.parent / "robots" / "pusht" / "data" / "chunk-000" / "file-000.parquet"
needs_recordings = pytest.mark.skipif(
    not RECORDED.exists(), reason="needs LeRobot's Push-T data set in ../shared/robots/pusht"
)
RECIPE = """
extends = "tiny"
language = { name = "words" }
wm = { steps = 1 }
agent = { steps = 1 }
eval = { sim = { name = "pusht" }, episodes = 2, videos = 0 }
"""


@pytest.fixture(scope="module")
def env():
    return open_environment({"name": "pusht"})


@pytest.fixture(scope="module")
def recordings():
    table = pyarrow.parquet.read_table(RECORDED)
    numbers = table["episode_index"].to_numpy()
    names = PUSHER, BLOCK, "action", "next.reward"
    fields = {name: np.float32(table[name].to_pylist()) for name in names}
    return [{k: v[numbers == n] for k, v in fields.items()} for n in np.unique(numbers)]


def replay_error(simulator, episode):
    """How far the block ever is from the recorded one, in pixels, and the rewards."""
    simulator.reset({name: episode[name][0] for name in (PUSHER, BLOCK)})
    poses, rewards = [], []
    for action in episode["action"]:
        poses.append(simulator.observe({})[BLOCK])
        rewards.append(simulator.step(action).reward)
    gaps = np.array(poses) - episode[BLOCK]
    assert (np.array(poses)[:, 2] >= 0).all()
    return np.linalg.norm(gaps[:, :2], axis=1).max(), rewards


@needs_recordings
def test_recorded_actions_replay_to_within_a_pixel(env, recordings):
    """REPLAY_ALL=1 takes all 206 episodes, of which only the one numbered 50 strays."""
    chosen = recordings if os.environ.get("REPLAY_ALL") else recordings[::41]
    with closing(env.benchmark.simulator("A", env.renderer)) as simulator:
        errors, rewards = zip(*(replay_error(simulator, each) for each in chosen), strict=True)
    assert sum(error > 1 for error in errors) <= len(chosen) // 206
    np.testing.assert_allclose(rewards[0][:-1], chosen[0]["next.reward"][:-1].ravel(), atol=0.01)


@needs_recordings
def test_no_episode_starts_as_a_recorded_one_did(env, recordings):
    recorded = np.array([[*each[PUSHER][0], *each[BLOCK][0, :2]] for each in recordings])
    with closing(env.benchmark.simulator("A", env.renderer)) as simulator:
        for chain in env.benchmark.chains()[: len(recordings)]:
            simulator.start(chain)
            seen = simulator.observe({})
            assert np.abs(recorded - [*seen[PUSHER], *seen[BLOCK][:2]]).max(1).min() > 1


class Still(Policy):
    fields = (PUSHER,)

    def start(self, seed):
        return None

    def instruct(self, goal, carry):
        return None

    def act(self, observation, carry):
        return observation[PUSHER], None


@pytest.mark.parametrize(
    ("pose", "steps", "metrics"),
    [
        ((256, 256, np.pi / 4), 1, {"success": 1, "score": 1}),
        ((400, 100, 0), 5, {"success": 0, "score": 0}),
        # Along its stem by 6 of 120 pixels: the bar keeps 24 of its 30, and the stem fills 6.
        (
            (256 - 6 / 2**0.5, 256 + 6 / 2**0.5, np.pi / 4),
            5,
            {"success": 0, "score": (1 - 120 * 6 / 6300) / 0.95},
        ),
    ],
)
def test_success_ends_an_episode_and_the_score_is_the_coverage(
    env, monkeypatch, pose, steps, metrics
):
    monkeypatch.setattr(PushTSimulator, "start", lambda self, chain: self.reset(chain.start))
    task = env.benchmark.task
    runner = ChainRunner(env, Still, {task: task}, 5, 0)
    record, _ = runner(Chain(0, (task,), {PUSHER: (30, 30), BLOCK: pose}))
    assert (record.chain.steps, record.metrics) == ((steps,), pytest.approx(metrics))


def test_the_papers_counts_and_limit_are_not_push_ts(env):
    settings = load_recipe("paper").eval
    chosen = choose_chains(env.benchmark, settings, (), 0)
    assert (len(chosen), step_limit(env.benchmark, settings)) == (500, 300)


@pytest.mark.parametrize(
    ("first", "count", "steps", "reasons"),
    [
        (0, 500, 300, ()),
        (0, 200, 300, ("it takes 200 of the 500 episodes",)),
        (500, 500, 300, ("it takes episodes beyond the first 500",)),
        (0, 500, 360, ("an instruction gets 360 steps, not 300",)),
    ],
)
def test_only_the_first_500_episodes_are_standard(env, first, count, steps, reasons):
    conditions = Conditions.model_construct(first_chain=first, chain_count=count, step_limit=steps)
    assert env.benchmark.departures(conditions) == reasons


def test_collecting_says_to_name_data(tmp_path):
    settings = load_recipe("tiny", ["collect.simulator=pusht"]).collect
    with pytest.raises(UserError, match=r"no scripted play.*--data"):
        collect(settings, None, tmp_path / "play")
    assert not any(tmp_path.iterdir())


def train_on(folder, env, paint=lambda picture: picture):
    """A run on 40 frames of random pushes, shrunk as an import shrinks them."""
    spec, rows = env.benchmark.spec.changed(cameras={IMAGE: (32, 32)}), []
    with closing(env.benchmark.simulator("A", env.renderer)) as simulator:
        simulator.start(env.benchmark.chains()[900])
        for action in np.random.default_rng(0).uniform(99, 399, (40, 2)).astype(np.float32):
            seen = simulator.observe(env.cameras)
            rows.append(seen | {IMAGE: paint(resize(seen[IMAGE], (32, 32))), "action": action})
            simulator.step(action)
    frames = {name: np.stack([row[name] for row in rows]) for name in rows[0]}
    texts = "shove it", "slide the T home", "slide the T home"
    labels = [Label(start=13 * i, stop=13 * i + 12, text=text) for i, text in enumerate(texts)]
    origin = Origin(rendered_at={IMAGE: (96, 96)})
    with new_store(folder / "play", spec, origin, frame_rate=10) as store:
        store.add(frames, labels)
    (recipe := folder / "mine.toml").write_text(RECIPE)
    train("wm", folder / "run", RecipeChoice(str(recipe)), DataChoice([folder / "play"]))
    train("agent", folder / "run")
    return folder / "run"


@pytest.fixture(scope="module")
def trained(line_world, env, tmp_path_factory):
    return train_on(tmp_path_factory.mktemp("pusht"), env)


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "run")


def score(run, *overrides, **options):
    return evaluate(run, overrides=["eval.steps=6", *overrides], workers=1, serve=True, **options)


def test_a_run_is_scored_with_its_datas_sentence_and_filmed(run):
    command = ["eval", f"--run={run}", "--episodes=2", "--first-episode=500", "--workers=1"]
    command += ["--serve", "--set=eval.steps=6", "--set=eval.videos=2"]
    result = json.loads(CliRunner().invoke(app, [*command, "--json"]).stdout)
    assert result["metrics"].keys() == result["metric_intervals"].keys() == {"success", "score"}
    assert [(each["index"], each["steps"]) for each in result["episodes"]] == [(500, 6), (501, 6)]
    assert (list(result["sentences"].values()), result["renderer_error"]) == (
        ["slide the T home"],
        0,
    )
    for path in (next(run.rglob(video["path"])) for video in result["videos"]):
        with av.open(str(path)) as video:
            assert (video.streams.video[0].average_rate, len(list(video.decode(video=0)))) == (
                10,
                16,
            )
    printed, page = CliRunner().invoke(app, command).stdout, (run / "report.html").read_text()
    assert "episodes 500-501" in printed and page.count("<video") == 2
    for text in (printed, page.partition("<video")[0]):
        assert "Success" in text and "chain" not in text
    assert "simulator None" not in page and "simulator none" not in printed


def test_shards_gather_and_the_report_pairs_episodes(run, tmp_path):
    assert not score(run, shard=Shard(0, 2)).complete
    ours = score(run)
    floor = score(tmp_path / "floor", policy="random", simulator="pusht", episodes=2)
    assert Folder.of(tmp_path / "floor", floor).actions(0).max() > 256
    (table,) = report([tmp_path / "floor", run], tmp_path).tables
    gaps = {name: ours.metrics[name] - floor.metrics[name] for name in ours.metrics}
    assert {k: gap.value for k, gap in table.rows[1].differences.items()} == pytest.approx(gaps)


def test_a_rollout_takes_the_episodes_own_instruction(run):
    result = rollout(run, chain=3, steps=4)
    assert [(said.text, said.steps) for said in result.instructions] == [("slide the T home", 4)]
    assert result.metrics.keys() == {"success", "score"}
    with pytest.raises(UserError, match="--episode"):
        rollout(run, ["push"], scene="A")


def test_pictures_that_it_does_not_draw_are_refused(env, tmp_path):
    with pytest.raises(UserError, match="Renderer mismatch"):
        score(train_on(tmp_path, env, lambda picture: picture[::-1]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data.update(frame_rate=30), "30 steps a second, but the pusht .* has 10"),
        (lambda data: data["spec"]["vectors"].update({BLOCK: 16}), "are 16, against 3 in"),
    ],
)
def test_another_robots_data_is_refused(run, change, message):
    stage = json.loads((path := run / "agent" / "stage.json").read_text())
    change(stage["data"])
    path.write_text(json.dumps(stage))
    with pytest.raises(UserError, match=message):
        score(run)


def test_data_that_names_no_simulator_is_told_which_fits_or_why_none_does(run):
    with pytest.raises(UserError, match=r"names no simulator.*: --sim pusht has its fields"):
        score(run, "sim={}")
    narrow = CALVIN_SPEC.changed(vectors={"robot_obs": 7, "scene_obs": 7})
    assert "are 7 and 7, against 15 and 24" in suggest_simulator(narrow)
