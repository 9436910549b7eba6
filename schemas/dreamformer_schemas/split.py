"""A split is a claim about training data: the scenes trained on, and the scene scored in."""

import re
from enum import StrEnum

from dreamformer_schemas.base import UserError


def scene_letters(text: str) -> set[str]:
    """Read scenes as people type them: `ABC`, `a, b, c`."""
    return set(text.upper()) - set(", ")


class Split(StrEnum):
    D_D = "d-d"
    ABC_D = "abc-d"
    ABCD_D = "abcd-d"

    @property
    def training_scenes(self) -> str:
        return self.partition("-")[0].upper()

    @property
    def test_scene(self) -> str:
        return self.partition("-")[2].upper()

    @classmethod
    def parse(cls, text: str) -> "Split":
        """Read a split as people type it: `abc-d`, `ABC_D`, `task_ABC_D`, `ABC->D`."""
        name = "-".join(word for word in re.findall(r"[a-z0-9]+", text.lower()) if word != "task")
        try:
            return cls(name)
        except ValueError:
            raise UserError(f"There is no split {text!r}. Use one of {', '.join(cls)}.") from None

    @classmethod
    def fitting(cls, scenes: str | None) -> "Split | None":
        """The split that trains on exactly these scenes, given as sorted letters."""
        return next((split for split in cls if split.training_scenes == scenes), None)
