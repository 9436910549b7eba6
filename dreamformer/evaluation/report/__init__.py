"""One self-contained page about a run, or about several side by side."""

import base64
import mimetypes
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from dreamformer.data.splits import find_split
from dreamformer.evaluation.folder import results_of
from dreamformer.evaluation.report import cells, charts, settings, training
from dreamformer.evaluation.report.comparison import compare
from dreamformer.evaluation.report.entries import entries_of
from dreamformer.evaluation.saved import dream_scores, last_diagnosis, offline_results
from dreamformer.run import NOUNS, RECIPE, REPORT, Run
from dreamformer.runtime.files import replacing
from dreamformer_schemas.base import UserError
from dreamformer_schemas.comparison import Comparison

MARK = "· DreamFormer</title>"  # by which a page is known to be one that may be replaced


def write_report(run_path: Path | str) -> Path:
    """The run's own `report.html`."""
    return Path(report([Run.open(run_path).path]).page)


def report(
    sources: Sequence[Path | str],
    out: Path | str | None = None,
    *,
    split: str | None = None,
    simulator: str | None = None,
) -> Comparison:
    """Compare runs and `results.json` files, and write the page.

    A file from a benchmark's own evaluator does not say what it scored. `split` states that it was
    this split, in that benchmark or else in `simulator`. The page of one run goes in its folder,
    and any other in this one.
    """
    paths = list({Path(source).resolve(): Path(source) for source in sources}.values())
    if not paths:
        raise UserError("There is nothing to report. Name a run's folder or a results.json.")
    stated = None if split is None else find_split(split, simulator).name
    entries = [entry for path in paths for entry in entries_of(path, simulator, stated)]
    scored = dict.fromkeys(entry.source for entry in entries)
    folders = [path for path in paths if path.is_dir()]
    names = _names(list(dict.fromkeys([*scored, *folders])))
    page = _replaceable(Path(out or (paths[0] if paths == folders[:1] else REPORT)))
    runs = {names[path]: Run.open(path) for path in folders if Run.exists(path)}
    comparison = Comparison(
        tables=compare(entries, names),
        unscored=tuple(
            str(path) for path in folders if path not in scored and not _has_verdict(path)
        ),
        page=str(page),
        unfinished=tuple(s for name, run in runs.items() for s in training.unfinished(run, name)),
        settings=settings.differing(runs),
    )
    _write(page, comparison, {path: names[path] for path in folders}, list(names.values()))
    return comparison


def _has_verdict(path: Path) -> bool:
    return bool(offline_results(path) or dream_scores(path))


def _names(paths: Sequence[Path]) -> dict[Path, str]:
    """Each one's own name, unless two share it."""
    names = {path: path.resolve().name for path in paths}
    if len(set(names.values())) == len(paths):
        return names
    common = os.path.commonpath([path.resolve().parent for path in paths])
    return {path: str(path.resolve().relative_to(common)) for path in paths}


def _replaceable(page: Path) -> Path:
    page = page / REPORT if page.is_dir() else page
    if page.exists():
        with page.open("rb") as file:
            if MARK.encode() not in file.read(4096):
                raise UserError(f"{page} is not a report, so it stays. Move it, or use --out.")
    return page


def _write(page: Path, comparison: Comparison, folders: dict[Path, str], names: list[str]) -> None:
    runs = [_about(path, name) for path, name in folders.items()]
    opened = [each["run"] for each in runs]
    curves = {noun: training.sections(opened, stage) for stage, noun in NOUNS.items()}
    pages = Environment(
        loader=PackageLoader(__package__, "templates"), autoescape=True, undefined=StrictUndefined
    )
    pages.filters["inline"] = _inline
    text = pages.get_template("report.html.jinja").render(
        title=names[0] if len(names) == 1 else f"{len(names)} results side by side",
        comparison=comparison,
        layout=cells,
        runs=runs,
        curves=curves,
        names=list(folders.values()),
        charts=charts,
        as_text=settings.as_text,
        in_words=training.in_words,
    )
    page.parent.mkdir(parents=True, exist_ok=True)
    with replacing(page) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="replace")


def _about(path: Path, name: str) -> dict[str, Any]:
    """A folder that has only scored a policy that needs no training is not a run."""
    run = Run.open(path) if Run.exists(path) else None
    dreams = run.dreams.glob("[!.]*.png") if run else ()
    return {
        "name": name,
        "run": run,
        "recipe": run and (path / RECIPE).read_text(encoding="utf-8"),
        "stages": {noun: found for s, noun in NOUNS.items() if run and (found := run.stage(s))},
        "path": path,
        "results": results_of(path),
        "offline": offline_results(path),
        "in_dreams": dream_scores(path),
        "diagnosis": last_diagnosis(path),
        "previews": training.preview_pictures(run) if run else [],
        "dream": max(dreams, key=lambda picture: picture.stat().st_mtime, default=None),
    }


def _inline(path: Path) -> str:
    content = base64.b64encode(path.read_bytes()).decode()
    return f"data:{mimetypes.guess_type(path)[0]};base64,{content}"
