"""What works on this machine, and how to mend what does not."""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import torch

from dreamformer import registry
from dreamformer.interfaces.benchmark import Benchmark
from dreamformer.recipes import DEFAULT_RECIPE, load_recipe
from dreamformer.runtime.devices import PRECISIONS, compute_dtype, pick_device
from dreamformer.runtime.pretrained import locate
from dreamformer.runtime.workers import usable_cores
from dreamformer_schemas.base import UserError
from dreamformer_schemas.doctor import Check, Checkup
from dreamformer_schemas.recipe import Recipe


def check_up(
    recipe: Recipe | None = None,
    *,
    device: str = "auto",
    sim_root: Path | None = None,
    download: bool = False,
) -> Checkup:
    """Try each thing for real. Only with `download` does anything come from the network."""
    checks = [
        *_plugin_checks(),
        *_device_checks(device),
        *_model_checks(recipe, download),
    ]
    for part in registry.installed().of_kind("benchmark"):
        checks += _simulator_checks(part, sim_root)
    return Checkup(checks=tuple(checks))


def _check(kind: str, name: str, attempt: Callable[[], str]) -> Check:
    try:
        return Check(kind=kind, name=name, ok=True, detail=attempt())
    except Exception as error:
        return _failure(kind, name, error)


def _failure(kind: str, name: str, error: Exception) -> Check:
    detail = str(error)
    if not isinstance(error, UserError):
        detail = f"{type(error).__name__}: {error}. Reinstall what provides it."
    return Check(kind=kind, name=name, ok=False, detail=detail)


def _plugin_checks() -> Iterator[Check]:
    installed = registry.installed()
    for name, error in installed.broken.items():
        detail = f"It did not load ({error}). Upgrade or uninstall the package that provides it."
        yield Check(kind="plugin", name=name, ok=False, detail=detail)
    for clash in installed.clashes():
        yield Check(kind="plugin", name="names", ok=False, detail=clash)
    for package in sorted({package for _, package in installed.parts}):
        parts = sum(owner == package for _, owner in installed.parts)
        yield Check(kind="plugin", name=package, ok=True, detail=f"parts registered: {parts}")


def _device_checks(name: str) -> Iterator[Check]:
    try:
        device = pick_device(name)
    except UserError as error:
        yield _failure("device", name, error)
        return
    yield (check := _check("device", str(device), partial(_describe, device)))
    if check.ok:
        dtype = compute_dtype("auto", device)
        yield _check("precision", PRECISIONS[dtype], partial(_multiply, device, dtype))


def _describe(device: torch.device) -> str:
    _multiply(device, torch.float32)
    software = f"{usable_cores()} usable cores, torch {torch.__version__}"
    if device.type == "cuda":
        gpu = torch.cuda.get_device_properties(device)
        visible = torch.cuda.device_count()
        return f"{gpu.name}, {gpu.total_memory / 1e9:.0f} GB, one of {visible}; {software}"
    if torch.version.cuda is None:
        return f"{software}. To use a GPU, install a CUDA build of torch."
    if not torch.cuda.is_available():
        return f"{software}. It sees no GPU: if there is one, check nvidia-smi and the driver."
    return software


def _multiply(device: torch.device, dtype: torch.dtype) -> str:
    """A build of torch without kernels for a GPU fails only once it computes there."""
    matrix = torch.ones(8, 8, device=device, dtype=dtype)
    (matrix @ matrix).cpu()
    return 'what precision = "auto" trains in on this device'


def _model_checks(recipe: Recipe | None, download: bool) -> Iterator[Check]:
    try:
        recipe = recipe or load_recipe(DEFAULT_RECIPE)
    except UserError as error:
        yield _failure("model", DEFAULT_RECIPE, error)
        return
    parts = recipe.parts().values()
    found = {
        model: _check("model", model, partial(_find, model, download))
        for model in dict.fromkeys(model for part in parts for model in part.pretrained())
    }
    yield from found.values()
    if all(found[model].ok for model in recipe.language.pretrained()):  # or it would download
        yield _check("language", recipe.language.name, partial(_embed, recipe))


def _find(model: str, download: bool) -> str:
    return str(locate(model, download))


def _embed(recipe: Recipe) -> str:
    embeddings = registry.build(recipe.language).embed(["a sentence"])
    return f"embeds a sentence in {embeddings.shape[1]} values"


def _simulator_checks(part: registry.Part, sim_root: Path | None) -> Iterator[Check]:
    settings = {"root": sim_root} if sim_root and "root" in part.config.model_fields else {}
    try:
        benchmark = registry.build(registry.configure("benchmark", part.name, **settings).example())
    except Exception as error:
        yield _failure("simulator", part.name, error)
        return
    yield (check := _check("simulator", part.name, partial(_step, benchmark)))
    for renderer in benchmark.renderers if check.ok else ():
        yield _check("renderer", f"{part.name}/{renderer}", partial(_render, benchmark, renderer))


def _step(benchmark: Benchmark) -> str:
    with closing(benchmark.simulator(benchmark.chain_scene, benchmark.renderers[-1])) as simulator:
        simulator.start(benchmark.chains()[0])
        simulator.step(np.ones(benchmark.spec.action_size, np.float32))
    caveat = "; its scores are not standard" if benchmark.official_steps is None else ""
    return f"version {benchmark.version()}{caveat}"


def _render(benchmark: Benchmark, renderer: str) -> str:
    benchmark.check_renderer(renderer)
    with closing(benchmark.simulator(benchmark.chain_scene, renderer)) as simulator:
        simulator.start(benchmark.chains()[0])
        simulator.observe(benchmark.spec.cameras)
    return f"draws {', '.join(benchmark.spec.cameras) or 'nothing, since it has no cameras'}"
