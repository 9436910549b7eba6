"""Opening a benchmark by its name."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from dreamformer import registry
from dreamformer.interfaces.benchmark import Benchmark
from dreamformer.runtime.spelling import suggest
from dreamformer_schemas.base import UserError
from dreamformer_schemas.parts import BenchmarkConfig


def configure_benchmark(
    name: str, sim_root: Path | None = None, settings: Mapping[str, Any] = {}
) -> BenchmarkConfig:
    """`sim_root` is the checkout of a simulator that is not part of its plugin."""
    known = registry.installed().part(BenchmarkConfig.kind, name).config.model_fields.keys()
    if sim_root and "root" not in known:
        raise UserError(f"The {name} simulator takes no --sim-root. Drop it, or add --sim.")
    for key in sorted(settings.keys() - known):
        remedy = suggest(key, own) if (own := known - {"name"}) else "It has none."
        raise UserError(f"The {name} simulator has no setting sim.{key}. {remedy}")
    given = {**settings, **({"root": sim_root} if sim_root else {})}
    try:
        config: BenchmarkConfig = registry.configure(BenchmarkConfig.kind, name, **given)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, ("sim", *first["loc"])))
        raise UserError(f"{key}: {first['msg']}. See `dreamformer plugins {name}`.") from None
    return config


def benchmark_configs() -> dict[str, BenchmarkConfig]:
    """Each with its defaults. Unchecked, since a plugin's may lack a required setting."""
    parts = registry.installed().of_kind(BenchmarkConfig.kind)
    configs = (part.config.model_construct(name=part.name) for part in parts)
    return {config.name: config for config in configs if isinstance(config, BenchmarkConfig)}


def open_benchmark(name: str, sim_root: Path | None = None) -> Benchmark:
    """A benchmark from which play can be collected."""
    benchmark: Benchmark = registry.build(configure_benchmark(name, sim_root))
    if not benchmark.has_play:
        raise UserError(
            f"The {name} simulator has no scripted play to collect. Name recordings to train on "
            "with --data."
        )
    return benchmark
