"""All the benchmarks, in one run."""

import logging
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import torch

from dreamformer.bench import models, reading, serving, simulation
from dreamformer.bench.synthetic import random_store
from dreamformer.bench.timing import in_new_process
from dreamformer.recipes import DEFAULT_RECIPE, load_recipe
from dreamformer.runtime.devices import PRECISIONS, compute_dtype, device_name, pick_device
from dreamformer.runtime.spelling import suggest
from dreamformer_schemas.base import UserError
from dreamformer_schemas.bench import BenchResult, Speedup
from dreamformer_schemas.data import DataSpec
from dreamformer_schemas.run import StageName

NAMES = (
    "imagination",
    "agent_update",
    "world_model_update",
    "data_read",
    "desk_step",
    "parallel_eval",
    "serving",
)
# The largest batches on a CPU, unless `--set` names one: the paper's would take 30 GB in fp32.
CPU_BATCHES: dict[StageName, int] = {"wm": 2, "agent": 64}

log = logging.getLogger(__name__)


def bench(
    recipe_name: str,
    spec: DataSpec,
    *,
    rival: str,
    policy: str,
    overrides: Sequence[str] = (),
    only: Sequence[str] = (),
    device: str = "auto",
    repeats: int = 5,
) -> BenchResult:
    """Time a recipe's models on frames of `spec`, and the default recipe's simulator.

    That simulator is compared with `rival`, and `policy` is the one that is evaluated in it.
    """
    for name in set(only) - set(NAMES):
        raise UserError(f"There is no benchmark {name!r}. {suggest(name, NAMES)}")
    where, recipe = pick_device(device), load_recipe(recipe_name, overrides)
    if "wm" not in recipe.stages:
        raise UserError(f"bench times a world model, and {recipe_name} has none. Name another.")
    if "agent" not in recipe.stages:
        raise UserError(f"bench times an agent, and {recipe_name} has none. See `cost --measure`.")
    if where.type == "cpu":
        limits = {s: min(getattr(recipe, s).batch_size, most) for s, most in CPU_BATCHES.items()}
        smaller = [f"{stage}.batch_size={size}" for stage, size in limits.items()]
        recipe = load_recipe(recipe_name, [*smaller, *overrides])
    recipe.check_agent(spec)
    dtype = compute_dtype(recipe.agent.precision, where)
    ceiling = in_new_process(models.ceiling_gflops, where, dtype, repeats)
    length, play = recipe.wm.sequence_length, load_recipe(DEFAULT_RECIPE).collect

    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        data = random_store(scratch / "play", spec, 2 * length)
        case = models.Case(recipe, data, scratch, where, repeats, length // 4, max(2, length // 2))

        def data_read() -> Speedup:
            result = in_new_process(reading.data_read, data, length, scratch, repeats)
            waiting = {"share_spent_waiting": in_new_process(models.share_spent_waiting, case)}
            return result.model_copy(update={"figures": result.figures | waiting})

        paths: dict[str, Callable[[], Speedup]] = {
            "imagination": lambda: models.imagination(case, ceiling),
            "agent_update": lambda: models.agent_update(case, ceiling),
            "world_model_update": lambda: models.world_model_update(case, ceiling),
            "data_read": data_read,
            "desk_step": lambda: simulation.simulator_step(play, rival, repeats),
            "parallel_eval": lambda: simulation.two_workers(play, policy, scratch, repeats),
            "serving": lambda: serving.round_trip(spec, repeats),
        }
        results = {name: _attempt(name, paths[name]) for name in NAMES if name in only or not only}
    return BenchResult(
        device=device_name(where),
        threads=torch.get_num_threads(),
        torch=str(torch.__version__),
        recipe=recipe_name,
        precision=PRECISIONS[dtype],
        ceiling_gflops=ceiling,
        benchmarks=results,
    )


def _attempt(name: str, path: Callable[[], Speedup]) -> Speedup:
    log.info("Timing %s", name)
    try:
        return path()
    except ImportError as error:
        return Speedup(setting=f"not run: {error}")
    except torch.OutOfMemoryError:
        return Speedup(setting="not run: out of memory; lower the batch_size with --set")
