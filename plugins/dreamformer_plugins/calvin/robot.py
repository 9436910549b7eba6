"""What CALVIN's robot senses and is told: the same in its data set, its simulator and the desk."""

import numpy as np

from dreamformer_schemas.data import ActionDimension, DataSpec

GRIPPER = 6
ACTIONS = (
    *(
        ActionDimension(kind="increment", name=name, limits=(-1, 1))
        for name in ("x", "y", "z", "roll", "pitch", "yaw")
    ),
    ActionDimension(kind="switch", name="gripper", limits=(-1, 1)),
)
SPEC = DataSpec(
    cameras={"rgb_static": (200, 200), "rgb_gripper": (84, 84)},
    vectors={"robot_obs": 15, "scene_obs": 24},
    action_size=7,
    actions=ACTIONS,
    sensors=("robot_obs",),
)
FULL_STEP = np.array(
    [0.02] * 3 + [0.05] * 3, np.float64
)  # the metres and radians of an action of 1
