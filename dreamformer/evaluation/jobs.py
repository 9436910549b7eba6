"""Running, on worker processes, the chains of an evaluation that have no record yet."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from functools import partial
from typing import Any

from dreamformer.evaluation.environment import Environment
from dreamformer.evaluation.folder import RECORDS, Folder
from dreamformer.evaluation.policies import PolicySource
from dreamformer.evaluation.renderer_check import measure_renderer, renderer_departures
from dreamformer.evaluation.runner import ChainRunner
from dreamformer.evaluation.scores import worst_error
from dreamformer.interfaces.benchmark import Chain
from dreamformer.runtime.progress import progress
from dreamformer.runtime.workers import run_jobs
from dreamformer.serving.batching import serving
from dreamformer_schemas.base import UserError
from dreamformer_schemas.results import ChainRecord, EvalSetup

log = logging.getLogger(__name__)


def run_missing(
    env: Environment,
    who: PolicySource,
    setup: EvalSetup,
    folder: Folder,
    chains: Sequence[Chain],
    workers: int | None,
    serve: bool,
    allow_mismatch: bool,
) -> None:
    earlier = folder.records()
    error, doubts = _check_renderer(env, who, earlier, allow_mismatch)
    folder.begin(setup)
    recorded = {record.chain.index for record in earlier}
    if not (missing := [chain for chain in chains if chain.index not in recorded]):
        return
    if before := len(chains) - len(missing):
        log.info("Resuming: %d of %d %ss have been run.", before, len(chains), setup.noun)
    load, totals = who.pin(folder.weights), dict[str, float]()
    with (
        _saying_how_to_resume(who, folder, setup.noun),
        serving(load()) if serve else nullcontext(load) as make,
        progress("Evaluating", len(chains), before) as report,
    ):
        runner = partial(ChainRunner, env, make, setup.sentences, setup.step_limit, setup.seed)
        with closing(run_jobs(runner, missing, workers)) as finished:
            for count, (_, (record, actions)) in enumerate(finished, 1):
                # Each record says how its process rendered, as shards overwrite `setup.json`.
                seen: dict[str, Any] = {"reasons": record.reasons + doubts, "renderer_error": error}
                folder.add(record.model_copy(update=seen), actions)
                earned = record.metrics or {"average length": record.chain.score}
                totals = {name: totals.get(name, 0) + value for name, value in earned.items()}
                means = ", ".join(f"{name} {total / count:.2f}" for name, total in totals.items())
                report(before + count, means)


@contextmanager
def _saying_how_to_resume(who: PolicySource, folder: Folder, noun: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        if not any(folder.path.glob(RECORDS)):
            raise
        option = f" with --policy-id {who.made_up_id}" if who.made_up_id else ""
        raise UserError(
            f"{error}\nThe {noun}s that were finished are kept, and no other is scored. To carry "
            f"on with the same policy, run this command again{option}."
        ) from error


def _check_renderer(
    env: Environment, who: PolicySource, earlier: Sequence[ChainRecord], allow_mismatch: bool
) -> tuple[float | None, tuple[str, ...]]:
    """Measured at every start, since shards' machines may draw differently."""
    if not who.sees_images:
        return None, ()
    if (worst := worst_error(earlier)) is not None:
        renderer_departures(env, who.training, worst, allow_mismatch)
    error = measure_renderer(env, who.training)
    return error, renderer_departures(env, who.training, error, allow_mismatch)
