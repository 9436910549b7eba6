from dreamformer.interfaces.benchmark import Simulator
from dreamformer_plugins.calvin.benchmark import CalvinTasks
from dreamformer_plugins.calvin.sentences import EVALUATION
from dreamformer_plugins.desk.config import DeskConfig

VERSION = "1"  # raise it with any change to the physics or the looks


class Desk(CalvinTasks):
    renderers = ("tiny",)
    official_steps = None

    def __init__(self, config: DeskConfig) -> None:
        """It has no settings."""

    def version(self) -> str:
        return VERSION

    def simulator(self, scene: str, renderer: str) -> Simulator:
        from dreamformer_plugins.desk.simulator import DeskSimulator  # only here is PyBullet needed

        self.check_renderer(renderer)
        self.check_scene(scene)
        return DeskSimulator(scene)

    def sentence(self, task: str) -> str:
        return EVALUATION[task]
