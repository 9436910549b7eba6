from functools import cached_property

from dreamformer.interfaces.benchmark import Simulator
from dreamformer_plugins.calvin.benchmark import CalvinTasks
from dreamformer_plugins.calvin.config import CalvinConfig
from dreamformer_plugins.calvin.real import checkout
from dreamformer_plugins.calvin.real.egl import check_egl, egl_device
from dreamformer_plugins.calvin.real.environment import require_extra
from dreamformer_plugins.calvin.real.simulator import RealSimulator

OFFICIAL_STEPS = 360


class RealCalvin(CalvinTasks):
    """CALVIN's own simulator. Only a known commit with its own sentences gives official scores."""

    renderers = ("egl", "tiny")
    _gpu: int | None = None

    def __init__(self, config: CalvinConfig) -> None:
        self.root = checkout.find_checkout(config.root)
        require_extra()
        self._version = checkout.identify(self.root)
        self.official_steps = OFFICIAL_STEPS if self._version in checkout.COMMITS.values() else None

    def version(self) -> str:
        return self._version

    def check_renderer(self, renderer: str) -> None:
        super().check_renderer(renderer)
        if renderer == "egl":
            check_egl(self._egl_device)

    def render_on(self, gpu: int) -> None:
        self._gpu = gpu

    def simulator(self, scene: str, renderer: str) -> Simulator:
        super().check_renderer(renderer)
        self.check_scene(scene)
        return RealSimulator(
            self.root, scene, renderer, self._egl_device if renderer == "egl" else None
        )

    def sentence(self, task: str) -> str:
        return self._sentences[task]

    @cached_property
    def _sentences(self) -> dict[str, str]:
        """Read at first use, since collecting play needs none."""
        return checkout.read_sentences(self.root)

    @cached_property
    def _egl_device(self) -> int | None:
        """Found at first use, since a policy that sees no images needs no EGL."""
        return None if self._gpu is None else egl_device(self._gpu)
