"""What `--policy` and `--set policy.KEY=VALUE` name."""

import re
from collections.abc import Sequence
from typing import Any

from dreamformer import registry
from dreamformer.evaluation.policies import MakePolicy, PolicySource, identified
from dreamformer.evaluation.provenance import Training
from dreamformer.interfaces.connector import Connector, Description
from dreamformer.recipes import checked_settings, nested_table, parse_assignment
from dreamformer.recipes.files import merge
from dreamformer.runtime.source_code import source_hash
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import DataSpec
from dreamformer_schemas.parts import PolicyConfig
from dreamformer_schemas.serving import ConnectorConfig

FORMS = "Give --policy a registered name, module:attribute or ws://HOST:PORT."


def find_connector(address: str, overrides: Sequence[str]) -> Connector | None:
    """None for the name of a registered policy."""
    for part in registry.installed().of_kind(ConnectorConfig.kind):
        if issubclass(part.config, ConnectorConfig) and part.config.recognises(address):
            table = part.config.table(_settings(overrides)) | {"name": part.name}
            connector: Connector = registry.build(
                checked_settings("policy", part.config, table), address
            )
            return connector
    if re.search(r"[:/]|\.py$", address):
        raise UserError(f"That is not the form of a policy. {FORMS}")
    return None


def configure_policy(name: str, overrides: Sequence[str]) -> PolicyConfig:
    model = registry.installed().part(PolicyConfig.kind, name).config
    config: PolicyConfig = checked_settings("policy", model, _settings(overrides) | {"name": name})
    return config


def _settings(overrides: Sequence[str]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for path, value in map(parse_assignment, overrides):
        table = merge(table, nested_table(path[1:], value))
    return table


def connected(
    make: MakePolicy,
    about: Description,
    training: Training | None,
    spec: DataSpec,
    stated_id: str | None,
) -> PolicySource:
    return identified(
        about.name,
        make,
        spec,
        stated_id,
        marks=[source_hash(about.modules)],
        settings=about.settings,
        training=training,
        training_step=about.training_step,
        shareable=False,
    )
