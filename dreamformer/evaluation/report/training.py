"""How far each run has come, and the charts of its training. It may still be going on."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from dreamformer.evaluation.report.curves import Chart, by_phase, charts_of, replay_chart
from dreamformer.interfaces.metric_logger import Metrics
from dreamformer.run import NOUNS, Run
from dreamformer.run.length import is_finished
from dreamformer.run.metrics import read_metrics
from dreamformer.runtime.figures import memory_in_words, rate_in_words
from dreamformer.training.preview_files import preview_file, previews_of
from dreamformer.training.status import last_status
from dreamformer_schemas.comparison import Unfinished
from dreamformer_schemas.run import StageName, TrainingState

PICTURES = 4


def state_of(run: Run, stage: StageName) -> TrainingState:
    """The latest that is known, which may be ahead of the saved weights."""
    saved = run.progress(stage) if run.has_work(stage) else TrainingState()
    status = last_status(run, stage)
    return status.state if status and status.state.step > saved.step else saved


def unfinished(run: Run, name: str) -> Iterator[Unfinished]:
    for stage in NOUNS:
        if run.stage(stage) and not (run.has_work(stage) and is_finished(run, stage)):
            state, status = state_of(run, stage), last_status(run, stage)
            begun = [phase for phase in state.phases if phase not in state.untrained()]
            yield Unfinished(
                run=name,
                stage=stage,
                step=state.step,
                share_done=min(1, state.share_done(run.config(stage))),
                phase=begun[-1] if begun and len(state.phases) > 1 else None,
                status=status,
            )


def in_words(found: Unfinished) -> str:
    phase = f", in its {found.phase} phase" * bool(found.phase)
    text = (
        f"The {NOUNS[found.stage]} of {found.run} has not finished: it is {found.share_done:.0%} "
        f"done, at update {found.step:,}{phase}."
    )
    if not (status := found.status):
        return text
    return (
        f"{text} It last reported at {status.time.astimezone():%Y-%m-%d %H:%M:%S %Z}, with "
        f"{rate_in_words(status.updates_per_second)} and a peak memory of "
        f"{memory_in_words(status.peak_memory)}."
    )


def sections(runs: Sequence[Run | None], stage: StageName) -> dict[str, list[Chart]]:
    """The charts under each heading. A run is known by its place in `runs`."""
    known = {number: run for number, run in enumerate(runs) if run and run.stage(stage)}
    logs: dict[str, dict[int, list[Metrics]]] = {}
    for number, run in known.items():
        lines = read_metrics(run.metrics(stage))  # first, so that the state knows all their phases
        state = state_of(run, stage)
        for phase, its in by_phase(lines, state).items():
            heading = f"The {phase} phase" if phase and len(state.phases) > 1 else ""
            logs.setdefault(heading, {})[number] = its
    found = {heading: charts_of(logs[heading]) for heading in sorted(logs, key=bool)}
    previews = {number: previews_of(run) for number, run in known.items() if stage == "wm"}
    return found | ({"Previews": replay} if (replay := replay_chart(previews)) else {})


def preview_pictures(run: Run) -> list[tuple[int, bool, Path]]:
    """A few, from the newest back to the first: the step, whether it is held out, and the file."""
    kept = [
        (preview.step, preview.held_out, file)
        for preview in previews_of(run)
        if (file := preview_file(run, preview.step).with_suffix(".png")).exists()
    ]
    places = {round(n * (len(kept) - 1) / (PICTURES - 1)) for n in range(PICTURES) if kept}
    return [kept[place] for place in sorted(places, reverse=True)]
