from dreamformer_schemas.parts import BenchmarkConfig


class DeskConfig(BenchmarkConfig):
    """A built-in look-alike of CALVIN's desk, with its 34 tasks and four scenes."""
