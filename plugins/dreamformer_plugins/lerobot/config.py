from pathlib import Path

from pydantic import Field

from dreamformer_schemas.parts import DataFormatConfig

INFO = "meta/info.json"


def is_on_hub(path: Path) -> bool:
    return path.parts[:1] == ("hf:",)  # a Path keeps one slash of the two in hf://


class LeRobotFormatConfig(DataFormatConfig):
    """A LeRobot data set, v2.0 to v3.0: its folder, or hf://datasets/OWNER/NAME."""

    action_field: tuple[str, ...] = ()
    """The columns that make up the action, side by side; by default `action` or `actions`."""
    validation: float | None = Field(None, ge=0, le=0.5)
    """The share of episodes to hold out; by default the data's own split, or else a tenth."""

    @classmethod
    def recognises(cls, path: Path) -> bool:
        # A download that lacks its description is recognised too, so that it can be told so.
        begun = any(path.glob("data/chunk-*/*.parquet"))
        return is_on_hub(path) or (path / INFO).exists() or begun
