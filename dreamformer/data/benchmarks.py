"""Opening a benchmark by its name."""

from pathlib import Path

from dreamformer import registry
from dreamformer.interfaces.benchmark import Benchmark
from dreamformer_schemas.base import UserError


def open_benchmark(name: str, sim_root: Path | None = None) -> Benchmark:
    """`sim_root` is the checkout of a simulator that is not part of its plugin."""
    if sim_root and "root" not in registry.installed().part("benchmark", name).config.model_fields:
        raise UserError(f"The {name} simulator takes no --sim-root. Drop it, or add --sim.")
    settings = {"root": sim_root} if sim_root else {}
    benchmark: Benchmark = registry.build(registry.configure("benchmark", name, **settings))
    return benchmark
