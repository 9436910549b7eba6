"""What a score may claim: its split, and whether it was taken by the official protocol."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dreamformer.data.splits import find_split, fitting_split
from dreamformer.interfaces.benchmark import Benchmark, Chain
from dreamformer.interfaces.policy import Policy
from dreamformer.run import Run
from dreamformer_schemas.base import UserError
from dreamformer_schemas.recipe import EvalSettings
from dreamformer_schemas.results import TrainingData
from dreamformer_schemas.run import DataRecord, StageName
from dreamformer_schemas.split import Split

RESTATE = (
    "run `train wm` and `train agent` on this run again with --assume-scenes, which records them "
    "and trains a finished stage no further"
)


def training_data(run: Run) -> dict[StageName, DataRecord]:
    """What the agent, and the world model that it trained in, learnt from."""
    agent, wm = run.trained("agent"), run.stage("wm")
    if (earlier := agent.world_model_data) is None:
        return {"agent": agent.data}
    if wm and wm.data.fingerprint == earlier.fingerprint:  # its scenes may have been stated since
        earlier = wm.data
    return {"wm": earlier, "agent": agent.data}


def claim_split(
    stage_scenes: Sequence[str | None], asked: Split | None, simulator: str | None
) -> Split | None:
    """The split that fits the scenes that the stages trained on. It must be the one asked for."""
    known = [scenes for scenes in stage_scenes if scenes is not None]
    scenes = "".join(sorted(set("".join(known)))) if len(known) == len(stage_scenes) else None
    fitting = fitting_split(scenes, simulator)
    if asked is None or asked.name == fitting:
        return find_split(fitting, simulator) if fitting else None
    if scenes is None:
        raise UserError(
            f"This run cannot claim the split {asked.name}: the scenes of its training frames are "
            f"unknown. Leave out --split to claim none. To state the scenes, {RESTATE}."
        )
    remedy = f"Use --split {fitting}." if fitting else "No split fits; leave out --split."
    raise UserError(
        f"The split {asked.name} trains on exactly {', '.join(asked.training_scenes)}, but this "
        f"run trained on {', '.join(scenes)}. {remedy}"
    )


def select_chains(
    benchmark: Benchmark, first: int, count: int, exactly: bool = True
) -> Sequence[Chain]:
    chains, noun = benchmark.chains(), benchmark.noun
    if not 0 <= first < len(chains):
        raise UserError(f"There is no {noun} {first}. Choose one from 0 to {len(chains) - 1}.")
    if exactly and first + count > len(chains):
        raise UserError(
            f"There are {len(chains)} {noun}s, so {count} from {noun} {first} on are too many. "
            f"Use --{noun}s {len(chains) - first} or fewer."
        )
    return chains[first : first + count]


def choose_chains(
    benchmark: Benchmark, settings: EvalSettings, asked: Collection[str], first: int
) -> Sequence[Chain]:
    """`asked` has the keys that the command itself set. Those hold for any benchmark."""
    for key, count in (("eval.episodes", settings.episodes), ("eval.chains", settings.chains)):
        if count and key in asked:
            return select_chains(benchmark, first, count)
    count = (settings.episodes or benchmark.episodes) if benchmark.episodes else None
    return select_chains(benchmark, first, count or settings.chains, exactly=False)


def step_limit(benchmark: Benchmark, settings: EvalSettings, asked: Collection[str] = ()) -> int:
    """A recipe's `eval.steps` may be inherited from one for another benchmark."""
    return settings.steps if "eval.steps" in asked else benchmark.step_limit or settings.steps


@dataclass(frozen=True)
class Shard:
    """Part `index` of `count`. Parts 0 and `count` are the same, so count from 0 or from 1."""

    index: int
    count: int

    @classmethod
    def parse(cls, text: str) -> "Shard":
        match = re.fullmatch(r"(\d{1,9})/([1-9]\d{0,8})", text.strip())
        if not match or int(match[1]) > int(match[2]):
            raise UserError(f"--shard {text}: write I/N for part I of N, such as 2/8.")
        return cls(int(match[1]), int(match[2]))

    def of(self, chains: Sequence[Chain]) -> Sequence[Chain]:
        if self.count > len(chains):
            raise UserError(f"{len(chains)} episodes cannot fill {self.count} shards. Use fewer.")
        return chains[self.index % self.count :: self.count]


def policy_departures(policy: Policy[Any], benchmark: Benchmark) -> tuple[str, ...]:
    reasons = []
    if policy.privileged:
        reasons.append("the policy is told the task's name and the scene")
    if extra := [name for name in policy.fields if name not in benchmark.sensors]:
        reasons.append(f"the policy reads {', '.join(extra)}, which the robot cannot sense")
    if policy.keeps_history:
        reasons.append("the policy is not reset before each instruction")
    return tuple(reasons)


def training_departures(trained_on: Mapping[StageName, TrainingData]) -> tuple[str, ...]:
    attempted = any(data.attempted_frames for data in trained_on.values())
    return (
        "it trained on a policy's own attempts, from starts that may be scored here",
    ) * attempted
