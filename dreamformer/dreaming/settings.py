"""What a dream is asked for, and what a run's model cannot give."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low

from dreamformer.run import Run
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import DataIndex
from dreamformer_schemas.parts import SequenceModelConfig

LONGEST = 1000  # frames in memory at once
MOST_SCORED = 10_000
MOST_TEXTS, LONGEST_TEXT = 8, 1000


@dataclass(frozen=True)
class DreamSettings:
    context: int | None = None
    """Real frames that the model sees: 8 as in Fig. 4, unless it trained on fewer."""
    horizon: int | None = None
    """Frames that it then predicts: 56, unless the episodes or the labels are shorter."""
    clips: int = 2
    """In the picture."""
    seed: int = 0
    scored: int = 0
    """The clips over which errors are taken, if that is more than the picture has."""
    texts: Sequence[str] = ()
    """Each gives a future of its own."""
    labels: bool = False
    """Tell each clip its own sentence."""
    actions: bool | None = None
    """Whether the model gets the recorded actions; by default, if it gets no sentence."""
    inpaint: tuple[int, int, int, int] | None = None
    """Top, left, bottom and right, in pixels. What lies outside is given in every frame."""
    decoder: bool = True
    """Whether a video decoder decodes, if the model has one; or else the tokenizer."""
    doublings: int = 0
    """Of the video's frame rate, by that decoder."""
    overrides: Sequence[str] = ()
    negative: str | None = None
    """A sentence that guidance steers away from."""
    stylise: float = 0
    """The share of a real clip's tokens that are drawn again. The rest are given in every frame."""

    @property
    def worded(self) -> bool:
        return self.labels or bool(self.texts)

    @property
    def acted(self) -> bool:
        return not self.worded if self.actions is None else self.actions

    @property
    def region(self) -> tuple[slice, ...]:
        """What is scored of frames (B, T, height, width, 3): nothing that the model is given."""
        top, left, bottom, right = self.inpaint or (None,) * 4
        return slice(None), slice(None), slice(top, bottom), slice(left, right)

    def lengths(self, run: Run, index: DataIndex) -> tuple[int, int]:
        """The context and the horizon."""
        trained = run.recipe.wm.sequence_length
        least = int(run.recipe.sequence_model.has_states)
        usual = 0 if self.stylise else min(8, trained - 1)
        context = usual if self.context is None else self.context
        if not least <= context <= trained:
            raise UserError(
                f"--context {context}: give {least} to {trained}, the length that was trained."
            )
        room = max(episode.stop - episode.start for episode in index.episodes) - max(context, 1)
        if self.labels and index.labels:
            room = median_low(label.stop - label.start for label in index.labels) - 1
        horizon = min(56, room) if self.horizon is None else self.horizon
        if horizon < 1 or not 1 <= self.clips * (context + horizon) <= LONGEST:
            raise UserError(
                f"A dream has 2 to {LONGEST} frames in all. Change --horizon or --clips."
            )
        return context, horizon

    def check(self, run: Run) -> None:
        if not (tokenizer := run.recipe.tokenizer).decodes:
            raise UserError(f"{tokenizer.name} has no decoder to show a dream. See `diagnose`.")
        if not 0 <= self.scored <= MOST_SCORED:
            raise UserError(f"--score {self.scored}: give up to {MOST_SCORED:,} clips.")
        if self.labels and self.texts:
            raise UserError("--labels gives each clip its own sentence. Leave out --text.")
        if len(self.texts) > MOST_TEXTS or not all(_is_sentence(text) for text in self.texts):
            raise UserError(
                f"Give up to {MOST_TEXTS} --text, of 1 to {LONGEST_TEXT} characters each."
            )
        if not 0 <= self.doublings <= 2 * bool(run.recipe.decoder and self.decoder):
            raise UserError("--interpolate takes 1 or 2, and needs a model with a video decoder.")
        if not (self.negative is None or (_is_sentence(self.negative) and self.worded)):
            raise UserError("--negative takes a sentence, and goes with --text or --labels.")
        if not 0 <= self.stylise <= 1:
            raise UserError(f"--stylise {self.stylise}: give a share of the tokens, from 0 to 1.")
        model = run.recipe.sequence_model
        if not model.has_states:
            self._check_prompt(run, model)
        elif self.stylise or self.negative:
            raise UserError(f"--stylise and --negative need a video model, unlike {model.name}.")
        elif self.inpaint:
            raise UserError(f"--inpaint needs a grid of tokens, and {model.name} has none.")
        elif self.worded == self.acted or (self.worded and not run.has_work("agent")):
            raise UserError(
                f"{model.name} dreams from actions alone: the recorded ones, or those with which "
                "the run's trained agent follows a sentence. Give no --actions or --no-actions, "
                "and --text or --labels only after `train agent`."
            )

    def _check_prompt(self, run: Run, model: SequenceModelConfig) -> None:
        if self.worded and not run.trained("wm").language_model:
            cause = "its data had no labels" if model.sentence_tokens() else "its text_tokens is 0"
            raise UserError(
                f"{model.name} has learnt no text, since {cause}. Leave out --text and --labels."
            )
        kind = [["none", "text"], ["actions", "both"]][self.acted][self.worded]
        if kind not in model.prompts():
            raise UserError(
                f"{model.name} has not trained on such prompts: sequence_model.conditioning.{kind} "
                "is 0. Change --text, --labels or --actions."
            )


def _is_sentence(text: str) -> bool:
    return 0 < len(text.strip()) <= LONGEST_TEXT and not any(
        "\ud800" <= c <= "\udfff" for c in text
    )
