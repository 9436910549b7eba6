"""What CALVIN's simulator and its look-alikes share: the fields, the chains and the rules."""

from collections.abc import Mapping, Sequence

from dreamformer.interfaces.benchmark import Benchmark, Chain, Play, Simulator, Snapshot
from dreamformer.runtime.spelling import suggest
from dreamformer_plugins.calvin import tasks
from dreamformer_plugins.calvin.chains import official_chains
from dreamformer_plugins.calvin.dialect import CalvinDialect
from dreamformer_plugins.calvin.robot import SPEC
from dreamformer_plugins.calvin.suitable_start import suitable_chain
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import Size


class CalvinTasks(Benchmark):
    """A benchmark whose simulator's snapshots are `calvin_env`'s info dicts."""

    spec = SPEC
    sensors = ("rgb_static", "rgb_gripper", "robot_obs")
    scenes = ("A", "B", "C", "D")
    chain_scene = "D"
    dialect = CalvinDialect()

    def check_renderer(self, renderer: str) -> None:
        if renderer not in self.renderers:
            raise UserError(
                f"This simulator has no renderer {renderer!r}. "
                f"Choose from: {', '.join(self.renderers)}."
            )

    def check_scene(self, scene: str) -> None:
        if scene not in self.scenes:
            raise UserError(f"This simulator has no scene {scene!r}. {suggest(scene, self.scenes)}")

    def chains(self) -> Sequence[Chain]:
        return official_chains()

    def chain_for(self, texts: Sequence[str]) -> int:
        return suitable_chain(texts)

    def tasks_done(self, start: Snapshot, end: Snapshot) -> set[str]:
        return tasks.tasks_done(start, end)

    def task_done(self, task: str, start: Snapshot, end: Snapshot) -> bool:
        return tasks.task_done(task, start, end)

    def play(
        self, simulator: Simulator, scene: str, frames: int, cameras: Mapping[str, Size], seed: int
    ) -> Play:
        # Imported here because the scripted player builds on this module.
        from dreamformer_plugins.calvin.scripted.play import record_play

        return record_play(simulator, scene, frames, cameras, seed)
