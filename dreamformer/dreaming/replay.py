"""Replay success: under a demonstration's own actions, does the task get done in the dream?"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dreamformer.data.layout import frames_at_once
from dreamformer.data.scaling import Normalised
from dreamformer.data.windows import read_windows
from dreamformer.dreaming.clips import Clips
from dreamformer.dreaming.latent_table import observed_latents
from dreamformer.dreaming.prediction import continue_clip
from dreamformer.dreaming.starts import Starts, in_batches
from dreamformer.interfaces.data_source import DataSource, Frames
from dreamformer.interfaces.language_encoder import LanguageEncoder
from dreamformer.interfaces.reward import GoalReward
from dreamformer.interfaces.world_model import WorldModel
from dreamformer.nn.noise import Noise
from dreamformer.runtime.progress import progress
from dreamformer_schemas.data import ACTION, Label
from dreamformer_schemas.diagnosis import ReplayRates, ReplaySuccess
from dreamformer_schemas.recipe import Recipe

CONTEXT = 4
LONGEST = 64  # frames: of a longer label, only those up to its success are dreamt
KINDS = ("recorded", "dreamt", "shuffled")


@dataclass
class Replayer:
    model: WorldModel[Any]
    recipe: Recipe
    judge: GoalReward
    language: LanguageEncoder
    longest: int = LONGEST

    def __post_init__(self) -> None:
        self.device = next(self.model.parameters()).device

    @torch.inference_mode()
    def outcomes(self, data: DataSource, labels: Sequence[Label]) -> NDArray[np.bool_]:
        """(labels, KINDS): whether the judge saw the task done in any frame."""
        source, noise = Normalised(data, self.model.scaling), Noise(0, self.device)
        labels = [self._until_done(source, label, noise) for label in labels]
        firsts = np.array([max(label.start, label.stop - self.longest) for label in labels])
        lengths = np.array([label.stop for label in labels]) - firsts
        # The next label of another task lends its actions; with only one task, just the next.
        rivals = Clips(firsts, True, tuple(labels)).rivals() or Clips(firsts, True).rivals() or [0]
        lent = read_windows(source, firsts[rivals], int(lengths.max()), [ACTION], lengths[rivals])[
            ACTION
        ]
        context = min(CONTEXT, self.recipe.wm.sequence_length - 1)
        size = max(1, 8 * frames_at_once(data.index.spec) // int(lengths.max()))
        outcomes, done = np.zeros((len(labels), len(KINDS)), bool), 0
        with progress("Replaying held-out labels", len(labels)) as report:
            for starts in in_batches(data.index, firsts.tolist(), context, size):
                rows, chosen = starts.rows, [labels[row] for row in starts.rows]
                futures = self._futures(source, starts, lengths[rows], lent[rows], noise)
                origins = self._origins(source, chosen, starts, futures[0], noise)
                sentences = self.language.embed([label.text for label in chosen]).to(self.device)
                real = np.arange(lengths[rows].max()) < lengths[rows, None]
                for kind, z in enumerate(futures):
                    judged = self.judge.judge(origins, z, sentences).done.cpu().numpy()
                    outcomes[rows, kind] = ((judged > 0.5) & real)[:, 1:].any(1)
                report(done := done + len(rows))
        return outcomes

    def _until_done(self, source: DataSource, label: Label, noise: Noise) -> Label:
        """A long label may go on after its task, and a dream of that part would show nothing."""
        if label.stop - label.start <= self.longest:
            return label
        spec, sentence = source.index.spec, self.language.embed([label.text]).to(self.device)
        fields, filtered = (
            [*self.recipe.tokenizer.fields(spec), ACTION],
            self.recipe.state(spec).filtered,
        )
        origin = None
        for first in range(label.start, label.stop, self.longest):
            length = min(self.longest, label.stop - first)
            views = self._tensors(read_windows(source, np.array([first]), length, fields))
            z = observed_latents(self.model, views, filtered, noise).flatten(2).float()
            origin = z[:, :1] if origin is None else origin
            if len(done := (self.judge.judge(origin, z, sentence).done[0] > 0.5).nonzero()):
                stop = first + int(done[0]) + 1 + self.longest // 8
                return label.model_copy(update={"stop": min(stop, label.stop)})
        return label

    def _futures(
        self,
        source: DataSource,
        starts: Starts,
        lengths: NDArray[np.int64],
        lent: NDArray[np.float32],
        noise: Noise,
    ) -> list[Tensor]:
        """For each of KINDS, latents (B, T, width) from the start on."""
        model, past, spec = self.model, starts.context - 1, source.index.spec
        fields, length = [*self.recipe.tokenizer.fields(spec), ACTION], past + int(lengths.max())
        views = self._tensors(
            read_windows(source, starts.frames - past, length, fields, past + lengths)
        )
        futures = [observed_latents(model, views, self.recipe.state(spec).filtered, noise)]
        code = model.tokenizer.encode({name: view[:, : past + 1] for name, view in views.items()})
        seen, own = model.tokenizer.sample(code, noise), views[ACTION]
        other = torch.cat([own[:, :past], own.new_tensor(lent[:, : length - past])], dim=1)
        for actions in (own, other):
            z = continue_clip(model.dynamics, seen, past + 1, actions, noise)
            futures.append(z if z.is_floating_point() else model.tokenizer.sample(z, noise).z)
        return [z[:, past:].flatten(2).float() for z in futures]

    def _origins(
        self, source: DataSource, labels: Sequence[Label], starts: Starts, z: Tensor, noise: Noise
    ) -> Tensor:
        """(B, 1, width): the latent of each label's first frame, which a long one's dream lacks."""
        firsts, spec = np.array([label.start for label in labels]), source.index.spec
        if (firsts == starts.frames).all():
            return z[:, :1]
        frames = read_windows(source, firsts, 1, [*self.recipe.tokenizer.fields(spec), ACTION])
        filtered = self.recipe.state(spec).filtered
        return (
            observed_latents(self.model, self._tensors(frames), filtered, noise).flatten(2).float()
        )

    def _tensors(self, frames: Frames) -> dict[str, Tensor]:
        return {name: torch.from_numpy(values).to(self.device) for name, values in frames.items()}


def rates(outcomes: NDArray[np.bool_]) -> ReplayRates:
    return ReplayRates(labels=len(outcomes), **dict(zip(KINDS, outcomes.mean(0), strict=True)))


def replay_success(
    outcomes: NDArray[np.bool_], labels: Sequence[Label], failures: ReplayRates | None = None
) -> ReplaySuccess:
    tasks = np.array([label.task or label.text for label in labels])
    each = {task: rates(outcomes[tasks == task]) for task in sorted(set(tasks.tolist()))}
    return ReplaySuccess(**dict(rates(outcomes)), tasks=each, failures=failures)
