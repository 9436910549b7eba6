from collections.abc import Mapping
from math import tau
from typing import Any

from dreamformer.interfaces.policy import Observation
from dreamformer_plugins.gymnasium.simulator import GymSimulator
from dreamformer_plugins.pusht.config import BLOCK, PUSHER
from dreamformer_schemas.data import Size

APART = (50, 50, 256, 256, 0)  # a start at which nothing touches, and so nothing gains speed
# Drawing takes most of a step, so the environment is blind but for when a picture is asked for.
BLIND, PIXELS = "environment_state_agent_pos", "pixels"


class PushTSimulator(GymSimulator):
    def reset(self, state: Observation) -> None:
        _, info = self.env.reset(options={"reset_to_state": APART})
        world, (x, y, angle) = self.env.unwrapped, map(float, state[BLOCK])
        world.agent.position = tuple(map(float, state[PUSHER]))
        # A body turns about its centre of mass, which moves its position. `reset_to_state` sets
        # the position first, and so puts a recorded block up to 90 pixels from where it was.
        world.block.angle = angle
        world.block.position = x, y
        world.space.step(world.dt)  # as its own reset ends
        self.show(world.get_obs(), info | {"block_pose": (x, y, angle)})

    def observe(self, cameras: Mapping[str, Size]) -> Observation:
        seen = super().observe(cameras)
        seen[BLOCK][2] %= tau  # as the recordings have it
        return seen

    def read(self, key: str) -> Any:
        if key == PIXELS and key not in self.sources:
            world = self.env.unwrapped
            world.obs_type = PIXELS
            self.sources[key], world.obs_type = world.get_obs(), BLIND
        return super().read(key)
