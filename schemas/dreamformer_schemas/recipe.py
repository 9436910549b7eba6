"""A recipe names a plugin and its settings for each part."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from pydantic import Field, JsonValue, NonNegativeInt, PositiveInt, SerializeAsAny

from dreamformer_schemas.base import Schema, UserError
from dreamformer_schemas.data import DataSpec, Size
from dreamformer_schemas.parts import (
    AgentAlgorithmConfig,
    LanguageConfig,
    PartConfig,
    RewardConfig,
    SequenceModelConfig,
    StateSpec,
    TokenizerConfig,
    WorldModelAlgorithmConfig,
)
from dreamformer_schemas.run import StageName
from dreamformer_schemas.video import DecoderConfig


class CollectSettings(Schema):
    """The scripted play that `data collect`, or a new run with no data, records."""

    simulator: str
    frames: PositiveInt
    """Training frames, shared evenly between the scenes."""
    validation_frames: NonNegativeInt
    episode_frames: PositiveInt
    cameras: dict[str, Size] = {}
    """The size at which to render each camera; the simulator's own where none is given."""
    action_repeat: int = Field(1, ge=1, le=10)
    """Not in the paper: the simulator's steps for each frame, and so for each action."""
    seed: int = Field(0, ge=0, lt=2**63)


class DataSettings(Schema):
    """How `train --data` imports a data set that is too slow to train on as it is."""

    longest_side: int | None = Field(None, ge=8, le=4096)
    """Larger pictures are shrunk to this, and keep their shape. By default it is the longest side
    in `collect.cameras`, or 200 if that names none."""


class EvalSettings(Schema):
    sim: dict[str, JsonValue] = {}
    """The simulator's `name`, where it is not the training data's, and its settings."""
    chains: PositiveInt = 1000
    """How many to run, in a benchmark of chains of instructions such as CALVIN."""
    steps: PositiveInt = 360
    """Simulator steps allowed for each instruction. A benchmark with a limit of its own, such as
    Push-T, keeps that unless the `eval` command itself sets this."""
    episodes: PositiveInt | None = None
    """How many to run, in a benchmark of episodes such as Push-T; by default its own number."""
    judge: dict[str, JsonValue] = {"name": "judge"}
    """The reward, with its settings, that decides success in `diagnose` and `eval --in-dreams`."""
    dream_steps: int | None = Field(None, ge=1, le=10_000)
    """For `eval --in-dreams`: the actions allowed. By default, twice the usual label's frames."""
    videos: NonNegativeInt = 3
    """How many successes, and how many failures, to film."""
    seed: int = Field(0, ge=0, lt=2**63)


class AbsentSection(UserError, AttributeError):
    pass


ABSENT: Any = None
OPTIONAL_SECTIONS = frozenset({"tokenizer", "sequence_model", "wm", "reward"})


class Recipe(Schema):
    """It has only the sections that its parts use. Asking for another raises `AbsentSection`."""

    collect: CollectSettings
    data: DataSettings = DataSettings()
    tokenizer: SerializeAsAny[TokenizerConfig] = ABSENT
    sequence_model: SerializeAsAny[SequenceModelConfig] = ABSENT
    decoder: SerializeAsAny[DecoderConfig] | None = None
    """Without one, the tokenizer decodes."""
    wm: SerializeAsAny[WorldModelAlgorithmConfig] = ABSENT
    language: SerializeAsAny[LanguageConfig]
    reward: SerializeAsAny[RewardConfig] = ABSENT
    agent: SerializeAsAny[AgentAlgorithmConfig]
    eval: EvalSettings = EvalSettings()
    loggers: dict[str, dict[str, JsonValue]] = {}
    """Each one's settings, by name. Only `train` checks them, so a run opens without them."""

    def model_post_init(self, context: Any) -> None:
        for key in OPTIONAL_SECTIONS:
            if vars(self)[key] is ABSENT:
                del vars(self)[key]

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name in OPTIONAL_SECTIONS:
                raise AbsentSection(f"The {self.agent.name} agent's recipe has no [{name}].")
            return super().__getattr__(name)

    @property
    def stages(self) -> tuple[StageName, ...]:
        """What there is to train, in order."""
        if "wm" not in self.agent.uses:
            return ("agent",)
        return ("wm", "agent") if self.sequence_model.has_states else ("wm",)

    def parts(self) -> dict[str, PartConfig]:
        return {key: value for key, value in self if isinstance(value, PartConfig)}

    def every_part(self) -> list[PartConfig]:
        """Those that the sections' own settings nest, too."""
        return list(_parts_in(self))

    def plain(self) -> "Recipe":
        """This recipe with every fast path off."""
        return self.model_copy(update={key: part.plain() for key, part in self.parts().items()})

    @property
    def text_tokens(self) -> int:
        """The vectors that the world model reads of a sentence; 0 if it reads none."""
        return self.sequence_model.sentence_tokens() if hasattr(self, "sequence_model") else 0

    def state(self, data: DataSpec) -> StateSpec:
        """The world model's state on such data. Refuses parts that do not fit together."""
        return self.sequence_model.state(self.tokenizer.latent(data), self.wm.sequence_length)

    def check_world_model(self, data: DataSpec) -> None:
        self.state(data)
        video = not self.sequence_model.has_states
        if video != self.wm.trains_video:
            raise UserError(
                f"{self.wm.name} cannot train {self.sequence_model.name}, which "
                f"{'samples token ids' if video else 'has states'}. Choose another wm.name."
            )
        if self.decoder:
            if not video:
                raise UserError(f"{self.wm.name} trains no decoder. Add --set 'decoder={{}}'.")
            self.decoder.check(self.tokenizer.latent(data), self.tokenizer.views(data))
        if not video:
            self.check_agent(data)  # one that could not train in it is found now, not days later

    def check_stage(self, stage: StageName) -> None:
        """Refuse a stage that it does not have, whatever the data."""
        if stage == "wm" and stage not in self.stages:
            raise UserError(
                f"The {self.agent.name} agent of this recipe learns from the frames themselves, "
                "and has no world model. `dreamformer train agent` is all it needs."
            )
        if stage not in self.stages:
            raise UserError(
                f"{self.agent.name} needs differentiable rollouts; {self.sequence_model.name} "
                "samples token ids, through which no gradient reaches an action. `train wm` and "
                "`dream` work with it. For an agent, use a recipe such as quickstart or paper."
            )

    def check_agent(self, data: DataSpec) -> None:
        self.check_stage("agent")
        self.agent.check_data(data)
        if "wm" in self.stages:
            self.agent.check(self.state(data), self.wm.sequence_length, self.sequence_model.name)
            self.agent.check_reward(self.reward, self.state(data))


def _parts_in(value: object) -> Iterator[PartConfig]:
    if isinstance(value, PartConfig):
        yield value
    if isinstance(value, Schema | dict):
        for inner in dict(value).values():
            yield from _parts_in(inner)
