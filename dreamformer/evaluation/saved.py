"""The results that a run keeps besides its scores in a simulator."""

from pathlib import Path

from dreamformer.runtime.files import read_json
from dreamformer_schemas.diagnosis import Diagnosis
from dreamformer_schemas.dream_score import DreamScore
from dreamformer_schemas.offline import OfflineResult

OFFLINE, PLOT, DREAMS, DIAGNOSIS = "offline.json", "actions.png", "dreams.json", "diagnosis.json"


def offline_results(run_path: Path) -> list[OfflineResult]:
    """The latest training step is first."""
    results = [
        read_json(path, OfflineResult) for path in sorted(run_path.glob(f"eval/*/{OFFLINE}"))
    ]
    return sorted(results, key=lambda result: -result.training_step)


def dream_scores(run_path: Path) -> list[DreamScore]:
    results = [read_json(path, DreamScore) for path in sorted(run_path.glob(f"eval/*/{DREAMS}"))]
    return sorted(results, key=lambda result: -result.training_step)


def last_diagnosis(run_path: Path) -> Diagnosis | None:
    return read_json(path, Diagnosis) if (path := run_path / DIAGNOSIS).exists() else None
