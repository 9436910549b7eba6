"""Gymnasium environments for tests. Episode n starts at n, and the goal is at 3 or beyond."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Slide(gymnasium.Env):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}
    action_space = spaces.Box(1, 1.5, (1,))

    def __init__(self, render_mode=None, wall=5):
        self.render_mode, self.wall = render_mode, wall
        self.observation_space = spaces.Dict(arm=spaces.Dict(x=spaces.Box(-99, 99, (1,))))

    def reset(self, *, seed=None, options=None):
        self.x = seed
        return {"arm": {"x": np.float32([self.x])}}, {"secret": 7}

    def step(self, action):
        assert self.action_space.contains(action)
        self.x += 1
        info = {"secret": 7, "is_success": self.x == 3}
        return {"arm": {"x": np.float32([self.x])}}, -self.x, self.x >= self.wall, False, info

    def render(self):
        return np.full((16, 16, 3), 20 * self.x, np.uint8)


gymnasium.register("Slide-v0", Slide, max_episode_steps=4)
gymnasium.register("Endless-v0", Slide)
