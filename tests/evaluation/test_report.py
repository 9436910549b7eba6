"""Runs side by side, from evaluations whose scores are chosen here."""

import json
import re
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest
from typer.testing import CliRunner

from dreamformer.evaluation.folder import Folder, results_of
from dreamformer.evaluation.report import charts, report
from dreamformer.evaluation.scores import mean_interval, summarise
from dreamformer.run import PROGRESS
from dreamformer.runtime.files import digest, write_json
from dreamformer.runtime.images import write_video
from dreamformer_cli.report import app
from dreamformer_schemas.base import UserError
from dreamformer_schemas.results import ChainRecord, ChainResult, EvalSetup, Video
from dreamformer_schemas.run import TrainingState
from support import ROOT, SHARED, needs_reference

ORIGINAL = ROOT / "tests" / "fixtures" / "run_v1"
((_, RESULT),) = results_of(ORIGINAL)
TASKS = tuple("abcde")
MARKUP = "<img src=x onerror=\"document.title='run'\">[red]&amp;"


def run(path, scores, seed=0, discount=0.995, text="go", **conditions):
    """A copy of a real run, with other settings, other weights and these scores."""
    shutil.copytree(ORIGINAL, path, ignore=shutil.ignore_patterns("eval"))
    recipe = (path / "recipe.toml").read_text().replace("\nseed = 0", f"\nseed = {seed}")
    (path / "recipe.toml").write_text(recipe.replace("discount = 0.995", f"{discount = }"))
    (path / "agent" / "model.safetensors").write_text(f"{seed} {discount}")
    return evaluated(path, scores, text, **conditions)


def evaluated(path, scores, text="go", **conditions):
    fields = {name: getattr(RESULT, name) for name in EvalSetup.model_fields}
    weights = digest(path / "agent" / "model.safetensors")
    fields |= {"chain_count": len(scores), "weights": weights, "split": "d-d"}
    setup = EvalSetup(**fields | conditions)
    chains = [
        ChainResult(index=setup.first_chain + i, tasks=TASKS, score=n, steps=[1] * min(n + 1, 5))
        for i, n in enumerate(scores)
    ]
    result = summarise(setup, [ChainRecord(chain=chain, reasons=()) for chain in chains])
    folder = Folder.of(path, setup)
    folder.begin(setup)
    write_video(folder.path / "a.mp4", [np.zeros((16, 16, 3), "uint8")] * 2)
    video = Video(path="a.mp4", chain=0, task="a", text=text, success=True)
    folder.finish(result.model_copy(update={"videos": (video,)}))
    return path


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(charts, "draw", lambda *_: "")  # slow, and tested with the training


def test_seeds_share_a_row_and_other_rows_are_set_against_it_chain_by_chain(tmp_path):
    first, second = run(tmp_path / "a0", [0, 1, 2, 5]), run(tmp_path / "a1", [2, 3, 2, 5], seed=1)
    other = run(tmp_path / "b", [2, 3, 3, 5], discount=0.5)
    copy = shutil.copytree(first, tmp_path / "copy")
    (table,) = report([first, other, second, copy, first]).tables
    seeds, alone = table.rows
    assert (seeds.name, alone.name, seeds.difference) == ("a0, a1", "b", None)
    assert (seeds.avg_seq_len.value, seeds.avg_seq_len.spread) == pytest.approx((2.5, 0.5**0.5))
    assert seeds.avg_seq_len.interval == mean_interval([1, 2, 2, 5], 5)
    assert [rate.value for rate in seeds.chain_sr.values()] == [7 / 8, 6 / 8, 3 / 8, 2 / 8, 2 / 8]
    assert dict(seeds.task_info["b"]) == {"success": 6, "total": 7}
    assert (alone.difference.value, alone.avg_seq_len.spread) == (0.75, None)


def test_pairing_finds_a_difference_that_the_two_intervals_hide(tmp_path):
    scores = [0, 4] * 100
    better = [score + (chain % 3 == 0) for chain, score in enumerate(scores)]
    runs = run(tmp_path / "a", scores), run(tmp_path / "b", better, discount=0.5)
    first, second = report(runs).tables[0].rows
    assert second.avg_seq_len.interval[0] < first.avg_seq_len.interval[1]
    assert second.difference.interval == pytest.approx((0.21, 0.44), abs=0.01)


@pytest.mark.parametrize(
    "change",
    [
        {"simulator": "calvin"},
        {"simulator_version": "other"},
        {"split": "abc-d"},
        {"first_chain": 500},
        {"chain_count": 9},
        {"step_limit": 99},
        {"sentences": {"a": "other words"}},
    ],
    ids=str,
)
def test_other_tests_are_never_pooled(tmp_path, change):
    tables = report([run(tmp_path / "a", [1, 2]), run(tmp_path / "b", [3, 4], 1, **change)]).tables
    assert [[row.avg_seq_len.value for row in table.rows] for table in tables] == [[1.5], [3.5]]


def test_a_runs_own_evaluations_are_told_apart(tmp_path):
    path = evaluated(run(tmp_path / "a", [1, 2]), [0, 0], weights="earlier", training_step=1)
    result = report([path])
    assert [row.name for row in result.tables[0].rows] == ["a (step 2)", "a (step 1)"]
    assert result.page == str(path / "report.html")


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("agent/stage.json", '"language_model": "', '"language_model": "other'),
        ("agent/stage.json", '"world_model": "', '"world_model": "older'),
        ("recipe.toml", "episode_frames = 80", "episode_frames = 40"),
    ],
)
def test_runs_that_were_made_from_other_things_are_not_seeds(tmp_path, file, old, new):
    first, second = run(tmp_path / "a", [1]), run(tmp_path / "b", [4], seed=1)
    (second / file).write_text((second / file).read_text().replace(old, new))
    assert [row.name for row in report([first, second]).tables[0].rows] == ["a", "b"]


def test_an_unfinished_run_and_a_second_scoring_are_not_seeds(tmp_path):
    first = evaluated(run(tmp_path / "a", [1]), [3], device="cuda")
    unfinished = run(tmp_path / "b", [0], seed=1, training_step=1)
    rows = report([first, unfinished]).tables[0].rows
    assert {row.name: row.avg_seq_len.value for row in rows} == {
        "a (on cpu)": 1,
        "a (on cuda)": 3,
        "b (step 1)": 0,
    }


def test_published_rows_stand_only_beside_the_real_simulators_scores_of_their_split(tmp_path):
    desk = run(tmp_path / "desk", [1])
    (copied := tmp_path / "results.json").write_bytes(next(desk.rglob("results.json")).read_bytes())
    result = report([desk, next(desk.rglob("results.json")), copied])
    assert [table.published for table in result.tables] == [(), ()]
    assert "LUMOS" not in (tmp_path / "report.html").read_text()
    real = run(tmp_path / "real", [1], simulator="calvin", split="abc-d")
    published = {score.method: score.avg_seq_len for score in report([real]).tables[0].published}
    assert (published["DreamFormer"], published["HULC"], len(published)) == (1.3, 0.67, 7)
    assert "published, Table II" in (real / "report.html").read_text()


@needs_reference
def test_a_file_from_calvins_evaluator():
    (table,) = report(
        [SHARED / "real" / "results.json"], split="task_D_D", simulator="calvin"
    ).tables
    (row,) = table.rows
    assert (table.chains, row.avg_seq_len.value, row.chain_sr["5"].value) == (1000, 4.75, 0.881)
    assert row.reasons == ()
    assert {score.source for score in table.published} == {"Table I", "Table III"}
    assert all(abs(sum(s.percentages) / 100 - s.avg_seq_len) < 0.011 for s in table.published)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("{", "not a results.json"),
        ("[1]", "not a results.json"),
        ("{}", "no results"),
        ('{"1": {"avg_seq_len": 1}}', "chain_sr"),
        ('{"1": {"avg_seq_len": 1, "chain_sr": {"1": 1}, "task_info": {}}}', "the same chains"),
    ],
)
def test_other_files_are_refused(tmp_path, content, message):
    (tmp_path / "file").write_text(content)
    with pytest.raises(UserError, match=message):
        report(["file"])


FOUR_CHAINS = {
    "avg_seq_len": 2.0,
    "chain_sr": {"1": 0.75, "2": 0.5, "3": 0.25, "4": 0.25, "5": 0.25},
    "task_info": {"a": {"success": 5, "total": 6}, "b": {"success": 3, "total": 5}},
}
NEVER_TRIED = {"task_info": FOUR_CHAINS["task_info"] | {"c": {"success": 0, "total": 0}}}


@pytest.mark.parametrize(
    "content",
    [
        {"7": FOUR_CHAINS},
        {"7": FOUR_CHAINS | {"chains_run": 4}},
        {"7": FOUR_CHAINS | NEVER_TRIED, "checkpoint": "last.ckpt"},
        FOUR_CHAINS,
    ],
)
def test_forks_files_are_read_and_a_few_chains_are_not_standard(tmp_path, content):
    (tmp_path / "file").write_text(json.dumps(content))
    (table,) = report(["file"], split="abc-d").tables
    (row,) = table.rows
    assert (table.simulator, table.chains, row.avg_seq_len.value) == ("calvin", 4, 2)
    assert "Not standard: it takes 4 of the 1000 chains." in (tmp_path / "report.html").read_text()


def test_a_result_is_written_as_the_released_version_wrote_it(tmp_path):
    ((original, _),) = results_of(ORIGINAL)
    Folder(tmp_path).finish(RESULT)
    assert (tmp_path / "results.json").read_text() == (original / "results.json").read_text()
    ours, theirs = (json.loads((f / "evaluation.json").read_text()) for f in (tmp_path, original))
    assert ours.keys() == theirs.keys()


def test_only_a_report_is_replaced(tmp_path):
    runs = run(tmp_path / "a", [1]), run(tmp_path / "b", [2], seed=1)
    assert report(runs) == report(runs)
    (tmp_path / "report.html").write_text("my thesis")
    (tmp_path / "eval").mkdir()
    for sources in (runs, [tmp_path]):
        with pytest.raises(UserError, match="is not a report"):
            report(sources)
    assert (tmp_path / "report.html").read_text() == "my thesis"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def marked(tmp_path):
    return run(tmp_path / MARKUP, [1], text=MARKUP), run(tmp_path / "b", [2], discount=0.5)


def test_the_command_prints_names_as_they_are(marked):
    done = CliRunner().invoke(app, [*map(str, marked), "--json"])
    assert json.loads(done.stdout)["tables"][0]["rows"][0]["name"] == MARKUP
    assert re.search(
        r"b +100\.0 +100\.0 .* 2\.00 +\+1\.00",
        CliRunner().invoke(app, list(map(str, marked))).stdout,
    )


@pytest.mark.parametrize("browser", [None, "chromium"])
def test_markup_in_a_name_and_in_a_sentence_stays_text(marked, tmp_path, browser):
    report(marked)
    html = (tmp_path / "report.html").read_text()
    if browser:
        if not shutil.which(browser):
            pytest.skip("needs chromium")
        options = "--headless", "--no-sandbox", f"--user-data-dir={tmp_path}", "--dump-dom"
        command = [browser, *options, (tmp_path / "report.html").as_uri()]
        html = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    page = Page(html)
    assert "img" not in page.tags and page.tags.count("video") == 2
    assert f"“{MARKUP}”" in page.text and "2 results side by side · DreamFormer" in page.text


def test_the_settings_that_differ_are_shown_and_no_others(tmp_path):
    runs = run(tmp_path / "a", [1]), run(tmp_path / "b", [2], discount=0.5)
    assert report(runs).settings == {"agent.discount": {"a": 0.995, "b": 0.5}}
    page = Page((tmp_path / "report.html").read_text())
    assert "agent.discount0.9950.5" in page.text and "None" not in page.text
    assert re.search(r"agent.discount +0.995 +0.5", CliRunner().invoke(app, ["a", "b"]).stdout)
    assert report(runs[:1]).settings == {}


def test_other_parts_are_named_without_the_settings_that_only_one_has():
    found = report([ORIGINAL, ORIGINAL.with_name("keypoints_v1")]).settings
    assert found["tokenizer.name"] == {"run_v1": "categorical-vae", "keypoints_v1": "keypoints"}
    assert "tokenizer.points" not in found and "tokenizer.categories" not in found


def test_a_run_that_the_clock_cut_short_is_named_and_is_no_seed(tmp_path):
    runs = [run(tmp_path / name, [seed], seed=seed) for seed, name in enumerate("abc")]
    state = TrainingState(step=RESULT.training_step, cut_short=True)
    write_json(runs[2] / "agent" / PROGRESS, state)
    names = [row.name for row in report(runs).tables[0].rows]
    assert names == ["a, b", "c (agent cut short by the clock)"]
