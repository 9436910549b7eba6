"""What a stage shows while it trains, and what a report makes of it."""

import re
import shutil
import signal
from types import SimpleNamespace

import pytest

import toys
from dreamformer import registry
from dreamformer.data.selection import DataChoice
from dreamformer.evaluation.report import charts, report
from dreamformer.evaluation.report.curves import Chart, Curve, by_phase, charts_of
from dreamformer.run import Run, step_file
from dreamformer.runtime import clock
from dreamformer.runtime.signals import Stopped
from dreamformer.training import previews
from dreamformer.training.preview_files import previews_of
from dreamformer.training.settings import RecipeChoice
from dreamformer.training.stages import train
from dreamformer_plugins.world_model.learning import WorldModelLearning
from dreamformer_schemas.base import UserError
from dreamformer_schemas.run import PhaseState, TrainingState
from trainers import before_update, outcome

SMALL = "wm.tokenizer_first=0.5", "wm.checkpoint_every=2", "eval.judge.steps=3"


@pytest.fixture
def begin(play, monkeypatch):
    """Trains on a clock by which an update takes 100 s, a dream 1 s and a replay 20 s."""
    now, build = [0], registry.build
    fake = SimpleNamespace(monotonic=lambda: now[0], process_time=lambda: now[0])
    monkeypatch.setattr(clock, "time", fake)
    monkeypatch.setattr(clock, "TICK", 1e6)

    def taking(seconds, kind, name):
        def slow(*arguments, work=getattr(kind, name)):  # noqa: B008
            now[0] += seconds
            return work(*arguments)

        monkeypatch.setattr(kind, name, slow)

    taking(100, WorldModelLearning, "after_update")
    taking(1, previews.Previews, "_dream")
    taking(20, previews.Previews, "_replay")
    monkeypatch.setattr(
        registry,
        "build",
        lambda config, *a: toys.RandomWords() if config.kind == "language" else build(config, *a),
    )

    def begin(run, **options):
        choice = RecipeChoice("tiny", SMALL, steps=10)
        return train("wm", run, choice, DataChoice([play]), device="cpu", **options)

    return begin


def test_previews_keep_to_their_share_and_change_nothing_that_is_learnt(begin, tmp_path, capsys):
    assert begin(tmp_path / "plain", previews=0).seconds == begin(tmp_path / "run").seconds == 1000
    assert outcome(tmp_path / "run", "wm") == outcome(tmp_path / "plain", "wm")
    assert not (tmp_path / "plain" / "wm" / "previews").exists()
    line = r"step 5: loss [\d,.]+, reconstruction [\d,.]+.*; 100 s an update; peak memory [\d.]+ .B"
    assert re.search(line, capsys.readouterr().err)

    run = Run.open(tmp_path / "run")
    made = previews_of(run)
    assert [each.step for each in made] == [2, 4, 5, 6, 8, 10]
    # The dynamics begin at 6, and 4% of the time pays for a second replay at 10.
    assert [each.step for each in made if each.replay_success] == [6, 10]
    assert made[-1].replay_success.labels == 3 and all(each.held_out for each in made)
    assert len(list(run.path.glob("wm/previews/*.png"))) == 6
    assert len(list(run.path.glob("wm/previews/judges/*"))) == 1

    step_file(run.checkpoints("wm"), 10).unlink()
    begin(run.path, previews=0)
    assert previews_of(run) == made[:-1] and len(list(run.path.glob("wm/previews/*.png"))) == 5
    assert outcome(run.path, "wm") == outcome(tmp_path / "plain", "wm")


def test_a_preview_that_fails_stops_nothing_and_a_signal_stops_one(
    begin, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(previews, "predict_normalised", lambda *_: 1 / 0)
    monkeypatch.setattr(previews, "fitted_judge", lambda *_: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(Stopped, match="Saved at step 7"):
        begin(tmp_path)
    assert caplog.text.count("A preview failed") == 1 and not previews_of(Run.open(tmp_path))


def test_a_report_of_a_run_that_is_still_training(begin, tmp_path, monkeypatch):
    run, seen, draw = tmp_path / "run", {}, charts.draw
    monkeypatch.setattr(charts, "draw", lambda c, n: draw(c, n) if "%" in c.title else c.title)

    def look(step):
        if step not in seen:  # the judge has updates too
            seen[step] = report([run]).unfinished, (run / "report.html").read_text()

    with before_update(1, lambda: look(0)), before_update(2, lambda: look(1)):  # noqa: SIM117
        with before_update(8, lambda: look(7)):
            begin(run)
    look(10)
    facts = {step: [(s.step, s.share_done, s.phase) for s in seen[step][0]] for step in seen}
    assert facts == {
        0: [(0, 0, None)],
        1: [(1, 0.1, "tokenizer")],  # before the first checkpoint
        7: [(7, 0.7, "dynamics")],
        10: [],
    }
    page = seen[7][1]
    assert "it is 70% done" in page and "Preview at update 6, on held-out clips" in page
    assert re.findall("<h3>(.*)</h3>", page)[:3] == [
        "The tokenizer phase",
        "The dynamics phase",
        "Previews",
    ]
    assert "in the recordings</text>" in page and "has not finished" not in seen[10][1]

    shutil.rmtree(run / "wm"), (run / "run.json").unlink()
    with pytest.raises(UserError, match="has not begun training"):
        report([run])


def test_each_phase_has_its_own_curves_and_a_loss_breaks_where_it_gains_a_term():
    lines = [{"step": n, "seconds": n / 4, "loss": 10 / n} for n in range(1, 9)]
    lines[6:] = [line | {"loss": 50, "critic": 1} for line in lines[6:]]
    counts = {"first": 4, "second": 1, "third": 0}
    state = TrainingState(step=5, phases={k: PhaseState(updates=n) for k, n in counts.items()})
    phases = by_phase(lines, state)
    assert phases == {"first": lines[:4], "second": lines[4:]}
    loss, critic, speed = charts_of({0: phases["second"]})
    assert loss.curves[0].pieces == [[(5, 2), (6, 10 / 6)], [(7, 50), (8, 50)]]
    assert (loss.changes, critic.changes) == ({7}, set())
    assert speed.curves[0].points == [(6, 4), (7, 4), (8, 4)]
    falling = charts_of({0: phases["first"]})[0]
    assert charts.caption(falling, ["a"]) == ["from 10 to 2.5 at update 4"]


def test_a_long_log_is_averaged_and_keeps_its_ends():
    lines = [{"step": n, "seconds": 0, "loss": n % 2} for n in range(1, 20_001)]
    points = charts_of({0: lines})[0].curves[0].points
    assert (points[0], points[-1], len(points)) == ((1, 1), (20_000, 0), 202)
    assert {value for _, value in points[1:-1]} == {0.5}


def test_a_chart_has_axes_and_a_legend_in_which_names_stay_text():
    names = ["_<img src=x>", "$a^ 机器人 b$"]
    curves = [Curve(n, "training", [[(1000, 3000), (2000, 10)]]) for n in (0, 1)]
    texts = re.findall(">([^<>]*)</text>", charts.draw(Chart("loss", curves), names))
    expected = {"_&lt;img src=x&gt;", names[1], "loss (log scale)", "update", "2k", "1,000"}
    assert expected <= {text.strip() for text in texts}
