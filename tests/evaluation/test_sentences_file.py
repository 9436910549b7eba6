"""`eval --sentences`."""

import json

import pytest

from dreamformer.evaluation.evaluate import evaluate
from dreamformer.evaluation.protocol import Shard
from dreamformer.evaluation.report import report
from dreamformer.evaluation.sentences import read_sentences, sentence_at
from dreamformer_schemas.base import UserError

TASKS = ("left", "right", "up")


def score(path, sentences, *overrides, **options):
    if sentences:
        (file := path / "words.json").write_text(json.dumps(sentences))
    return evaluate(
        path,
        simulator="line",
        policy="cheat",
        sentences=file if sentences else None,
        overrides=["eval.steps=6", *overrides],
        workers=1,
        **options,
    )


def test_the_policy_is_told_what_the_videos_show_and_shards_agree(line_world, tmp_path):
    words = {"left": ["go left", "to port"]}  # it knows only the first
    assert not score(tmp_path, words, shard=Shard(1, 2)).complete
    result = score(tmp_path, words, "eval.videos=3")
    for chain in result.chains:
        told = [sentence_at(result.sentences[t], chain.index, i) for i, t in enumerate(chain.tasks)]
        assert chain.score == [*(text in ("go left", "go right") for text in told), 0].index(0)
    shown = {(video.text, video.success) for video in result.videos if video.task == "left"}
    assert shown == {("go left", True), ("to port", False)}
    assert result.reasons[0] == "--sentences gives the words for 1 of its 3 tasks"


def test_each_wording_is_its_own_test_even_if_it_is_the_official_one(line_world, tmp_path):
    files = (None, {"left": "go left"}, {"left": ["go left"]}, {"left": "to port"})
    results = [score(tmp_path, words, chains=1) for words in files]
    assert [result.avg_seq_len for result in results] == [3, 3, 3, 0]
    assert ["--sentences" in str(result.reasons) for result in results] == [False, *[True] * 3]
    assert len({table.title for table in report([tmp_path]).tables}) == 3


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_read_however_it_was_saved(tmp_path, encoding):
    text = '{"up": [" à  gauche", "b"],\r\n"left": ["c"]}'
    (path := tmp_path / "words.json").write_text(text, encoding)
    assert read_sentences(path, TASKS) == {"left": "c", "up": ("à gauche", "b")}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"lefft": "a"}', "'left'"),
        ('{"left": "a", "left": "b"}', "left is there 2 times"),
        ('{"left": []}', "left has a blank"),
        ('{"left": ["a", " "]}', "left has a blank"),
        (json.dumps({"left": "a\0"}), "not text"),
        ('{"left": 3}', "not a sentence"),
        (json.dumps({"left": "a" * 501}), "501 characters"),
        ('["a"]', "names no task"),
        ("{}", "names no task"),
        ("left: a", "line 1"),
        (" " * 1_000_001, "1 MB"),
    ],
    ids=lambda value: value[:20],
)
def test_a_wrong_file_is_refused(tmp_path, text, message):
    (path := tmp_path / "words.json").write_text(text)
    with pytest.raises(UserError, match=message):
        read_sentences(path, TASKS)
