"""Tables in a narrow terminal."""

import pytest
from rich.table import Table
from typer.testing import CliRunner

from dreamformer.cost import cost_table
from dreamformer_cli import output
from dreamformer_cli.app import app


def printed(monkeypatch, width, *arguments):
    monkeypatch.setattr(output.console, "_width", width)
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


@pytest.mark.parametrize("width", [30, 80, 200])
def test_no_name_or_figure_is_cut(monkeypatch, width):
    words = printed(monkeypatch, width, "cost").split()
    for row in cost_table(32, 16).rows:
        assert {*row.method.split(), *(row.part or "").split(), f"{row.rollout_pairs:,}"} <= {
            *words
        }
    listing = printed(monkeypatch, width, "plugins")
    assert "sentence-transformer" in listing and "…" not in listing


def test_a_table_wraps_between_words_to_fit_and_overflows_only_if_it_must(monkeypatch, capsys):
    monkeypatch.setattr(output.console, "_width", 30)
    for name, width in [("lift_red_block", 30), ("x" * 40, 53)]:
        rows = Table("Task", "Note")
        rows.add_row(name, "a few short words, many of them")
        output.show(None, False, rows)
        text = capsys.readouterr().out
        assert name in text and "words," in text
        assert max(map(len, text.splitlines())) == width
