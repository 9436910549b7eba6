"""The base config of each kind of part, and the specs that the parts hand to one another.

A config turns the specs of what feeds it into its own, and raises `UserError` for a combination
that cannot work. That happens before any model is loaded.
"""

from abc import abstractmethod
from pathlib import Path
from typing import Annotated, ClassVar, Literal, NamedTuple, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    JsonValue,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    model_validator,
)

from dreamformer_schemas.base import Schema, UserError
from dreamformer_schemas.comparison import ImportedScores, PublishedScore
from dreamformer_schemas.cost import RolloutDesign
from dreamformer_schemas.data import DataSpec, Size
from dreamformer_schemas.results import EvalResult
from dreamformer_schemas.split import Split

Width = Annotated[int, Field(ge=1, le=65_536)]
Depth = Annotated[int, Field(ge=1, le=256)]
Probability = Annotated[float, Field(ge=0, le=1)]
Quantities = dict[str, tuple[str, tuple[int, ...]]]  # name -> a vector field, and entries of it
Readings = dict[str, tuple[NonNegativeInt, ...]]  # a vector field -> entries of it
WORLD_MODEL_SECTIONS = frozenset({"tokenizer", "sequence_model", "decoder", "wm"})
Precision = Literal["auto", "fp32", "bf16", "fp16"]
ModelName = Annotated[
    str,
    Field(min_length=1, max_length=250),
    # A folder is recorded so that later commands find it from any working directory.
    AfterValidator(lambda model: str(Path(model).absolute()) if Path(model).is_dir() else model),
]


class LatentSpec(Schema):
    """What a tokenizer makes of one frame: `tokens` x `width` values."""

    tokens: PositiveInt
    width: PositiveInt
    classes: PositiveInt | None = None
    """Set where a token is `width / classes` categorical variables."""
    scenery: NonNegativeInt = 0
    """The last so many values say only how the scene looks. An agent is not shown them."""
    embedding: bool = False
    """Whether the code is only evidence, from which the sequence model infers z."""
    vocabulary: PositiveInt | None = None
    """Set where a token is one of so many ids, each of which stands for `width` values."""
    grid: Size | None = None
    """Set where the tokens tile the picture, row by row."""
    points: tuple[PositiveInt, PositiveInt, PositiveInt] | None = None
    """Set where a token begins with points: the views, the points in each, and a point's width."""


class StateSpec(Schema):
    """The model state s = {h, z} of a sequence model."""

    h: PositiveInt
    z: PositiveInt
    scenery: NonNegativeInt = 0
    """As the latent's."""
    differentiable: bool
    """Whether gradients reach the actions of an imagined rollout."""
    filtered: bool = False
    """Whether z depends on earlier frames too."""


class PartConfig(Schema):
    """The settings of one part. The first line of a subclass's docstring describes the part."""

    kind: ClassVar[str]
    adjustable: ClassVar[frozenset[str]] = frozenset()
    """The settings that may change after training has begun."""
    name: str

    def pretrained(self) -> tuple[str, ...]:
        """The models that this part loads, as hub names or folders."""
        return ()

    def plain(self) -> Self:
        """These settings with every fast path off: the reference for tests and benchmarks."""
        return self


class TokenizerConfig(PartConfig):
    kind = "tokenizer"
    decodes: ClassVar[bool] = True
    """Whether it can decode its latents. If not, there is no `dream`, but agents still train."""

    cache: bool = True
    """Once it has learnt, keep every frame's latent on disk. Otherwise each batch is encoded."""

    def fields(self, data: DataSpec) -> tuple[str, ...]:
        """What it encodes of a frame."""
        return (*sorted(data.cameras), *self.readings(data))

    def readings(self, data: DataSpec) -> Readings:
        """The proprioception that it encodes. The run scales these fields to about [-1, 1]."""
        return {}

    def views(self, data: DataSpec) -> dict[str, Size]:
        """The cameras among those fields."""
        return {name: data.cameras[name] for name in self.fields(data) if name in data.cameras}

    def frozen_part(self) -> "TokenizerConfig | None":
        """Of first layers that never learn, and that cost more to run than to cache."""
        return None

    @abstractmethod
    def latent(self, data: DataSpec) -> LatentSpec: ...


class SensingTokenizerConfig(TokenizerConfig):
    proprioception: Readings | Literal["sensors"] = {}
    """Vector fields, and the entries of each, that join the latent. `sensors` takes all of those
    that the data's spec lists."""

    def readings(self, data: DataSpec) -> Readings:
        if self.proprioception == "sensors":
            return {name: tuple(range(data.vectors[name])) for name in sorted(data.sensors or ())}
        for field, entries in self.proprioception.items():
            if max(entries, default=0) >= data.vectors.get(field, 0):
                has = ", ".join(f"{name} ({width})" for name, width in data.vectors.items())
                raise UserError(
                    f"tokenizer.proprioception takes entries {list(entries)} of {field}, but the "
                    f"data's vector fields are: {has or 'none'}. Name one of those, or add --set "
                    "tokenizer.proprioception=sensors."
                )
            if data.sensors is not None and field not in data.sensors:
                raise UserError(
                    f"tokenizer.proprioception takes {field}, which the robot cannot sense. The "
                    f"data's sensors are: {', '.join(data.sensors) or 'none'}."
                )
        return dict(sorted(self.proprioception.items()))

    def sensed(self, data: DataSpec) -> int:
        """How many values the readings are."""
        return sum(map(len, self.readings(data).values()))


class SequenceModelConfig(PartConfig):
    kind = "sequence_model"
    has_states: ClassVar[bool] = True
    """Whether an agent can learn in it. A model without them fills in a clip's token ids."""

    def sentence_tokens(self) -> int:
        """The vectors that it reads of a sentence; 0 if it reads none."""
        return 0

    def prompts(self) -> frozenset[str]:
        """What it learns to dream from: `none`, `actions`, `text` or `both`."""
        return frozenset({"actions"})

    def inputs(self, text_width: int) -> tuple[int, ...]:
        """What its target takes after the latent's spec, the action size and the frames."""
        return ()

    @abstractmethod
    def state(self, latent: LatentSpec, frames: int) -> StateSpec:
        """The state over `latent`, when training sequences are `frames` long."""

    def design(self) -> RolloutDesign | None:
        """This model's row of `dreamformer cost`."""
        return None

    def specimen(self, width: int, depth: int, frames: int) -> "Specimen | None":
        """What `cost --measure` times: this model at that size, for rollouts of `frames`."""
        return None


class Specimen(NamedTuple):
    config: SequenceModelConfig
    latent: LatentSpec
    frames: int  # the length that it is built for


class RewardConfig(PartConfig):
    kind = "reward"
    learnt: ClassVar[bool] = False
    """Whether it is a `GoalReward`, which has weights to fit."""


class GoalRewardConfig(RewardConfig):
    """The base of rewards that are learnt, and that take a sentence in place of the expert."""

    learnt = True

    steps: PositiveInt = 3000
    """The updates that fit it, for `diagnose` and `eval --in-dreams`; fewer with few labels."""
    batch_size: Width = 256
    learning_rate: float = Field(2e-3, gt=0)


class LanguageConfig(PartConfig):
    kind = "language"

    width: Width = 384
    """The length of a sentence's embedding."""


class LoggerConfig(PartConfig):
    kind = "logger"


class PolicyConfig(PartConfig):
    """A policy that needs no training."""

    kind = "policy"


class BenchmarkConfig(PartConfig):
    kind = "benchmark"

    def splits(self) -> tuple[Split, ...]:
        """What a score may claim. A run with no data collects the first one's training scenes."""
        return ()

    def quantities(self, scene: str | None) -> Quantities:
        """What `diagnose` probes for in this scene's frames."""
        return {}

    def published(self) -> tuple[PublishedScore, ...]:
        """What `report` shows beside scores from this very simulator."""
        return ()

    def result_files(self, result: EvalResult) -> dict[str, BaseModel]:
        """JSON files to keep beside a finished evaluation, for the benchmark's own tools."""
        return {}

    def read_scores(self, document: JsonValue, path: Path) -> tuple[ImportedScores, ...]:
        """The scores in a JSON file from the benchmark's own evaluator; none of any other file."""
        return ()

    def example(self) -> Self:
        """Settings with which `doctor` and the contract test can try it, if these name nothing."""
        return self


class DataFormatConfig(PartConfig):
    """A way in which data sets lie on disk."""

    kind = "data_format"

    infer_episodes: bool = False
    """With no episode index, read each unbroken run of frame numbers as one episode."""

    @classmethod
    @abstractmethod
    def recognises(cls, path: Path) -> bool: ...


class AlgorithmConfig(PartConfig):
    """One training stage. It ends at `steps` or after `minutes`, whichever comes first."""

    adjustable = frozenset(
        {"steps", "minutes", "accumulate", "precision", "cuda_graph", "log_every", "validate_every"}
        | {"checkpoint_every", "checkpoint_minutes", "checkpoints_kept", "snapshot_every"}
    )

    steps: NonNegativeInt
    """Updates; 0 for no limit."""
    minutes: NonNegativeFloat = 0
    """Training time, without any in which the process is suspended; 0 for no limit."""
    batch_size: Width
    """Sequences in one update, over all processes."""
    accumulate: PositiveInt = 1
    """The passes into which each process divides its part of a batch, to save memory."""
    seed: int = Field(0, ge=0, lt=2**63)
    precision: Precision = "auto"
    """`auto` is bf16 where the hardware has it, fp16 on an older GPU, and otherwise fp32."""
    fused_optimizer: bool = True
    cuda_graph: bool = False
    """On a GPU, launch each update as one captured graph. It has not yet run on one."""
    gradient_clip: float = Field(100, gt=0)
    """The largest gradient norm, for each optimiser."""
    warmup_steps: NonNegativeInt = 0
    warmup: Probability = 0
    """The first share of each phase, over which learning rates rise from zero."""
    cooldown: Probability = 0
    """The last share of each phase, over which learning rates fall linearly to zero."""
    log_every: PositiveInt = 50
    validate_every: PositiveInt = 1000
    checkpoint_every: PositiveInt = 5000
    checkpoint_minutes: float = Field(10, gt=0)
    checkpoints_kept: int = Field(2, ge=2)
    """At least two, so that a damaged one costs only the updates since the one before."""
    snapshot_every: PositiveInt = 50_000
    """The weights at these steps are kept for good."""

    def batch_sizes(self) -> dict[str, int]:
        """Each setting that is the size of a batch."""
        return {"batch_size": self.batch_size}

    def plain(self) -> Self:
        slow = {"precision": "fp32", "fused_optimizer": False, "cuda_graph": False}
        return self.model_copy(update=slow)

    @model_validator(mode="after")
    def _has_an_end(self) -> Self:
        if not (self.steps or self.minutes):
            raise ValueError("steps and minutes are both 0; give one of them a limit")
        return self


class WorldModelAlgorithmConfig(AlgorithmConfig):
    kind = "wm"
    trains_video: ClassVar[bool] = False
    """Whether it trains a video model and its decoder, or else a model with states."""

    sequence_length: int = Field(64, ge=2, le=4096)
    """T: the frames in a training sequence, and so the most that the model can attend over."""


class AgentAlgorithmConfig(AlgorithmConfig):
    kind = "agent"
    uses: ClassVar[frozenset[str]] = WORLD_MODEL_SECTIONS | {"reward"}
    """The optional sections of a recipe that it needs. Without `wm` it learns from the frames."""

    labels_per_task: NonNegativeInt = 0
    """Learn from at most so many training labels of each task, drawn by `seed`; 0 for all. A label
    that names no task counts under its sentence. All the frames stay."""

    def check_data(self, data: DataSpec) -> None:
        """Refuse data that it cannot learn from."""

    def check(self, state: StateSpec, frames: int, model: str) -> None:
        """Refuse the sequence model named `model`, trained on `frames` frames, if it is unfit."""

    def check_reward(self, reward: RewardConfig, state: StateSpec) -> None:
        """Refuse a reward that it cannot learn from."""
