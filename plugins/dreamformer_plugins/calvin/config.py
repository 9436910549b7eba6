from pathlib import Path

from pydantic import BaseModel, JsonValue

from dreamformer_plugins.calvin.published import PUBLISHED
from dreamformer_plugins.calvin.results import read_results, results_file
from dreamformer_plugins.calvin.scenes import SCENES
from dreamformer_schemas.comparison import ImportedScores, PublishedScore
from dreamformer_schemas.parts import BenchmarkConfig, Quantities
from dreamformer_schemas.results import EvalResult
from dreamformer_schemas.split import Split

SPLITS = tuple(
    Split(name=f"{scenes.lower()}-d", training_scenes=scenes, test_scene="D")
    for scenes in ("ABC", "D", "ABCD")
)


class CalvinTasksConfig(BenchmarkConfig):
    def splits(self) -> tuple[Split, ...]:
        return SPLITS

    def result_files(self, result: EvalResult) -> dict[str, BaseModel]:
        return {"results.json": results_file(result)}

    def quantities(self, scene: str | None) -> Quantities:
        blocks = SCENES[scene].blocks if scene in SCENES else ("first", "second", "third")
        fittings = ("slider", "drawer", "button", "switch", "bulb", "LED")
        return {
            "tool": ("robot_obs", (0, 1, 2)),
            "finger gap": ("robot_obs", (6,)),
            **{name: ("scene_obs", (i,)) for i, name in enumerate(fittings)},
            **{
                f"{name} block": ("scene_obs", (6 + 6 * i, 7 + 6 * i, 8 + 6 * i))
                for i, name in enumerate(blocks)
            },
        }


class CalvinConfig(CalvinTasksConfig):
    """CALVIN's own simulator, from a checkout named by CALVIN_ROOT."""

    root: Path | None = None
    """The `calvin` checkout, which holds `calvin_env/`; by default CALVIN_ROOT."""

    def published(self) -> tuple[PublishedScore, ...]:
        return PUBLISHED

    def read_scores(self, document: JsonValue, path: Path) -> tuple[ImportedScores, ...]:
        return read_results(document, path)
