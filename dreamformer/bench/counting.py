"""How much some work asks of a device."""

from collections.abc import Callable
from typing import Any

from torch.utils._python_dispatch import TorchDispatchMode  # where torch's own manual has it
from torch.utils.flop_counter import FlopCounterMode

FREE = {"_unsafe_view", "empty", "empty_like", "empty_strided", "new_empty"}


class Operators(TorchDispatchMode):
    """Counts those that would launch a kernel on a GPU: all but views and allocations."""

    count = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.count += func.namespace == "aten" and not (
            func.is_view or func.overloadpacket.__name__ in FREE
        )
        return func(*args, **(kwargs or {}))


def count_work(work: Callable[[], Any]) -> dict[str, float]:
    operators = Operators()  # type: ignore[no-untyped-call]
    with FlopCounterMode(display=False) as flops, operators:
        work()
    return {"gflop": flops.get_total_flops() / 1e9, "operators": operators.count}
