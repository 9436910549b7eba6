import numpy as np
import pytest

from dreamformer.data.collect import collect
from dreamformer.data.sources import open_data
from dreamformer.data.writer import new_store
from dreamformer.evaluation.environment import Environment
from dreamformer.evaluation.renderer_check import rendering_error
from dreamformer.registry import build, configure
from dreamformer.run.reference import keep_reference
from dreamformer.runtime.arrays import read_arrays
from dreamformer.runtime.images import resize
from dreamformer_schemas.data import DataSpec, Origin
from dreamformer_schemas.recipe import CollectSettings
from dreamformer_schemas.results import ReferenceHeader

SMALL = (10, 14)


def shrunk_play(path, benchmark, scenes, vectors):
    """Rendered in B at the native size, then resized; its episodes claim to be in `scenes`."""
    spec = DataSpec(cameras={"eye": SMALL}, vectors=vectors, action_size=2)
    with new_store(path, spec, Origin()) as store:
        for seed, scene in enumerate(scenes):
            simulator = benchmark.simulator("B", "plain")
            frames = benchmark.play(simulator, "B", 20, benchmark.spec.cameras, seed).frames
            fields = {name: frames[name] for name in (*vectors, "action")}
            fields["eye"] = np.stack([resize(frame, SMALL) for frame in frames["eye"]])
            store.add(fields, [], subset="training", scene=scene)
    return open_data([path])


@pytest.fixture
def env(line_world):
    benchmark = line_world.LineWorld()
    return Environment("line", benchmark, "plain", benchmark.spec.cameras)


@pytest.mark.parametrize(("scene", "matches"), [("B", True), (None, True), ("A", False)])
def test_frames_are_rendered_again_as_they_first_were(env, tmp_path, scene, matches):
    data = shrunk_play(tmp_path / "play", env.benchmark, [scene], env.benchmark.spec.vectors)
    keep_reference(data, data.index.episodes, tmp_path / "kept")
    assert (rendering_error(env, tmp_path / "kept") == 0) == matches


def test_frames_come_from_across_the_given_episodes_only(env, tmp_path):
    data = shrunk_play(tmp_path / "play", env.benchmark, "ADC", {"hand": 1})
    keep_reference(data, data.index.episodes[::2], tmp_path / "kept")
    assert "".join(read_arrays(tmp_path / "kept", ReferenceHeader)[1].scenes) == "AAAACCCC"
    assert rendering_error(env, tmp_path / "kept") is None  # it lacks `secret`


def test_data_with_no_states_keeps_no_frames(env, tmp_path):
    data = shrunk_play(tmp_path / "play", env.benchmark, "B", {})
    keep_reference(data, data.index.episodes, tmp_path / "kept")
    assert read_arrays(tmp_path / "kept", ReferenceHeader)[0] == {}


def test_desk_play_passes_on_the_desk(tmp_path):
    cameras = {"rgb_static": (64, 64), "rgb_gripper": (32, 32)}
    settings = CollectSettings(
        simulator="desk", frames=160, validation_frames=0, episode_frames=80, cameras=cameras
    )
    data = collect(settings, "AC", tmp_path / "play", workers=1)
    keep_reference(data, data.index.episodes, tmp_path / "kept")
    desk = build(configure("benchmark", "desk"))
    assert rendering_error(Environment("desk", desk, "tiny", cameras), tmp_path / "kept") < 1
