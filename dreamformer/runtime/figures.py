"""Numbers as people read them."""

from rich.filesize import decimal

from dreamformer_schemas.watching import Memory


def brief(value: float) -> str:
    """Three digits, with no exponent unless it is very large or very small."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"


def duration(seconds: float) -> str:
    for unit, length, least in (("days", 86400, 2), ("hours", 3600, 2), ("minutes", 60, 2)):
        if seconds >= least * length:
            return f"{seconds / length:,.1f} {unit}"
    return f"{seconds:.0f} seconds" if seconds >= 10 else f"{seconds:.1f} seconds"


def rate_in_words(updates_per_second: float) -> str:
    if 0 < updates_per_second < 1:
        return f"{brief(1 / updates_per_second)} s an update"
    return f"{brief(updates_per_second)} updates/s"


def memory_in_words(memory: Memory) -> str:
    host = decimal(memory.host)
    return host if memory.gpu is None else f"{decimal(memory.gpu)} on the GPU and {host} off it"
