from itertools import accumulate, pairwise

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import toys
from dreamformer.data import latents
from dreamformer.data.latents import CODE, LatentCache
from dreamformer.data.selection import DataChoice, choose_data
from dreamformer.data.windows import Spans
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import DataIndex, Episode, Label, Origin


@st.composite
def indexes(draw):
    edges = [0, *accumulate(draw(st.lists(st.integers(1, 12), min_size=1, max_size=5)))]
    subsets = st.sampled_from(["training", "training", "validation"])
    episodes = [Episode(start=a, stop=b, subset=draw(subsets)) for a, b in pairwise(edges)]
    labels = []
    for episode in draw(st.lists(st.sampled_from(episodes), max_size=4)):
        start = draw(st.integers(episode.start, episode.stop - 1))
        stop = draw(st.integers(start + 1, episode.stop))
        labels.append(Label(start=start, stop=stop, text=f"{start} to {stop}"))
    return DataIndex(spec=toys.SPEC, origin=Origin(), episodes=episodes, labels=labels)


@given(indexes(), st.integers(1, 5), st.integers(0, 3), st.booleans(), st.integers(0, 3))
def test_windows_are_exactly_those_that_lie_in_one_episode(index, length, context, labelled, trim):
    def stop_of(span):
        return min(span.stop, max(span.stop - trim * labelled, span.start + 2))

    labels, _ = Spans.of_labels(index, "training", trim)
    spans = labels if labelled else Spans.of_episodes(index, "training")
    allowed = [
        start
        for span in (index.labels if labelled else index.episodes)
        for start in range(span.start, stop_of(span) - length + 1)
        for episode in index.episodes
        if episode.subset == "training" and episode.start + context <= start < episode.stop
    ]
    assert spans.count(length, context) == len(allowed)
    if allowed:
        owners, starts = spans.draw(np.random.default_rng(0), 2000, length, context)
        assert set(starts.tolist()) == set(allowed)
        assert (spans.starts[owners] <= starts).all()
        assert (starts + length <= spans.stops[owners]).all()


def test_a_split_keeps_its_scenes_with_their_frames_and_labels(tmp_path):
    whole = toys.write_play(tmp_path / "play", scenes="ADBC")
    data, record = choose_data(tmp_path, DataChoice([tmp_path / "play"], "abc-d"), None)
    assert [episode.scene for episode in data.index.episodes] == ["A", "B", "C", None]
    assert (record.scenes, record.training_frames, record.paths) == ("ABC", 120, ("play",))
    assert record.fingerprint != whole.fingerprint()
    label = next(label for label in data.index.labels if label.text == "do thing 13 in B")
    assert (label.start, label.stop) == (53, 65)
    assert not any("in D" in label.text for label in data.index.labels)
    assert np.array_equal(data.read(53, 65, ["eye"])["eye"], whole.read(93, 105, ["eye"])["eye"])


@pytest.mark.parametrize(
    ("scenes", "split", "stated", "message"),
    [
        ("D", "abc-d", None, "lacks ABC. --split d-d fits it"),
        ([None], "d-d", None, "--assume-scenes"),
        ([None], "d-d", "abcd", "cannot be told apart"),
        ([None], None, "E", "letters from ABCD"),
    ],
)
def test_a_split_that_the_data_cannot_back_is_refused(tmp_path, scenes, split, stated, message):
    toys.write_play(tmp_path / "play", scenes=scenes)
    with pytest.raises(UserError, match=message):
        choose_data(tmp_path, DataChoice([tmp_path / "play"], split, stated_scenes=stated), None)


def test_unknown_scenes_stay_unknown_until_they_are_stated(tmp_path):
    toys.write_play(tmp_path / "play", scenes=["A", None])
    paths = [tmp_path / "play"]
    assert choose_data(tmp_path, DataChoice(paths), None)[1].scenes is None
    stated = choose_data(tmp_path, DataChoice(paths, stated_scenes="c,b"), None)[1]
    assert stated.scenes == choose_data(tmp_path, DataChoice(), stated)[1].scenes == "ABC"


def test_latents_are_encoded_once_for_each_set_of_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(latents, "PIECE", 16)
    data, recipe, calls = toys.write_play(tmp_path / "play"), toys.tiny(), []
    tokenizer = toys.world_model(recipe).tokenizer
    frames = data.read(45, 75, ["eye", "action"])
    expected = tokenizer.encode({"eye": torch.from_numpy(frames["eye"])[None]})[0]
    tokenizer.posterior.register_forward_hook(lambda *_: calls.append(1))

    def filled(weights):
        calls.clear()
        cache = LatentCache(data, recipe.tokenizer, weights, tmp_path / "cache")
        cache.fill(tokenizer, toys.CPU)
        cached = cache.read(45, 75, [CODE, "action", "eye"])
        np.testing.assert_allclose(cached.pop(CODE), expected, atol=2e-3)
        np.testing.assert_equal(cached, frames)
        assert list(cache.folder.iterdir()) == [cache.path]
        return cache.path, len(calls)

    assert [filled(weights)[1] for weights in ("a", "a", "b")] == [9, 0, 9]
    path = filled("b")[0]
    path.write_bytes(path.read_bytes()[:-1])
    assert filled("b")[1] == 9
