import re
from pathlib import Path

from dreamformer_schemas.parts import DataFormatConfig

EPISODE_INDEX = "ep_start_end_ids.npy"
FRAME_NAME = re.compile(r"episode_([0-9]{1,15})\.npz")
SUBSETS = ("training", "validation")


class CalvinFormatConfig(DataFormatConfig):
    """CALVIN's data set as distributed: its zip, its root folder or one split's folder."""

    @classmethod
    def recognises(cls, path: Path) -> bool:
        if path.is_file():
            with path.open("rb") as file:
                return path.suffix.lower() == ".zip" or file.read(4) == b"PK\3\4"
        return any(
            (folder / EPISODE_INDEX).exists() or any(folder.glob("episode_*.npz"))
            for folder in (*(path / name for name in SUBSETS), path)
        )
