"""Data sets that LeRobot and its users wrote, against a reading that shares no code with ours."""

import io
import json

import av
import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

from dreamformer.data.describing import describe
from dreamformer.data.importing import import_data
from dreamformer.data.sources import open_format
from support import SHARED

ROBOTS = SHARED.parent / "robots"
pytestmark = pytest.mark.skipif(not ROBOTS.is_dir(), reason="needs the sets in ../shared/robots")

KINDS = {  # the first letter of each dimension's
    "pusht": "aa",
    "pusht-v2.1-image": "aa",
    "pusht-v2.1-video": "aa",
    "pusht-v3.0-image": "aa",
    "pusht-v3.0-video": "aa",
    "cr5-real-v2.1": "iiiiiis",
    "gr00t-sim-v2.0": "a" * 29 + "s" * 5 + "a" * 10,
}


def plain_rows(root):
    for path in sorted(root.glob("data/*/*.parquet")):
        yield from pq.read_table(path).to_pylist()


def plain_sentences(root):
    if (root / "meta/tasks.jsonl").exists():
        rows = map(json.loads, (root / "meta/tasks.jsonl").read_text().splitlines())
        return {row["task_index"]: row["task"] for row in rows}
    rows = pq.read_table(root / "meta/tasks.parquet").to_pylist()
    return {row["task_index"]: row["__index_level_0__"] for row in rows}


def plain_pictures(root, camera):
    """Every video in the order of its name, from end to end."""
    for path in sorted(path for path in root.rglob("*.mp4") if camera in path.parts):
        with av.open(str(path)) as video:
            yield from (frame.to_ndarray(format="rgb24") for frame in video.decode(video=0))


def compare(root, store):
    (camera,) = store.index.spec.cameras
    size, vectors = store.index.spec.cameras[camera], [*store.index.spec.vectors, "action"]
    sentences, pictures, rows = (
        plain_sentences(root),
        plain_pictures(root, camera),
        plain_rows(root),
    )
    for number, episode in enumerate(store.index.episodes):
        label = store.index.labels[number]
        assert (label.start, label.stop) == (episode.start, episode.stop)
        ours = store.read(episode.start, episode.stop, [camera, *vectors])
        for t in range(episode.stop - episode.start):
            row = next(rows)
            assert (row["episode_index"], sentences[row["task_index"]]) == (number, label.text)
            assert all((ours[name][t] == np.float32(row[name])).all() for name in vectors)
            embedded = row.get(camera)
            image = Image.open(io.BytesIO(embedded["bytes"])) if embedded else None
            image = image or Image.fromarray(next(pictures))
            expected = image.resize(size[::-1], Image.Resampling.BILINEAR)
            assert np.array_equal(ours[camera][t], expected)
    assert next(rows, None) is None and next(pictures, None) is None


@pytest.mark.parametrize("name", KINDS)
def test_it_imports_with_the_right_frames_sentences_and_actions(name, tmp_path, in_process):
    store = import_data(ROBOTS / name, tmp_path, longest_side=96)
    compare(ROBOTS / name, store)
    spec = store.index.spec
    assert "".join(each.kind[0] for each in spec.actions) == KINDS[name]
    assert spec.sensors == ("observation.state",)
    assert spec.reward == ("next.reward" if name in ("pusht", "gr00t-sim-v2.0") else None)
    if KINDS[name] == "aa":
        assert [each.follows for each in spec.actions] == [("observation.state", n) for n in (0, 1)]


@pytest.mark.parametrize("name", ["pusht-v2.1-video", "cr5-real-v2.1", "gr00t-sim-v2.0"])
def test_the_kinds_show_without_the_names(name):
    source = open_format(ROBOTS / name)
    spec = source.index.spec
    nameless = spec.changed(actions=[each.model_copy(update={"name": ""}) for each in spec.actions])
    described = describe(source, nameless).settled()
    assert "".join(each.kind[0] for each in described.actions) == KINDS[name]
