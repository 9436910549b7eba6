"""What a format knows to be wrong with its data, even after that has become a store."""

import pkgutil
from collections.abc import Iterable

from dreamformer import registry
from dreamformer.data.restated import Restated
from dreamformer.interfaces.data_source import DataSource
from dreamformer_schemas.parts import DataFormatConfig
from dreamformer_schemas.store import WRONG_ACTIONS, Finding

TRUSTED = Finding(
    severity="warning",
    kind="trusted-actions",
    message="The actions were taken as they are, with --trust-actions.",
)


def review(data: DataSource) -> list[Finding]:
    """By the source's own format, and by the one that is named for the data's simulator."""
    while isinstance(data, Restated):
        data = data.source
    reviewers = [type(data)]
    for part in registry.installed().of_kind(DataFormatConfig.kind):
        if part.name == data.index.origin.simulator:
            reviewers.append(pkgutil.resolve_name(part.target))
    classes = (each for each in dict.fromkeys(reviewers) if hasattr(each, "review"))
    return excused((found for each in classes for found in each.review(data)), is_trusted(data))


def is_trusted(data: DataSource) -> bool:
    return any(found.kind == TRUSTED.kind for found in data.findings)


def excused(findings: Iterable[Finding], trusted: bool) -> list[Finding]:
    """If the user insists on the actions, what is wrong with them is only a warning."""
    return [
        found.model_copy(update={"severity": "warning"})
        if trusted and found.kind == WRONG_ACTIONS
        else found
        for found in findings
    ]
