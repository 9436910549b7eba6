"""Films of instructions, with the words written under the cameras' views."""

import textwrap
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from dreamformer.evaluation.chain import Actions, Arena
from dreamformer.evaluation.folder import Folder
from dreamformer.interfaces.benchmark import Simulator
from dreamformer.interfaces.policy import Observation
from dreamformer.runtime.images import Picture, side_by_side, write_video
from dreamformer.runtime.progress import progress
from dreamformer.runtime.workers import run_jobs
from dreamformer_schemas.results import EvalResult, Video

HEIGHT = 320
STRIDE = 2  # simulator steps for each picture
FPS = 15
FONT_SIZE = 18
LINE = 24
PLAIN, GREEN, RED = (235, 235, 235), (110, 220, 130), (250, 120, 110)


def picture(
    arena: Arena, simulator: Simulator, text: str, note: str, colour: tuple[int, int, int] = PLAIN
) -> Picture:
    """Every camera at its native size, whatever size the policy sees, above the caption."""
    cameras = arena.benchmark.spec.cameras
    seen = simulator.observe(cameras)
    views = side_by_side([seen[name] for name in cameras], HEIGHT)
    return np.vstack([views, _caption(text, note, colour, views.shape[1])])


@lru_cache(maxsize=1)
def _caption(text: str, note: str, colour: tuple[int, int, int], width: int) -> Picture:
    # Pillow's own font has no accents.
    text = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    letters = int(width / (0.55 * FONT_SIZE))
    band = Image.new("RGB", (width, 3 * LINE + 8), (24, 24, 24))
    write = partial(ImageDraw.Draw(band).text, font=ImageFont.load_default(FONT_SIZE))
    for row, line in enumerate(textwrap.wrap(text, letters, max_lines=2, placeholder="...")):
        write((8, 4 + row * LINE), line, PLAIN)
    write((8, 4 + 2 * LINE), note, colour)
    return np.array(band)


@dataclass(frozen=True)
class Clip:
    """A video, and the actions of its chain that it shows."""

    video: Video
    start: int
    stop: int


def choose_clips(result: EvalResult, count: int) -> list[Clip]:
    """The first `count` successes and the first `count` failures, each of a different task."""
    chosen: dict[bool, dict[str, Clip]] = {True: {}, False: {}}
    for chain in result.chains:
        for position, spent in enumerate(chain.steps):
            task, success = chain.tasks[position], position < chain.score
            if len(chosen[success]) < count and task not in chosen[success]:
                name = f"{'success' if success else 'failure'}_{chain.index:04}_{position + 1}"
                video = Video(
                    path=f"videos/{name}.mp4",
                    chain=chain.index,
                    task=task,
                    text=result.sentences[task],
                    success=success,
                )
                start = sum(chain.steps[:position])
                chosen[success][task] = Clip(video, start, start + spent)
    return [*chosen[True].values(), *chosen[False].values()]


def add_videos(
    arena: Arena, folder: Folder, result: EvalResult, count: int, workers: int | None
) -> EvalResult:
    """Film the clips that a complete evaluation lacks, and store the result that lists them."""
    clips = choose_clips(result, count)
    if missing := [clip for clip in clips if not (folder.path / clip.video.path).exists()]:
        _film(arena, folder, missing, workers)
    if {clip.video for clip in clips} - set(result.videos):
        result = result.model_copy(update={"videos": tuple(clip.video for clip in clips)})
        folder.finish(result)
    return result


def _film(arena: Arena, folder: Folder, clips: Sequence[Clip], workers: int | None) -> None:
    """Replay the recorded actions, so that filming needs no policy and can change no score."""
    arena.benchmark.check_renderer(arena.renderer)
    starts = {chain.index: chain.start for chain in arena.benchmark.chains()}
    jobs = [(clip, starts[clip.video.chain], folder.actions(clip.video.chain)) for clip in clips]
    (folder.path / "videos").mkdir(exist_ok=True)
    with (
        progress("Filming", len(jobs)) as report,
        closing(run_jobs(partial(_Replayer, arena, folder.path), jobs, workers)) as finished,
    ):
        for done, _ in enumerate(finished, 1):
            report(done)


class _Replayer:
    def __init__(self, arena: Arena, folder: Path) -> None:
        self.arena, self.folder = arena, folder
        self.simulator = arena.benchmark.simulator(arena.benchmark.chain_scene, arena.renderer)

    def __call__(self, job: tuple[Clip, Observation, Actions]) -> None:
        write_video(self.folder / job[0].video.path, self._pictures(*job), FPS)

    def _pictures(self, clip: Clip, start: Observation, actions: Actions) -> Iterator[Picture]:
        shoot = partial(picture, self.arena, self.simulator, clip.video.text)
        where = f"{self.arena.name}, chain {clip.video.chain}"
        self.simulator.reset(start)
        for step, action in enumerate(actions[: clip.stop], -clip.start):
            if step >= 0 and step % STRIDE == 0:
                yield shoot(where)
            self.simulator.step(action.copy())
        verdict, colour = ("done in", GREEN) if clip.video.success else ("not done in", RED)
        yield from [shoot(f"{where}: {verdict} {clip.stop - clip.start} steps", colour)] * FPS
