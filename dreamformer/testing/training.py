"""The contracts of training algorithms and of metric loggers."""

from collections.abc import Sequence
from contextlib import chdir
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory

from dreamformer import registry
from dreamformer.data.selection import DataChoice
from dreamformer.interfaces.algorithm import Algorithm
from dreamformer.loading import load_agent
from dreamformer.recipes import load_recipe
from dreamformer.run import Run, step_file
from dreamformer.testing.promises import require
from dreamformer.testing.registration import check_config
from dreamformer.testing.stand_ins import SPEC, write_play
from dreamformer.testing.worlds import check_policy
from dreamformer.training.settings import RecipeChoice
from dreamformer.training.stages import train
from dreamformer_schemas.data import DataSpec
from dreamformer_schemas.parts import LoggerConfig
from dreamformer_schemas.run import StageName

STEPS = 9


def check_training(recipe: str, overrides: Sequence[str] = (), spec: DataSpec = SPEC) -> None:
    """Train each stage that a small recipe has, on `write_play`'s noise, and resume it."""
    loaded = load_recipe(recipe, overrides)
    with TemporaryDirectory() as scratch:
        path, play = Path(scratch, "run"), Path(scratch, "play")
        write_play(play, spec=spec)
        if "wm" in loaded.stages:
            check_config(loaded.wm)
            _check_optimizers(registry.build(loaded.wm, loaded, spec))
            _check_resuming("wm", path, recipe, overrides, play)
        if "agent" in loaded.stages:
            check_config(loaded.agent)
            _check_resuming("agent", path, recipe, overrides, play)
            agent = load_agent(Run.open(path), device="cpu")
            _check_optimizers(agent)
            check_policy(agent.policy(), spec)


def _check_optimizers(algorithm: Algorithm) -> None:
    groups = [group for each in algorithm.optimizers().values() for group in each.param_groups]
    stepped = sorted(id(w) for group in groups for w in group["params"] if w.requires_grad)
    own = sorted(id(weight) for weight in algorithm.parameters() if weight.requires_grad)
    require(stepped == own, "each trained parameter must be the algorithm's, in one optimiser")


def _check_resuming(
    stage: StageName, path: Path, recipe: str, overrides: Sequence[str], play: Path
) -> None:
    every = [f"{stage}.checkpoint_every=1", f"{stage}.checkpoints_kept={STEPS}"]
    choice = RecipeChoice(recipe, [*overrides, *every], steps=STEPS)
    phases = train(stage, path, choice, DataChoice([play]), device="cpu").phases.values()
    run = Run.open(path)
    unbroken = run.weights(stage).read_bytes()
    # After the first update of each phase, and before the last of all.
    firsts = accumulate((phase.updates for phase in phases), initial=1)
    for resumed in sorted({step for step in (*firsts, STEPS - 1) if step < STEPS}, reverse=True):
        for step in range(resumed + 1, STEPS + 1):
            step_file(run.checkpoints(stage), step).unlink()
        train(stage, path, device="cpu")
        require(
            run.weights(stage).read_bytes() == unbroken,
            "a resumed stage must end as an unbroken one: keep all state in the module and its "
            "optimisers, and draw from the step's noise",
        )


def check_logger(config: LoggerConfig) -> None:
    """It must take a new stage, then one that has resumed from an earlier step."""
    check_config(config)
    lines = [{"step": n, "seconds": n / 2, "loss": 1 / n} for n in (1, 2, 3)]
    lines[1] |= {"validation/loss": 0.7}  # the names differ from line to line
    with TemporaryDirectory() as scratch, chdir(scratch):
        folder = Path(scratch, "logs", config.name)
        for resumed in (0, 2):
            logger = registry.build(config, folder)
            logger.begin([dict(line) for line in lines[:resumed]])
            for line in lines[resumed:]:
                logger.log(dict(line))
            logger.close()
        files = [path for path in Path(scratch).rglob("*") if path.is_file()]
        require(all(path.is_relative_to(folder) for path in files), "it must keep to its folder")
