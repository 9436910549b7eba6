"""Dreams and replay success of a world model that is still training.

They are made from a copy of the weights while the stage's clock stands still, so they change
nothing that is learnt.
"""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from dreamformer import registry
from dreamformer.data.scaling import Normalised
from dreamformer.data.windows import Spans, read_windows
from dreamformer.dreaming.clips import SUBSETS, anywhere
from dreamformer.dreaming.fidelity import CONTEXT, HORIZON
from dreamformer.dreaming.latent_table import MOST_FRAMES
from dreamformer.dreaming.pictures import filmstrip
from dreamformer.dreaming.prediction import predict_normalised
from dreamformer.dreaming.replay import KINDS, LONGEST, Replayer, replay_success
from dreamformer.dreaming.starts import spread_labels
from dreamformer.interfaces.data_source import DataSource, Frames
from dreamformer.interfaces.world_model import WorldModel
from dreamformer.loading import build_world_model
from dreamformer.run import DECODER, Run
from dreamformer.runtime.clock import stopwatch
from dreamformer.runtime.files import replacing, write_json
from dreamformer.runtime.progress import without_progress
from dreamformer.training.judging import fitted_judge, judge_config, new_judge
from dreamformer.training.preview_files import preview_file, previews_folder, previews_of
from dreamformer_schemas.data import ACTION, DataSpec
from dreamformer_schemas.diagnosis import ReplaySuccess
from dreamformer_schemas.recipe import Recipe
from dreamformer_schemas.run import TrainingState
from dreamformer_schemas.scaling import Scaling
from dreamformer_schemas.watching import Preview

SHARES = {"dream": 0.2, "replay": 0.8}  # of the time that previews may take
GROWTH = 1.1  # of the training time between two, so that a run of days makes some dozens
# Seconds, until one has been timed: for a dream, and for each update of the judge.
FIRST_DREAM, JUDGE_UPDATE = 0.5, 0.01
CLIPS, LABELS = 2, 200
AT_ONCE = 8  # labels, so that a preview needs little memory
ROW_BYTES = 200_000  # of a picture, once it is compressed

log = logging.getLogger(__name__)


def may_replay(recipe: Recipe, share: float, seconds: float) -> bool:
    """Whether that much training would pay for fitting the judge."""
    return JUDGE_UPDATE * judge_config(recipe).steps <= share * SHARES["replay"] * seconds


def preview_bytes(recipe: Recipe, spec: DataSpec, share: float, seconds: float, saves: int) -> int:
    """The most that the pictures of that much training take, with that many checkpoints."""
    first = max(1, FIRST_DREAM / (share * SHARES["dream"]))
    count = max(0, 1 + math.log(max(1, seconds) / first, GROWTH)) * recipe.tokenizer.decodes
    return min(saves, int(count)) * 2 * CLIPS * len(recipe.tokenizer.views(spec)) * ROW_BYTES


class Previews:
    """Each part waits until its share of the training so far pays for it, and for those before."""

    def __init__(self, run: Run, data: DataSource, scaling: Scaling | None, share: float) -> None:
        """`data` is in the robot's units."""
        self.run, self.data, self.scaling, self.share = run, data, scaling, share
        self.folder, self.past = previews_folder(run), previews_of(run)
        self.dreams = run.recipe.tokenizer.decodes
        self.replays = all(spread_labels(data.index, subset, 1) for subset in SUBSETS)
        self.pass_seconds: float | None = None

    def __call__(self, learning: torch.nn.Module, state: TrainingState) -> None:
        """Make whatever is due. `learning` is the world model that trains."""
        try:
            device = next(learning.parameters()).device
            with torch.random.fork_rng([device] * (device.type == "cuda")), without_progress():
                self._make(lambda: self._copy(learning, state).to(device), state)
        except Exception as error:
            log.warning("A preview failed, and training goes on without it: %s", error)

    def rehearse_replay(self, learning: torch.nn.Module) -> None:
        """Take the memory that a replay takes, but for its table of latents."""
        recipe, device = self.run.recipe, next(learning.parameters()).device
        judge = new_judge(recipe, self.data.index.spec)
        model = self._copy(learning, TrainingState()).to(device)
        replayer = Replayer(model, recipe, judge.to(device), registry.build(recipe.language))
        if labels := spread_labels(self.data.index, "training", AT_ONCE):
            replayer.outcomes(self.data, labels)

    def _make(self, copy: Callable[[], WorldModel[Any]], state: TrainingState) -> None:
        dynamic = not set(state.untrained()) - {DECODER}
        if self.dreams and self._is_due("dream", state, lambda: FIRST_DREAM):
            self.dreams = False  # one that fails is not tried again
            with stopwatch() as clock:
                held_out = self._dream(copy(), state.step, dynamic)
                self._keep(state, dream_seconds=clock(), held_out=held_out)
            self.dreams = True
        if self.replays and dynamic:
            self.replays = False
            if self._is_due("replay", state, lambda: self._first_replay(copy, state)):
                with stopwatch() as clock:
                    found = self._replay(copy(), state.step)
                    self._keep(state, replay_seconds=clock(), replay_success=found)
            self.replays = True

    def _is_due(self, part: str, state: TrainingState, guess: Callable[[], float]) -> bool:
        made = [(p.seconds, cost) for p in self.past if (cost := getattr(p, f"{part}_seconds"))]
        if made and state.seconds < GROWTH * made[-1][0]:
            return False
        costs = [cost for _, cost in made]
        needed = sum(costs) + (costs[-1] if costs else guess())
        return needed <= self.share * SHARES[part] * state.seconds

    def _first_replay(self, copy: Callable[[], WorldModel[Any]], state: TrainingState) -> float:
        """A guess at its seconds. With a large model on a CPU, they may be hours."""
        recipe = self.run.recipe
        if self.pass_seconds is None and may_replay(recipe, self.share, state.seconds):
            model, (frames, _) = copy(), self._clips()
            views = {name: torch.from_numpy(values) for name, values in frames.items()}
            device, count = next(model.parameters()).device, views.pop(ACTION).shape[:2].numel()
            for _ in range(2):  # the first call is the slower
                began = time.monotonic()
                model.tokenizer.encode({name: v.to(device) for name, v in views.items()}).cpu()
            index = self.data.index
            replayed = len(KINDS) * LONGEST * len(spread_labels(index, "validation", LABELS))
            passes = (min(index.frames, MOST_FRAMES) + replayed) / count
            self.pass_seconds = passes * (time.monotonic() - began)
        return JUDGE_UPDATE * judge_config(recipe).steps + (self.pass_seconds or 0)

    def _copy(self, learning: torch.nn.Module, state: TrainingState) -> WorldModel[Any]:
        model = build_world_model(self.run.recipe, self.data.index.spec, self.scaling)
        model.load_state_dict(learning.state_dict())
        if DECODER in state.untrained():
            model.decoder = None
        return model.freeze()

    def _clips(self) -> tuple[Frames, bool]:
        """The same ones every time, and whether they are held out."""
        index, episodes = self.data.index, Spans.of_episodes(self.data.index, "training")
        length = min(CONTEXT + HORIZON, int((episodes.stops - episodes.starts).max()))
        clips, fields = anywhere(index, CLIPS, length, 0), self.run.recipe.tokenizer.fields
        source = Normalised(self.data, self.scaling)
        frames = read_windows(source, clips.starts, length, [*fields(index.spec), ACTION])
        return frames, clips.held_out

    def _dream(self, model: WorldModel[Any], step: int, dynamic: bool) -> bool:
        """Until the dynamics have had updates, the picture shows what the tokenizer keeps."""
        (frames, held_out), trained = self._clips(), self.run.recipe.wm.sequence_length
        if not dynamic:
            frames = {name: values[:, :trained] for name, values in frames.items()}
        length = frames[ACTION].shape[1]
        context = min(CONTEXT, trained - 1, length - 1) if dynamic else length
        made = predict_normalised(model, frames, context, 0)
        rows = ("truth", frames), ("dream" if dynamic else "reconstruction", made)
        clips = [
            [(title, {camera: views[camera][row] for camera in made}) for title, views in rows]
            for row in range(len(frames[ACTION]))
        ]
        self.folder.mkdir(exist_ok=True)
        with replacing(preview_file(self.run, step).with_suffix(".png")) as scratch:
            filmstrip(clips, context * dynamic).save(scratch)
        return held_out

    def _replay(self, model: WorldModel[Any], step: int) -> ReplaySuccess:
        recipe, labels = self.run.recipe, spread_labels(self.data.index, "validation", LABELS)
        language = registry.build(recipe.language)
        self.folder.mkdir(exist_ok=True)
        # The judge is kept here, and only the newest: it goes stale as the tokenizer learns.
        judge = fitted_judge(replace(self.run, path=self.folder), model, self.data, language)
        for stale in sorted(self.folder.glob("*/*"), key=lambda path: path.stat().st_mtime)[:-1]:
            stale.unlink()
        replayer = Replayer(model, recipe, judge, language)
        parts = (labels[first : first + AT_ONCE] for first in range(0, len(labels), AT_ONCE))
        outcomes = np.concatenate([replayer.outcomes(self.data, part) for part in parts])
        found = replay_success(outcomes, labels)
        log.info(
            "Replay success at step %d is %.0f%% in dreams, and %.0f%% in the recordings.",
            *(step, 100 * found.dreamt, 100 * found.recorded),
        )
        return found

    def _keep(self, state: TrainingState, **found: Any) -> None:
        if not self.past or self.past[-1].step != state.step:
            self.past.append(Preview(step=state.step, seconds=state.seconds))
        self.past[-1] = self.past[-1].model_copy(update=found)
        write_json(preview_file(self.run, state.step), self.past[-1])
