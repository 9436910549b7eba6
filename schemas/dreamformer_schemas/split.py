"""A split is a claim about training data: the scenes trained on, and the scene scored in."""

from dreamformer_schemas.base import Schema


class Split(Schema):
    """A benchmark offers these. Runs and results record only the name."""

    name: str
    """Lower-case words, joined by hyphens."""
    training_scenes: str
    """As sorted letters."""
    test_scene: str
