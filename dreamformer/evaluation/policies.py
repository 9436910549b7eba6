"""The policy to evaluate: a run's agent with its weights pinned, or a registered policy."""

import hashlib
import json
import re
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from safetensors import SafetensorError, safe_open

from dreamformer import registry
from dreamformer.evaluation.provenance import Training
from dreamformer.interfaces.policy import Policy
from dreamformer.recipes import override
from dreamformer.run import Run
from dreamformer.runtime.files import replacing
from dreamformer.runtime.source_code import source_hash
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import DataSpec
from dreamformer_schemas.parts import PartConfig
from dreamformer_schemas.recipe import Recipe

MakePolicy = Callable[[], Policy[Any]]

SECRETS = {"key", "apikey", "token", "secret", "password", "authorization"}
BETWEEN_WORDS = re.compile(r"[\W_]|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
URL_USER = re.compile(r"(?<=://)[^/\s]*@")
URL_PARAMETER = re.compile(r"(?<=[?&#])([\w.-]+)=[^&#\s]*")


@dataclass(frozen=True)
class PolicySource:
    name: str
    sees_images: bool
    pin: Callable[[Path], MakePolicy]
    """Copies any weights to this path, and returns a maker of the policy that workers can call."""
    training: Training | None = None
    device: str = "cpu"
    weights: str | None = None
    training_step: int | None = None
    inference: dict[str, Any] = field(default_factory=dict)
    changed_inference: frozenset[str] = frozenset()
    """The inference settings that are not at their defaults."""
    hash: str | None = None
    """What tells it from another policy of the same name, besides its weights and settings."""
    made_up_id: str | None = None
    """Set where nothing can show that it is the same next time, so that no result is reused."""
    shareable: bool = True
    """Whether one copy of it can act for several chains at once."""


def is_for_agent(key: str, recipe: Recipe) -> bool:
    """Whether `--set` may change this setting of an agent that has been trained."""
    # Where the language model lies changes no result, since its content is checked.
    places = {f"language.{name}" for name in recipe.language.adjustable}
    return key.startswith("agent.inference.") or key in places


def registered(config: PartConfig, spec: DataSpec, stated_id: str | None = None) -> PolicySource:
    changed = config.model_dump(mode="json", exclude={"name"}, exclude_defaults=True)
    make = partial(registry.build, config, spec)
    return identified(config.name, make, spec, stated_id, parts=[config], settings=changed)


def identified(
    name: str,
    make: MakePolicy,
    spec: DataSpec,
    stated_id: str | None,
    *,
    parts: Sequence[PartConfig] = (),
    marks: Sequence[str] = (),
    settings: dict[str, Any],
    **known: Any,
) -> PolicySource:
    """It may read anything, so only its own `fingerprint` or the user's word identifies it."""
    policy, written = make(), json.dumps(settings, sort_keys=True, default=str)
    inference = _without_secrets(json.loads(written, parse_constant=str))
    marks = [*marks, written] if settings else marks
    fingerprint = policy.fingerprint()
    made_up = secrets.token_hex(4) if fingerprint is None and not stated_id else None
    return PolicySource(
        name,
        sees_images=not spec.cameras.keys().isdisjoint(policy.fields),
        pin=lambda _: make,
        inference=inference,
        changed_inference=frozenset(inference),
        hash=_hash(parts, fingerprint or "", stated_id or made_up or "", *marks),
        made_up_id=made_up,
        **known,
    )


def _without_secrets(value: Any) -> Any:
    """Results get published."""
    if isinstance(value, dict):
        kept = (item for item in value.items() if not _is_secret(item[0]))
        return {_without_secrets(key): _without_secrets(item) for key, item in kept}
    if isinstance(value, list):
        return [_without_secrets(item) for item in value]
    if isinstance(value, str) and "://" in value:
        url = URL_USER.sub("", value)
        return URL_PARAMETER.sub(lambda m: f"{m[1]}=" if _is_secret(m[1]) else m[0], url)
    return value


def _is_secret(name: str) -> bool:
    return BETWEEN_WORDS.split(name)[-1].lower() in SECRETS


def _hash(configs: Iterable[PartConfig], *marks: str) -> str | None:
    """Of these parts' code and the marks. DreamFormer's own code is known by its release."""
    installed, modules = registry.installed(), list[str]()
    for config in configs:
        part = installed.part(config.kind, config.name)
        if dict(installed.parts)[part] != "dreamformer":
            own = [] if part.config.__module__.startswith("dreamformer_schemas.") else [part.config]
            modules += [part.target.partition(":")[0], *(each.__module__ for each in own)]
    if not (modules or any(marks)):
        return None
    return hashlib.sha256(json.dumps([source_hash(modules), *marks]).encode()).hexdigest()[:16]


@contextmanager
def trained(
    run: Run, checkpoint: int | None, device: str, overrides: Sequence[str]
) -> Iterator[PolicySource]:
    """The weights are opened once, so training may replace their file at any moment."""
    path = run.weights("agent", checkpoint)
    agent = (recipe := override(run.recipe, overrides)).agent
    with path.open("rb") as file:

        def pin(copy: Path) -> MakePolicy:
            if not copy.exists():
                file.seek(0)
                with replacing(copy) as scratch, scratch.open("wb") as out:
                    shutil.copyfileobj(file, out)
            return partial(load_trained, run, device, copy, overrides)

        yield PolicySource(
            name=agent.name,
            sees_images=bool(run.trained("agent").data.spec.cameras),
            pin=pin,
            training=Training.of(run),
            device=_kind_of(device),
            training_step=_step_of(file, path),
            weights=hashlib.file_digest(file, "sha256").hexdigest(),
            inference=agent.model_dump(mode="json").get("inference", {}),
            changed_inference=frozenset(
                agent.model_dump(exclude_defaults=True).get("inference", ())
            ),
            hash=_hash(recipe.every_part()),
        )


def _step_of(file: BinaryIO, path: Path) -> int:
    try:
        with safe_open(f"/dev/fd/{file.fileno()}", "numpy") as weights:
            return int(weights.metadata()["step"])
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise UserError(
            f"{path} is damaged ({error}). Running `dreamformer train agent` again restores it "
            "from the last checkpoint."
        ) from error


# Torch takes seconds to import, which only a process that holds the policy should spend.
def _kind_of(device: str) -> str:
    if device == "cpu":
        return device
    from dreamformer.runtime.devices import pick_device

    return pick_device(device).type


def load_trained(run: Run, device: str, weights: Path, overrides: Sequence[str]) -> Policy[Any]:
    from dreamformer.loading import load_policy

    return load_policy(run, device=device, weights=weights, overrides=overrides)
