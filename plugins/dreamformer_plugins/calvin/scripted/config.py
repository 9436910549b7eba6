from dreamformer_schemas.parts import PolicyConfig


class ScriptedConfig(PolicyConfig):
    """A waypoint controller for all 34 tasks. It reads the scene's state and the task's name."""


class RandomConfig(PolicyConfig):
    """Uniformly random actions: the floor for any score."""
