"""Opening data by its path, and joining several sources into one."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from dreamformer import registry
from dreamformer.data.describing import describe
from dreamformer.data.identity import content_hash, sample_hash
from dreamformer.data.rearranged import Rearranged
from dreamformer.data.restated import Restated
from dreamformer.data.store import Store
from dreamformer.interfaces.data_source import DataSource
from dreamformer.runtime.differences import differences, spell_out
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import Episode
from dreamformer_schemas.parts import DataFormatConfig
from dreamformer_schemas.store import Finding

WARNINGS_SHOWN = 5  # of each kind

log = logging.getLogger(__name__)


def open_data(
    paths: str | Path | Sequence[str | Path], *, infer_episodes: bool = False
) -> DataSource:
    """Stores, or data sets in any registered format, as one source. Damaged data is refused."""
    paths = [paths] if isinstance(paths, str | Path) else paths
    sources = [open_unchecked(Path(path), infer_episodes=infer_episodes) for path in paths]
    for source in sources:
        heed(source.findings)
    return joined(sources, paths)


def joined(sources: Sequence[DataSource], paths: Sequence[str | Path]) -> DataSource:
    if not sources:
        raise UserError("No data was given. Name a store or a data set.")
    return sources[0] if len(sources) == 1 else Joined(sources, [str(path) for path in paths])


def open_unchecked(path: Path, *, infer_episodes: bool = False, **settings: Any) -> DataSource:
    """One source, whose `findings` are the caller's to look at."""
    source = open_format(path, infer_episodes, **settings)
    if source.states_kinds:
        return source
    description = describe(source, source.index.spec)
    source = Restated(source, spec=description.spec)
    if description.unclear:
        asked = Finding(severity="warning", kind="action-kinds", message=description.question())
        source.findings = [*source.findings, asked]
    return source


def open_format(path: Path, infer_episodes: bool = False, **settings: Any) -> DataSource:
    """One source, just as its format gives it. The format gets the `settings` that are given."""
    given = {key: value for key, value in settings.items() if value not in (None, (), [])}
    formats = registry.installed().of_kind(DataFormatConfig.kind)
    if Store.recognises(path):
        _refuse_settings(given, "a store")
        return Store(path)
    for part in formats:
        if issubclass(part.config, DataFormatConfig) and part.config.recognises(path):
            _refuse_settings(given.keys() - part.config.model_fields, f"{part.name} data")
            try:
                config = part.config(name=part.name, infer_episodes=infer_episodes, **given)
            except ValidationError as error:
                first = error.errors()[0]
                raise UserError(f"{_option(str(first['loc'][0]))}: {first['msg']}.") from None
            source: DataSource = registry.build(config, path)
            return source
    if not path.exists():
        raise UserError(f"There is no data at {path}: the path does not exist.")
    known = "".join(f"\n  {part.name}: {part.summary}" for part in formats)
    raise UserError(f"{path} is neither a store nor data in a known format:{known}")


def _refuse_settings(keys: Iterable[str], what: str) -> None:
    for key in sorted(keys):
        raise UserError(f"{_option(key)} does not apply to {what}. Leave it out.")


def _option(key: str) -> str:
    return f"--{key.replace('_', '-')}"


def heed(findings: Iterable[Finding]) -> None:
    """Refuse the first fault, or else log the warnings."""
    findings = list(findings)
    refuse_faults(findings)
    for kind in dict.fromkeys(finding.kind for finding in findings):
        messages = list(dict.fromkeys(found.message for found in findings if found.kind == kind))
        for message in messages[:WARNINGS_SHOWN]:
            log.warning("%s", message)
        if rest := messages[WARNINGS_SHOWN:]:
            log.warning(
                "There are %d more like it, which `dreamformer data info` lists.", len(rest)
            )


def refuse_faults(findings: Iterable[Finding]) -> None:
    if faults := [finding for finding in findings if finding.severity == "fault"]:
        more = f" `dreamformer data info` lists all {len(faults)} faults." if faults[1:] else ""
        raise UserError(faults[0].message + more)


class Joined(Rearranged):
    """The episodes of several sources, one source after another.

    A validation episode that several of them hold is kept once. Any other repeat is refused.
    """

    def __init__(self, sources: Sequence[DataSource], names: Sequence[str]) -> None:
        self._fingerprints = [source.fingerprint() for source in sources]
        chosen: list[tuple[DataSource, list[int]]] = []
        seen: dict[tuple[int, str], tuple[int, Episode]] = {}
        for place, (source, name) in enumerate(zip(sources, names, strict=True)):
            if found := spell_out(differences(_nature(sources[0]), _nature(source))):
                raise UserError(
                    f"{names[0]} and {name} cannot be used together: {'; '.join(found)}. Use "
                    f"one of them, or import or collect them with equal settings."
                )
            if (twin := self._fingerprints.index(self._fingerprints[place])) != place:
                raise UserError(f"{names[twin]} and {name} are the same data. Give it once.")
            chosen.append((source, []))
            for number, episode in enumerate(source.index.episodes):
                length = episode.stop - episode.start
                key = (length, sample_hash(source, [episode], count=3))
                holder, earlier = seen.setdefault(key, (place, episode))
                if holder != place:
                    if earlier.subset == episode.subset == "validation":
                        continue
                    raise UserError(
                        f"{names[holder]} and {name} hold some of the same data: episode {number} "
                        f"of the second is also in the first. Give it once."
                    )
                chosen[-1][1].append(number)
        super().__init__(chosen)
        self.states_kinds = sources[0].states_kinds
        self.findings = [found for source in sources for found in source.findings]

    def fingerprint(self) -> str:
        return content_hash(self.index, self._fingerprints)


def _nature(source: DataSource) -> dict[str, object]:
    """What sources must share."""
    return {
        "spec": source.index.spec.essence().model_dump(mode="json"),
        "origin": source.index.origin.model_dump(mode="json"),
        "frame_rate": source.frame_rate,
    }
