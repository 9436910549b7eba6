"""Sparing a short process the garbage collector's walks over torch's million objects."""

import atexit
import gc
import sys

FULL_EVERY = 1000  # middle collections, in place of 10


def collect_less() -> None:
    """Young garbage goes as before. Full collections are rare, and none is made at exit."""
    gc.set_threshold(*gc.get_threshold()[:2], FULL_EVERY)
    atexit.register(_freeze)


def _freeze() -> None:
    if "triton" not in sys.modules:  # it prints whatever of its own is left uncollected, as leaks
        gc.freeze()
