"""The whole pipeline in one call."""

from pathlib import Path

from dreamformer.data.selection import DataChoice
from dreamformer.dream import dream
from dreamformer.evaluation.environment import simulator_of
from dreamformer.evaluation.evaluate import evaluate
from dreamformer.evaluation.offline import evaluate_offline
from dreamformer.evaluation.report import write_report
from dreamformer.run import Run
from dreamformer.runtime.pretrained import locate
from dreamformer.training.settings import RecipeChoice, choose_recipe
from dreamformer.training.stages import train
from dreamformer_schemas.offline import OfflineResult
from dreamformer_schemas.results import EvalResult


def quickstart(
    path: Path | str,
    recipe: RecipeChoice | None = None,
    data: DataChoice | None = None,
    *,
    device: str = "auto",
    workers: int | None = None,
) -> EvalResult | OfflineResult:
    """Collect, train both stages, dream, evaluate and write the report. Each part resumes."""
    path, recipe, data = Path(path), recipe or RecipeChoice(), data or DataChoice()
    # A language model that cannot be had is found out now, not after the first stage.
    chosen = choose_recipe(path, "wm", recipe, bool(data.paths)).recipe
    chosen.check_stage("agent")
    for model in chosen.language.pretrained():
        locate(model)
    if "wm" in chosen.stages:
        train("wm", path, recipe, data, device=device, workers=workers)
        if chosen.tokenizer.decodes:
            dream(path, device=device)
    train("agent", path, recipe, data, device=device, workers=workers)
    result: EvalResult | OfflineResult
    if simulator_of(Run.open(path)):
        result = evaluate(path, split=data.split, device=device, workers=workers)
    else:
        result = evaluate_offline(path, device=device)
    write_report(path)
    return result
