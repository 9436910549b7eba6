"""The `results.json` of CALVIN's evaluator: written for its tools, and read from its forks."""

import json
from pathlib import Path

from pydantic import ConfigDict, JsonValue, NonNegativeInt, RootModel, ValidationError

from dreamformer_schemas.base import Schema, UserError
from dreamformer_schemas.comparison import ImportedScores
from dreamformer_schemas.results import EvalResult, TaskCount

OFFICIAL_CHAINS = 1000
MOST_CHAINS = 1_000_000  # in all the epochs of a file


class Attempts(Schema):
    model_config = ConfigDict(extra="ignore")

    success: NonNegativeInt
    total: NonNegativeInt


class CalvinScores(Schema):
    """One epoch's entry. Forks of the evaluator add keys of their own."""

    model_config = ConfigDict(extra="ignore")

    avg_seq_len: float
    chain_sr: dict[str, float]
    """For "1", "2" and so on, the share of chains that scored at least that."""
    task_info: dict[str, Attempts]


def results_file(result: EvalResult) -> RootModel[dict[str, CalvinScores]]:
    epoch = json.dumps(result.training_step)  # CALVIN writes "null" where it has none
    scores = CalvinScores(**result.model_dump(include=set(CalvinScores.model_fields)))
    return RootModel[dict[str, CalvinScores]]({epoch: scores})


def read_results(document: JsonValue, path: Path) -> tuple[ImportedScores, ...]:
    if not isinstance(document, dict):
        return ()
    epochs = {"null": document} if _is_entry(document) else document
    found, room = [], MOST_CHAINS
    for epoch, entry in epochs.items():
        if _is_entry(entry):
            found.append(_imported(epoch, _parsed(entry, path), path, room))
            room -= len(found[-1].scores)
    return tuple(found)


def _is_entry(value: JsonValue) -> bool:
    return isinstance(value, dict) and not value.keys().isdisjoint(CalvinScores.model_fields)


def _parsed(entry: JsonValue, path: Path) -> CalvinScores:
    try:
        return CalvinScores.model_validate(entry)
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
        raise UserError(f"{path} is not a results.json of CALVIN's evaluator ({cause}).") from None


def _imported(epoch: str, result: CalvinScores, path: Path, room: int) -> ImportedScores:
    scores = _chain_scores(result, path, room)
    if len(scores) == OFFICIAL_CHAINS:
        reasons: tuple[str, ...] = ()
    elif len(scores) < OFFICIAL_CHAINS:
        reasons = (f"it takes {len(scores)} of the {OFFICIAL_CHAINS} chains",)
    else:
        reasons = (f"it takes {len(scores)} chains, not {OFFICIAL_CHAINS}",)
    return ImportedScores(
        evaluator="CALVIN's evaluator",
        name=f"epoch {epoch}",
        scores=tuple(scores),
        longest=len(result.chain_sr),
        task_info={task: TaskCount(**dict(n)) for task, n in result.task_info.items() if n.total},
        reasons=reasons,
    )


def _chain_scores(result: CalvinScores, path: Path, most: int) -> list[int]:
    """The file has no count of chains, but each ends in one failure or in a full score."""
    done = sum(count.success for count in result.task_info.values())
    tried = sum(count.total for count in result.task_info.values())
    rates = [result.chain_sr.get(str(n + 1), -1) for n in range(len(result.chain_sr))]
    count = done / result.avg_seq_len if result.avg_seq_len > 0 else tried
    if count > most:
        raise UserError(f"{path} describes more than {MOST_CHAINS:,} chains. Name fewer epochs.")
    if count > 0.5 and rates and all(0 <= rate <= 1 for rate in rates):
        reached = [round(rate * round(count)) for rate in (1, *rates)]
        falling = reached == sorted(reached, reverse=True)
        if falling and (sum(reached[1:]), reached[0] - reached[-1]) == (done, tried - done):
            return [sum(chain < n for n in reached[1:]) for chain in range(reached[0])]
    raise UserError(
        f"In {path}, avg_seq_len, chain_sr and task_info do not describe the same chains. Use the "
        "file as CALVIN's evaluator wrote it."
    )
