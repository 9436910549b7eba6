"""An evaluation's own folder, which any number of shards may fill at once.

Every file is written whole, and `evaluation.json` only once all the chains have run.
"""

import hashlib
import json
import logging
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import RootModel

from dreamformer.evaluation.chain import Actions
from dreamformer.evaluation.scores import summarise
from dreamformer.runtime.arrays import DamagedFile, read_arrays, write_arrays
from dreamformer.runtime.differences import differences, spell_out
from dreamformer.runtime.files import read_json, write_json
from dreamformer_schemas.base import UserError
from dreamformer_schemas.results import CalvinScores, ChainRecord, Conditions, EvalResult, EvalSetup

RECORDS = "chains/[0-9]*.safetensors"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Folder:
    path: Path

    @classmethod
    def of(cls, run_path: Path, conditions: Conditions) -> "Folder":
        """The folder of these conditions, or of a result, which holds its own."""
        decisive = conditions.model_dump(mode="json", include=set(Conditions.model_fields))
        key = hashlib.sha256(json.dumps(decisive, sort_keys=True).encode()).hexdigest()
        first, count = conditions.first_chain, conditions.chain_count
        who = conditions.weights[:8] if conditions.weights else conditions.policy
        name = (
            f"{conditions.simulator}_{who}"
            f"_chains{first}-{first + count - 1}_seed{conditions.seed}_{key[:10]}"
        )
        return cls(run_path / "eval" / re.sub(r"[^\w-]", "-", name))

    @property
    def weights(self) -> Path:
        """A copy that training cannot replace, kept until the last chain has run."""
        return self.path / "weights.safetensors"

    def begin(self, setup: EvalSetup) -> None:
        if not (self.path / "setup.json").exists():
            self._warn_of_lookalikes(setup)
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
        scores = CalvinScores(**{name: getattr(result, name) for name in CalvinScores.model_fields})
        epoch = json.dumps(result.training_step)  # CALVIN writes "null" where it has none
        write_json(self.path / "results.json", RootModel[dict[str, CalvinScores]]({epoch: scores}))
        write_json(self.path / "evaluation.json", result)
        self.weights.unlink(missing_ok=True)

    def _warn_of_lookalikes(self, setup: EvalSetup) -> None:
        """Whoever gathers shards on another machine, or after an upgrade, expects their chains."""
        ours = setup.model_dump(mode="json", include=set(Conditions.model_fields))
        for other in map(Folder, sorted(self.path.parent.glob("*"))):
            if not any(other.path.glob(RECORDS)):
                continue
            with suppress(UserError, OSError):  # another evaluation's damage does not stop this one
                theirs = other._setup()
                changes = differences(theirs.model_dump(mode="json", include=set(ours)), ours)
                if changes.keys() <= {"device", "dreamformer_version"}:
                    log.warning(
                        "The chains in %s do not count here, and all are run again: %s. To go on "
                        "with those, stop this and use --device %s with DreamFormer %s.",
                        other.path,
                        "; ".join(spell_out(changes, "there", "here")),
                        theirs.device,
                        theirs.dreamformer_version,
                    )

    def _setup(self) -> EvalSetup:
        return read_json(self.path / "setup.json", EvalSetup)

    def _chain(self, index: int) -> Path:
        return self.path / "chains" / f"{index:04}.safetensors"


def results_of(run_path: Path) -> list[tuple[Path, EvalResult]]:
    """Each evaluation of a run, unfinished ones too, with its folder. The oldest is first."""
    setups = sorted(run_path.glob("eval/*/setup.json"), key=lambda p: (p.stat().st_mtime, p))
    folders = [Folder(setup.parent) for setup in setups]
    return [(f.path, result) for f in folders if (result := f.finished() or f.so_far())]
