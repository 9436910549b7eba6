"""A two-joint arm that takes absolute targets, in whichever unit."""

import numpy as np
import pytest

import toys
from dreamformer.data.selection import DataChoice
from dreamformer.data.writer import new_store
from dreamformer.training.settings import RecipeChoice
from dreamformer.training.stages import train
from dreamformer_schemas.data import ActionDimension, DataSpec, Label

SPEC = DataSpec(
    cameras={"top": (18, 24)},
    vectors={"joints": 2, "truth": 1},
    sensors=("joints",),
    action_size=3,
    actions=(
        ActionDimension(kind="absolute", name="shoulder", follows=("joints", 0)),
        ActionDimension(kind="absolute", name="elbow", follows=("joints", 1)),
        ActionDimension(kind="switch", name="gripper", limits=(0, 100)),
    ),
)
SMALL = [each for each in toys.KEYPOINTS if "proprioception" not in each]


def episode(number, unit):
    angles = np.arange(41)[:, None] * [0.2, 0.13] + number
    joints = 1 + 0.5 * np.sin(angles)
    pictures = np.zeros((40, 18, 24, 3), np.uint8)
    pictures[np.arange(40), :, (12 * joints[:40, 0]).astype(int)] = 255
    action = np.c_[unit * joints[1:], 100 * (joints[:40, 0] > 1)]
    return {
        "top": pictures,
        "joints": unit * joints[:40],
        "truth": angles[:40, :1],
        "action": action,
    }


@pytest.fixture(scope="session")
def trained_arm(tmp_path_factory):
    """A run with the `robot` recipe, on the same motions in this unit for a radian."""
    runs = {}

    def trained(unit=180 / np.pi):
        if unit not in runs:
            folder = tmp_path_factory.mktemp("arm")
            with new_store(folder / "arm", SPEC, frame_rate=10) as writer:
                for number, subset in enumerate(["training"] * 4 + ["validation"] * 2):
                    labels = [Label(start=0, stop=40, text="wave")]
                    writer.add(episode(number, unit), labels, subset=subset)
            steps = ["wm.steps=20", "agent.steps=80", "agent.warmup_steps=5"]
            recipe = RecipeChoice("robot", [*SMALL, *toys.EXACT, *steps])
            train("wm", folder / "run", recipe, DataChoice([folder / "arm"]), device="cpu")
            train("agent", folder / "run", device="cpu")
            runs[unit] = folder / "run"
        return runs[unit]

    trained.episode = episode
    return trained
