from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

from dreamformer.interfaces.benchmark import Benchmark
from dreamformer.interfaces.policy import Policy
from dreamformer_schemas.run import StageName
from dreamformer_schemas.serving import Provenance


@dataclass(frozen=True)
class Description:
    """What is known of a policy before it meets a simulator."""

    name: str
    """For results, so it holds no path, host or key."""
    settings: dict[str, Any] = field(default_factory=dict)
    """Those that can change its actions."""
    modules: tuple[str, ...] = ()
    """Its code, which is hashed."""
    training_step: int | None = None
    provenance: Provenance | None = None
    references: dict[StageName, bytes] = field(default_factory=dict)
    """The files of training frames against which the renderer is checked."""


class Connector(ABC):
    """Reaches a policy from elsewhere. Built as `target(config, address)`, and picklable."""

    @abstractmethod
    def describe(self) -> Description: ...

    @abstractmethod
    def policy(self, benchmark: Benchmark) -> Policy[Any]:
        """Each worker calls this. The policy acts for one chain at a time."""
