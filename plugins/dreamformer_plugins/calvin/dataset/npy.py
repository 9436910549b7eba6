"""Reading `.npy` files that nobody vouches for. Every failure is a ValueError."""

import io
import pickle
import pickletools
from math import prod
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray


def read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """Shape, Fortran order and type."""
    try:
        if npy_format.read_magic(file) == (1, 0):
            return npy_format.read_array_header_1_0(file)
        return npy_format.read_array_header_2_0(file)
    except (TokenError, SyntaxError, TypeError) as error:
        raise ValueError(f"its header is broken: {error}") from error


def read_numbers(file: IO[bytes], size: int) -> NDArray[Any]:
    """The array in a file of `size` bytes. A header that claims more allocates nothing."""
    shape, fortran, dtype = read_header(file)
    if dtype.kind not in "fiu":
        raise ValueError(f"it holds {dtype}, not numbers")
    if (claimed := prod(shape) * dtype.itemsize) != size - file.tell():
        raise ValueError(f"its header claims {claimed:,} bytes, and it has {size - file.tell():,}")
    return np.frombuffer(file.read(claimed), dtype).reshape(shape, order="F" if fortran else "C")


def read_pickled_dict(data: bytes) -> dict[Any, Any]:
    """The dict that `np.save` wrapped in an array. Pass its values through `as_list`."""
    file = io.BytesIO(data)
    if not read_header(file)[2].hasobject:
        raise ValueError("it does not hold a dict")
    try:
        _check_memo(data[file.tell() :])
        (content,) = as_list(_Unpickler(file).load())
    except Exception as error:  # unpickling damaged data may raise anything
        raise ValueError(str(error) or type(error).__name__) from error
    if not isinstance(content, dict):
        raise ValueError("it does not hold a dict")
    return content


def _check_memo(pickled: bytes) -> None:
    """The unpickler makes room for every index up to the highest that a pickle names."""
    for count, (opcode, index, _) in enumerate(pickletools.genops(pickled)):
        if opcode.name.endswith("PUT") and isinstance(index, int) and index > count:
            raise ValueError(f"it gives one of its first {count:,} objects the number {index:,}")


def as_list(value: Any) -> list[Any]:
    """A list, a tuple or a pickled array, as a list."""
    if isinstance(value, _Array):
        return value.rows()
    if not isinstance(value, list | tuple):
        raise ValueError(f"it has {type(value).__name__} where a list belongs")
    return list(value)


class _Dtype:
    def __init__(self, code: str, *flags: bool) -> None:
        self.code = code
        self.order: Any = "="

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.order = state[1]

    def values(self, data: bytes) -> NDArray[Any]:
        dtype = np.dtype(self.code)
        if dtype.kind not in "fiubU":
            raise ValueError(f"it holds values of type {dtype}")
        return np.frombuffer(data, dtype.newbyteorder(self.order))


class _Array:
    """Stays bytes until it is asked for, which embeddings never are."""

    def __init__(self, *arguments: Any) -> None:
        self.shape: tuple[int, ...] = ()
        self.data: Any = []

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, self.shape, self.dtype, self.fortran, self.data = state

    def rows(self) -> list[Any]:
        if isinstance(self.data, list):
            values = np.fromiter(self.data, object).reshape(self.shape or -1)
        else:
            order: Any = "F" if self.fortran else "C"
            values = self.dtype.values(self.data).reshape(self.shape or -1, order=order)
        return list(values.tolist()) if values.size else []


def _scalar(dtype: _Dtype, data: bytes) -> Any:
    return dtype.values(data).item() if data else ""


# NumPy's own constructors take raw pointers and sizes from a pickle, so each has a stand-in.
ALLOWED = {
    "numpy.ndarray": _Array,
    "numpy.dtype": _Dtype,
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy._core.multiarray._reconstruct": _Array,
    "numpy.core.multiarray.scalar": _scalar,
    "numpy._core.multiarray.scalar": _scalar,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in ALLOWED:
            raise ValueError(
                f"it would run {module}.{name}, and a data set may hold only NumPy's arrays and "
                f"plain values; nothing was run"
            )
        return ALLOWED[f"{module}.{name}"]
