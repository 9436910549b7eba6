"""What `bench` measured."""

from dreamformer_schemas.base import Schema


class Measurement(Schema):
    seconds: float
    """The median, after a warm-up."""
    peak_mb: float | None = None
    """The most memory that one repetition adds to what is already held."""


class Speedup(Schema):
    setting: str
    """What was timed; or, with no `ours`, why it could not be."""
    ours: Measurement | None = None
    baseline: Measurement | None = None
    speedup: float | None = None
    baseline_at_our_precision: Measurement | None = None
    figures: dict[str, float | bool] = {}
    """Whatever else this path is judged by."""


class BenchResult(Schema):
    device: str
    threads: int
    torch: str
    recipe: str
    precision: str
    ceiling_gflops: float
    """One large matrix product, in that precision."""
    benchmarks: dict[str, Speedup]
