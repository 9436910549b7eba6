from dreamformer.interfaces.benchmark import Simulator
from dreamformer.spelling import suggest
from dreamformer_plugins.calvin.benchmark import CalvinTasks
from dreamformer_plugins.calvin.sentences import EVALUATION
from dreamformer_plugins.desk.config import DeskConfig
from dreamformer_schemas.base import UserError

VERSION = "1"  # raise it with any change to the physics or the looks


class Desk(CalvinTasks):
    renderers = ("tiny",)
    official_steps = None

    def __init__(self, config: DeskConfig) -> None:
        self.config = config

    def version(self) -> str:
        return VERSION

    def simulator(self, scene: str, renderer: str) -> Simulator:
        from dreamformer_plugins.desk.simulator import DeskSimulator  # only here is PyBullet needed

        self.check_renderer(renderer)
        if scene not in self.scenes:
            raise UserError(f"The desk has no scene {scene!r}. {suggest(scene, list(self.scenes))}")
        return DeskSimulator(scene)

    def sentence(self, task: str) -> str:
        return EVALUATION[task]
