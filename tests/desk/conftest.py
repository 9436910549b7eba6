from contextlib import ExitStack, closing
from functools import cache

import pytest

from dreamformer import registry


@pytest.fixture(scope="module")
def benchmark():
    return registry.build(registry.configure("benchmark", "desk"))


@pytest.fixture(scope="module")
def desk(benchmark):
    """Scene -> its simulator, which the tests of one file share."""
    with ExitStack() as stack:
        yield cache(lambda scene: stack.enter_context(closing(benchmark.simulator(scene, "tiny"))))
