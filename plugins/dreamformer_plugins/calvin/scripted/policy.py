"""The script as a policy: the ceiling for any score, and a check of the simulator."""

from dataclasses import dataclass, replace

import numpy as np

from dreamformer.interfaces.policy import Action, Goal, Observation, Policy
from dreamformer_plugins.calvin.scenes import SCENES, Scene
from dreamformer_plugins.calvin.scripted.config import ScriptedConfig
from dreamformer_plugins.calvin.scripted.grasping import leave
from dreamformer_plugins.calvin.scripted.motion import advance, steer
from dreamformer_plugins.calvin.scripted.skills import next_command
from dreamformer_plugins.calvin.scripted.world import Vector, World
from dreamformer_plugins.calvin.tasks import TASKS
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import DataSpec


@dataclass(frozen=True, eq=False)
class Memory:
    instruction: tuple[str, Scene] | None = None
    start: World | None = None
    """The world when the instruction was given."""
    target: Vector | None = None
    """The simulator's stored target pose, which lasts through a chain."""


class ScriptedPolicy(Policy[Memory]):
    fields = ("robot_obs", "scene_obs")
    privileged = True
    keeps_history = True

    def __init__(self, config: ScriptedConfig, spec: DataSpec) -> None:
        if not set(self.fields) <= set(spec.vectors):
            raise UserError("The scripted policy needs CALVIN's robot_obs and scene_obs.")

    def fingerprint(self) -> str:
        """Its actions follow from its code alone."""
        return ""

    def start(self, seed: int) -> Memory:
        return Memory()

    def instruct(self, goal: Goal, carry: Memory) -> Memory:
        if goal.task not in TASKS or goal.scene not in SCENES:
            raise UserError(
                f"The scripted policy reads no sentences, and {goal.text!r} came without one of "
                "CALVIN's tasks and scenes. Use a trained run for free text."
            )
        return Memory((goal.task, SCENES[goal.scene]), target=carry.target)

    def act(self, observation: Observation, carry: Memory) -> tuple[Action, Memory]:
        assert carry.instruction, "instruct comes before act"
        task, scene = carry.instruction
        world = World.read(observation, scene)
        start = carry.start or world
        target = np.concatenate([world.tool, world.euler]) if carry.target is None else carry.target
        action = steer(next_command(task, world, start) or leave(world), target)
        return action, replace(carry, start=start, target=advance(target, action))
