from collections.abc import Sequence
from importlib.metadata import version

from dreamformer_plugins.gymnasium.benchmark import GymBenchmark
from dreamformer_plugins.gymnasium.config import GymnasiumConfig
from dreamformer_plugins.pusht.config import BLOCK, IMAGE, PUSHER, PushTConfig
from dreamformer_plugins.pusht.simulator import BLIND, PIXELS, PushTSimulator
from dreamformer_schemas.data import ActionDimension
from dreamformer_schemas.results import Metric

STEPS = 300


class PushT(GymBenchmark):
    """Success is to cover over 95% of the target. The score is the highest coverage over 0.95."""

    renderers = ("pygame",)
    official_steps: int | None = STEPS
    renderer_tolerance = 2  # its pictures are mostly white: one upside down is only 4 to 8 away
    episodes = 500
    task = "push the T onto the target"
    score = Metric(name="score", title="Score", limits=(0, 1))
    simulator_class = PushTSimulator
    install = "Install the `pusht` extra, and then run `pip install --no-deps gym-pusht`."

    def __init__(self, config: PushTConfig) -> None:
        super().__init__(
            GymnasiumConfig(
                name=config.name,
                id="gym_pusht:gym_pusht/PushT-v0",
                kwargs={"obs_type": BLIND},
                fields={IMAGE: PIXELS, PUSHER: "agent_pos", BLOCK: "info/block_pose"},
                success="is_success",
                score="max",
                steps=STEPS,
                sentence=config.sentence,
            )
        )
        targets = tuple(
            ActionDimension(kind="absolute", name=name, limits=(0, 512), follows=(PUSHER, entry))
            for entry, name in enumerate("xy")
        )
        self.spec = self.spec.changed(actions=targets)

    @property
    def state_fields(self) -> tuple[str, ...]:
        return PUSHER, BLOCK

    def version(self) -> str:
        return ", ".join(f"{package} {version(package)}" for package in ("gym-pusht", "pymunk"))

    def sentence_for(self, task: str, labels: Sequence[str]) -> str:
        """There is one task, so all the data's sentences mean it."""
        return super().sentence_for(task, labels[:1])
