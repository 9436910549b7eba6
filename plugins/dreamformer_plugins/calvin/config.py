from pathlib import Path

from dreamformer_schemas.parts import BenchmarkConfig


class CalvinConfig(BenchmarkConfig):
    """CALVIN's own simulator, from a checkout named by CALVIN_ROOT."""

    root: Path | None = None
    """The `calvin` checkout, which holds `calvin_env/`; by default CALVIN_ROOT."""
