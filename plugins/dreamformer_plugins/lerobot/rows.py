"""An episode's rows in a Parquet table, which may hold other episodes too."""

import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from dreamformer_plugins.lerobot.files import inside, reading, stamp
from dreamformer_schemas.data import Size

PICTURES_AT_ONCE = 16
PICTURE_FORMATS = ("PNG", "JPEG", "TIFF", "WEBP", "BMP")


@dataclass(frozen=True)
class Rows:
    path: Path
    start: int
    stop: int

    def part(self, start: int, stop: int) -> "Rows":
        return Rows(self.path, self.start + start, self.start + stop)

    def columns(self) -> list[str]:
        with reading(self.path):
            return list(pq.read_schema(self.path).names)

    def numbers(self, widths: Mapping[str, int]) -> dict[str, NDArray[np.float32]]:
        """column -> (T, width)"""
        if not widths:
            return {}
        with reading(self.path):
            groups, skipped = self._groups()
            key = (self.path, stamp(self.path), tuple(groups), tuple(widths))
            table = _read_groups(*key).slice(skipped, self.stop - self.start)
            return {name: self._matrix(table, name, width) for name, width in widths.items()}

    def size(self, column: str, root: Path) -> Size:
        with reading(self.path), next(self._images(column, root)) as image:
            return image.height, image.width

    def pictures(self, column: str, size: Size, root: Path) -> Iterator[NDArray[Any]]:
        with reading(self.path):
            for image in self._images(column, root):
                with image:
                    if (image.height, image.width) != size:
                        raise ValueError(f"the pictures of {column} differ in size")
                    if image.mode[0] in "IF":
                        raise ValueError(f"{column} has more than 8 bits a pixel")
                    yield np.asarray(image.convert("RGB"))

    def _images(self, column: str, root: Path) -> Iterator[Image.Image]:
        groups, skipped = self._groups()
        with pq.ParquetFile(self.path, buffer_size=1 << 20, pre_buffer=False) as file:
            if column not in file.schema_arrow.names:
                raise KeyError(column)
            batches = file.iter_batches(PICTURES_AT_ONCE, groups, [column], use_threads=False)
            cells = (cell for batch in batches for cell in batch[column])
            for cell in islice(cells, skipped, skipped + self.stop - self.start):
                content = cell.as_py()
                if isinstance(content, dict) and not content["bytes"]:
                    with reading(path := inside(root, content["path"], self.path)):
                        content = path.read_bytes()
                elif isinstance(content, dict):
                    content = content["bytes"]
                try:
                    image = Image.open(io.BytesIO(content), formats=PICTURE_FORMATS)
                except (UnidentifiedImageError, Image.DecompressionBombError):
                    raise ValueError(f"a picture of {column} does not decode") from None
                yield image

    def _groups(self) -> tuple[list[int], int]:
        """The row groups that hold these rows, and the rows of the first that come before them."""
        edges = _group_edges(self.path, stamp(self.path))
        first, last = np.searchsorted(edges, [self.start, self.stop - 1], "right") - 1
        return list(range(first, last + 1)), self.start - int(edges[first])

    def _matrix(self, table: pa.Table, name: str, width: int) -> NDArray[np.float32]:
        if name not in table.column_names:
            raise KeyError(name)
        values = table[name].combine_chunks()
        while values.type.num_fields:
            if values.null_count or len(pc.unique(pc.list_value_length(values))) > 1:
                raise ValueError(f"the rows of {name} differ in length")
            values = values.flatten()
        if len(values) != width * len(table):
            found = len(values) // len(table)
            raise ValueError(f"{name} has {found} values a row, and is declared to have {width}")
        with np.errstate(over="ignore"):
            matrix = values.to_numpy(zero_copy_only=False).astype(np.float32).reshape(-1, width)
        if not (finite := np.isfinite(matrix).all(1)).all():
            raise ValueError(f"{name} is not finite in row {self.start + finite.argmin()}")
        return np.asarray(matrix)


@lru_cache(2)
def _footer(path: Path, _: tuple[int, int]) -> pq.FileMetaData:
    return pq.read_metadata(path)


@lru_cache(2)
def _group_edges(path: Path, version: tuple[int, int]) -> NDArray[np.int64]:
    footer = _footer(path, version)
    return np.cumsum([0, *(footer.row_group(n).num_rows for n in range(footer.num_row_groups))])


@lru_cache(2)
def _read_groups(
    path: Path, version: tuple[int, int], groups: tuple[int, ...], columns: tuple[str, ...]
) -> pa.Table:
    """Kept, since one row group may hold thousands of episodes."""
    with pq.ParquetFile(path, metadata=_footer(path, version)) as file:
        return file.read_row_groups(groups, columns, use_threads=False)
