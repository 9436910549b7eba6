from pathlib import Path

from dreamformer_schemas.parts import DataFormatConfig


class CalvinFormatConfig(DataFormatConfig):
    """CALVIN's data set as distributed: its zip, its root folder or one split's folder."""

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return False
