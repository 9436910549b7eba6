"""Predicted against recorded actions."""

from collections.abc import Sequence
from pathlib import Path
from textwrap import shorten

import numpy as np
from matplotlib.figure import Figure

from dreamformer.evaluation.offline.actions import Trace
from dreamformer.runtime.files import replacing

COLUMNS, MOST_ROWS = 3, 16


def plot_actions(traces: Sequence[Trace], names: Sequence[str], rate: float, path: Path) -> None:
    """A row for each dimension, and a column for each of a few labels, spread evenly."""
    shown = [traces[i] for i in np.unique(np.linspace(0, len(traces) - 1, COLUMNS).astype(int))]
    moving = np.ptp(np.concatenate([trace.recorded for trace in traces]), axis=0) > 0
    rows = sorted(np.argsort(~moving, kind="stable")[:MOST_ROWS])
    figure = Figure((4 * len(shown), 1 + 1.4 * len(rows)), layout="constrained")
    grid = figure.subplots(len(rows), len(shown), sharex="col", sharey="row", squeeze=False)
    for trace, column in zip(shown, grid.T, strict=True):
        seconds = np.arange(len(trace.recorded)) / rate
        for dimension, axes in zip(rows, column, strict=True):
            axes.plot(seconds, trace.recorded[:, dimension], color="0.3", label="recorded")
            axes.plot(seconds, trace.guesses["policy"][:, dimension], linewidth=1, label="policy")
        title = f"Episode {trace.episode}: {shorten(trace.label.text, 40, placeholder='...')}"
        column[0].set_title(title, fontsize=9, parse_math=False)
        column[-1].set_xlabel("seconds")
    for dimension, axes in zip(rows, grid[:, 0], strict=True):
        axes.set_ylabel(names[dimension][-24:], fontsize=8, parse_math=False)
    cut = f" {len(rows)} of {len(names)} dimensions." if len(rows) < len(names) else ""
    figure.suptitle(f"Held-out actions, in the robot's units.{cut}")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    with replacing(path) as scratch:
        figure.savefig(scratch, format="png", dpi=90)
