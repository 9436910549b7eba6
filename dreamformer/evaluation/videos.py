"""Films of instructions, with the words written under the cameras' views."""

import logging
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from dreamformer.evaluation.environment import Environment
from dreamformer.evaluation.folder import Folder
from dreamformer.evaluation.runner import Actions
from dreamformer.evaluation.sentences import sentence_at
from dreamformer.interfaces.benchmark import Chain, Simulator
from dreamformer.runtime.images import Picture, side_by_side, write_video
from dreamformer.runtime.progress import progress
from dreamformer.runtime.workers import run_jobs
from dreamformer_schemas.results import ChainRecord, EvalResult, Video

HEIGHT = 320
LEAST_WIDTH = 560  # for the caption
FPS = 15  # about
FONT_SIZE = 18
LINE = 24
PLAIN, GREEN, RED = (235, 235, 235), (110, 220, 130), (250, 120, 110)

log = logging.getLogger(__name__)


def pace(env: Environment) -> tuple[int, int]:
    """The simulator's steps for each picture, and the pictures a second that show real time."""
    stride = max(1, round(env.benchmark.step_rate / FPS))
    return stride, max(1, round(env.benchmark.step_rate / stride))


def picture(
    env: Environment,
    simulator: Simulator,
    text: str,
    note: str,
    colour: tuple[int, int, int] = PLAIN,
) -> Picture:
    """Every camera at its native size, whatever size the policy sees, above the caption."""
    cameras = env.benchmark.spec.cameras
    seen = simulator.observe(cameras)
    views = side_by_side([seen[name] for name in cameras], HEIGHT)
    margin = max(0, LEAST_WIDTH - views.shape[1]) // 2
    views = np.pad(views, ((0, 0), (margin, margin), (0, 0)), constant_values=24)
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
    verdict: str


def choose_clips(result: EvalResult, records: Sequence[ChainRecord], count: int) -> list[Clip]:
    """The first `count` successes and failures. Where tasks differ, each is of another."""
    chosen: dict[bool | None, dict[object, Clip]] = {True: {}, False: {}, None: {}}
    for record in records:
        for position in range(len(record.chain.steps)):
            video = (clip := _clip(result, record, position)).video
            if len(alike := chosen[video.success]) < count:
                alike.setdefault(video.task if len(result.sentences) > 1 else video.chain, clip)
    return [clip for alike in chosen.values() for clip in alike.values()]


def _clip(result: EvalResult, record: ChainRecord, position: int) -> Clip:
    chain = record.chain
    task, start, spent = chain.tasks[position], sum(chain.steps[:position]), chain.steps[position]
    success = position < chain.score if result.has_success else None
    kind, words = {
        True: ("success", "done in"),
        False: ("failure", "not done in"),
        None: ("episode", "ended after"),
    }[success]
    video = Video(
        path=f"videos/{kind}_{chain.index:04}_{position + 1}.mp4",
        chain=chain.index,
        task=task,
        text=sentence_at(result.sentences[task], chain.index, position),
        success=success,
    )
    figures = [
        f"{m.name} {record.metrics[m.name]:.2f}" for m in result.metric_definitions if not m.rate
    ]
    return Clip(video, start, start + spent, ", ".join([f"{words} {spent} steps", *figures]))


def add_videos(
    env: Environment, folder: Folder, result: EvalResult, count: int, workers: int | None
) -> EvalResult:
    """Film the clips that a complete evaluation lacks, and store the result that lists them."""
    if count and not env.benchmark.spec.cameras:
        log.warning("The %s simulator has no camera, so nothing is filmed.", env.name)
        return result
    clips = choose_clips(result, folder.records(), count) if count else []
    if missing := [clip for clip in clips if not (folder.path / clip.video.path).exists()]:
        _film(env, folder, missing, workers)
    if {clip.video for clip in clips} - set(result.videos):
        result = result.model_copy(update={"videos": tuple(clip.video for clip in clips)})
        folder.finish(result)
    return result


def _film(env: Environment, folder: Folder, clips: Sequence[Clip], workers: int | None) -> None:
    """Replay the recorded actions, so that filming needs no policy and can change no score."""
    env.benchmark.check_renderer(env.renderer)
    chains = {chain.index: chain for chain in env.benchmark.chains()}
    jobs = [(clip, chains[clip.video.chain], folder.actions(clip.video.chain)) for clip in clips]
    (folder.path / "videos").mkdir(exist_ok=True)
    with (
        progress("Filming", len(jobs)) as report,
        closing(run_jobs(partial(_Replayer, env, folder.path), jobs, workers)) as finished,
    ):
        for done, _ in enumerate(finished, 1):
            report(done)


class _Replayer:
    def __init__(self, env: Environment, folder: Path) -> None:
        self.env, self.folder = env, folder
        self.simulator = env.benchmark.simulator(env.benchmark.chain_scene, env.renderer)

    def __call__(self, job: tuple[Clip, Chain, Actions]) -> None:
        write_video(self.folder / job[0].video.path, self._pictures(*job), pace(self.env)[1])

    def _pictures(self, clip: Clip, chain: Chain, actions: Actions) -> Iterator[Picture]:
        shoot = partial(picture, self.env, self.simulator, clip.video.text)
        where, (stride, fps) = f"{self.env.benchmark.noun} {chain.index}", pace(self.env)
        self.simulator.start(chain)
        for step, action in enumerate(actions[: clip.stop], -clip.start):
            if step >= 0 and step % stride == 0:
                yield shoot(f"{self.env.name}, {where}")
            self.simulator.step(action.copy())
        colour = {True: GREEN, False: RED, None: PLAIN}[clip.video.success]
        yield from [shoot(f"{self.env.name}, {where}: {clip.verdict}", colour)] * fps
