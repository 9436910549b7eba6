"""Where a run keeps its previews."""

from pathlib import Path

from dreamformer.run import Run
from dreamformer.runtime.files import read_json
from dreamformer_schemas.watching import Preview

NAME = f"step-{'[0-9]' * 9}"


def previews_folder(run: Run) -> Path:
    return run.path / "wm" / "previews"


def preview_file(run: Run, step: int) -> Path:
    return previews_folder(run) / f"step-{step:09d}.json"


def previews_of(run: Run) -> list[Preview]:
    """The oldest is first."""
    return [read_json(path, Preview) for path in sorted(previews_folder(run).glob(f"{NAME}.json"))]


def rewind_previews(run: Run, step: int) -> None:
    """Drop those after `step`, since those updates will be made again."""
    for path in previews_folder(run).glob(f"{NAME}.*"):
        if path.stem > preview_file(run, step).stem:
            path.unlink()
