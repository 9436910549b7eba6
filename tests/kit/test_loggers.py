import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import toys
from dreamformer.data.selection import DataChoice
from dreamformer.run import Run, step_file
from dreamformer.run.metrics import read_metrics
from dreamformer.training.settings import RecipeChoice
from dreamformer.training.stages import train
from dreamformer_schemas.base import UserError


@pytest.fixture
def begin(tmp_path):
    toys.write_play(tmp_path / "play")

    def begin(*changes, **more):
        choice = RecipeChoice("tiny", ["wm.checkpoint_every=2", *changes], **{"steps": 4} | more)
        train("wm", tmp_path / "run", choice, DataChoice([tmp_path / "play"]), device="cpu")
        return Run.open(tmp_path / "run")

    return begin


def curve(run, name):
    events = EventAccumulator(str(run.logs("wm") / "tensorboard")).Reload()
    return [(event.step, pytest.approx(event.value)) for event in events.Scalars(name)]


def test_tensorboard_has_each_line_once_when_it_comes_late_and_when_steps_are_made_again(begin):
    assert not begin().logs("wm").exists()
    run = begin(steps=6, loggers=["tensorboard"])
    step_file(run.checkpoints("wm"), 6).unlink()
    begin(steps=7)  # the run has kept its logger
    lines = read_metrics(run.metrics("wm"))
    assert len(lines) == 7
    for name in ("loss", "validation/loss"):
        assert curve(run, name) == [(line["step"], line[name]) for line in lines if name in line]
    assert not begin("loggers={}", steps=8).recipe.loggers and len(curve(run, "loss")) == 7


@pytest.mark.parametrize("method", ["__init__", "begin", "log", "close"])
def test_a_logger_that_fails_stops_no_training(begin, method, monkeypatch, caplog):
    monkeypatch.setattr(
        f"dreamformer_plugins.tensorboard.logger.TensorBoard.{method}", lambda *_: 1 / 0
    )
    assert len(read_metrics(begin(loggers=["tensorboard"]).metrics("wm"))) == 4
    assert caplog.text.count("The tensorboard logger failed") == 1


def test_a_run_opens_without_its_loggers(begin):
    run = begin(loggers=["tensorboard"])
    recipe = run.path / "recipe.toml"
    recipe.write_text(recipe.read_text().replace("tensorboard", "uninstalled"))
    assert Run.open(run.path).recipe.loggers == {"uninstalled": {}}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("loggers.tensorbord={}", "Did you mean 'tensorboard'"),
        ("loggers.tensorboard.port=1", "no setting loggers.tensorboard.port"),
        ("loggers=tensorboard", "Each logger is a table"),
    ],
)
def test_a_mistaken_logger_is_refused_before_any_work(begin, tmp_path, change, message):
    with pytest.raises(UserError, match=message):
        begin(change)
    assert not (tmp_path / "run").exists()
