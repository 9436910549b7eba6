from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, model_validator

from dreamformer_plugins.actor.config import (
    ActorConfig,
    CloningObjectiveConfig,
    Head,
    Layers,
    MixtureConfig,
    PlanSettings,
)
from dreamformer_schemas.agent_parts import ObjectiveConfig
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import DataSpec, Size
from dreamformer_schemas.parts import Width

Convolution = tuple[Width, Width, Width]  # channels, kernel, stride


class CloningConfig(ActorConfig):
    """Clones actions from pictures, with no world model. The defaults are HULC's."""

    uses = frozenset()

    batch_size: Width = 512
    learning_rate: PositiveFloat = 2e-4
    shift: float = Field(0.05, ge=0, le=0.5)
    """The largest pixel shift, as a share of a view's side."""

    convolutions: tuple[Convolution, ...] = Field(
        ((32, 8, 4), (64, 4, 2), (64, 3, 1)), min_length=1, max_length=8
    )
    """Of each view's encoder, with no padding. `state_code` is shared out between the views."""
    view_features: Width = 512
    hand_camera: str = "rgb_gripper"
    """Its last map is flattened, where a fixed camera's goes through a spatial softmax."""

    plans: Literal["categorical", "gaussian", "none"] = "categorical"
    plan: PlanSettings = PlanSettings(kl_weight=0.01)
    gaussian_plan: Width = 256
    """The size of a Gaussian plan, whose recogniser is a bidirectional RNN of `plan.features`."""

    actor: Layers = Layers(width=2048, depth=2)
    head: Head = MixtureConfig(name="mixture")
    local_policy: bool = True
    """The actor sees only the hand's camera, and its motions are in the hand's frame."""
    orientation: tuple[str, NonNegativeInt] = ("robot_obs", 3)
    """The vector field, and the entry of it, at which the hand's roll, pitch and yaw begin."""

    @model_validator(mode="after")
    def _recogniser_halves(self) -> Self:
        if self.plans == "gaussian" and self.plan.features % 2:
            raise ValueError("a Gaussian plan's recogniser has two halves; make plan.features even")
        for each in self.terms():
            if each.needs:
                raise ValueError(f"the objective {each.name} needs a world model; leave it out")
        return self

    def terms(self) -> list[ObjectiveConfig]:
        own = [] if "cloning" in self.objectives else [CloningObjectiveConfig(name="cloning")]
        return [*own, *super().terms()]

    def fields(self, data: DataSpec) -> tuple[str, ...]:
        return (*sorted(data.cameras), *self.orientation[:1] * self.local_policy)

    def last_map(self, size: Size) -> tuple[int, int]:
        height, width = size
        for _, kernel, stride in self.convolutions:
            height, width = ((side - kernel) // stride + 1 for side in (height, width))
        return height, width

    def check_data(self, data: DataSpec) -> None:
        if not data.cameras or self.state_code % len(data.cameras):
            raise UserError(
                f"agent.state_code = {self.state_code} is shared out between the cameras, and the "
                f"data has {len(data.cameras)}. It needs one at least, and a multiple of them."
            )
        for camera, size in data.cameras.items():
            if min(self.last_map(size)) < 2:
                raise UserError(
                    f"agent.convolutions leave less than 2x2 of {camera} ({size[0]}x{size[1]}). "
                    "Use smaller kernels or strides, or larger frames."
                )
        field, first = self.orientation
        posed = first + 3 <= data.vectors.get(field, 0)
        moves = [each.kind for each in data.dimensions[:6]] == ["increment"] * 6
        if self.local_policy and not (self.hand_camera in data.cameras and posed and moves):
            raise UserError(
                f"A local policy needs the camera {self.hand_camera} (agent.hand_camera), three "
                f"angles from entry {first} of {field} (agent.orientation), and actions that begin "
                "with six increments. Name this data's, or add --set agent.local_policy=false."
            )
