"""Data that is too slow to train on as it lies, imported into the run that uses it."""

import hashlib
import logging
from dataclasses import replace
from pathlib import Path

from dreamformer.data.import_options import ImportOptions
from dreamformer.data.importing import Import
from dreamformer.data.store import MANIFEST, Store
from dreamformer.interfaces.data_source import DataSource
from dreamformer_schemas.data import DataSpec

IMPORTS = "imports"

log = logging.getLogger(__name__)


def earlier_import(source: DataSource, paths: list[Path]) -> Path | None:
    """The one of these stores that a run made of this very data. It may have been deleted."""
    mine = (p for p in paths if p.parent.name == IMPORTS and p.name.startswith(_prefix(source)))
    return next(mine, None)


def fitted(options: ImportOptions, source: DataSource, model: DataSpec) -> ImportOptions:
    """Options that give the source a model's fields and sizes, as far as it has those fields."""
    own = source.index.spec
    cameras = [name for name in model.cameras if name in own.cameras]
    sensors = [name for name in model.sensors or () if name in own.vectors]
    return replace(
        options,
        cameras=cameras,
        resize=[f"{name}={'x'.join(map(str, model.cameras[name]))}" for name in cameras],
        fields=[name for name in model.vectors if name in own.vectors] or ["none"],
        sensors=options.sensors or sensors or ["none"],
    )


def import_into_run(run: Path, job: Import, workers: int | None) -> Store:
    """The store's folder is named for its content, so the same request finds or resumes it."""
    settings = hashlib.sha256(job.plan.model_dump_json(exclude_defaults=True).encode()).hexdigest()
    out = run / IMPORTS / f"{_prefix(job.data)}{settings[:8]}"
    if not (out / MANIFEST).exists():
        sizes = (f"{name} at {h}x{w}" for name, (h, w) in job.plan.spec.cameras.items())
        log.info("Importing the data into the run, with %s.", ", ".join(sizes))
        job.write(out, workers)
    return Store(out)


def _prefix(source: DataSource) -> str:
    return f"{source.fingerprint()[:12]}-"
