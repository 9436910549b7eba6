"""A plugin for tests: a hand on a line, with one camera, two actions and twelve chains."""

import os
import signal
import zlib
from pathlib import Path

import numpy as np

from dreamformer.interfaces.benchmark import Benchmark, Chain, Play, Simulator
from dreamformer.interfaces.policy import Policy
from dreamformer.registry import Part, hookimpl
from dreamformer_schemas.data import DataSpec, Label
from dreamformer_schemas.parts import BenchmarkConfig, LanguageConfig, PolicyConfig

REACH = 3


class Line(Simulator):
    def __init__(self, scene, renderer):
        self.grey = 40 * "ABCD".index(scene) + 20 * (renderer == "bright")
        self.calls = []

    def reset(self, state):
        self.calls.append("reset")
        self.x, self.secret = float(state["hand"][0]), np.array(state["secret"], np.float32)
        trap = Path(os.environ.get("LINE_TRAP", "none"))
        if self.secret[0] == 3 and trap.exists():
            trap.unlink()
            os.kill(os.getpid(), signal.SIGKILL)

    def step(self, action):
        self.x += float(action[0])
        action *= 0  # as one version of CALVIN's simulator scales its caller's array

    def observe(self, cameras):
        seen = {"hand": np.array([self.x], np.float32), "secret": self.secret}
        for name, size in cameras.items():
            assert not os.environ.get("LINE_DARK"), "nothing may be rendered"
            seen[name] = np.full((*size, 3), self.grey, np.uint8)
            seen[name][:, int(size[1] * (self.x / 40 + 0.5)) % size[1]] = 255
        return seen

    def snapshot(self):
        return {"x": self.x}

    def close(self):
        pass


class LineWorld(Benchmark):
    spec = DataSpec(cameras={"eye": (20, 28)}, vectors={"hand": 1, "secret": 1}, action_size=2)
    sensors = ("eye", "hand")
    renderers = ("plain", "bright")
    scenes = tuple("ABCD")
    chain_scene = "D"
    official_steps = 6

    def __init__(self, config=None):
        pass

    def version(self):
        return os.environ.get("LINE_VERSION", "1")

    def check_renderer(self, renderer):
        assert not os.environ.get("LINE_DARK"), "no renderer may be needed"

    def simulator(self, scene, renderer):
        return Line(scene, renderer)

    def chains(self):
        tasks = [("left", "right", "left"), ("right", "right", "left"), ("right", "up", "left")]
        return [Chain(i, tasks[i % 3], {"hand": [i - 6], "secret": [i]}) for i in range(12)]

    def sentence(self, task):
        return f"go {task}"

    def tasks_done(self, start, end):
        moved = end["x"] - start["x"]
        return {task for task, far in (("right", moved), ("left", -moved)) if far >= REACH}

    def play(self, simulator, scene, frames, cameras, seed):
        rng = np.random.default_rng(seed)
        simulator.reset({"hand": [rng.uniform(-9, 9)], "secret": [0]})
        rows = []
        for action in rng.uniform(-1, 1, (frames, 2)).astype(np.float32):
            rows.append(simulator.observe(cameras) | {"action": action})
            simulator.step(action.copy())
        labels = [Label(start=i, stop=i + 12, text=f"go {i}") for i in range(0, frames - 12, 13)]
        return Play({name: np.stack([row[name] for row in rows]) for name in rows[0]}, labels)


class Walker(Policy):
    """Walks the way that it is told, at a random pace that is often too slow."""

    fields = ("hand",)

    def __init__(self, config=None, spec=None):
        self.goals, self.seen = [], []

    def fingerprint(self):
        return os.environ.get("LINE_WEIGHTS", "")

    def start(self, seed):
        return np.random.default_rng(seed), 0

    def instruct(self, goal, carry):
        self.goals.append(goal)
        return carry[0], {"go left": -1, "go right": 1}.get(goal.text, 0)

    def act(self, observation, carry):
        self.seen.append(set(observation))
        return np.float32([carry[1] * self.pace(carry[0]), 0]), carry

    def pace(self, rng):
        return rng.uniform(0.2, 1)


class Watcher(Walker):
    fields = ("eye",)


class Cheat(Walker):
    fields = ("hand", "secret")
    privileged = keeps_history = True

    def pace(self, rng):
        return 1


class Unknown(Walker):
    """As one that reads a file, and does not say so."""

    def fingerprint(self):
        return None

    def pace(self, rng):
        return float(os.environ["LINE_PACE"])


class Diverged(Walker):
    def pace(self, rng):
        return np.nan


class Words:
    def __init__(self, config):
        pass

    def embed(self, sentences):
        import torch

        generators = [np.random.default_rng(zlib.crc32(text.encode())) for text in sentences]
        return torch.from_numpy(np.float32([rng.normal(size=384) for rng in generators]))

    def fingerprint(self):
        return "words"


@hookimpl
def dreamformer_parts():
    policies = ("Walker", "Watcher", "Cheat", "Unknown", "Diverged")
    return [
        Part("line", BenchmarkConfig, "line_world:LineWorld"),
        Part("words", LanguageConfig, "line_world:Words"),
        *(Part(name.lower(), PolicyConfig, f"line_world:{name}") for name in policies),
    ]
