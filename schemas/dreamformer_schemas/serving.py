"""What a server says of its policy, and how a policy from elsewhere is named."""

from abc import abstractmethod
from typing import Any, Literal

from pydantic import ConfigDict, PositiveInt

from dreamformer_schemas.base import Schema
from dreamformer_schemas.data import ActionDimension
from dreamformer_schemas.parts import PartConfig
from dreamformer_schemas.recipe import EvalSettings
from dreamformer_schemas.run import DataRecord, StageName

SERVER = "dreamformer"  # the `model_server` of its handshake


class ArraySpec(Schema):
    shape: tuple[PositiveInt, ...]
    dtype: Literal["uint8", "float32"]


class PolicyCard(Schema):
    """What a server's handshake says of its policy, beside the protocol's own keys."""

    model_config = ConfigDict(extra="ignore")

    fields: dict[str, ArraySpec]
    """What an observation must hold. A picture of another size is resized."""
    actions: tuple[ActionDimension, ...]
    step_rate: float | None
    """The steps a second at which to ask for actions, if the training data says."""
    weights: str
    """The SHA-256 of the weights file."""
    fingerprint: str
    """Changes with the weights, the inference settings, third-party code and the kind of device."""
    training_step: int | None
    keeps_history: bool
    """Whether what it saw under one instruction affects the next."""


class ServeResult(PolicyCard):
    """What `serve --json` prints once it is listening."""

    url: str


class Provenance(Schema):
    """What a policy learnt from, by which evaluation sets up a simulator and checks it."""

    data: dict[StageName, DataRecord]
    labels: tuple[str, ...]
    """The commonest sentences that it trained on."""
    settings: EvalSettings
    """Those of its own recipe."""


class ConnectorConfig(PartConfig):
    """A way to reach a policy that is neither a run nor a registered part."""

    kind = "connector"

    @classmethod
    @abstractmethod
    def recognises(cls, address: str) -> bool:
        """Whether `--policy ADDRESS` is for this connector."""

    @classmethod
    def table(cls, settings: dict[str, Any]) -> dict[str, Any]:
        """Its own settings, from those of `--set policy.KEY=VALUE`."""
        return settings
