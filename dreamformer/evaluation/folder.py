"""An evaluation's own folder, which any number of shards may fill at once.

Every file is written whole, and `evaluation.json` only once all the chains have run.
"""

import hashlib
import json
import logging
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dreamformer.data.benchmarks import benchmark_configs
from dreamformer.evaluation.runner import Actions
from dreamformer.evaluation.scores import summarise
from dreamformer.runtime.arrays import DamagedFile, read_arrays, write_arrays
from dreamformer.runtime.differences import differences
from dreamformer.runtime.files import read_json, write_json
from dreamformer_schemas.base import UserError
from dreamformer_schemas.results import ChainRecord, Conditions, EvalResult, EvalSetup

RECORDS = "chains/[0-9]*.safetensors"
SCORING_VERSION = "0.1.0"  # the last release that changed what the same conditions score

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Folder:
    path: Path

    @classmethod
    def of(cls, run_path: Path, conditions: Conditions) -> "Folder":
        """The folder of these conditions, or of a result, which holds its own."""
        key = hashlib.sha256(json.dumps(_identity(conditions), sort_keys=True).encode()).hexdigest()
        first, count = conditions.first_chain, conditions.chain_count
        who = conditions.weights[:8] if conditions.weights else conditions.policy
        name = (
            f"{conditions.simulator}_{who}"
            f"_{conditions.noun}s{first}-{first + count - 1}_seed{conditions.seed}_{key[:10]}"
        )
        return cls(run_path / "eval" / re.sub(r"[^\w-]", "-", name))

    @property
    def weights(self) -> Path:
        """A copy that training cannot replace, kept until the last chain has run."""
        return self.path / "weights.safetensors"

    def begin(self, setup: EvalSetup) -> None:
        if not (self.path / "setup.json").exists():
            self._warn_of_other_devices(setup)
        (self.path / "chains").mkdir(parents=True, exist_ok=True)
        write_json(self.path / "setup.json", setup)

    def add(self, record: ChainRecord, actions: Actions) -> None:
        write_arrays(self._chain(record.chain.index), {"actions": actions}, record)

    def actions(self, index: int) -> Actions:
        return read_arrays(self._chain(index), ChainRecord)[0]["actions"]

    def records(self) -> list[ChainRecord]:
        records = []
        for path in sorted(self.path.glob(RECORDS)):
            try:
                records.append(read_arrays(path, ChainRecord)[1])
            except DamagedFile:
                log.warning("%s is damaged, so its chain does not count as run.", path)
        return records

    def finished(self) -> EvalResult | None:
        path = self.path / "evaluation.json"
        return read_json(path, EvalResult) if path.exists() else None

    def so_far(self) -> EvalResult | None:
        records = self.records()
        return summarise(self._setup(), records) if records else None

    def gather(self) -> EvalResult:
        """The result of every shard's records, which is stored if it is complete."""
        result = summarise(self._setup(), self.records())
        if result.complete:
            self.finish(result)
        return result

    def finish(self, result: EvalResult) -> None:
        if config := benchmark_configs().get(result.simulator):
            for name, content in config.result_files(result).items():
                write_json(self.path / name, content)
        write_json(self.path / "evaluation.json", result)
        self.weights.unlink(missing_ok=True)

    def _warn_of_other_devices(self, setup: EvalSetup) -> None:
        """Whoever gathers shards on another machine expects their chains."""
        for other, theirs in _begun(self.path.parent):
            alike = differences(_identity(theirs), _identity(setup)).keys() == {"device"}
            if alike and any(other.path.glob(RECORDS)):
                log.warning(
                    "The %ss in %s ran on another kind of device, so they do not count here and "
                    "all are run again. To go on with those, stop this and use --device %s.",
                    *(setup.noun, other.path, theirs.device),
                )

    def _setup(self) -> EvalSetup:
        return read_json(self.path / "setup.json", EvalSetup)

    def _chain(self, index: int) -> Path:
        return self.path / "chains" / f"{index:04}.safetensors"


def _identity(conditions: Conditions) -> dict[str, Any]:
    fields = conditions.model_dump(mode="json", include=set(Conditions.model_fields))
    return fields | {"dreamformer_version": SCORING_VERSION}


def _begun(evaluations: Path) -> Iterator[tuple[Folder, EvalSetup]]:
    for folder in map(Folder, sorted(evaluations.glob("*"))):
        with suppress(UserError, OSError):  # another evaluation's damage does not stop this one
            yield folder, folder._setup()


def as_begun(run_path: Path, conditions: Conditions, changed: Collection[str]) -> Conditions:
    """These conditions as an earlier release recorded them, if it began this evaluation.

    It did not know the inference settings that have been added since. One of those makes this
    another evaluation only if it has been `changed` from its default.
    """
    for folder, theirs in _begun(run_path / "eval"):
        kept = {k: v for k, v in conditions.inference.items() if k in {*theirs.inference, *changed}}
        earlier = conditions.model_copy(update={"inference": kept})
        if Folder.of(run_path, earlier) == folder:
            return earlier
    return conditions


def results_of(run_path: Path) -> list[tuple[Path, EvalResult]]:
    """Each evaluation of a run, unfinished ones too, with its folder. The oldest is first."""
    setups = sorted(run_path.glob("eval/*/setup.json"), key=lambda p: (p.stat().st_mtime, p))
    folders = [Folder(setup.parent) for setup in setups]
    return [(f.path, result) for f in folders if (result := f.finished() or f.so_far())]
