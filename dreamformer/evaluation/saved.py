"""The results that a run keeps besides its scores in a simulator."""

from pathlib import Path

from dreamformer.runtime.files import read_json
from dreamformer_schemas.offline import OfflineResult

OFFLINE, PLOT = "offline.json", "actions.png"


def offline_results(run_path: Path) -> list[OfflineResult]:
    """The latest training step is first."""
    results = [
        read_json(path, OfflineResult) for path in sorted(run_path.glob(f"eval/*/{OFFLINE}"))
    ]
    return sorted(results, key=lambda result: -result.training_step)
